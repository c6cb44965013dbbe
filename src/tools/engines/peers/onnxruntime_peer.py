"""ONNX Runtime, on Thaw's export or on tf2onnx's."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from job import Job, Runner
from numpy.typing import NDArray

VERSION = onnxruntime.__version__


def as_fed(array: NDArray[Any]) -> NDArray[Any]:
    """ONNX Runtime would take the repr of a bytes object."""
    if array.dtype != object:
        return array
    return np.array([text.decode() for text in array.flat], object).reshape(array.shape)


def quantized(path: Path) -> bytes:
    """By its own dynamic quantisation, of the products that Thaw quantises."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(path, Path(folder, "int8.onnx"), ["MatMul", "Gemm"], per_channel=True)
        return Path(folder, "int8.onnx").read_bytes()


def load(job: Job) -> Runner:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    model = quantized(job.path) if job.precision == "int8" else str(job.path)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    given = {name.lower(): value for name, value in job.feeds.items()} | job.feeds  # tf2onnx lowers some.
    if missing := [port.name for port in session.get_inputs() if port.name not in given]:
        raise ValueError(f"the export needs inputs that are not fed: {', '.join(missing)}")
    feeds = {port.name: as_fed(given[port.name]) for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    # An output that has an input's name is renamed by Thaw, which keeps them in order.
    outputs = job.outputs if set(job.outputs) <= set(names) else names
    return lambda: session.run(outputs, feeds)

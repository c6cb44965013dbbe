"""Each engine as its users call it from Python, in a process that imports no other.

python -m bench.engines ENGINE CASE[@BATCH] THREADS [PRECISION]

It loads the net and reports on its first result. Then each line that it reads is a number of seconds to time
calls for.
"""

import importlib
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[], Sequence[Any]]

ADAPTERS = Path(__file__).parents[1] / "src/tools/engines/peers"


def aligned(x: NDArray[Any]) -> NDArray[Any]:
    """TensorFlow copies a feed that does not start at a cache line."""
    if x.dtype == object:
        return x
    memory = np.empty(x.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


@dataclass
class Case:
    folder: Path
    batch: int
    precision: Any = "fp32"

    @classmethod
    def named(cls, text: str) -> "Case":
        folder, _, batch = text.partition("@")
        return cls(Path(folder), int(batch or 1))

    @property
    def is_quantized(self) -> bool:
        """Every engine then reads one int8 TFLite file, whose tensors the converter has renamed."""
        return bool(self.precision == "quantized")

    @property
    def graph(self) -> Path:
        return self.file("quantized.tflite") if self.is_quantized else self.folder / "model.pb"

    def file(self, name: str) -> Path:
        """Of the net in another engine's format."""
        return self.folder / f"translated-{self.batch}" / name

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        with np.load(self.folder / f"{name}.npz") as stored:
            return {key: aligned(np.concatenate([x] * self.batch)) for key, x in stored.items()}

    def feeds(self) -> dict[str, NDArray[Any]]:
        feeds = self.arrays("feeds")
        return {f"in{i}": x for i, x in enumerate(feeds.values())} if self.is_quantized else feeds

    def outputs(self) -> list[str]:
        with np.load(self.folder / "expected.npz") as stored:
            return [f"import/{name.removesuffix(':0')}" if self.is_quantized else name for name in stored]


def load_thaw(case: Case, threads: int) -> tuple[str, Run]:
    import thaw

    model = thaw.load(case.graph, threads=threads, precision="fp32" if case.is_quantized else case.precision)
    feeds, outputs = case.feeds(), case.outputs()
    return thaw.__version__, lambda: list(model.run(feeds, outputs).values())


def load_peer(name: str, case: Case, threads: int) -> tuple[str, Run]:
    """Through the adapter that `thaw bench` uses."""
    sys.path.append(str(ADAPTERS))
    from job import Job

    adapter = importlib.import_module(f"{name}_peer")
    path = case.file("model.onnx") if name == "onnxruntime" else case.graph
    job = Job(
        path,
        "",
        "",
        [],
        {},
        threads,
        case.feeds(),
        case.outputs(),
        fixed_shapes=True,
        precision=case.precision,
    )
    run = adapter.load(job)
    return adapter.VERSION, lambda job=job: run()  # The feeds must outlive the call.


def load_litert(case: Case, threads: int) -> tuple[str, Run]:
    import ai_edge_litert
    from ai_edge_litert.interpreter import Interpreter

    path = case.graph if case.is_quantized else case.file("model.tflite")
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    feeds = list(zip(interpreter.get_input_details(), case.feeds().values(), strict=True))
    outputs = interpreter.get_output_details()

    def run() -> list[Any]:
        for port, value in feeds:
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in outputs]

    return ai_edge_litert.__version__, run


def load_ncnn(case: Case, threads: int) -> tuple[str, Run]:
    """It is fed channels first, which it prefers, and knows no batch."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_bf16_storage = False
    if net.load_param(str(case.file("model.ncnn.param"))) or net.load_model(str(case.file("model.ncnn.bin"))):
        raise ValueError("it cannot load the converted net")
    feeds = [np.moveaxis(x, 3, 1) if x.ndim == 4 else x for x in case.feeds().values()]
    feeds = [np.ascontiguousarray(x[0] if len(x) == 1 else x) for x in feeds]
    outputs = net.output_names()

    def run() -> list[Any]:
        extractor = net.create_extractor()
        for i, x in enumerate(feeds):
            extractor.input(f"in{i}", ncnn.Mat(x).clone())
        return [np.array(extractor.extract(name)[1]) for name in outputs]

    return ncnn.__version__, run


LOADERS: dict[str, Callable[[Case, int], tuple[str, Run]]] = {
    "thaw": load_thaw,
    **{name: partial(load_peer, name) for name in ("tensorflow", "xla", "onnxruntime", "openvino")},
    "litert": load_litert,
    "ncnn": load_ncnn,
}


def relative_error(results: Sequence[Any], expected: Sequence[Any]) -> float:
    got, wanted = (
        np.concatenate([np.ravel(x) for x in side]).astype(complex) for side in (results, expected)
    )
    return float(np.linalg.norm(got - wanted) / (np.linalg.norm(wanted) + 1e-30))


def median_seconds(run: Run, seconds: float) -> float:
    run()  # Wakes the threads, and fills the caches that another engine has had.
    calls: list[float] = []
    deadline = time.perf_counter() + seconds
    while not calls or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        calls.append(time.perf_counter() - start)
    return statistics.median(calls)


def main() -> None:
    engine, case, threads = sys.argv[1], Case.named(sys.argv[2]), int(sys.argv[3])
    case.precision = sys.argv[4] if sys.argv[4:] else "fp32"
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

    start = time.perf_counter()
    version, run = LOADERS[engine](case, threads)
    results = run()
    facts = {
        "version": version,
        "cold_start_seconds": time.perf_counter() - start,
        "peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "relative_error": relative_error(results, list(case.arrays("expected").values())),
    }
    print(json.dumps(facts), file=replies)
    for line in sys.stdin:
        print(median_seconds(run, float(line)), file=replies)


if __name__ == "__main__":
    main()

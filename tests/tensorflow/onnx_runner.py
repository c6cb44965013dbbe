"""Converts with `thaw convert`, validates the file, and runs it in ONNX Runtime."""

import pathlib
import subprocess
import tempfile

import differential
import numpy as np
import onnx
import onnxruntime


def thaw(*arguments, status=0):
    process = subprocess.run([differential.THAW, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_onnx(path, feeds, names=None, validates=True):
    if validates:
        onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    return session.run(names, {port.name: feeds[port.name] for port in session.get_inputs()})


def op_types(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def _as_fed(array):
    return np.char.decode(array.astype("S"), "latin-1").astype(object) if array.dtype == object else array


def _as_stored(array):
    return np.char.encode(array.astype("U"), "latin-1") if array.dtype == object else array


def run_export(graph_def, feeds, names, flags=(), validates=True):
    """Stands in for differential.run_thaw."""
    with tempfile.TemporaryDirectory() as folder:
        model, exported = pathlib.Path(folder, "model.pb"), pathlib.Path(folder, "model.onnx")
        model.write_bytes(graph_def.SerializeToString())
        command = [differential.THAW, "convert", model, "--output", exported, *flags]
        command += ["--outputs", ",".join(dict.fromkeys(names))]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
        if process.returncode != 0:
            return process, None
        fed = {f"{name}:0": _as_fed(array) for name, array in feeds.items()}
        outputs = run_onnx(exported, fed, names, validates)
        return process, [_as_stored(output) for output in outputs]

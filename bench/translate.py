"""Writes nets in the formats of the engines that cannot read TensorFlow's, for the shapes of their feeds.

python -m bench.translate [--quantized] CASE[@BATCH] ...
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import tensorflow as tf

import thaw
from bench.engines import Case


def to_litert(case: Case, quantized: bool = False) -> None:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = {
            name: tf.compat.v1.placeholder(x.dtype, x.shape, f"in{i}")
            for i, (name, x) in enumerate(case.feeds().items())
        }
        graph_def = tf.compat.v1.GraphDef.FromString(case.graph.read_bytes())
        outputs = tf.import_graph_def(graph_def, inputs, case.outputs())
        converter = tf.compat.v1.lite.TFLiteConverter.from_session(session, list(inputs.values()), outputs)
        if quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: [list(case.feeds().values())]
        case.file("quantized.tflite" if quantized else "model.tflite").write_bytes(converter.convert())


def to_onnx(case: Case, target: Path, channels_first: bool = False) -> None:
    feeds = case.feeds()
    shaped = [f"{name}[{','.join(map(str, x.shape))}]" for name, x in feeds.items()]
    images = [name for name, x in feeds.items() if channels_first and x.ndim == 4]
    thaw.convert(case.graph, target, inputs=shaped, outputs=case.outputs(), inputs_as_nchw=images)


def to_ncnn(case: Case) -> None:
    """By ncnn's own converter, which is a program inside its Python package."""
    package = find_spec("pnnx")
    if not package or not package.origin:
        raise ImportError("pnnx is not installed")
    with tempfile.TemporaryDirectory() as folder:
        to_onnx(case, Path(folder, "model.onnx"), channels_first=True)
        command = [str(Path(package.origin).with_name("pnnx")), "model.onnx", "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300)
        for name in ("model.ncnn.bin", "model.ncnn.param"):
            shutil.move(Path(folder, name), case.file(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Case.named)
    parser.add_argument("--quantized", action="store_true", help="write only an int8 TFLite file")
    arguments = parser.parse_args()
    for case in arguments.cases:
        print(f"translating {case.folder.name}", file=sys.stderr)
        case.file("").mkdir(exist_ok=True)
        if arguments.quantized:
            to_litert(case, quantized=True)
            continue
        for translate in (to_litert, to_ncnn, lambda case: to_onnx(case, case.file("model.onnx"))):
            # The engine then has no file to load, and is reported as having failed.
            with contextlib.suppress(Exception):
                translate(case)
        case.file("complete").touch()


if __name__ == "__main__":
    main()

"""Times calls from Python on a model that does next to nothing, against ONNX Runtime on its export.

make python && PYTHONPATH=build/python .venv/bin/python -m bench.call_overhead
"""

import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

import thaw

GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "y" op: "Add" input: "x" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""
ROUNDS = 30
CALLS = 5000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "add.pbtxt")
        path.write_text(GRAPH)
        model = thaw.load(path, threads=1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(thaw.convert(path, Path(folder, "add.onnx")), options)

    x = np.ones((1, 4), np.float32)
    calls = {
        "model.run(feeds)": lambda: model.run({"x:0": x}),
        "model.run(feeds, outputs)": lambda: model.run({"x:0": x}, ["y:0"]),
        "model(x)": lambda: model(x),
        "ONNX Runtime's session.run": lambda: session.run(["y:0"], {"x:0": x}),
    }
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in calls.values()] for _ in range(ROUNDS)]
    for name, seconds in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"{name:<28}{statistics.median(seconds) * 1e6:5.1f} µs")


if __name__ == "__main__":
    main()

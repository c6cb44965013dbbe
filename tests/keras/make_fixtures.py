"""Writes fixtures/, which the tests and the fuzzers start from. Run it from this folder.

python make_fixtures.py PYTHON...    with an interpreter of each release whose bytecode is to be kept
"""

import json
import pathlib
import subprocess
import sys

import keras
import numpy as np
import tf_keras

# Runs in any Python. Each function takes x = [[1, 2, 3, 4]], and lambdas_test.cc has what it gives.
DUMP = """
import base64, json, marshal, sys
def closing(shift):
    def local(x, power=2):
        a, b = x[:, :2], x[:, 2:]
        a += b * shift
        a, b = b, a
        return K.concatenate([a ** power, -b], axis=-1)
    return local
functions = {
    "arithmetic": lambda x: x / 127.5 * 255 - 1.0 + x // 2 + x % 3,
    "slices": lambda x: x[..., None][:, ::-1, 0][:1],
    "calls": lambda x: tf.math.reduce_sum(tf.reshape(x, [-1, 2, 2]), axis=1, keepdims=False),
    "comparisons": lambda x: K.cast((x > 1) & (x != 3), "float32") * abs(-3000000000 // 1000000000),
    "local": closing(10),
    "branch": lambda x: x if x.shape[1] else -x,
}
print(json.dumps({"%d.%d" % sys.version_info[:2]: {
    name: [base64.b64encode(marshal.dumps(f.__code__)).decode(), f.__defaults__,
           f.__closure__ and [cell.cell_contents for cell in f.__closure__]]
    for name, f in functions.items()}}))
"""


def small_model(k):
    layers = k.layers
    x = k.Input((3, 2), name="x")
    inner = k.Sequential([k.Input((3, 2)), layers.Conv1D(2, 2), layers.BatchNormalization()], name="inner")
    y = layers.GRU(2, name="gru")(layers.Masking()(inner(x))) * 2
    return k.Model(x, layers.Dense(2, activation="softmax", name="y")(y))


def write_tfjs(model, folder):
    folder.mkdir(exist_ok=True)
    weights = [{"name": w.name[:-2], "shape": list(w.shape), "dtype": "float32"} for w in model.weights]
    (folder / "shard.bin").write_bytes(b"".join(np.asarray(w).tobytes() for w in model.weights))
    manifest = [{"paths": ["shard.bin"], "weights": weights}]
    whole = {"modelTopology": json.loads(model.to_json()), "weightsManifest": manifest}
    (folder / "model.json").write_text(json.dumps(whole) + "\n")


def write_graph(path):
    """It has the same shard, as one weight."""
    count = (path.parent / "shard.bin").stat().st_size // 4
    fused = {"fused_ops": {"list": {"s": ["UHJlbHU="]}}}
    nodes = [
        {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": "DT_FLOAT"}}},
        {"name": "w", "op": "Const", "attr": {"dtype": {"type": "DT_FLOAT"}}},
        {"name": "y", "op": "_FusedMatMul", "input": ["x", "w", "x"], "attr": fused},
    ]
    manifest = [{"paths": ["shard.bin"], "weights": [{"name": "w", "shape": [1, count], "dtype": "float32"}]}]
    path.write_text(json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": manifest}) + "\n")


def main():
    folder = pathlib.Path("fixtures")
    tf_keras.utils.set_random_seed(0)
    keras.utils.set_random_seed(0)
    older = small_model(tf_keras)
    older.save(folder / "keras2.h5")
    write_tfjs(older, folder / "tfjs")
    write_graph(folder / "tfjs" / "graph.json")
    newer = small_model(keras)
    newer.save(folder / "keras3.keras")
    (folder / "keras3.json").write_text(newer.to_json() + "\n")
    newer.save_weights(folder / "keras3.weights.h5")
    bytecode = {}
    for python in sys.argv[1:]:
        bytecode |= json.loads(subprocess.check_output([python, "-c", DUMP]))
    (folder / "bytecode.json").write_text(json.dumps(bytecode, indent=1) + "\n")


if __name__ == "__main__":
    main()

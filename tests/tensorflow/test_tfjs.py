"""TensorFlow.js's models, laid out as its converter does, against the Keras and TensorFlow that made them."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from google.protobuf.json_format import MessageToDict
from keras_files import answers, assert_close, floats, randomize, run, thaw
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

layers = tf_keras.layers


def write(folder, topology, weights, quantized=None, **more):
    """In shards so short that weights straddle them. Returns the weights as they are read back."""
    entries, data, restored = [], b"", {}
    for name, weight in weights.items():
        weight = restored[name] = np.asarray(weight, np.int32 if weight.dtype == np.int64 else weight.dtype)
        entries.append({"name": name, "shape": weight.shape, "dtype": weight.dtype.name})
        stored = weight
        if quantized == "float16":
            stored = weight.astype(quantized)
            entries[-1]["quantization"] = {"dtype": quantized}
            restored[name] = stored.astype(np.float32)
        elif quantized:
            least, scale = float(weight.min()), float(np.ptp(weight) or 1) / np.iinfo(quantized).max
            stored = np.round((weight - least) / scale).astype(quantized)
            entries[-1]["quantization"] = {"dtype": quantized, "min": least, "scale": scale}
            restored[name] = stored * scale + least
        data += stored.tobytes()
    paths = [f"group1-shard{start}" for start in range(0, len(data), 101)]
    for path, start in zip(paths, range(0, len(data), 101), strict=True):
        (folder / path).write_bytes(data[start : start + 101])
    whole = {"modelTopology": topology, "weightsManifest": [{"paths": paths, "weights": entries}]} | more
    (folder / "model.json").write_text(json.dumps(whole))
    return restored


@pytest.mark.parametrize("quantized", [None, "float16", "uint8", "uint16"])
def test_layers(tmp_path, quantized):
    x = tf_keras.Input((4, 3), name="x")
    inner = tf_keras.Sequential([layers.Conv1D(3, 2, name="block/conv"), layers.BatchNormalization()])
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(inner(x))
    model = tf_keras.Model(x, layers.TimeDistributed(layers.Dense(2))(layers.MultiHeadAttention(2, 2)(y, y)))
    randomize(model)
    topology = {"keras_version": "2.15.0", "model_config": json.loads(model.to_json())}
    weights = {weight.name[:-2]: weight.numpy() for weight in model.weights}
    model.set_weights(list(write(tmp_path, topology, weights, quantized).values()))
    assert_close(run([tmp_path], {"x": floats(2, 4, 3)}), answers(model, [floats(2, 4, 3)]))


def without_constants(function, *specs):
    frozen = convert_variables_to_constants_v2(
        function.get_concrete_function(*specs), lower_control_flow=False
    )
    graph, weights = frozen.graph.as_graph_def(), {}
    bodies = [("", graph.node), *((f.signature.name + "/", f.node_def) for f in graph.library.function)]
    for prefix, nodes in bodies:
        for node in (node for node in nodes if node.op == "Const"):
            weights[prefix + node.name] = tf.make_ndarray(node.attr["value"].tensor)
            for field in ("tensor_content", "float_val", "int_val", "int64_val", "bool_val"):
                node.attr["value"].tensor.ClearField(field)
    return MessageToDict(graph), weights


def test_a_graph_with_a_loop_and_a_signature(tmp_path):
    @tf.function
    def function(x):
        for _ in tf.range(3):
            x = tf.tanh(x @ floats(3, 3))
        return tf.gather(x, np.int64([2, 0]), axis=1)

    def described(name):
        return {"name": name, "dtype": "DT_FLOAT"}

    signature = {"inputs": {"in": described("x:0")}, "outputs": {"out": described("Identity:0")}}
    write(tmp_path, *without_constants(function, tf.TensorSpec([None, 3])), signature=signature)
    assert_close(run([tmp_path / "model.json"], {"in": floats(2, 3)}), {"out": function(floats(2, 3))})
    process = thaw("convert", "--tfjs", tmp_path / "model.json", "--output", tmp_path / "out.onnx")
    assert process.returncode == 0, process.stderr


def test_the_ops_that_only_tensorflow_js_has(tmp_path):
    x = floats(1, 5, 5, 2)
    weights = {"k": floats(2, 2, 2, 1), "f": floats(1, 1, 2, 2), "b": floats(2), "a": floats(1, 1, 2, seed=1)}

    def fused(name, op, inputs, *steps):
        attributes = {"strides": {"list": {"i": ["1"] * 4}}, "padding": {"s": list(b"VALID")}}
        attributes["fused_ops"] = {"list": {"s": [list(step.encode()) for step in steps]}}
        return {"name": name, "op": op, "input": inputs, "attr": attributes}

    nodes = [{"name": name, "op": "Const", "attr": {"dtype": {"type": 1}}} for name in weights]
    nodes += [
        {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": 1}}},
        fused("deep", "FusedDepthwiseConv2dNative", ["x", "k", "b", "a"], "BiasAdd", "Prelu"),
        fused("wide", "_FusedConv2D", ["deep", "f", "a"], "NoOp", "Prelu"),
        {"name": "y", "op": "Prelu", "input": ["wide", "b"]},
    ]
    write(tmp_path, {"node": nodes}, weights)

    def prelu(value, slopes):
        return np.where(value > 0, value, value * weights[slopes])

    deep = prelu(tf.nn.depthwise_conv2d(x, weights["k"], [1] * 4, "VALID") + weights["b"], "a")
    expected = prelu(prelu(tf.nn.conv2d(deep, weights["f"], 1, "VALID"), "a"), "b")
    assert_close(run([tmp_path], {"x": x}), {"y:0": expected})

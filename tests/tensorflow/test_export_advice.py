"""What `thaw convert` advises after a refusal works when it is followed."""

import pathlib
import re
import sys

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from onnx_runner import run_onnx, thaw

v1 = tf.compat.v1
CHECKED = ["--output", "m.onnx", "--check", "--python", sys.executable]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(build):
    with tf.Graph().as_default() as graph:
        tf.identity(build(), "y")
    pathlib.Path("m.pb").write_bytes(graph.as_graph_def().SerializeToString())


def rows():
    return v1.placeholder(tf.float32, [None, 4], "x")


def in_a_loop():
    v1.disable_control_flow_v2()
    try:
        _, y = tf.while_loop(
            lambda i, x: i < 3, lambda i, x: (i + 1, tf.math.lgamma(x * x + 1)), [0, tf.tanh(rows())]
        )
    finally:
        v1.enable_control_flow_v2()
    return tf.nn.softmax(tf.nn.relu(y) * 2 + 1)


def before_sparse_work():
    paths, _ = tf.nn.ctc_beam_search_decoder(v1.placeholder(tf.float32, [9, 2, 5], "x"), [9, 9])
    return tf.one_hot(tf.sparse.to_dense(paths[0]), 5) * 2 + 1


def of_unknown_rank():
    y = tf.py_function(abs, [tf.tanh(rows())], tf.float32)
    return tf.sigmoid(tf.sigmoid(tf.sigmoid(y)))


@pytest.mark.parametrize("build", [in_a_loop, before_sparse_work, of_unknown_rank])
def test_a_suggested_cut_converts_and_agrees(build):
    save(build)
    refusal = thaw("convert", "m.pb", "--output", "m.onnx", status=2)
    flag, tensors = re.search(r"cut the graph with (\S+) '(.*)'", refusal).groups()
    assert "agrees with Thaw" in thaw("convert", "m.pb", flag, tensors, *CHECKED)


def test_only_a_model_that_runs_is_said_to():
    save(lambda: tf.py_function(abs, [rows()], tf.float32))
    assert "thaw run" not in thaw("convert", "m.pb", "--output", "m.onnx", status=2)


def test_a_convolution_implies_its_rank():
    save(lambda: tf.nn.conv2d(v1.placeholder(tf.float32, None, "x"), tf.ones([3, 3, 2, 5]), 1, "SAME"))
    assert "float32[?,?,?,?]" in thaw("convert", "m.pb", "--output", "m.onnx")
    assert run_onnx("m.onnx", {"x:0": np.ones([1, 1, 1, 2], np.float32)})[0].tolist() == [[[[2] * 5]]]


def test_state_becomes_inputs_and_outputs():
    x = tf_keras.Input((3, 2), batch_size=1, name="x")
    model = tf_keras.Model(x, tf_keras.layers.LSTM(4, stateful=True, name="y")(x))
    model.save("model")
    assert "--expose-state" in thaw("convert", "model", "--output", "m.onnx", status=2)
    pairs = re.findall(r"state +(\S+) -> (\S+)", thaw("convert", "model", "--expose-state", *CHECKED))
    states = {before: np.zeros([1, 4], np.float32) for before, _ in pairs}
    for steps in np.random.default_rng(0).standard_normal([3, 1, 3, 2], np.float32):
        y, *values = run_onnx("m.onnx", {"x": steps, **states}, ["y", *(after for _, after in pairs)])
        states = dict(zip(states, values, strict=True))
        np.testing.assert_allclose(y, model(steps), atol=1e-6)

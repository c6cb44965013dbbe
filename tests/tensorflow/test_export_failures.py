"""Where TensorFlow stops with an error, `thaw convert` refuses the model or its export stops too."""

import importlib
import subprocess

import differential
import numpy as np
import pytest
import tensorflow as tf
from differential import refuses
from flow_forms import in_both_forms, versioned
from onnx_runner import op_types, run_export, run_onnx, thaw
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

v1 = tf.compat.v1
raw = tf.raw_ops
RUNTIME_ERRORS = (runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException)


@pytest.fixture(autouse=True)
def in_onnx_runtime(monkeypatch, tmp_path):
    def run(*case):
        try:
            return run_export(*case, validates=False)
        except RUNTIME_ERRORS as error:
            return subprocess.CompletedProcess([], 2, "", str(error)), None

    monkeypatch.setattr(differential, "run_thaw", run)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "test_control_flow.test_checks",
        "test_images.test_bad_images",
        "test_indexing.test_bad_indices",
        "test_linear_algebra.test_bad_matrices",
        "test_movement.test_bad_shapes",
        "test_networks.test_bad_layers",
        "test_pointwise.test_bad_operands",
        "test_selection.test_bad_selections",
        "test_strings.test_bad_text",
    ],
)
def test_all_that_thaw_itself_refuses(name):
    module, test = name.split(".")
    getattr(importlib.import_module(module), test)()


@refuses
def test_indices_that_onnx_would_wrap_or_crop(d):
    x = d.floats([2, 3])

    def ids(values):
        return d.input(values, tf.int32, fixed=range(np.ndim(values)))

    for bad in ([[0], [-1]], [[3], [0]]):
        yield raw.GatherV2(params=x, indices=ids(bad), axis=1, batch_dims=1)
    yield raw.GatherV2(params=d.strings([2, 2], (b"a", b"b")), indices=ids(-1), axis=0)
    yield raw.GatherNd(params=x, indices=ids([[1, -1]]))
    for bad in ([[0, -1]], [[0, 3]], [[1, -3]]):
        yield raw.TensorScatterUpdate(tensor=x, indices=ids(bad), updates=[1.0])
        yield raw.TensorScatterMax(tensor=x, indices=ids(bad), updates=[1.0])
    for begin, size in (([-2, 0], [1, 3]), ([1, 0], [2, 3]), ([0, 4], [1, 1])):
        yield raw.Slice(input=x, begin=ids(begin), size=ids(size))
    for position in (2, -3, -4):
        yield raw.StridedSlice(input=x, begin=ids([position]), end=[0], strides=[1], shrink_axis_mask=1)
    yield raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=ids([0, -1]))[0]
    for image in (-1, 2):
        boxes = tf.constant([[0.0, 0, 1, 1]])
        yield raw.CropAndResize(
            image=d.floats([2, 3, 3, 1]), boxes=boxes, box_ind=ids([image]), crop_size=[2, 2]
        )
    yield raw.Pad(input=x, paddings=ids([[0, -1], [0, 0]]))
    yield raw.MirrorPad(input=x, paddings=ids([[0, 3], [0, 0]]), mode="SYMMETRIC")
    yield raw.Reshape(tensor=x, shape=tf.stack([ids(5), 2]))
    yield raw.Reshape(tensor=x, shape=tf.stack([tf.shape(x)[0], 6]))
    yield raw.BroadcastTo(input=x, shape=ids([1, 3]))


@in_both_forms
@refuses
@versioned
def test_a_negative_index_in_a_list(d, version):
    array = tf.TensorArray(tf.float32, 2, element_shape=[]).write(0, 1.0).write(1, 2.0)
    yield array.read(d.input(-1, tf.int32))
    yield tf.TensorArray(tf.float32, 2, element_shape=[]).write(d.input(-1, tf.int32), 1.0).stack()


@refuses
def test_text_that_only_starts_as_a_number(d):
    for text, dtype in (("12abc", tf.float32), ("1.5", tf.int32), ("4294967297", tf.int32)):
        yield tf.strings.to_number(d.input(np.array([text.encode()], object), tf.string), dtype)


def positive(x):
    with tf.control_dependencies([tf.debugging.assert_positive(x, name="positive")]):
        return tf.identity(x)


@in_both_forms
@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize(
    "build",
    [
        lambda x: positive(x) - 1,
        lambda x: tf.cond(x[1] > 0, lambda: positive(x) - 1, lambda: x),
        lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, positive(x) - 0.5), (0, x))[1],
        lambda x: tf.while_loop(
            lambda i, x: i < positive(x)[1] * 0 + 1, lambda i, x: (i + 1, x - 1), (0.0, x)
        )[1],
    ],
    ids=["plain", "branch", "body", "condition"],
)
def test_an_assertion_fails_only_when_it_is_false(tmp_path, version, opset, build):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], "x")
        versioned(lambda *_: [tf.identity(build(x), "y")])(None, version)
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    thaw("convert", "m.pb", "-o", "y:0", "--opset", opset, "--output", "m.onnx")
    assert run_onnx("m.onnx", {"x:0": np.float32([2, 3])})[0].tolist() == [1, 2]
    with pytest.raises(RUNTIME_ERRORS, match="positive.*assertion failed"):
        run_onnx("m.onnx", {"x:0": np.float32([-2, 3])})


def test_what_cannot_fail_is_not_checked(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        tf.gather(np.float32([3, 1, 4, 1]), tf.argmax(tf.add_n([x, tf.tanh(x)])[:, 1:], 1), name="y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    thaw("convert", "m.pb", "-o", "y:0", "--output", "m.onnx")
    assert op_types("m.onnx") == ["Tanh", "Add", "Slice", "IsNaN", "Where", "ArgMax", "Gather"]

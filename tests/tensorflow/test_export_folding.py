"""What `thaw convert` folds into a layer's weights changes no more than a result's last digits."""

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from onnx_runner import op_types, thaw

CHANNELS = 8
DIVISORS = np.float32([41, 47, 55, 61, 82, 83, 94, 97])
LAYERS = {
    "dense": lambda x, w: tf.matmul(x[:, 0, 0], w),
    "convolution": lambda x, w: tf.nn.conv2d(x, w[None, None], 1, "SAME"),
    "transposed": lambda x, w: tf.nn.conv2d_transpose(x, w.T[None, None], x.shape, 1),
}


@pytest.fixture(params=LAYERS)
def export(request, tmp_path):
    """Gives a pixel's results from an export of `after(layer(x, weights))`, and that export's ops."""

    def export(x, weights, after):
        x = np.broadcast_to(x, (1, 2, 2, CHANNELS)).astype(weights.dtype)
        with tf.Graph().as_default() as graph:
            image = tf.compat.v1.placeholder(x.dtype, x.shape, "x")
            tf.identity(after(LAYERS[request.param](image, weights)), "y")
        (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
        thaw("convert", tmp_path / "m.pb", "-o", "y:0", "--output", tmp_path / "m.onnx")
        # The runtime has fusions of its own, which the file cannot help.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        y = onnxruntime.InferenceSession(tmp_path / "m.onnx", options).run(None, {"x:0": x})[0]
        return y.reshape(-1, CHANNELS)[0], op_types(tmp_path / "m.onnx")

    return export


def diagonal(weight, dtype=np.float32):
    return (np.eye(CHANNELS) * weight).astype(dtype)


def test_a_quotient_that_is_whole_stays_whole(export):
    y, _ = export(DIVISORS, diagonal(1), lambda y: tf.floor(y / DIVISORS))
    assert y.tolist() == [1] * CHANNELS


def test_adding_and_subtracting_a_large_number_rounds(export):
    y, _ = export(np.arange(CHANNELS) + 0.25, diagonal(1), lambda y: y + 1.5 * 2**23 - 1.5 * 2**23)
    assert y.tolist() == list(range(CHANNELS))


@pytest.mark.parametrize(
    ("x", "weight", "scale", "dtype"),
    [
        (1e30, 1e-12, 1e-36, np.float32),
        (1e-30, 1e12, 1e36, np.float32),
        (2e4, 2e-4, 1e-4, np.float16),
        (1e-3, 500, 500, np.float16),
    ],
)
def test_a_scale_takes_no_weight_out_of_range(export, x, weight, scale, dtype):
    y, _ = export(x, diagonal(weight, dtype), lambda y: y * scale)
    np.testing.assert_allclose(y, x * weight * scale, rtol=4 * np.finfo(dtype).eps)


def test_an_ordinary_scale_and_shift_are_folded(export):
    y, ops = export(2, diagonal(0.5) + np.float32(1), lambda y: (y - 1) / DIVISORS + 3)
    np.testing.assert_allclose(y, 16 / DIVISORS + 3, rtol=1e-6)
    assert not {"Sub", "Div", "Mul", "Add"} & set(ops)

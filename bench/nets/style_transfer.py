"""A style-transfer net (Dumoulin et al., 2017) whose weights are stored in eight bits."""

import numpy as np
import tensorflow as tf

from bench.nets.frozen import Frozen
from bench.nets.layers import unit_pictures, v1

STYLES, SIZE = 26, 416


def style_transfer() -> Frozen:
    rng = np.random.default_rng(0)

    def quantised(mean: float, deviation: float, *shape: int) -> tf.Tensor:
        values = rng.normal(mean, deviation, shape)
        low, high = values.min(), values.max()
        codes = np.round((values - low) / (high - low) * 255).astype(np.uint8)
        stored = tf.constant(codes.view(tf.quint8.as_numpy_dtype), tf.quint8)
        return tf.quantization.dequantize(stored, np.float32(low), np.float32(high), "MIN_FIRST")

    def conv(x: tf.Tensor, channels: int, kernel: int = 3, stride: int = 1) -> tf.Tensor:
        """With instance norm, whose scale and offset are a blend of the styles'."""
        with tf.name_scope("conv"):
            margin = [kernel // 2] * 2
            weights = quantised(0, 0.05, kernel, kernel, x.shape[-1], channels)
            x = tf.nn.conv2d(tf.pad(x, [[0, 0], margin, margin, [0, 0]], "REFLECT"), weights, stride, "VALID")
            gamma, beta = (
                tf.reduce_sum(style[:, None] * quantised(m, 0.2, STYLES, channels), 0) for m in (1, 0)
            )
            return tf.nn.batch_normalization(x, *tf.nn.moments(x, [1, 2], keepdims=True), beta, gamma, 1e-5)

    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, (None, None, None, 3), "input")
        style = v1.placeholder_with_default(np.eye(STYLES, dtype=np.float32)[3], [STYLES], "style_num")
        for channels, kernel, stride in ((32, 9, 1), (64, 3, 2), (128, 3, 2)):
            x = tf.nn.relu(conv(x, channels, kernel, stride))
        for _ in range(5):
            x = x + conv(tf.nn.relu(conv(x, 128)), 128)
        for channels in (64, 32):
            x = tf.nn.relu(conv(v1.image.resize_nearest_neighbor(x, 2 * tf.shape(x)[1:3]), channels))
        tf.sigmoid(conv(x, 3, 9), "output")
    return Frozen(graph.as_graph_def(), {"input:0": unit_pictures(1, SIZE)}, ["output:0"])

"""Small graphs: seven of Deeplearning4j's TFOpTests at their real sizes, and a lone 5x5 filter."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bench.nets.frozen import Frozen

nn = tf.compat.v1.nn
Rng = np.random.Generator


def normal(rng: Rng, *shape: int) -> tf.Tensor:
    return tf.constant(rng.standard_normal(shape, np.float32))


def uniform(rng: Rng, *shape: int) -> tf.Tensor:
    return tf.constant(rng.random(shape, np.float32))


def avg_pool(x: tf.Tensor, _: Rng) -> tf.Tensor:
    return tf.nn.avg_pool2d(x, 2, 2, "SAME")


def pool_1(x: tf.Tensor, _: Rng) -> tf.Tensor:
    return tf.nn.max_pool2d(x, 2, 1, "SAME")


def conv2d(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    glorot = np.sqrt(6 / (25 * 3 + 25 * 64))
    kernel = rng.uniform(-glorot, glorot, (5, 5, 3, 64)).astype(np.float32)
    return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), np.zeros(64, np.float32)))


def conv_0(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    x = tf.nn.avg_pool2d(tf.nn.conv2d(x, normal(rng, 5, 5, 3, 3), 3, "SAME"), 3, 3, "SAME")
    x = tf.nn.max_pool2d(tf.nn.conv2d(x, normal(rng, 5, 5, 3, 3), 3, "SAME"), 3, 3, "SAME")
    return tf.matmul(tf.reshape(x, [-1, 3]), uniform(rng, 3, 2))


def conv_2(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    x = nn.atrous_conv2d(x, uniform(rng, 4, 5, 4, 2), 8, "SAME", name="atrous_one")
    return nn.atrous_conv2d(x, uniform(rng, 31, 31, 2, 1), 2, "VALID")


def conv_3(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    x = nn.dilation2d(x, uniform(rng, 4, 5, 4), [1, 2, 3, 1], [1, 5, 7, 1], "SAME", name="dilation_one")
    return nn.dilation2d(x, uniform(rng, 11, 7, 4), [1, 3, 2, 1], [1, 2, 3, 1], "VALID", name="output")


def conv_4(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    x = nn.conv2d_transpose(x, normal(rng, 7, 7, 16, 5), [3, 8, 8, 16], [1, 2, 2, 1], "SAME")
    x = nn.atrous_conv2d_transpose(x, normal(rng, 2, 2, 32, 16), [3, 8, 8, 32], 2, "SAME")
    x = nn.separable_conv2d(x, normal(rng, 2, 2, 32, 2), normal(rng, 1, 1, 64, 8), [1] * 4, "SAME", [1, 2])
    x = nn.depthwise_conv2d(x, normal(rng, 2, 2, 8, 4), [1] * 4, "SAME", [3, 2])
    x = tf.reshape(tf.space_to_batch_nd(x, [3, 3], [[1, 0], [0, 1]]), [54, 12, 12])
    return nn.conv1d(x, normal(rng, 2, 12, 2), 1, "SAME")


def conv5x5_228(x: tf.Tensor, rng: Rng) -> tf.Tensor:
    return tf.nn.conv2d(x, normal(rng, 5, 5, 1, 1), 1, "VALID")


GRAPHS: dict[str, tuple[Callable[[tf.Tensor, Rng], tf.Tensor], tuple[int, ...]]] = {
    "conv5x5_228": (conv5x5_228, (1, 228, 228, 1)),
    "avg_pool": (avg_pool, (16, 224, 224, 64)),
    "pool_1": (pool_1, (1, 4, 4, 2)),
    "conv2d": (conv2d, (16, 256, 256, 3)),
    "conv_0": (conv_0, (4, 28, 28, 3)),
    "conv_2": (conv_2, (4, 64, 64, 4)),
    "conv_3": (conv_3, (4, 128, 128, 4)),
    "conv_4": (conv_4, (3, 4, 4, 5)),
}


def op_graph(name: str) -> Frozen:
    body, shape = GRAPHS[name]
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, (None, *shape[1:]), "image")
        output = tf.identity(body(image, np.random.default_rng(1)), name="output")
    feed = np.random.RandomState(713).uniform(size=shape).astype(np.float32)  # TFOpTests' own input.
    return Frozen(graph.as_graph_def(), {"image:0": feed}, [output.name])

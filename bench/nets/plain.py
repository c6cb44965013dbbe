"""Nets written in TensorFlow's own ops, over seeded constants."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from bench.nets.frozen import Frozen


class Weights:
    """Layers whose weights keep the signal's scale."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int, mean: float = 0, deviation: float = 1) -> NDArray[np.float32]:
        return self.rng.standard_normal(shape, np.float32) * np.float32(deviation) + np.float32(mean)

    def ids(self, limit: int, *shape: int) -> NDArray[np.int32]:
        return self.rng.integers(0, limit, shape, np.int32)

    def kernel(self, *shape: int) -> NDArray[np.float32]:
        return self.normal(*shape, deviation=np.sqrt(1.5 / np.prod(shape[:-1])))

    def biased(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(x, self.normal(x.shape[-1], deviation=0.05))

    def dense(self, x: tf.Tensor, units: int) -> tf.Tensor:
        return self.biased(tf.tensordot(x, self.kernel(x.shape[-1], units), 1))

    def conv(self, x: tf.Tensor, channels: int, size: int = 3, stride: int = 1, rate: int = 1) -> tf.Tensor:
        kernel = self.kernel(*[size] * (x.shape.rank - 2), x.shape[-1], channels)
        return self.biased(tf.nn.convolution(x, kernel, stride, "SAME", dilations=rate))

    def depthwise(self, x: tf.Tensor, size: int = 3, stride: int = 1, rate: int = 1) -> tf.Tensor:
        kernel = self.normal(size, size, x.shape[-1], 1, deviation=1.2 / size)
        strides = [1, stride, stride, 1]
        return self.biased(tf.nn.depthwise_conv2d(x, kernel, strides, "SAME", dilations=[rate, rate]))

    def layer_norm(self, x: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        offset, scale = (self.normal(x.shape[-1], mean=mean, deviation=0.02) for mean in (0, 1))
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-6)


def traced(body: Callable[..., tf.Tensor], **feeds: NDArray[Any]) -> Frozen:
    """The graph from the feeds, which have these shapes only, to "output"."""
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(x.dtype, x.shape, name) for name, x in feeds.items()]
        tf.identity(body(*inputs), name="output")
    return Frozen(graph.as_graph_def(), {f"{name}:0": x for name, x in feeds.items()}, ["output:0"])

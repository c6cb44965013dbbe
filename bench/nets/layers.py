"""Layers in the plain ops that TensorFlow 1's model zoos froze to, with seeded weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from bench.nets.frozen import Frozen, pictures

v1 = tf.compat.v1
Kernel = int | tuple[int, int]
Activation = Callable[[tf.Tensor], tf.Tensor]


@dataclass
class Layers:
    """A net is a function of these. It runs twice: eagerly, to calibrate its batch norms, then as a graph."""

    activation: Activation = tf.nn.relu
    # The mean of the batch norms' offsets. The lower it is, the more a deep random net magnifies rounding.
    offset: float = 0.25
    data_format: str = "NHWC"
    variables: bool = False
    statistics: list[tuple[NDArray[Any], NDArray[Any]]] = field(default_factory=list)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0), init=False)

    def calibrated(self, net: Callable[["Layers", tf.Tensor], Any], batch: NDArray[Any]) -> "Layers":
        measuring = Layers(self.activation, self.offset)
        net(measuring, tf.constant(batch))
        return replace(self, statistics=measuring.statistics)

    @property
    def channel_axis(self) -> int:
        return self.data_format.index("C")

    def channels(self, x: tf.Tensor) -> int:
        return int(x.shape[self.channel_axis if x.shape.rank == 4 else -1])

    def weight(self, value: NDArray[Any], name: str, dtype: tf.DType = tf.float32) -> tf.Tensor:
        value = value.astype(np.float32)
        if not self.variables:
            return tf.cast(tf.constant(value, name=name), dtype)
        # The value is fed to the initialiser, so that the graph does not hold a copy.
        start = v1.placeholder(tf.float32, value.shape)
        v1.add_to_collection("starting_values", (start, value))
        return tf.cast(v1.Variable(start, name=name, use_resource=False), dtype)

    def kernel(self, shape: Sequence[int], fan_in: int, dtype: tf.DType, gain: float = 2) -> tf.Tensor:
        return self.weight(
            self.rng.standard_normal(shape, np.float32) * np.sqrt(gain / fan_in), "weights", dtype
        )

    def bias(self, x: tf.Tensor, mean: float = 0) -> tf.Tensor:
        biases = self.weight(self.rng.normal(mean, 0.05, self.channels(x)), "biases", x.dtype)
        return tf.nn.bias_add(x, biases, self.data_format if x.shape.rank == 4 else None)

    def norm_weights(self, x: tf.Tensor) -> list[tf.Tensor]:
        size = self.channels(x)
        if tf.executing_eagerly():
            self.statistics.append((x.numpy().mean((0, 1, 2)), x.numpy().var((0, 1, 2))))
        mean, variance = self.statistics[-1] if tf.executing_eagerly() else self.statistics.pop(0)
        gamma, beta = self.rng.uniform(0.8, 1.2, size), self.rng.normal(self.offset, 0.25, size)
        named = {"gamma": gamma, "beta": beta, "moving_mean": mean, "moving_variance": variance}
        return [self.weight(value, name) for name, value in named.items()]

    def norm(self, x: tf.Tensor) -> tf.Tensor:
        with tf.name_scope("BatchNorm"):
            return v1.nn.fused_batch_norm(
                x, *self.norm_weights(x), 1e-3, self.data_format, is_training=False
            )[0]

    def linear(
        self, x: tf.Tensor, channels: int, kernel: Kernel = 1, stride: int = 1, padding: str = "SAME"
    ) -> tf.Tensor:
        shape = (*((kernel, kernel) if isinstance(kernel, int) else kernel), self.channels(x), channels)
        weights = self.kernel(shape, int(np.prod(shape[:3])), x.dtype)
        return tf.nn.conv2d(x, weights, stride, padding, self.data_format)

    def conv(
        self, x: tf.Tensor, channels: int, kernel: Kernel = 1, stride: int = 1, padding: str = "SAME"
    ) -> tf.Tensor:
        with tf.name_scope("Conv"):
            return self.activation(self.norm(self.linear(x, channels, kernel, stride, padding)))

    def linear_depthwise(self, x: tf.Tensor, kernel: int, stride: int, multiplier: int = 1) -> tf.Tensor:
        weights = self.kernel((kernel, kernel, self.channels(x), multiplier), kernel * kernel, x.dtype)
        return tf.nn.depthwise_conv2d(x, weights, [1, stride, stride, 1], "SAME")

    def depthwise(self, x: tf.Tensor, stride: int = 1) -> tf.Tensor:
        with tf.name_scope("Depthwise"):
            return self.activation(self.norm(self.linear_depthwise(x, 3, stride)))

    def max_pool(self, x: tf.Tensor, stride: int = 2, padding: str = "SAME") -> tf.Tensor:
        return tf.nn.max_pool2d(x, 3, stride, padding, self.data_format)

    def dense(self, x: tf.Tensor, units: int) -> tf.Tensor:
        return self.bias(tf.matmul(x, self.kernel((self.channels(x), units), self.channels(x), x.dtype)))

    def classifier(self, x: tf.Tensor) -> tf.Tensor:
        """As in TF-Slim: a pool over the whole map, and a 1x1 convolution."""
        pooled = tf.nn.avg_pool2d(x, x.shape[1], 1, "VALID")
        return tf.squeeze(self.bias(self.linear(pooled, 1001)), [1, 2])


def unit_pictures(count: int, size: int) -> NDArray[Any]:
    """In [0, 1], as a manifest's photographs are."""
    return (pictures(np.random.default_rng(1), count, size) + 1) / 2


def classifier(net: Callable[[Layers, tf.Tensor], tf.Tensor], size: int, **options: Any) -> Frozen:
    batch = unit_pictures(5, size)
    layers = Layers(**options).calibrated(net, batch[1:])
    with tf.Graph().as_default() as graph:
        logits = tf.identity(
            net(layers, v1.placeholder(tf.float32, (None, size, size, 3), "input")), "logits"
        )
        tf.nn.softmax(logits, name="probabilities")
    return Frozen(graph.as_graph_def(), {"input:0": batch[:1]}, ["logits:0"])


@contextmanager
def old_control_flow() -> Iterator[None]:
    """Loops and branches become Switch and Merge, as they were in 2019."""
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()

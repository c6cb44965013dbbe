"""A digit classifier that was frozen with its batch norms' training branches still in it."""

import tensorflow as tf

from bench.nets.frozen import Frozen
from bench.nets.layers import Layers, old_control_flow, unit_pictures, v1


def net(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    training = (
        tf.constant(False) if tf.executing_eagerly() else v1.placeholder_with_default(False, [], "training")
    )

    def norm(x: tf.Tensor) -> tf.Tensor:
        gamma, beta, mean, variance = layers.norm_weights(x)
        return v1.cond(
            training,
            lambda: v1.nn.fused_batch_norm(x, gamma, beta)[0],
            lambda: v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0],
        )

    x = tf.reshape(x, [-1, 28, 28, 1])
    for channels in (32, 64):
        x = tf.nn.max_pool2d(tf.nn.relu(norm(layers.bias(layers.linear(x, channels, 5)))), 2, 2, "SAME")
    return layers.dense(tf.nn.relu(layers.dense(tf.reshape(x, [-1, 7 * 7 * 64]), 1024)), 10)


def switched_norm() -> Frozen:
    batch = unit_pictures(9, 28)[..., 0].reshape(-1, 784)
    layers = Layers().calibrated(net, batch[1:])
    with old_control_flow(), tf.Graph().as_default() as graph:
        tf.identity(net(layers, v1.placeholder(tf.float32, (None, 784), "X")), "output")
    return Frozen(graph.as_graph_def(), {"X:0": batch[:1]}, ["output:0"])

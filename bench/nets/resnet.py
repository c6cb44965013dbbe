"""ResNet-50 (He et al., 2015 and 2016) as a TensorFlow 1 SavedModel, laid out as the official exports are."""

from functools import partial
from pathlib import Path

import tensorflow as tf

from bench.nets.layers import Layers, unit_pictures, v1


def resnet50(layers: Layers, x: tf.Tensor, version: int) -> tf.Tensor:
    def conv(x: tf.Tensor, channels: int, kernel: int = 1, stride: int = 1) -> tf.Tensor:
        if stride == 1:
            return layers.linear(x, channels, kernel)
        margins = [[kernel // 2] * 2 if axis in "HW" else [0, 0] for axis in layers.data_format]
        return layers.linear(tf.pad(x, margins), channels, kernel, stride, "VALID")

    def activate(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(layers.norm(x))

    def block(x: tf.Tensor, channels: int, stride: int, first: bool) -> tf.Tensor:
        start = activate(x) if version == 2 else x
        shortcut = conv(start, 4 * channels, 1, stride) if first else x
        y = conv(activate(conv(activate(conv(start, channels)), channels, 3, stride)), 4 * channels)
        if version == 2:
            return y + shortcut
        return tf.nn.relu(layers.norm(y) + (layers.norm(shortcut) if first else shortcut))

    x = conv(tf.transpose(x, [0, 3, 1, 2]) if layers.data_format == "NCHW" else x, 64, 7, 2)
    x = layers.max_pool(x if version == 2 else activate(x))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for index in range(blocks):
            with tf.name_scope("block"):
                x = block(x, 64 << stage, 2 if stage and not index else 1, first=not index)
    x = activate(x) if version == 2 else x
    return layers.dense(tf.reduce_mean(x, [layers.data_format.index(axis) for axis in "HW"]), 1001)


def save_resnet(folder: Path, version: int, data_format: str, dtype: tf.DType = tf.float32) -> None:
    net = partial(resnet50, version=version)
    layers = Layers(data_format=data_format, variables=True).calibrated(net, unit_pictures(4, 224))
    with tf.Graph().as_default(), v1.Session() as session:
        images = v1.placeholder(tf.float32, (None, 224, 224, 3), "input_tensor")
        logits = tf.identity(tf.cast(net(layers, tf.cast(images, dtype)), tf.float32), "logits")
        outputs = {
            "classes": tf.argmax(logits, 1),
            "probabilities": tf.nn.softmax(logits, name="softmax_tensor"),
        }
        session.run(v1.global_variables_initializer(), dict(v1.get_collection("starting_values")))
        v1.get_default_graph().clear_collection("starting_values")
        v1.saved_model.simple_save(session, str(folder), {"input": images}, outputs)

"""Nets that name, find, outline or redraw things in pictures and volumes."""

import tensorflow as tf

from bench.nets.frozen import Frozen, pictures
from bench.nets.plain import Weights, traced


def convnext(size: int, width: int) -> Frozen:
    """Liu et al. (2022)."""
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        x = w.layer_norm(w.conv(x, width, 4, 4))
        for stage, depth in enumerate((3, 3, 9, 3)):
            channels = width << stage
            x = w.conv(w.layer_norm(x), channels, 2, 2) if stage else x
            for _ in range(depth):
                y = tf.nn.gelu(w.dense(w.layer_norm(w.depthwise(x, 7)), 4 * channels))
                x += w.dense(y, channels) * w.normal(channels, mean=0.3, deviation=0.05)
        return w.dense(w.layer_norm(tf.reduce_mean(x, [1, 2])), 1000)

    return traced(body, image=pictures(w.rng, 1, size))


def yolo(size: int, width: int) -> Frozen:
    """Shaped as YOLOv8: split-and-concatenate blocks, pyramid pooling, and a neck that goes up and down."""
    w = Weights()

    def conv(x: tf.Tensor, channels: int, kernel: int = 3, stride: int = 1) -> tf.Tensor:
        return tf.nn.silu(1.3 * w.conv(x, channels, kernel, stride))

    def block(x: tf.Tensor, channels: int, repeats: int = 1) -> tf.Tensor:
        parts = tf.split(conv(x, channels, 1), 2, -1)
        for _ in range(repeats):
            parts.append(parts[-1] + conv(conv(parts[-1], channels // 2), channels // 2))
        return conv(tf.concat(parts, -1), channels, 1)

    def body(x: tf.Tensor) -> tf.Tensor:
        x, levels = conv(x, width, 3, 2), []
        for factor, repeats in ((2, 1), (4, 2), (8, 2), (16, 1)):
            x = block(conv(x, factor * width, 3, 2), factor * width, repeats)
            levels.append(x)
        pooled = [conv(x, 8 * width, 1)]
        for _ in range(3):
            pooled.append(tf.nn.max_pool2d(pooled[-1], 5, 1, "SAME"))
        levels = [*levels[1:3], conv(tf.concat(pooled, -1), 16 * width, 1)]
        for i in (1, 0):
            above = tf.image.resize(levels[i + 1], levels[i].shape[1:3], "nearest")
            levels[i] = block(tf.concat([above, levels[i]], -1), levels[i].shape[-1])
        for i in (1, 2):
            below = conv(levels[i - 1], levels[i - 1].shape[-1], 3, 2)
            levels[i] = block(tf.concat([below, levels[i]], -1), levels[i].shape[-1])
        heads = [w.conv(conv(conv(level, 80), 80), 84, 1) for level in levels]
        return tf.concat([tf.reshape(head, [1, -1, 84]) for head in heads], 1)

    return traced(body, image=pictures(w.rng, 1, size))


def deeplab(size: int) -> Frozen:
    """Inverted residuals that turn to dilation at a sixteenth of the size, then a dilated pyramid."""
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        x = tf.nn.relu6(w.conv(x, 16, 3, 2))
        for channels, repeats, stride, rate in ((24, 2, 2, 1), (32, 3, 2, 1), (64, 4, 2, 1), (160, 3, 1, 2)):
            for i in range(repeats):
                y = tf.nn.relu6(w.conv(x, 6 * x.shape[-1], 1))
                y = w.conv(tf.nn.relu6(w.depthwise(y, 3, 1 if i else stride, rate)), channels, 1)
                x = x + y if i else y
        whole = tf.image.resize(w.conv(tf.reduce_mean(x, [1, 2], keepdims=True), 128, 1), x.shape[1:3])
        branches = [w.conv(w.depthwise(x, rate=rate), 128, 1) for rate in (1, 6, 12)]
        x = tf.nn.relu(w.conv(tf.nn.relu(tf.concat([whole, *branches], -1)), 256, 1))
        return tf.image.resize(w.conv(x, 21, 1), (size, size))

    return traced(body, image=pictures(w.rng, 1, size))


def super_resolution(size: int) -> Frozen:
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        x = w.conv(x, 48)
        for _ in range(4):
            x += 0.1 * w.conv(tf.nn.leaky_relu(w.conv(x, 48)), 48)
        return tf.tanh(tf.nn.depth_to_space(w.conv(x, 27), 3))

    return traced(body, image=pictures(w.rng, 1, size))


def unet_3d(size: int, width: int) -> Frozen:
    w = Weights()

    def block(x: tf.Tensor, channels: int) -> tf.Tensor:
        return tf.nn.relu(w.conv(tf.nn.relu(w.conv(x, channels)), channels))

    def body(x: tf.Tensor) -> tf.Tensor:
        skips = []
        for channels in (width, 2 * width):
            skips.append(block(x, channels))
            x = tf.nn.max_pool3d(skips[-1], 2, 2, "VALID")
        x = block(x, 4 * width)
        for skip in reversed(skips):
            kernel = w.kernel(2, 2, 2, skip.shape[-1], x.shape[-1])
            x = block(tf.concat([skip, tf.nn.conv3d_transpose(x, kernel, skip.shape, 2)], -1), skip.shape[-1])
        return w.conv(x, 3, 1)

    return traced(body, volume=w.normal(1, size, size, size, 1))

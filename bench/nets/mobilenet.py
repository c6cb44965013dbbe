"""MobileNet v1 and v2 (Howard et al., 2017; Sandler et al., 2018), with the two maps that SSD reads."""

import tensorflow as tf

from bench.nets.layers import Layers

V1_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]
V2_STAGES = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def mobilenet_v1_maps(layers: Layers, x: tf.Tensor, width: float = 1) -> list[tf.Tensor]:
    maps = [layers.conv(x, int(32 * width), 3, 2)]
    for channels, stride in V1_BLOCKS:
        maps.append(layers.conv(layers.depthwise(maps[-1], stride), int(channels * width)))
    return [maps[11], maps[13]]


def mobilenet_v1(layers: Layers, x: tf.Tensor, width: float) -> tf.Tensor:
    return layers.classifier(mobilenet_v1_maps(layers, x, width)[-1])


def mobilenet_v2_maps(layers: Layers, x: tf.Tensor) -> list[tf.Tensor]:
    x = layers.conv(x, 32, 3, 2)
    expansions: list[tf.Tensor] = []
    for channels, repeats, stride in V2_STAGES:
        for repeat in range(repeats):
            with tf.name_scope("expanded_conv"):
                expansions.append(layers.conv(x, 6 * layers.channels(x)) if expansions else x)
                y = layers.depthwise(expansions[-1], 1 if repeat else stride)
                y = layers.norm(layers.linear(y, channels))
                x = x + y if repeat else y
    return [expansions[13], layers.conv(x, 1280)]

"""Inception v1, v2 and v4 (Szegedy et al., 2014; Ioffe and Szegedy, 2015; Szegedy et al., 2016)."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bench.nets.layers import Layers

# The channels of each module: 1x1; 1x1 then 3x3; 1x1 then the larger filter; the 1x1 after the pool.
V1_STAGES = [
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]

# The same, but a module of four sizes is one that halves the map.
V2_MODULES: dict[str, tuple[int, ...]] = {
    "3b": (64, 64, 64, 64, 96, 32),
    "3c": (64, 64, 96, 64, 96, 64),
    "4a": (128, 160, 64, 96),
    "4b": (224, 64, 96, 96, 128, 128),
    "4c": (192, 96, 128, 96, 128, 128),
    "4d": (160, 128, 160, 128, 160, 96),
    "4e": (96, 128, 192, 160, 192, 96),
    "5a": (128, 192, 192, 256),
    "5b": (352, 192, 320, 160, 224, 128),
    "5c": (352, 192, 320, 192, 224, 128),
}


def chain(conv: Callable[..., tf.Tensor], x: tf.Tensor, *steps: Any) -> tf.Tensor:
    """Each step is the channels of a 1x1 convolution, or the arguments of any."""
    for step in steps:
        x = conv(x, step) if isinstance(step, int) else conv(x, *step)
    return x


def smooth(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.avg_pool2d(x, 3, 1, "SAME")


def inception_v1(layers: Layers, x: tf.Tensor, original: bool = False) -> tf.Tensor:
    """The original has biases, 5x5 filters and local response norm; TF-Slim's has batch norm and only 3x3."""

    def biased(x: tf.Tensor, *arguments: Any) -> tf.Tensor:
        return tf.nn.relu(layers.bias(layers.linear(x, *arguments)))

    def respond(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.local_response_normalization(x, 5, 2, 1e-4, 0.5) if original else x

    conv: Callable[..., tf.Tensor] = biased if original else layers.conv
    x = respond(layers.max_pool(conv(x, 64, 7, 2)))
    x = respond(chain(conv, x, 64, (192, 3)))
    for stage in V1_STAGES:
        x = layers.max_pool(x)
        for one, narrow, three, narrower, wide, pooled in stage:
            with tf.name_scope("Mixed"):
                larger = chain(conv, x, narrower, (wide, 5 if original else 3))
                branches = [conv(x, one), chain(conv, x, narrow, (three, 3)), larger]
                x = tf.concat([*branches, conv(layers.max_pool(x, 1), pooled)], 3)
    return layers.classifier(x)


def inception_v2_maps(layers: Layers, x: tf.Tensor) -> dict[str, tf.Tensor]:
    conv = layers.conv
    x = layers.max_pool(conv(layers.linear_depthwise(x, 7, 2, multiplier=8), 64))
    x = layers.max_pool(chain(conv, x, 64, (192, 3)))
    maps = {}
    for name, sizes in V2_MODULES.items():
        with tf.name_scope(f"Mixed_{name}"):
            if len(sizes) == 4:
                narrow, three, narrower, wide = sizes
                twice = chain(conv, x, narrower, (wide, 3), (wide, 3, 2))
                branches = [chain(conv, x, narrow, (three, 3, 2)), twice, layers.max_pool(x)]
            else:
                one, narrow, three, narrower, wide, pooled = sizes
                twice = chain(conv, x, narrower, (wide, 3), (wide, 3))
                pool = layers.max_pool(x, 1) if name == "5c" else smooth(x)
                branches = [conv(x, one), chain(conv, x, narrow, (three, 3)), twice, conv(pool, pooled)]
            x = maps[name] = tf.concat(branches, 3)
    return maps


def inception_v2(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    return layers.classifier(inception_v2_maps(layers, x)["5c"])


def inception_v4(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    conv = layers.conv
    row, column, valid, halving = (1, 7), (7, 1), (3, 1, "VALID"), (3, 2, "VALID")

    def mixed(x: tf.Tensor, *branches: list[Any], pooled: int = 0, halved: bool = False) -> tf.Tensor:
        with tf.name_scope("Mixed"):
            results = [chain(conv, x, *branch) for branch in branches]
            results += [conv(smooth(x), pooled)] if pooled else []
            return tf.concat([*results, layers.max_pool(x, 2, "VALID")] if halved else results, 3)

    def forked(x: tf.Tensor) -> tf.Tensor:
        return tf.concat([conv(x, 256, (1, 3)), conv(x, 256, (3, 1))], 3)

    x = mixed(chain(conv, x, (32, *halving), (32, *valid), (64, 3)), [(96, *halving)], halved=True)
    x = mixed(x, [64, (96, *valid)], [64, (64, row), (64, column), (96, *valid)])
    x = mixed(x, [(192, *halving)], halved=True)
    for _ in range(4):
        x = mixed(x, [96], [64, (96, 3)], [64, (96, 3), (96, 3)], pooled=96)
    x = mixed(x, [(384, *halving)], [192, (224, 3), (256, *halving)], halved=True)
    for _ in range(7):
        twice = [192, (192, column), (224, row), (224, column), (256, row)]
        x = mixed(x, [384], [192, (224, row), (256, column)], twice, pooled=128)
    x = mixed(x, [192, (192, *halving)], [256, (256, row), (320, column), (320, *halving)], halved=True)
    for _ in range(3):
        deep = forked(chain(conv, x, 384, (448, (3, 1)), (512, (1, 3))))
        x = tf.concat([conv(x, 256), forked(conv(x, 384)), deep, conv(smooth(x), 256)], 3)
    return layers.classifier(x)

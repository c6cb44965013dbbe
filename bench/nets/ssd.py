"""SSD (Liu et al., 2016) with its pre- and post-processing, as the Object Detection API exports it."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from bench.nets.frozen import Frozen, pictures
from bench.nets.inception import inception_v2_maps
from bench.nets.layers import Layers, old_control_flow, v1
from bench.nets.mobilenet import mobilenet_v1_maps, mobilenet_v2_maps

SIZE, CLASSES, DETECTIONS = 300, 90, 100
MAP_SIZES = (19, 10, 5, 3, 2, 1)
OUTPUTS = ("detection_boxes", "detection_scores", "detection_classes", "num_detections")

BACKBONES: dict[str, Callable[[Layers, tf.Tensor], list[tf.Tensor]]] = {
    "mobilenet_v1": mobilenet_v1_maps,
    "mobilenet_v2": mobilenet_v2_maps,
    "inception_v2": lambda layers, x: [
        m for name, m in inception_v2_maps(layers, x).items() if name in ("4c", "5c")
    ],
}


def anchor_shapes(level: int) -> list[tuple[float, float]]:
    """Each one's scale and aspect ratio."""
    scale, next_scale = (min(1, 0.2 + 0.15 * i) for i in (level, level + 1))
    if level == 0:
        return [(0.1, 1), (scale, 2), (scale, 0.5)]
    return [*((scale, ratio) for ratio in (1, 2, 0.5, 3, 1 / 3)), (math.sqrt(scale * next_scale), 1)]


def anchors() -> NDArray[np.float32]:
    """Rows of centre y, centre x, height and width."""
    rows = [
        ((y + 0.5) / size, (x + 0.5) / size, scale / math.sqrt(ratio), scale * math.sqrt(ratio))
        for level, size in enumerate(MAP_SIZES)
        for y, x, (scale, ratio) in itertools.product(range(size), range(size), anchor_shapes(level))
    ]
    return np.array(rows, np.float32)


def predict(layers: Layers, x: tf.Tensor, backbone: str, lite: bool) -> tuple[tf.Tensor, tf.Tensor]:
    maps = BACKBONES[backbone](layers, x)
    for channels in (512, 256, 256, 128):
        x = layers.conv(maps[-1], channels // 2)
        maps.append(layers.conv(layers.depthwise(x, 2), channels) if lite else layers.conv(x, channels, 3, 2))

    def head(width: int, mean: float) -> tf.Tensor:
        parts = []
        for level, x in enumerate(maps):
            count = len(anchor_shapes(level))
            kernel = 3 if backbone == "inception_v2" else 1
            y = layers.bias(layers.linear(layers.depthwise(x) if lite else x, count * width, kernel), mean)
            parts.append(tf.reshape(y, [tf.shape(y)[0], MAP_SIZES[level] ** 2 * count, width]))
        return tf.concat(parts, 1)

    # As in a trained detector, a few dozen boxes score well. Among hundreds, rounding would order some pair.
    return head(4, 0), head(CLASSES + 1, -5.5)


def decode(codes: tf.Tensor) -> tf.Tensor:
    centre_y, centre_x, height, width = anchors().T
    shift_y, shift_x, log_height, log_width = tf.unstack(codes, axis=2)
    y, x = shift_y / 10 * height + centre_y, shift_x / 10 * width + centre_x
    half_height, half_width = tf.exp(log_height / 5) * height / 2, tf.exp(log_width / 5) * width / 2
    return tf.stack([y - half_height, x - half_width, y + half_height, x + half_width], 2)


def detect(boxes: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Non-max suppression of one picture, class by class, then the best of all."""
    kept = []
    for label in range(1, CLASSES + 1):
        score = tf.reshape(tf.slice(scores, [0, label], [-1, 1]), [-1])
        likely = tf.reshape(tf.where(score > 0.3), [-1])
        box, score = tf.clip_by_value(tf.gather(boxes, likely), 0, 1), tf.gather(score, likely)
        chosen = tf.image.non_max_suppression(box, score, tf.minimum(DETECTIONS, tf.size(score)), 0.6)
        score = tf.gather(score, chosen)
        kept.append((tf.gather(box, chosen), score, tf.zeros_like(score) + label))
    fields = [tf.concat(field, 0) for field in zip(*kept, strict=True)]
    count = tf.minimum(DETECTIONS, tf.size(fields[1]))
    best = tf.math.top_k(fields[1], count).indices

    def padded(field: tf.Tensor) -> Any:
        margins = [[0, DETECTIONS - count]] + [[0, 0]] * (field.shape.rank - 1)
        return v1.cond(count < DETECTIONS, lambda: tf.pad(field, margins), lambda: field)

    return (*(padded(tf.gather(field, best)) for field in fields), tf.cast(count, tf.float32))


def ssd(backbone: str, lite: bool = False) -> Frozen:
    net = partial(predict, backbone=backbone, lite=lite)
    batch = pictures(np.random.default_rng(1), 9, SIZE)  # The last map is one pixel, so statistics need more.
    layers = Layers(tf.nn.relu6).calibrated(net, batch[1:])
    with old_control_flow(), tf.Graph().as_default() as graph:
        images = tf.cast(v1.placeholder(tf.uint8, (None, None, None, 3), "image_tensor"), tf.float32)
        with tf.name_scope("Preprocessor"):
            resized = tf.map_fn(lambda image: v1.image.resize_bilinear(image[None], (SIZE, SIZE))[0], images)
            x = resized * (2 / 255) - 1
        codes, logits = net(layers, x)
        with tf.name_scope("Postprocessor"):
            candidates = (decode(codes), tf.sigmoid(logits))
            results = tf.map_fn(lambda one: detect(*one), candidates, fn_output_signature=(tf.float32,) * 4)
        outputs = [tf.identity(result, name).name for result, name in zip(results, OUTPUTS, strict=True)]
    return Frozen(
        graph.as_graph_def(), {"image_tensor:0": ((batch[:1] + 1) * 127.5).astype(np.uint8)}, outputs
    )

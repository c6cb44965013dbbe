"""The benchmark's models in Keras, with the weights that Thaw starts from."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bench.tuning.rows import DISTILBERT, MOBILENET, PICTURE_CLASSES, PICTURE_SIDE


def mobilenet_body() -> Any:
    """From pixels of 0..255 to features, with the constants of the frozen graph."""
    graph = tf.compat.v1.GraphDef.FromString(MOBILENET.read_bytes())
    constants = {node.name: node.attr["value"].tensor for node in graph.node if node.op == "Const"}
    values = []
    for layer in ["0", *(f"{block}_{kind}" for block in range(1, 14) for kind in ["depthwise", "pointwise"])]:
        kernel = "depthwise_weights" if layer.endswith("depthwise") else "weights"
        statistics = [f"BatchNorm/{name}" for name in ["gamma", "beta", "moving_mean", "moving_variance"]]
        values += [
            tf.make_ndarray(constants[f"MobilenetV1/Conv2d_{layer}/{name}"]) for name in [kernel, *statistics]
        ]
    shape = (PICTURE_SIDE, PICTURE_SIDE, 3)
    body = keras.applications.MobileNet(shape, alpha=0.25, include_top=False, weights=None, pooling="avg")
    body.set_weights(values)
    return keras.Sequential([keras.Input(shape), keras.layers.Rescaling(1 / 127.5, -1), body])


def mobilenet_head(folder: Path) -> Any:
    first = np.load(folder / "head.npz")
    kernel, bias = first["weight/new_head/kernel"], first["weight/new_head/bias"]
    head = keras.Sequential([keras.Input(kernel.shape[:1]), keras.layers.Dense(PICTURE_CLASSES)])
    head.set_weights([kernel, bias])
    return head


def text_classifier() -> Any:
    from transformers import TFDistilBertForSequenceClassification

    model = TFDistilBertForSequenceClassification.from_pretrained(DISTILBERT)
    random = np.random.default_rng(0)
    for layer in [model.pre_classifier, model.classifier]:
        layer.kernel.assign(random.normal(0, 0.02, layer.kernel.shape).astype(np.float32))
    return model

"""Keras architectures, given seeded weights and frozen the way their users freeze them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.nets.frozen import Frozen, pictures

CALIBRATION_BATCH = 4


def seeded_value(rng: np.random.Generator, layer: keras.Layer, weight: keras.Variable) -> NDArray[Any] | None:
    """A value that keeps the signal's scale. No scale is 1 and no offset is 0, or dropping one would pass."""
    shape = tuple(weight.shape)
    if weight.name.endswith("kernel"):
        depthwise = isinstance(layer, layers.DepthwiseConv2D) or weight.name == "depthwise_kernel"
        fan_in = np.prod(shape[:2] if depthwise else shape[:-1])
        return rng.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / fan_in))
    if weight.name == "gamma":
        return rng.uniform(0.8, 1.2, shape)
    if weight.name == "beta":
        # With offsets around zero a deep random net is chaotic, as no trained net is, and magnifies rounding.
        return rng.normal(0.25, 0.25, shape)
    if weight.name == "bias":
        return rng.normal(0, 0.05, shape)
    return None


def seed_and_calibrate(model: keras.Model, rng: np.random.Generator, batch: NDArray[Any]) -> None:
    """Sets each batch norm's statistics to those of `batch`, so that every layer reaches the output."""
    for layer in model.layers:
        if isinstance(layer, layers.MultiHeadAttention):
            continue  # Its kernels have three axes, and start well scaled.
        for weight in layer.weights:
            if (value := seeded_value(rng, layer, weight)) is not None:
                weight.assign(value)
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(batch, training=True)


def freeze(
    function: Callable[..., tf.Tensor], specs: list[tf.TensorSpec], output: str
) -> tf.compat.v1.GraphDef:
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(concrete)
    graph_def = frozen.graph.as_graph_def()
    next(node for node in graph_def.node if node.name == frozen.outputs[0].op.name).name = output
    return graph_def


def image_net(build: Callable[[], keras.Model], scale: float = 1, offset: float = 0) -> Frozen:
    """The graph from "input" to "logits", fed pictures in [-1, 1] times `scale` plus `offset`."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = build()
    batch = pictures(rng, CALIBRATION_BATCH + 1, model.input_shape[1]) * scale + offset
    seed_and_calibrate(model, rng, batch[1:])
    spec = tf.TensorSpec(model.input_shape, name="input")
    graph_def = freeze(lambda x: model(x, training=False), [spec], "logits")
    return Frozen(graph_def, {"input:0": batch[:1]}, ["logits:0"])


def application(name: str, scale: float = 1, offset: float = 0, **options: Any) -> Frozen:
    build = getattr(keras.applications, name)
    return image_net(lambda: build(weights=None, classifier_activation=None, **options), scale, offset)


def unet() -> keras.Model:
    """Four levels from 32 channels, with batch norm and transposed convolutions, on 256x256 pictures."""

    def block(x: keras.KerasTensor, channels: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.Conv2D(channels, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((256, 256, 3))
    skips = []
    for channels in (32, 64, 128, 256):
        skips.append(block(x, channels))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 512)
    for skip in reversed(skips):
        channels = skip.shape[-1]
        x = block(layers.Concatenate()([skip, layers.Conv2DTranspose(channels, 2, 2)(x)]), channels)
    return keras.Model(image, layers.Conv2D(2, 1)(x))

"""Transformers, with attention and the norms spelled as Hugging Face and Keras spell them."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from bench.nets.frozen import Frozen
from bench.nets.plain import Weights, traced

VOCABULARY = 8000


def text_model(tokens: int, depth: int, width: int, heads: int, causal: bool = False) -> Frozen:
    w = Weights()

    def attention(x: tf.Tensor, penalty: tf.Tensor) -> tf.Tensor:
        query, key, value = (
            tf.transpose(tf.reshape(w.dense(x, width), [1, tokens, heads, -1]), [0, 2, 1, 3])
            for _ in range(3)
        )
        scores = tf.matmul(query, key, transpose_b=True) / (width // heads) ** 0.5
        if causal:
            past = tf.linalg.band_part(tf.ones([tokens, tokens]), -1, 0)
            scores = scores * past - 1e4 * (1 - past)
        context = tf.matmul(tf.nn.softmax(scores + penalty + 1e-9), value)
        return w.dense(tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [1, tokens, width]), width)

    def body(ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        x = w.layer_norm(tf.gather(w.normal(VOCABULARY, width), ids) + w.normal(tokens, width))
        penalty = (1 - tf.cast(mask, tf.float32))[:, None, None, :] * -1e4
        for _ in range(depth):
            x = w.layer_norm(x + attention(x, penalty))
            x = w.layer_norm(x + w.dense(tf.nn.gelu(w.dense(x, 4 * width), approximate=causal), width))
        return x

    mask = (np.arange(tokens)[None] < tokens * 15 // 16).astype(np.int32)
    return traced(body, ids=w.ids(VOCABULARY, 1, tokens), mask=mask)


def vision_transformer(size: int, width: int, depth: int) -> keras.Model:
    """Dosovitskiy et al. (2020), with patches of 16 pixels and heads of 64."""
    image = keras.Input((size, size, 3))
    x = layers.Reshape((-1, width))(layers.Conv2D(width, 16, 16)(image))
    for _ in range(depth):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(width // 64, 64)(y, y)
        x = x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x)))
    pooled = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
    return keras.Model(image, layers.Dense(1000)(pooled))

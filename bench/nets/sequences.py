"""Nets for sound and for other sequences."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from bench.nets.frozen import Frozen
from bench.nets.keras_nets import freeze
from bench.nets.plain import Weights, traced


def wavenet(samples: int) -> Frozen:
    """Gated convolutions whose dilation doubles."""
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        x, skips = w.conv(x, 64, 1), []
        for level in range(8):
            gated = tf.tanh(w.conv(x, 64, rate=2**level)) * tf.sigmoid(w.conv(x, 64, rate=2**level))
            skips.append(w.conv(gated, 64, 1))
            x += skips[-1]
        return w.conv(tf.nn.relu(tf.add_n(skips)), 32, 1)

    return traced(body, sound=w.normal(1, samples, 1))


def keyword_spotter(seconds: int) -> Frozen:
    """A log-mel spectrogram and a small net over it."""
    w = Weights()
    mel = tf.signal.linear_to_mel_weight_matrix(64, 257, 16000).numpy()

    def body(sound: tf.Tensor) -> tf.Tensor:
        x = tf.math.log(tf.abs(tf.signal.stft(sound, 400, 160, 512)) @ mel + 1e-3)[..., None]
        for channels in (16, 32, 64):
            x = tf.nn.max_pool2d(tf.nn.relu(w.conv(x, channels)), 2, 2, "VALID")
        return w.dense(tf.reduce_mean(x, [1, 2]), 12)

    return traced(body, sound=w.normal(1, 16000 * seconds))


def masked_bilstm(batch: int, tokens: int) -> Frozen:
    keras.utils.set_random_seed(0)
    ids = Weights().ids(5000, batch, tokens) + 1
    ids[np.arange(tokens) >= np.linspace(tokens // 2, tokens, batch)[:, None]] = 0
    stack = [layers.Embedding(5001, 128, mask_zero=True), layers.Bidirectional(layers.LSTM(128))]
    model = keras.Sequential([keras.Input((tokens,), dtype="int32"), *stack, layers.Dense(4)])
    graph_def = freeze(model, [tf.TensorSpec(ids.shape, tf.int32, "ids")], "logits")
    return Frozen(graph_def, {"ids:0": ids}, ["logits:0"])


def streaming_gru(units: int) -> Frozen:
    """One frame through two cells, whose state the caller keeps."""
    w = Weights()

    def body(x: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        results = []
        for state in tf.unstack(states):
            (xz, xr, xh), (hz, hr, hh) = (tf.split(w.dense(y, 3 * units), 3, -1) for y in (x, state))
            update = tf.sigmoid(xz + hz)
            x = update * state + (1 - update) * tf.tanh(xh + tf.sigmoid(xr + hr) * hh)
            results.append(x)
        return tf.stack(results)

    return traced(body, frame=w.normal(1, 80), states=w.normal(2, 1, units))

"""Keras's layers as each of its versions saves them, with every weight made random."""

import numpy as np
import tensorflow as tf
from serving import assert_serves


def assert_stacks_serve(folder, stacks, feed):
    """Each stack is a list of layers, applied in turn."""

    def serve(x):
        results = {}
        for name, stack in stacks.items():
            results[name] = x
            for layer in stack:
                results[name] = layer(results[name])
        return results

    serve(tf.constant(feed))
    random = np.random.default_rng(0)
    module = tf.Module()
    module.kept = []
    for layer in (layer for stack in stacks.values() for layer in stack):
        for weight in layer.weights:
            low = 0.5 if "variance" in weight.name else -0.3
            weight.assign(random.uniform(low, low + 0.6, weight.shape).astype(np.float32))
        for variable in layer.variables:
            module.kept.append(variable if isinstance(variable, tf.Variable) else variable.value)
    assert_serves(folder, module, serve, feed)


def floats(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def test_image_layers(tmp_path, layers):
    stacks = {
        "classifier": [
            layers.Rescaling(0.5, offset=-1),
            layers.ZeroPadding2D(((0, 1), (2, 1))),
            layers.Conv2D(24, 3, strides=2),
            layers.BatchNormalization(),
            layers.ReLU(6),
            layers.SeparableConv2D(40, 5, padding="same", depth_multiplier=2, activation="swish"),
            layers.MaxPooling2D(3, 2, "same"),
            layers.Dropout(0.5),
            layers.GlobalAveragePooling2D(),
            layers.Dense(7, activation="softmax"),
        ],
        "dilated": [
            layers.Conv2D(16, 3, dilation_rate=(2, 3), padding="same"),
            layers.PReLU(shared_axes=[1, 2]),
            layers.DepthwiseConv2D(3, dilation_rate=2, activation="elu"),
            layers.AveragePooling2D(3, 1, "same"),
            layers.Cropping2D(((1, 0), (0, 2))),
        ],
        "decoder": [
            layers.Conv2DTranspose(12, 3, strides=2, padding="same"),
            layers.GroupNormalization(groups=3),
            layers.LeakyReLU(),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.Conv2D(3, 5, padding="same", activation="tanh"),
            layers.UpSampling2D((1, 3)),
            layers.Resizing(20, 9, interpolation="bicubic"),
        ],
        "mixer": [
            layers.Conv2D(32, 4, strides=4),
            layers.LayerNormalization(),
            layers.Dense(64, activation="gelu"),
            layers.Permute((3, 1, 2)),
            layers.Flatten(),
            layers.UnitNormalization(),
        ],
    }
    assert_stacks_serve(tmp_path, stacks, floats(3, 19, 22, 5))


def test_sequence_layers(tmp_path, layers):
    attention = layers.MultiHeadAttention(3, 8)
    stacks = {
        "causal": [layers.Conv1D(9, 3, padding="causal", dilation_rate=2), layers.MaxPooling1D()],
        "transposed": [layers.Conv1DTranspose(4, 3, strides=2), layers.GlobalMaxPooling1D()],
        "recurrent": [
            layers.Bidirectional(layers.GRU(6, return_sequences=True)),
            layers.TimeDistributed(layers.Dense(5, activation="softplus")),
            layers.LSTM(7, return_sequences=True, go_backwards=True),
            layers.SimpleRNN(4),
        ],
        "attention": [Call(attention, lambda x: (x, x), use_causal_mask=True), layers.LayerNormalization()],
        "cross": [Call(layers.MultiHeadAttention(2, 5), lambda x: (x[:, :4], x))],
    }
    assert_stacks_serve(tmp_path, stacks, floats(2, 11, 10))


def test_volume_layers(tmp_path, layers):
    stacks = {
        "volume": [
            layers.Conv3D(6, 3, padding="same"),
            layers.AveragePooling3D(2),
            layers.Conv3DTranspose(2, 2, 2),
        ],
        "video": [layers.ConvLSTM2D(4, 3, padding="same")],
    }
    assert_stacks_serve(tmp_path, stacks, floats(2, 4, 6, 7, 3))


class Call:
    """A layer with several arguments, all made from one."""

    def __init__(self, layer, arguments, **options):
        self.layer, self.arguments, self.options = layer, arguments, options

    def __call__(self, x):
        return self.layer(*self.arguments(x), **self.options)

    def __getattr__(self, name):
        return getattr(self.layer, name)

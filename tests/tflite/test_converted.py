"""Whole models as TensorFlow's converter writes them."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import lite
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert.interpreter import Interpreter, OpResolverType

layers = keras.layers


def pictures(x):
    x = layers.BatchNormalization()(layers.Conv2D(16, 3, 2, "same", activation="relu6")(x))
    y = layers.SeparableConv2D(16, 3, padding="same", dilation_rate=2, activation="swish")(x)
    x = x + y * layers.Dense(16, "hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    x = layers.Concatenate()(
        [layers.UpSampling2D(interpolation="bilinear")(x), layers.Conv2DTranspose(4, 2, 2)(x)]
    )
    return layers.Dense(10, "softmax")(layers.Flatten()(layers.MaxPooling2D(4)(layers.LeakyReLU()(x))))


def attention(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return layers.Dense(64, "gelu")(layers.Conv1D(32, 3, padding="causal")(x))


def recurrent(x):
    return layers.Dense(5)(layers.LSTM(40, return_sequences=True, go_backwards=True)(x))


def convert(make, shape, form):
    keras.utils.set_random_seed(lite.SEED)
    x = keras.Input(shape[1:], shape[0], name="x")
    model = keras.Model(x, make(x))
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape, name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model)
    converter.optimizations = [] if form == "float32" else [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "int8":
        converter.representative_dataset = lambda: (
            [tf.random.normal([size or 2 for size in shape])] for _ in range(4)
        )
    return converter.convert()


@pytest.mark.parametrize(
    ("make", "shape", "form"),
    [
        (pictures, (None, 16, 16, 3), "float16"),
        (pictures, (None, 16, 16, 3), "int8"),
        (attention, (None, 6, 32), "float32"),
        (attention, (1, 6, 32), "int8"),
        (recurrent, (1, 6, 32), "int8"),
    ],
)
def test_keras_models(make, shape, form, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(convert(make, shape, form))
    x = np.random.default_rng(lite.SEED).standard_normal([size or 3 for size in shape], np.float32)
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    lite.assert_same(lite.run_thaw(path, {"x": x}), interpreter.get_signature_runner()(x=x))


def test_flex_ops_give_tensorflows_answers(tmp_path):
    """LiteRT's Python package cannot run them."""

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def function(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(tf.shape(x)[0]):
            rows = rows.write(i, tf.math.erf(x[i]))
        return {"y": tf.roll(rows.stack(), 1, 1), "lengths": tf.strings.length(tf.strings.as_string(x, 2))}

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function()], tf.Module()
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    path = tmp_path / "model.tflite"
    path.write_bytes(converter.convert())
    assert b"FlexTensorListSetItem" in path.read_bytes()
    x = np.random.default_rng(lite.SEED).standard_normal((4, 3), np.float32)
    lite.assert_same(
        lite.run_thaw(path, {"x": x}), {key: value.numpy() for key, value in function(x).items()}
    )

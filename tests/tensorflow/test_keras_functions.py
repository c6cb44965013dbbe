"""Lambdas, and the operations that Keras 2 and 3 record as layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import ops
from keras_files import assert_branches_agree, both, floats, refusal, run, save
from tf_keras import backend as K

X, Y = floats(2, 4, 6), floats(2, 4, 6, seed=1)
GAIN = 3.0

OPERATORS = [
    lambda x: x / 127.5 - 1.0,
    lambda x: -x * 2 + x**2,
    lambda x: 1 / (abs(x) + 1) ** 0.5,
    lambda x: x // 0.5 + x % 0.7,
    lambda x: x[:, -1],
    lambda x: x[:, 1:3, ::2],
    lambda x: x[..., None, 2:],
    lambda x: x[:, ::-1],
    lambda x: (x > 0) & (x <= 1) | ~(x >= -1),
    lambda x: x[:, :2, :4] @ x[:, :, :3],
]

TENSORFLOW = [
    lambda x: tf.reduce_sum(x, axis=1),
    lambda x: tf.math.reduce_mean(x, [1, 2], keepdims=True),
    lambda x: tf.reduce_max(x, -1) - tf.reduce_min(x, -1) * tf.reduce_prod(x, 2),
    lambda x: tf.math.reduce_std(x, 1),
    lambda x: tf.math.reduce_variance(x, 2) + tf.reduce_logsumexp(x, 2),
    lambda x: tf.reduce_any(x > 1, 1),
    lambda x: tf.argmax(x, 1),
    lambda x: tf.argmin(x, axis=-1, output_type=tf.int32),
    lambda x: tf.cumsum(x, 1, reverse=True),
    lambda x: tf.norm(x, axis=-1),
    lambda x: tf.nn.l2_normalize(x, axis=1),
    lambda x: tf.math.top_k(x, 2)[1],
    lambda x: tf.sort(x, 1, "DESCENDING"),
    lambda x: tf.argsort(x),
    lambda x: tf.matmul(x, x, transpose_b=True),
    lambda x: tf.einsum("bij,bik->bjk", x, x),
    lambda x: tf.tensordot(x, tf.ones((6, 2)), 1),
    lambda x: tf.reshape(x, (tf.shape(x)[0], -1, 3)),
    lambda x: tf.reshape(x, [-1, x.shape[1] * x.shape[2]]),
    lambda x: tf.squeeze(tf.expand_dims(x, 1), [1]),
    lambda x: tf.transpose(x, [0, 2, 1]),
    lambda x: tf.linalg.matrix_transpose(x),
    lambda x: tf.concat([x, x * 2], 1),
    lambda x: tf.stack([x, -x], axis=-1),
    lambda x: tf.unstack(x, axis=1)[2],
    lambda x: tf.split(x, 3, axis=2)[1],
    lambda x: tf.split(x, [1, -1], 1)[1],
    lambda x: tf.tile(x, [1, 2, 1]),
    lambda x: tf.repeat(x, 2, axis=1),
    lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT"),
    lambda x: tf.reverse(x, [1]),
    lambda x: tf.roll(x, 1, 2),
    lambda x: tf.slice(x, [0, 1, 0], [-1, 2, 3]),
    lambda x: tf.gather(x, [2, 0], axis=1),
    lambda x: tf.one_hot(tf.argmax(x, 1), 4),
    lambda x: tf.linalg.band_part(x, -1, 0),
    lambda x: tf.cast(x * 3, tf.int32) / 2,
    lambda x: tf.where(x > 0, x, tf.zeros_like(x)),
    lambda x: tf.clip_by_value(x, -0.5, 1),
    lambda x: tf.add_n([x, tf.square(x), tf.ones_like(x)]),
    lambda x: tf.maximum(x, 0.1) + tf.minimum(x, 0) + tf.math.squared_difference(x, 1.0) + tf.atan2(x, 2.0),
    lambda x: tf.math.divide_no_nan(x, tf.round(x)) + tf.floor(x) + tf.math.ceil(x) + tf.sign(x),
    lambda x: (
        tf.sqrt(tf.exp(x)) + tf.math.log1p(tf.abs(x)) + tf.math.erf(x) + tf.sin(x) * tf.math.rsqrt(x * x + 1)
    ),
    lambda x: tf.nn.gelu(x) + tf.nn.relu6(x) + tf.nn.leaky_relu(x) + tf.nn.silu(x) + tf.nn.softmax(x, 1),
    lambda x: tf.stop_gradient(tf.identity(x)) * tf.constant([1.0, 2, 3, 4, 5, 6]),
    lambda x: tf.image.resize(x[..., None], (3, 9)),
    lambda x: tf.image.resize(x[..., None], (8, 4), "nearest"),
    lambda x: tf.compat.v1.image.resize_bilinear(x[..., None], (7, 9), align_corners=True),
    lambda x: tf.image.rgb_to_grayscale(x[..., :3]),
    lambda x: tf.nn.space_to_depth(x[..., None], 2),
]

BACKEND = [
    lambda x: K.sum(x, axis=1) + K.mean(x, 1) + K.std(x, 1) + K.max(x, 1),
    lambda x: K.argmax(x),
    lambda x: K.sqrt(x),
    lambda x: K.l2_normalize(x, -1),
    lambda x: K.dot(x, K.constant(0.5, shape=(6, 2))),
    lambda x: K.batch_dot(x, x, axes=[2, 2]),
    lambda x: K.permute_dimensions(x, (0, 2, 1)),
    lambda x: K.squeeze(K.expand_dims(x), 3),
    lambda x: K.batch_flatten(x),
    lambda x: K.concatenate([x, x]),
    lambda x: K.repeat_elements(x, 2, 1),
    lambda x: K.repeat(x[:, 0], 3),
    lambda x: K.reshape(x, (-1,) + K.int_shape(x)[2:]),
    lambda x: K.clip(x, K.epsilon(), None),
    lambda x: K.cast(K.greater(x, 0), K.floatx()),
    lambda x: K.relu(x, max_value=1.0) + K.hard_sigmoid(x),
    lambda x: K.switch(x > 0, x, -x),
    lambda x: K.reverse(x, axes=1) * np.sqrt(2) / np.pi,
    lambda x: tf_keras.applications.vgg16.preprocess_input(x[..., :3]),
    lambda x: tf_keras.applications.densenet.preprocess_input(x[..., :3]),
    lambda x: tf_keras.applications.mobilenet_v2.preprocess_input(x),
]

OPS = [
    lambda x: (
        ops.sum(x, axis=1) + ops.mean(x, 1) + ops.std(x, 1) + ops.max(x, 1) * ops.min(x, 1) + ops.var(x, 1)
    ),
    lambda x: ops.logsumexp(x, -1, keepdims=True),
    lambda x: ops.argmax(x, 1, keepdims=True),
    lambda x: ops.all(x > -1, 2),
    lambda x: ops.cumsum(x, 1),
    lambda x: ops.norm(x, axis=-1),
    lambda x: ops.normalize(x),
    lambda x: ops.top_k(x, 2)[0],
    lambda x: ops.sort(x, 1),
    lambda x: ops.argsort(x),
    lambda x: ops.matmul(x, ops.swapaxes(x, 1, 2)),
    lambda x: ops.einsum("bij,bik->bjk", x, x),
    lambda x: ops.reshape(x, (-1, 8, 3)),
    lambda x: ops.moveaxis(x, 1, -1),
    lambda x: ops.squeeze(ops.expand_dims(x, 1), 1),
    lambda x: ops.transpose(x, (0, 2, 1)),
    lambda x: ops.concatenate([x, x * 2], axis=1),
    lambda x: ops.stack([x, -x], -1),
    lambda x: ops.unstack(x, axis=1)[2],
    lambda x: ops.split(x, 3, 2)[1],
    lambda x: ops.split(x, [1, 3], 1)[1],
    lambda x: ops.tile(x, [1, 2, 1]),
    lambda x: ops.repeat(x, 2, 1),
    lambda x: ops.pad(x, [[0, 0], [1, 2], [0, 1]], constant_values=2.0),
    lambda x: ops.flip(x, 1),
    lambda x: ops.roll(x, 1, 2),
    lambda x: ops.take(x, [-1, 0], axis=1),
    lambda x: ops.one_hot(ops.argmax(x, 1), 4),
    lambda x: ops.tril(x) + ops.triu(x, 2),
    lambda x: ops.cast(x * 3, "int32") / 2,
    lambda x: ops.where(x > 0, x, ops.zeros_like(x)),
    lambda x: ops.clip(x, -0.5, 1) + ops.round(x, 1),
    lambda x: ops.maximum(x, 0.1) + ops.power(ops.absolute(x), 1.5) + ops.log10(ops.exp(x)) + ops.arctan(x),
    lambda x: (
        ops.gelu(x) + ops.relu6(x) + ops.leaky_relu(x) + ops.hard_sigmoid(x) + ops.softmax(x, 1) + ops.silu(x)
    ),
    lambda x: keras.activations.relu(x, 0.1, 1.0) + ops.stop_gradient(x),
    lambda x: ops.image.resize(x[..., None], (3, 9)),
    lambda x: x * np.array([1.0, 2, 3, 4, 5, 6], np.float32),
]


def as_lambdas(k, functions):
    shapes = [tuple(function(tf.constant(X)).shape[1:]) for function in functions]
    numbered = enumerate(zip(functions, shapes, strict=True))
    return [k.layers.Lambda(function, shape, name=f"f{i}") for i, (function, shape) in numbered]


@both
def test_lambdas(k):
    functions = OPERATORS + TENSORFLOW + (BACKEND if k is tf_keras else OPS[:-1])
    assert_branches_agree(k, as_lambdas(k, functions), X)


@both
def test_operations_as_layers(k):
    recorded = [
        function for function in TENSORFLOW if "einsum" not in function.__code__.co_names
    ]  # Keras 2 drops its operands.
    functions = OPERATORS + (recorded + BACKEND[:16] if k is tf_keras else OPS)
    forms = ["h5"] if k is tf_keras else ["h5", "keras"]  # Keras 2 cannot put an ellipsis in an archive.
    assert_branches_agree(k, lambda x: [function(x) for function in functions], X, forms=forms)


@both
def test_locals_closures_defaults_and_arguments(k):
    offset = 0.25

    def distance(pair, power, floor=1e-3):
        from tensorflow import math as maths

        a, b = pair
        total = maths.reduce_sum(abs(a - b) ** power, axis=-1)
        total += offset
        return maths.maximum(total, floor)

    distance.__name__ = "<lambda>"  # Of any other function, Keras 3 saves only the name.
    assert_branches_agree(k, [k.layers.Lambda(distance, (4,), arguments={"power": 3})], X, Y)


def test_tensorflow_nodes_of_early_tf_keras():
    def node(op, inputs, constants, **attributes):
        definition = {"name": op, "op": op, "input": inputs, "attr": {"T": {"type": "DT_FLOAT"}} | attributes}
        return tf_keras.src.engine.base_layer.TensorFlowOpLayer(definition, op, constants)

    mean = node("Mean", ["x", "axes"], {1: [1]}, keep_dims={"b": True}, Tidx={"type": "DT_INT32"})
    assert_branches_agree(tf_keras, [mean, node("Sub", ["one", "x"], {0: 1.5})], X, forms=["h5"])


def test_noise_has_the_mean_and_deviation_asked_for(tmp_path):
    noise = tf_keras.layers.Lambda(
        lambda x: K.random_normal(K.shape(x), 2.0, 3.0), input_shape=(100,), name="z"
    )
    drawn = run(save(tf_keras.Sequential([noise]), tmp_path, "h5"), {"z_input": floats(1000, 100)})["z"]
    assert abs(drawn.mean() - 2) < 0.1 and abs(drawn.std() - 3) < 0.1


def leaves_a_mark(x):
    open("mark", "w").close()
    return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x * GAIN, 'uses "GAIN"'),
        (lambda x: x if x.shape[1] > 2 else -x, "a branch or a loop"),
        (lambda x: tf.stack([x[:, i] for i in range(2)], 1), "a comprehension"),
        (lambda x: tf.signal.dct(x), 'uses "tf.signal.dct"'),
        (leaves_a_mark, 'uses "open"'),
    ],
)
def test_other_code_is_refused_and_not_run(tmp_path, monkeypatch, function, cause):
    monkeypatch.chdir(tmp_path)
    model = tf_keras.Sequential([tf_keras.layers.Lambda(function, input_shape=(4,), name="mine")])
    arguments = save(model, tmp_path, "h5")
    (tmp_path / "mark").unlink(missing_ok=True)
    message = refusal(*arguments, "-i", "mine_input=zeros[1,4]")
    assert cause in message and '"mine"' in message and "model.export" in message
    assert not (tmp_path / "mark").exists()

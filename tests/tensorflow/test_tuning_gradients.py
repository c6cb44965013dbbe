"""Fine-tuning follows TensorFlow's gradients where they are not the plain derivative, or else refuses."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tuning import BATCH, CLASSES, IMAGES, LABELS, RATE, assert_tuned_gives, descend, stored, train, tune

v1 = tf.compat.v1
raw = tf.raw_ops
X = IMAGES.reshape(-1, 24)
SPEC = tf.TensorSpec([None, 24], name="x")
CORNERS = np.float32([0, 0, 6, 6, 1, -1, 0.3, 7])
OTHERS = np.float32([0, 2, 6, 0, 1, -3, 0.4, 6])


def weights(*shape):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape).astype(np.float32)


def save(folder, module, model, **options):
    serve = tf.function(lambda x: {"p": model(x)}, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(module, str(folder / "model"), serve, tf.saved_model.SaveOptions(**options))
    return serve


def fake_quant(op):
    return lambda x, low, high: op(inputs=x, min=low, max=high, num_bits=4)


def imitated(op, **attributes):
    return lambda x, low, high: op(input=x, input_min=low, input_max=high, range_given=True, **attributes)


# Each is a function of trainable variables, with their first values.
SLOPES = {
    "maximum_of_zero": (lambda x: tf.maximum(x, 0.0), CORNERS),
    "zero_or_more": (lambda x: tf.maximum(0.0, x), CORNERS),
    "maximum": (tf.maximum, CORNERS, OTHERS),
    "minimum": (tf.minimum, CORNERS, 6.0),
    "capped_relu": (lambda x: tf.minimum(tf.nn.relu(x), 6.0), CORNERS),
    "clip": (lambda x: tf.clip_by_value(x, 0.0, 6.0), CORNERS),
    "clip_op": (lambda x, a, b: raw.ClipByValue(t=x, clip_value_min=a, clip_value_max=b), CORNERS, 0.0, 6.0),
    "activations": (
        lambda x: tf.nn.relu(x) + 2 * tf.nn.relu6(x) + tf.nn.leaky_relu(x) + tf.nn.elu(x) + tf.nn.selu(x),
        CORNERS,
    ),
    "absolute": (lambda x: tf.abs(x) + tf.nn.softsign(x), CORNERS),
    "extremes": (lambda x: x * tf.reduce_max(x[:6]) + tf.reduce_min(x[:5]) + tf.reduce_prod(x[1:]), CORNERS),
    "segments": (lambda x: tf.math.unsorted_segment_max(x, [0, 0, 1, 1, 2, 2, 2, 3], 4), CORNERS),
    "mul_no_nan": (tf.math.multiply_no_nan, OTHERS, CORNERS),
    "div_no_nan": (tf.math.divide_no_nan, OTHERS, CORNERS),
    "xdivy": (tf.math.xdivy, CORNERS, OTHERS + 4),
    "xlogy": (tf.math.xlogy, CORNERS, OTHERS + 4),
    "xlog1py": (tf.math.xlog1py, CORNERS, OTHERS + 4),
    "power": (tf.pow, abs(CORNERS) / 4, abs(OTHERS) + 1),
    "next_after": (tf.math.nextafter, CORNERS, OTHERS),
    "truncating_cast": (
        lambda x: tf.cast(raw.Cast(x=tf.cast(x, tf.float64), DstT=tf.float32, Truncate=True), tf.float32),
        CORNERS,
    ),
    "fake_args": (lambda x: raw.FakeQuantWithMinMaxArgs(inputs=x, min=0, max=6), CORNERS),
    "fake_vars": (fake_quant(raw.FakeQuantWithMinMaxVars), CORNERS, -0.9, 5.9),
    "fake_empty": (fake_quant(raw.FakeQuantWithMinMaxVars), CORNERS, 0.0, 0.0),
    "fake_channels": (
        fake_quant(raw.FakeQuantWithMinMaxVarsPerChannel),
        CORNERS.reshape(4, 2),
        [-1.0, -0.5],
        [5.0, 6.5],
    ),
    "imitated_v2": (imitated(raw.QuantizeAndDequantizeV2), CORNERS, -0.5, 6.0),
    "imitated_v3": (imitated(raw.QuantizeAndDequantizeV3, num_bits=8), CORNERS, -0.5, 6.0),
    "imitated_v4": (imitated(raw.QuantizeAndDequantizeV4), CORNERS, -0.5, 6.0),
}


def test_slopes_at_corners_and_through_fake_quantisation(tmp_path):
    module = tf.Module()
    module.v = {name: [tf.Variable(value) for value in values] for name, (_, *values) in SLOPES.items()}

    def model(x):
        parts = [tf.reshape(SLOPES[name][0](*(v + 0 for v in module.v[name])), [-1]) for name in SLOPES]
        features = tf.concat(parts, 0)
        size = features.shape[0]
        return tf.nn.softmax(((x @ weights(24, size)) * features) @ weights(size, CLASSES) / 20)

    save(tmp_path, module, model)
    tune(tmp_path, "model", "--steps", "1", "--lr", "1")
    with tf.GradientTape() as tape:
        loss = -tf.reduce_mean(tf.math.log(tf.gather(model(X[:BATCH]), LABELS[:BATCH], batch_dims=1)))
    variables = {name: list(module.v[name]) for name in SLOPES}
    gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
    after = stored(tmp_path / "tuned")
    for name in SLOPES:
        assert abs(gradients[name][0].numpy()).max() > 1e-4, name
        for i, (variable, gradient) in enumerate(zip(variables[name], gradients[name], strict=True)):
            got = after[f"v/{name}/{i}/.ATTRIBUTES/VARIABLE_VALUE"]
            np.testing.assert_allclose(got, variable - gradient, atol=2e-6, rtol=0, err_msg=f"{name} {i}")


@tf.custom_gradient
def reverse(h):
    return tf.identity(h), lambda dy: -dy


@tf.custom_gradient
def remembering(a, b):
    """What its gradient reads is used by nothing else, and one is a node's second output."""
    gate = tf.split(tf.concat([a, tf.exp(b)], 1), 2, 1)[1]
    return (a + b, tf.sign(a)), lambda first, second: (first * gate + second, None)


def with_variable(module, h):
    @tf.custom_gradient
    def layer(h):
        def gradient(dy, variables):
            return dy * module.gain * 3, [tf.reduce_sum(dy, 0) for _ in variables]

        return h * module.gain, gradient

    return layer(h)


def in_a_loop(h):
    return tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, reverse(tf.nn.silu(h) + h)), (0, h))[1]


def through_sigmoid(h):
    p = reverse(tf.sigmoid(tf.reduce_sum(h, 1, keepdims=True)))
    return tf.concat([1 - p, p], 1), p


CUSTOM = {
    "reverse": lambda m, h: reverse(h),
    "swish": lambda m, h: tf.nn.silu(h, 1.5),
    "captures": lambda m, h: sum(remembering(h, h * m.gain)) + m.gain,
    "variables": with_variable,
    "loop": lambda m, h: in_a_loop(h),
    "branch": lambda m, h: tf.cond(m.gain[0] > 0, lambda: reverse(h), lambda: h),
}


def two_layers(between):
    module = tf.Module()
    module.w, module.head = (
        tf.Variable(weights(24, 4), name="w"),
        tf.Variable(weights(4, CLASSES), name="head"),
    )
    module.gain = tf.Variable(weights(4) + 1, name="gain")
    return module, lambda x: tf.nn.softmax(between(module, x @ module.w) * module.gain @ module.head)


@pytest.mark.parametrize("name", CUSTOM)
def test_a_custom_gradient_is_followed(tmp_path, name):
    module, model = two_layers(CUSTOM[name])
    save(tmp_path, module, model)
    tune(tmp_path, "model")
    assert_tuned_gives(tmp_path, {"x": X}, "p", descend(model, module.trainable_variables, X))


def test_a_custom_gradient_after_the_sigmoid_is_followed(tmp_path):
    module, _ = two_layers(None)
    save(tmp_path, module, lambda x: through_sigmoid(x @ module.w)[1])
    tune(tmp_path, "model", y=LABELS % 2)
    expected = descend(lambda x: through_sigmoid(x @ module.w)[0], [module.w], X, LABELS % 2)
    assert_tuned_gives(tmp_path, {"x": X}, "p", expected[:, 1:])


@pytest.mark.parametrize("between", [reverse, lambda h: raw.PreventGradient(input=h)])
def test_a_gradient_that_the_file_lacks_is_refused_only_if_it_is_needed(tmp_path, between):
    module, model = two_layers(lambda _, h: between(h))
    save(tmp_path, module, model, experimental_custom_gradients=False)
    refusal = train(tmp_path, "model")
    assert (
        refusal.returncode == 2 and "cannot differentiate" in refusal.stderr and "--layers" in refusal.stderr
    )
    tune(tmp_path, "model", "--layers", "head")
    head = descend(
        lambda x: tf.nn.softmax(tf.stop_gradient(x @ module.w * module.gain) @ module.head), [module.head], X
    )
    assert_tuned_gives(tmp_path, {"x": X}, "p", head)


def test_swish_needs_no_stored_gradient(tmp_path):
    module, model = two_layers(CUSTOM["swish"])
    frozen = convert_variables_to_constants_v2(
        tf.function(model, autograph=False).get_concrete_function(SPEC)
    )
    (tmp_path / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    tune(tmp_path, "model.pb")
    assert_tuned_gives(
        tmp_path, {"x": X}, frozen.outputs[0].op.name, descend(model, module.trainable_variables, X)
    )


def test_the_overrides_of_tensorflow_1(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        slope = function.Defun(tf.float32, tf.float32, func_name="slope")(lambda h, dy: -dy * h)
        squash = function.Defun(tf.float32, func_name="squash", grad_func=slope)(lambda h: tf.tanh(h))
        x, labels = v1.placeholder(tf.float32, [None, 24], "x"), tf.constant(LABELS[:BATCH])
        w = v1.Variable(weights(24, 4), name="w")
        with graph.gradient_override_map({"Sign": "Identity"}):
            hidden = tf.sign(squash(x @ w))
        logits = tf.matmul(hidden, weights(4, CLASSES), name="logits")
        session.run(w.initializer)
        v1.train.Saver().save(session, str(tmp_path / "model" / "model.ckpt"))
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        before, gradient = session.run([w, tf.gradients(loss, w)[0]], {x: X[:BATCH]})
    tune(tmp_path, "model", "--steps", "1", "-o", "logits")
    assert abs(gradient).max() > 1e-2
    np.testing.assert_allclose(stored(tmp_path / "tuned")["w"], before - RATE * gradient, atol=1e-6)

"""Which weights fine-tuning changes: those that the file calls trainable, or else that look learned."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tuning import CLASSES, IMAGES, assert_tuned_gives, descend, stored, train, tune

v1 = tf.compat.v1
X = IMAGES.reshape(-1, 24)
SPEC = tf.TensorSpec([None, 24], name="x")


def variable(*shape, low=-0.5, **options):
    return tf.Variable(
        np.random.default_rng(shape).uniform(low, low + 1, shape).astype(np.float32), **options
    )


def save(folder, module, model):
    serve = tf.function(lambda x: {"p": model(x)}, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(module, str(folder / "model"), serve)


def changed(before, after):
    before, after = stored(before), stored(after)
    return {key for key in after if not np.array_equal(before[key], after[key])}


@pytest.mark.parametrize("form", ["saved", "frozen"])
def test_divisors_centres_and_exponents_are_trained_and_statistics_are_not(tmp_path, form):
    m = tf.Module()
    m.kernel, m.centre, m.exponent = variable(24, CLASSES), variable(CLASSES), variable(1, low=1)
    m.temperature = variable(low=1)
    m.statistics = [variable(size, low=0.5, trainable=False) for size in (24, 24, CLASSES, CLASSES)]
    m.range = [tf.Variable(bound, trainable=False) for bound in (-2.0, 0.5)]

    def model(x):
        a, b, c, d = m.statistics
        hidden = ((x - a) / b @ m.kernel - c) / tf.sqrt(d)
        hidden += tf.quantization.fake_quant_with_min_max_vars(hidden, *m.range, num_bits=2)
        return tf.nn.softmax((tf.sigmoid(hidden) ** m.exponent - m.centre) / m.temperature)

    if form == "saved":
        save(tmp_path, m, model)
    else:
        function = tf.function(model, autograph=False).get_concrete_function(SPEC)
        graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
        (tmp_path / "model").write_bytes(graph.SerializeToString())
    tune(tmp_path, "model")
    key = "p" if form == "saved" else "Identity"
    assert_tuned_gives(tmp_path, {"x": X}, key, descend(model, m.trainable_variables, X))


def with_frozen_base(keras):
    layers = keras.layers
    stack = [
        layers.Dense(4, name="base"),
        layers.BatchNormalization(),
        layers.Dense(CLASSES, "softmax", name="head"),
    ]
    model = keras.Sequential([keras.Input([24]), *stack])
    model.layers[0].trainable = False
    return model


@pytest.mark.parametrize("form", ["keras2", "keras2_in_module", "keras3"])
def test_a_frozen_layer_stays_unless_it_is_named(tmp_path, form):
    model = with_frozen_base(tf.keras if form == "keras3" else tf_keras)
    if form == "keras2":
        model.save(tmp_path / "model")
    elif form == "keras3":
        model.export(str(tmp_path / "model"), verbose=False)
    else:
        module = tf.Module()
        module.model = model
        save(tmp_path, module, model)

    def shapes_changed(*options):
        tune(tmp_path, "model", *options)
        after = stored(tmp_path / "tuned")
        return sorted(after[key].shape for key in changed(tmp_path / "model", tmp_path / "tuned"))

    assert shapes_changed() == [(CLASSES,), (4,), (4,), (4, CLASSES)]
    assert (24, 4) in shapes_changed("--layers", "base")
    assert "moving" not in train(tmp_path, "model", "--layers", "absent").stderr


def test_a_model_with_nothing_trainable_is_refused(tmp_path):
    module = tf.Module()
    module.w = variable(24, CLASSES, trainable=False, name="kernel")
    save(tmp_path, module, lambda x: tf.nn.softmax(x @ module.w))
    refusal = train(tmp_path, "model")
    assert refusal.returncode == 2 and 'choose with --layers among "kernel"' in refusal.stderr


def test_the_collections_of_tensorflow_1_are_obeyed_and_kept(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        base, head = variable(24, 4, trainable=False, name="base"), variable(4, CLASSES, name="head")
        scale = variable(low=1, name="scale")
        tf.nn.softmax(v1.placeholder(tf.float32, [None, 24]) @ base @ head / scale)
        session.run(v1.global_variables_initializer())
        (tmp_path / "model").mkdir()
        v1.train.Saver().save(session, str(tmp_path / "model" / "variables" / "variables"))
    tune(tmp_path, "model/variables/variables.meta")
    assert changed(tmp_path / "model", tmp_path / "tuned") == {"head", "scale"}
    (tmp_path / "tuned").rename(tmp_path / "once")
    tune(tmp_path, "once")
    assert changed(tmp_path / "once", tmp_path / "tuned") == {"head", "scale"}

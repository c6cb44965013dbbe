"""`thaw train --new-head`, and the SavedModel that it writes from the core graph."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras_files import floats, randomize
from PIL import Image
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tuning import CLASSES, IMAGES, assert_tuned_gives, descend, stored, thaw, train, tune

L = tf_keras.layers
X = IMAGES[..., None]


def picture_model(k):
    layers = k.layers
    x = k.Input(X.shape[1:], name="x")
    y = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", name="conv")(x))
    features = layers.Dense(5, "tanh", name="hidden")(layers.Flatten()(layers.ReLU(6)(y)))
    model = k.Model(x, layers.Dense(7, "softmax", name="p")(layers.Dropout(0.5)(features)))
    randomize(model)
    return model, k.Model(x, features)


def write_model(folder, model, form):
    """Returns its path, and the names of its input and its output."""
    if form in ("keras", "h5"):
        model.save(folder / f"model.{form}")
        return f"model.{form}", "x", "p"
    batch = 1 if form == "frozen_batch_of_one" else None
    serve = tf.function(
        lambda x: {"p": model(x)}, input_signature=[tf.TensorSpec([batch, *model.input_shape[1:]])]
    )
    if form == "saved_model":
        module = tf.Module()
        module.kept = list(model.weights)
        tf.saved_model.save(module, str(folder / "model"), signatures=serve)
        return "model", "x", "p"
    frozen = convert_variables_to_constants_v2(serve.get_concrete_function())
    (folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    return "model.pb", "x", "Identity"


def first_head(folder, *arguments, **data):
    tune(folder, *arguments, "--new-head", "--lr", "1e-30", **data)
    weights = stored(folder / "tuned")
    return [tf.Variable(weights[f"new_head/{name}"]) for name in ["kernel", "bias"]]


@pytest.mark.parametrize("layers", [[], ["--layers", "hidden"]], ids=["head", "more"])
@pytest.mark.parametrize("form", ["keras", "h5", "saved_model", "frozen", "frozen_batch_of_one"])
def test_the_steps_are_tensorflows(tmp_path, form, layers):
    model, body = picture_model(keras if form == "keras" else tf_keras)
    path, input_name, output_name = write_model(tmp_path, model, form)
    kernel, bias = first_head(tmp_path, path)
    assert kernel.shape == (5, CLASSES)
    tune(tmp_path, path, "--new-head", *layers)
    unfrozen = [getattr(weight, "_value", weight) for weight in body.get_layer("hidden").weights if layers]
    expected = descend(lambda x: tf.nn.softmax(body(x) @ kernel + bias), [kernel, bias, *unfrozen], X)
    assert_tuned_gives(tmp_path, {input_name: X}, output_name, expected)


def test_the_result_can_be_tuned_further_but_for_its_statistics(tmp_path):
    model, body = picture_model(tf_keras)
    model.save(tmp_path / "model.h5")
    kernel, bias = first_head(tmp_path, "model.h5")
    (tmp_path / "tuned").rename(tmp_path / "headed")
    tune(tmp_path, "headed")
    variables = [kernel, bias, *body.trainable_variables]
    assert_tuned_gives(
        tmp_path, {"x": X}, "p", descend(lambda x: tf.nn.softmax(body(x) @ kernel + bias), variables, X)
    )


def test_named_features_are_averaged_for_a_regressor(tmp_path):
    model, _ = picture_model(tf_keras)
    model.save(tmp_path / "model.h5")
    kernel, bias = first_head(tmp_path, "model.h5", "-o", "conv", "--loss", "mse", y=floats(len(X), 2))
    features = tf.reduce_mean(model.get_layer("conv")(X), [1, 2])
    assert_tuned_gives(tmp_path, {"x": X}, "p", features @ kernel + bias)


@pytest.mark.parametrize("form", ["h5", "saved_model", "frozen"])
def test_a_model_of_sequences_still_takes_any_batch(tmp_path, form):
    x = tf_keras.Input((6, 4), name="x")
    steps = L.Dense(5, "tanh")(x)
    model = tf_keras.Model(x, L.Dense(2, "softmax", name="p")(steps))
    randomize(model)
    path, input_name, output_name = write_model(tmp_path, model, form)
    kernel, bias = first_head(tmp_path, path)
    features = tf.reduce_mean(tf_keras.Model(x, steps)(IMAGES), 1)
    assert_tuned_gives(tmp_path, {input_name: IMAGES}, output_name, tf.nn.softmax(features @ kernel + bias))


def test_each_output_keeps_its_name_and_its_kind(tmp_path):
    module = tf.Module()
    module.first, module.last = tf.Variable(floats(24, 5)), tf.Variable(floats(5, 9))

    def outputs(x):
        logits = tf.tanh(x @ module.first) @ module.last
        return {"logits": logits, "scores": tf.nn.softmax(logits), "best": tf.argmax(logits, 1, tf.int32)}

    serve = tf.function(outputs, input_signature=[tf.TensorSpec([None, 24])])
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    kernel, bias = first_head(tmp_path, "model")
    x = IMAGES.reshape(-1, 24)
    logits = tf.tanh(x @ module.first) @ kernel + bias
    results = assert_tuned_gives(tmp_path, {"x": x}, "logits", logits)
    np.testing.assert_allclose(results["scores"], tf.nn.softmax(logits), atol=1e-6)
    np.testing.assert_array_equal(results["best"], tf.argmax(logits, 1, tf.int32), strict=True)


@pytest.mark.parametrize("name", ["softmax", "new_head", "identity"])
def test_an_output_may_have_the_name_of_a_node(tmp_path, name):
    x = tf_keras.Input((24,), name="x")
    tf_keras.Model(x, L.Dense(2, "softmax", name=name)(x)).save(tmp_path / "model.h5")
    kernel, bias = first_head(tmp_path, "model.h5")
    flat = IMAGES.reshape(-1, 24)
    assert_tuned_gives(tmp_path, {"x": flat}, name, tf.nn.softmax(flat @ kernel + bias))


def test_a_folder_gives_its_classes_their_names(tmp_path):
    model, _ = picture_model(tf_keras)
    model.save(tmp_path / "model.h5")
    shades = {"white": 250, "black": 5, "Grey cat": 128}
    for name, shade in shades.items():
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for i in range(6):
            Image.new("RGB", (20 + i, 30), (shade + i,) * 3).save(tmp_path / "pictures" / name / f"{i}.png")
    options = "--data pictures --new-head --pixels=-1..1 --epochs 200 --lr 0.1 --save tuned"
    process = thaw(tmp_path, "train", "model.h5", *options.split())
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "tuned/assets.extra/labels.txt").read_text().splitlines() == sorted(shades)
    assert (
        "Grey cat (0)" in thaw(tmp_path, "run", "tuned", "-i", "pictures/Grey cat/0.png", "--top", "1").stdout
    )
    assert (
        thaw(tmp_path, "predict", "tuned", "pictures/white", "--output", "out.csv", "--top", "1").returncode
        == 0
    )
    assert (tmp_path / "out.csv").read_text().count(",white") == 6

    # Its names, and not their order, then decide.
    (tmp_path / "pictures/Grey cat").rename(tmp_path / "grey")
    assert "accuracy 1.0000" in thaw(tmp_path, "train", "tuned", "--data", "pictures", "--steps", "1").stdout
    (tmp_path / "grey").rename(tmp_path / "pictures/grey")
    assert 'the model has no class "grey"' in thaw(tmp_path, "train", "tuned", "--data", "pictures").stderr


def stack(*layers):
    model = tf_keras.Sequential([tf_keras.Input((6, 4)), *layers])
    randomize(model)
    return model


def attention():
    x = tf_keras.Input((6, 4))
    return tf_keras.Model(
        x, L.LayerNormalization()(x + L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
    )


def function(body):
    return stack(L.Lambda(body))


BODIES = {
    "images": lambda: stack(
        L.Reshape((6, 4, 1)),
        L.Conv2DTranspose(4, 3, 2),
        L.ZeroPadding2D(((0, 1), (2, 1))),
        L.DepthwiseConv2D(3, 2, depth_multiplier=2, activation="swish"),
        L.UpSampling2D(2, interpolation="bilinear"),
        L.SeparableConv2D(4, 2, dilation_rate=2, activation="gelu"),
        L.Conv2D(6, 2, groups=2, padding="same", activation="elu"),
        L.MaxPool2D(3, 2, "same"),
        L.UpSampling2D(2),
        L.AveragePooling2D(2, 1, "same"),
        L.Cropping2D(1),
    ),
    "signals": lambda: stack(
        L.Conv1D(4, 2, padding="causal", dilation_rate=2, activation="softplus"),
        L.DepthwiseConv1D(2),
        L.MaxPool1D(2),
    ),
    "volumes": lambda: stack(L.Reshape((3, 2, 4, 1)), L.Conv3D(3, 2, padding="same"), L.AveragePooling3D(2)),
    "recurrent": lambda: stack(L.Masking(), L.Bidirectional(L.GRU(3, return_sequences=True)), L.LSTM(4)),
    "attention": attention,
    "movement": lambda: function(
        lambda x: (
            tf.tile(tf.pad(x[:, ::-2, 1:], [[0, 0], [1, 1], [0, 0]], "REFLECT"), [1, 1, 2])
            + tf.reduce_max(tf.cumsum(x, 1, reverse=True), [1, 2], keepdims=True)
        )
    ),
    "indexing": lambda: function(
        lambda x: (
            tf.math.top_k(x, 2).values
            + tf.gather(tf.range(8.0), tf.argmin(x, 2) // 2)[..., None]
            + tf.where((x > 0.5) & ~(x > 0.8), tf.math.floormod(x, 0.3), tf.sqrt(x))[..., :2]
        )
    ),
    "segments": lambda: function(
        lambda x: tf.transpose(tf.math.unsorted_segment_sum(tf.transpose(x), [0, -1, 1, 0], 2))
    ),
    "branch": lambda: function(lambda x: tf.cond(tf.reduce_all(x >= 0), lambda: tf.exp(x), lambda: -x)),
}


@pytest.mark.parametrize("form", ["saved_model", "h5"])
@pytest.mark.parametrize("name", BODIES)
def test_tensorflow_runs_what_is_written(tmp_path, name, form):
    body = BODIES[name]()
    if form == "h5" and any(isinstance(layer, L.Lambda) for layer in body.layers):
        form = "frozen"
    x = tf_keras.Input((6, 4), name="x")
    features = L.Activation("tanh")(L.Flatten()(body(x)))
    model = tf_keras.Model(x, L.Dense(2, "softmax", name="p")(features))
    path, input_name, output_name = write_model(tmp_path, model, form)
    kernel, bias = first_head(tmp_path, path)
    expected = tf.nn.softmax(tf_keras.Model(x, features)(IMAGES) @ kernel + bias)
    assert_tuned_gives(tmp_path, {input_name: IMAGES}, output_name, expected)


def test_what_cannot_be_written_is_refused_before_training(tmp_path):
    x = tf_keras.Input((6, 4), name="x")
    inverse = L.Lambda(lambda x: tf.linalg.inv(x[:, :4] + 9 * tf.eye(4)))(x)
    path, *_ = write_model(tmp_path, tf_keras.Model(x, L.Dense(2)(L.Flatten()(inverse))), "saved_model")
    process = train(tmp_path, path, "--new-head")
    assert (process.returncode, process.stdout) == (2, "")
    assert "into a new SavedModel" in process.stderr

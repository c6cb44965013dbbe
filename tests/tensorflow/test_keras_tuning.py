"""Fine-tuning Keras's files, against the same steps in Keras."""

import keras
import numpy as np
import pytest
from keras_files import assert_close, both, randomize, run, save
from tuning import CLASSES, IMAGES, descend, train, tune


def classifier(k):
    layers = k.layers
    x = k.Input(IMAGES.shape[1:], name="x")
    frozen = layers.Dense(4, trainable=False)
    base = k.Sequential([k.Input(IMAGES.shape[1:]), layers.Conv1D(4, 2), layers.BatchNormalization(), frozen])
    y = layers.Bidirectional(layers.LSTM(2))(base(x))
    model = k.Model(x, layers.Dense(CLASSES, activation="softmax", name="y")(y))
    randomize(model)
    return model


@both
@pytest.mark.parametrize("form", ["h5", "keras", "json"])
def test_the_saved_files_have_the_weights_that_keras_learns(tmp_path, k, form):
    model = classifier(k)
    saved = save(model, tmp_path, form)
    tune(tmp_path, *saved)
    variables = [getattr(weight, "_value", weight) for weight in model.trainable_weights]
    expected = descend(model, variables)
    tuned = [tmp_path / "tuned" / part.name if part != "--checkpoint" else part for part in saved]
    assert_close(run(tuned, {"x": IMAGES}), {"y": expected})
    if form != "json":
        np.testing.assert_allclose(k.models.load_model(str(tuned[0]))(IMAGES), expected, atol=2e-5)


def test_a_folder_is_saved_as_an_archive(tmp_path):
    model = classifier(keras)
    model.save(tmp_path / "unpacked", zipped=False)
    tune(tmp_path, tmp_path / "unpacked")
    expected = descend(model, [weight._value for weight in model.trainable_weights])
    tuned = keras.models.load_model(tmp_path / "tuned/unpacked.keras")
    np.testing.assert_allclose(tuned(IMAGES), expected, atol=2e-5)


@both
def test_layers_are_chosen_by_their_paths(tmp_path, k):
    model = classifier(k)
    (saved,) = save(model, tmp_path, "keras")
    assert "forward_layer/cell/recurrent_kernel" in train(tmp_path, saved, "--layers", "nothing").stderr
    tune(tmp_path, saved, "--layers", "^y/")
    expected = descend(model, [getattr(weight, "_value", weight) for weight in model.get_layer("y").weights])
    assert_close(run([tmp_path / "tuned" / saved.name], {"x": IMAGES}), {"y": expected})

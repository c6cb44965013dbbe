"""A picture reaches a model in the range that the model shows, and otherwise the user is asked."""

import json
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import THAW
from PIL import Image, ImageOps
from tensorflow.keras import layers
from tensorflow.keras.applications.imagenet_utils import preprocess_input

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 6, 8, 3), np.uint8)
LABELS = np.arange(len(IMAGES)) % 3
RANGES = {"0..255": lambda x: x * 1.0, "0..1": lambda x: x / 255, "-1..1": lambda x: x / 127.5 - 1}


@pytest.fixture
def thaw(tmp_path):
    Image.fromarray(IMAGES[0]).save(tmp_path / "x.png")
    np.savez(tmp_path / "data.npz", x_train=IMAGES, y_train=LABELS)

    def thaw(arguments, status=0):
        process = subprocess.run([THAW, *arguments.split()], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stderr

    return thaw


def export(folder, first, dtype="float32"):
    tf.keras.utils.set_random_seed(0)
    dense = layers.Dense(3, kernel_initializer=tf.keras.initializers.RandomNormal(stddev=0.01))
    model = tf.keras.Sequential(
        [tf.keras.Input(IMAGES.shape[1:], dtype=dtype), *first, layers.Flatten(), dense]
    )
    model.export(str(folder / "model"), verbose=False)
    return model


def adapted():
    layer = layers.Normalization()
    layer.adapt(IMAGES.astype(np.float32))
    return layer


FIRST_STEP = "--data data.npz --steps 1 --batch 12 --validation 0 --json report.json"


def first_loss(folder):
    return json.loads((folder / "report.json").read_text())["epochs"][0]["training"]["loss"]


def loss_of(logits):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, logits).numpy().mean()


@pytest.mark.parametrize(
    ("first", "pixels"),
    [
        (lambda: [layers.Resizing(4, 4), layers.CenterCrop(3, 3), layers.Rescaling(1 / 255)], "0..255"),
        (lambda: [adapted()], "0..255"),
        (lambda: [layers.Lambda(lambda x: preprocess_input(x, mode="caffe"))], "0..255"),
        (lambda: [layers.Lambda(tf.image.per_image_standardization)], "0..255"),
        (lambda: [layers.Rescaling(2, -1)], "0..1"),
        (lambda: [layers.Rescaling(127.5, 127.5), layers.Rescaling(1 / 255)], "-1..1"),
    ],
    ids=["rescaling", "normalization", "caffe", "standardization", "hub", "wrapped"],
)
def test_the_graph_shows_the_range(thaw, tmp_path, first, pixels):
    logits = export(tmp_path, first())(RANGES[pixels](IMAGES))
    thaw("run model -i x.png --save y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), logits[:1], rtol=1e-4, atol=1e-5)
    thaw(f"train model {FIRST_STEP}")
    assert first_loss(tmp_path) == pytest.approx(loss_of(logits), rel=1e-5)


def test_an_integer_input_is_trained_on_the_bytes(thaw, tmp_path):
    model = export(tmp_path, [layers.Lambda(lambda x: tf.cast(x, tf.float32))], "uint8")
    thaw(f"train model {FIRST_STEP}")
    assert first_loss(tmp_path) == pytest.approx(loss_of(model(IMAGES)), rel=1e-5)


def test_the_user_is_asked_where_the_graph_shows_nothing(thaw, tmp_path):
    logits = export(tmp_path, [])(RANGES["-1..1"](IMAGES))
    for command in ["run model -i x.png --save y.npy", f"train model {FIRST_STEP}"]:
        assert "--pixels 0..1, 0..255" in thaw(command, status=2)
        thaw(f"{command} --pixels -1..1")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), logits[:1], rtol=1e-4, atol=1e-5)
    assert first_loss(tmp_path) == pytest.approx(loss_of(logits), rel=1e-5)
    assert "pixels 0..1" in thaw("bench model -i x.png --rounds 1 --seconds 0")


@pytest.mark.parametrize("pixels", RANGES)
def test_a_trained_net_keeps_its_range(thaw, tmp_path, pixels):
    thaw(f"train --net INPUT+OUTPUT {FIRST_STEP} --pixels {pixels} --save net")
    assert f"pixels {pixels}" in thaw(f"train net {FIRST_STEP} --save tuned")
    serve = tf.saved_model.load(str(tmp_path / "tuned")).signatures["serving_default"]
    logits = serve(examples=tf.constant(RANGES[pixels](IMAGES[:1]), tf.float32))["logits"]
    thaw("run tuned -i x.png -o logits --save y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), logits, rtol=1e-4, atol=1e-5)

    other = "0..1" if pixels == "0..255" else "0..255"
    assert "records" in thaw(f"train net {FIRST_STEP} --pixels {other} --save other", status=2)
    # Floats are not scaled, so they must be in that range already.
    for scaled, status in ((pixels, 0), (other, 2)):
        np.savez(tmp_path / "data.npz", x_train=RANGES[scaled](IMAGES), y_train=LABELS)
        assert ("only uint8 is scaled to" in thaw(f"train net {FIRST_STEP}", status)) == (status == 2)


def test_a_range_is_not_ignored_for_data_that_it_cannot_scale(thaw, tmp_path):
    np.savez(tmp_path / "data.npz", x_train=IMAGES.astype(np.int64), y_train=LABELS)
    assert "uint8" in thaw(f"train --net INPUT+OUTPUT {FIRST_STEP} --pixels 0..1", status=2)
    thaw(f"train --net INPUT+OUTPUT {FIRST_STEP} --pixels 0..255")


@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_a_picture_is_turned_as_pillow_turns_it(thaw, tmp_path, name):
    (tmp_path / "m.pbtxt").write_text(
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_UINT8 } } }'
    )
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(IMAGES[0]).save(tmp_path / name, exif=exif)
        thaw(f"run m.pbtxt -i x={name} -o x --save y.npy")
        upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[0], upright)

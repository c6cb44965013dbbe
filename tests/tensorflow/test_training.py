"""`thaw train` against Keras, from equal weights."""

import contextlib
import json
import os
import pty
import subprocess

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from differential import DEVICE, THAW
from tf_keras import layers

CLASSES, BATCH, EPOCHS = 3, 8, 2
TRAINING, VALIDATION = 37, 7  # Five steps an epoch, of which the last is short.

NETS = {
    "FC-9 + FC-5": lambda: [layers.Flatten(), layers.Dense(9, "relu"), layers.Dense(5, "relu")],
    "Conv2d[3,3]-4 + MaxPool[2,2] + Conv2d[2,3]-5 + AvgPool[2,1] + FC-6": lambda: [
        layers.Reshape((9, 7, 1)),
        layers.Conv2D(4, 3, padding="same", activation="relu"),
        layers.MaxPool2D(2),
        layers.Conv2D(5, (2, 3), padding="same", activation="relu"),
        layers.AvgPool2D((2, 1)),
        layers.Flatten(),
        layers.Dense(6, "relu"),
    ],
    "LSTM-6": lambda: [layers.LSTM(6)],
}

OPTIMIZERS = {
    "--optimizer adam --lr 0.01": lambda: keras.optimizers.Adam(0.01),
    "--optimizer sgd --lr 0.05 --momentum 0.9": lambda: keras.optimizers.SGD(0.05, momentum=0.9),
}


@pytest.fixture
def data(tmp_path):
    random = np.random.RandomState(1)
    images = random.randint(0, 256, (TRAINING + VALIDATION, 9, 7)).astype(np.uint8)
    labels = random.randint(0, CLASSES, len(images))
    np.savez(tmp_path / "data.npz", x_train=images, y_train=labels)
    return images.astype(np.float32) / 255, labels


def command(net, options):
    common = f"--data data.npz --batch {BATCH} --no-shuffle --device {DEVICE}"
    return [THAW, "train", "--net", f"INPUT + {net} + OUTPUT", *common.split(), *options.split()]


def trained_weights(folder, net, options):
    """In Keras's order."""
    subprocess.run(command(net, f"{options} --resume state.npz"), cwd=folder, check=True)
    arrays = dict(np.load(folder / "state.npz"))
    (folder / "state.npz").unlink()

    def place(name):
        _, layer, role = name.split("/")
        return layer == "output", layer.split("_")[-1], ["kernel", "recurrent_kernel", "bias"].index(role)

    return [
        arrays[name] for name in sorted((name for name in arrays if name.startswith("weight/")), key=place)
    ]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("net", NETS)
def test_ten_steps_match_keras(tmp_path, data, net, optimizer):
    x, y = data
    model = keras.Sequential([keras.Input(x.shape[1:]), *NETS[net](), layers.Dense(CLASSES)])
    start = trained_weights(tmp_path, net, "--optimizer sgd --lr 1e-30 --steps 1")
    model.set_weights([np.where(abs(weight) < 1e-20, 0, weight) for weight in start])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(OPTIMIZERS[optimizer](), loss, ["accuracy"])
    training, validation = (x[:TRAINING], y[:TRAINING]), (x[TRAINING:], y[TRAINING:])
    history = model.fit(
        *training, BATCH, EPOCHS, verbose=0, validation_data=validation, shuffle=False
    ).history

    weights = trained_weights(tmp_path, net, f"{optimizer} --epochs {EPOCHS} --json report.json --save model")
    for got, expected, first in zip(weights, model.get_weights(), start, strict=True):
        assert abs(expected - first).max() > 1e-3
        np.testing.assert_allclose(got, expected, atol=1e-5, rtol=0)
    epochs = json.loads((tmp_path / "report.json").read_text())["epochs"]
    for part, prefix in [("training", ""), ("validation", "val_")]:
        for measure in ["loss", "accuracy"]:
            got = [epoch[part][measure] for epoch in epochs]
            np.testing.assert_allclose(got, history[prefix + measure], atol=1e-5, rtol=0)

    saved = tf.saved_model.load(str(tmp_path / "model"))
    logits = saved.signatures["serving_default"](examples=tf.constant(x))["logits"]
    np.testing.assert_allclose(logits, model(x), atol=1e-4, rtol=0)


def test_a_terminal_shows_progress(tmp_path, data):
    screen, terminal = pty.openpty()
    subprocess.run(command("FC-4", "--epochs 1"), cwd=tmp_path, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # That is how a terminal ends.
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"\repoch 1 [####################] loss " in shown
    assert b", 0:00 left" in shown

"""Trains the demo's classifier on Fashion-MNIST and writes fashion.pb, labels.txt and ankle-boot.png.

Needs Debian's dataset-fashion-mnist. Run it from the project's environment: .venv/bin/python demo/train.py
"""

import gzip
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

DATA = Path("/usr/share/datasets/fashion-mnist")
HERE = Path(__file__).parent
LABELS = [
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]


def read_split(name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images = gzip.decompress((DATA / f"{name}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / f"{name}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1),
        np.frombuffer(labels, np.uint8, offset=8),
    )


def build_net() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.MaxPool2D(),
            keras.layers.Conv2D(32, 3, padding="same", activation="relu"),
            keras.layers.MaxPool2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(len(LABELS), activation="softmax"),
        ]
    )


def freeze(net: keras.Model) -> bytes:
    function = tf.function(lambda image: tf.identity(net(image), name="probabilities"))
    traced = function.get_concrete_function(tf.TensorSpec([None, 28, 28, 1], tf.float32, name="image"))
    graph = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    return bytes(tf.compat.v1.graph_util.extract_sub_graph(graph, ["probabilities"]).SerializeToString())


def main() -> None:
    keras.utils.set_random_seed(0)
    images, labels = read_split("train")
    test_images, test_labels = read_split("t10k")
    net = build_net()
    net.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    net.fit(images / np.float32(255), labels, batch_size=128, epochs=2, verbose=2)
    _, accuracy = net.evaluate(test_images / np.float32(255), test_labels, batch_size=500, verbose=0)
    print(f"test accuracy {accuracy:.4f}; the first test image gives {net(test_images[:1] / 255).numpy()[0]}")

    (HERE / "fashion.pb").write_bytes(freeze(net))
    (HERE / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    (HERE / "ankle-boot.png").write_bytes(tf.io.encode_png(test_images[0]).numpy())


if __name__ == "__main__":
    main()

"""Keras, on its own files: Keras 3 for those that it wrote, and tf_keras for older ones."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from job import Job

VERSION = f"{keras.__version__} (tf_keras {tf_keras.__version__})"


def attributes_of(path: str) -> dict[str, Any]:
    """Where a file says which Keras and which backend wrote it."""
    if Path(path).is_dir():
        return dict(json.loads(Path(path, "metadata.json").read_bytes()))
    if zipfile.is_zipfile(path):
        return dict(json.loads(zipfile.ZipFile(path).read("metadata.json")))
    if not h5py.is_hdf5(path):
        return {}
    with h5py.File(path) as file:
        return {
            key: value.decode() if isinstance(value, bytes) else value for key, value in file.attrs.items()
        }


def read(job: Job) -> Any:
    is_unpacked = job.path.name == "config.json" and job.path.with_name("metadata.json").exists()
    path = str(job.path.parent if is_unpacked else job.path)
    attributes = attributes_of(job.checkpoint or path) | attributes_of(path)
    if attributes.get("backend") == "theano":
        raise ValueError(
            "the model was trained on Theano, whose kernels today's Keras reads the wrong way round"
        )
    is_older = "layer_names" in attributes and "keras_version" not in attributes
    library: Any = tf_keras if is_older or not attributes.get("keras_version", "3").startswith("3") else keras
    # A Lambda's globals are not saved with it.
    names = {"K": library.backend, "keras": library, "np": np, "ops": keras.ops, "tf": tf}
    if library is keras:
        keras.config.enable_unsafe_deserialization()
        vars(keras.src.utils.python_utils).update(names)
    if attributes_of(path):
        model = library.models.load_model(path, names, compile=False, safe_mode=False)
    else:
        model = library.models.model_from_json(job.path.read_text(encoding="utf-8-sig"), names)
    if job.checkpoint:
        model.load_weights(job.checkpoint)
    return model


def layer_of(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


class KerasRunner:
    def __init__(self, job: Job) -> None:
        if job.threads:
            tf.config.threading.set_intra_op_parallelism_threads(job.threads)
        self.model = read(job)
        self.library: Any = keras if isinstance(self.model, keras.Model) else tf_keras
        self.feeds = {name: tf.constant(value) for name, value in job.feeds.items()}
        if not self.model.inputs:  # A Sequential that does not declare its input.
            self.model.build((None, *next(iter(job.feeds.values())).shape[1:]))
        self.call = tf.function(self.cut(job.outputs).__call__)
        self()

    def tensor(self, name: str) -> Any:
        """By an output's name, or by a layer's and the position of its result."""
        seen: list[str] = []
        for output in self.model.outputs:
            names = (f"{layer_of(output)}_{i}" if i else layer_of(output) for i in range(len(seen) + 1))
            seen.append(next(each for each in names if each not in seen))
            if seen[-1] == name:
                return output
        layer, _, position = name.partition(":")
        return tf.nest.flatten(self.model.get_layer(layer).output)[int(position or 0)]

    def cut(self, outputs: Sequence[str]) -> Any:
        return self.library.Model(self.model.inputs, [self.tensor(name) for name in outputs])

    def arguments(self) -> list[Any]:
        if len(self.feeds) == len(self.model.inputs) == 1:
            return list(self.feeds.values())
        return [self.feeds[layer_of(tensor)] for tensor in self.model.inputs]

    def __call__(self) -> Sequence[Any]:
        return [result.numpy() for result in tf.nest.flatten(self.call(self.arguments(), training=False))]

    def fetch(self, outputs: Sequence[str]) -> Sequence[Any]:
        return [x.numpy() for x in tf.nest.flatten(self.cut(outputs)(self.arguments(), training=False))]

    def intermediates(self) -> list[str]:
        """Of the layers that are called once, and are no models."""
        others = (self.library.Model, self.library.layers.InputLayer)
        layers = [layer for layer in self.model.layers if not isinstance(layer, others)]
        return [layer.name for layer in layers if len(layer._inbound_nodes) == 1]


load = KerasRunner

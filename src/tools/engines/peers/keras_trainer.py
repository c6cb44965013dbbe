"""Keras 3 on TensorFlow: Model.fit on a tf.data pipeline, many steps to a call, with or without XLA."""

import os
import time
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf
from training import Examples, Integers, Layer, Task

VERSION = f"{keras.__version__} on TensorFlow {tf.__version__}"

STEPS_PER_EXECUTION = 50


def make_layer(layer: Layer) -> Any:
    layers = keras.layers
    return {
        "dense": lambda: layers.Dense(layer.units, activation="relu"),
        "conv": lambda: layers.Conv2D(layer.units, layer.window, padding="same", activation="relu"),
        "max_pool": lambda: layers.MaxPooling2D(layer.window),
        "avg_pool": lambda: layers.AveragePooling2D(layer.window),
        "dropout": lambda: layers.Dropout(layer.rate),
        "lstm": lambda: layers.LSTM(layer.units),
        "output": lambda: layers.Dense(layer.units),
    }[layer.kind]()


def make_optimizer(task: Task) -> Any:
    if task.optimizer == "sgd":
        return keras.optimizers.SGD(task.learning_rate, task.momentum)
    return keras.optimizers.Adam(task.learning_rate, *task.betas, task.epsilon)


class Stopwatch(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.start = self.seconds = 0.0

    def on_train_batch_begin(self, *_: Any, **__: Any) -> None:
        self.start = self.start or time.perf_counter()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self.start


class Trainer:
    def __init__(self, task: Task) -> None:
        keras.utils.set_random_seed(task.seed)
        self.task = task
        self.examples = tf.constant(task.train.inputs), tf.constant(task.train.labels)
        self.model = keras.Sequential([keras.Input(task.layers[0].input)])
        for layer in task.layers:
            if layer.needs_reshape:
                self.model.add(keras.layers.Reshape(layer.input))
            self.model.add(make_layer(layer))
        for variable, value in zip(self.model.trainable_weights, task.weights, strict=True):
            variable.assign(value)
        self.model.compile(
            make_optimizer(task),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            metrics=["accuracy"],
            steps_per_execution=STEPS_PER_EXECUTION,
            jit_compile=task.compiled,
        )

    def train(self, order: Integers) -> float:
        batches = (
            tf.data.Dataset.from_tensor_slices(order)
            .batch(self.task.batch, drop_remainder=self.task.batches_are_equal)  # For a static shape.
            .map(lambda rows: tuple(tf.gather(whole, rows) for whole in self.examples))
            .prefetch(1)
        )
        stopwatch = Stopwatch()
        self.model.fit(batches, shuffle=False, verbose=0, callbacks=[stopwatch])
        return stopwatch.seconds

    def evaluate(self, examples: Examples) -> tuple[float, float]:
        loss, accuracy = self.model.evaluate(examples.inputs, examples.labels, self.task.batch, verbose=0)
        return loss, accuracy

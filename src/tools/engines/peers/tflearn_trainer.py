"""TFLearn: DNN.fit_batch, which is its step without the logging, and with no gradient clipping."""

import importlib.metadata
import time
from typing import Any

import tflearn  # First, so that a Python without it is passed over quickly.

# isort: split
import numpy as np
import tensorflow.compat.v1 as tf
from training import Examples, Floats, Integers, Layer, Task

VERSION = f"{importlib.metadata.version('tflearn')} on TensorFlow {tf.__version__}"


def add_layer(x: Any, layer: Layer) -> Any:
    window = list(layer.window)
    return {
        "dense": lambda: tflearn.fully_connected(x, layer.units, activation="relu"),
        "conv": lambda: tflearn.conv_2d(x, layer.units, window, padding="same", activation="relu"),
        "max_pool": lambda: tflearn.max_pool_2d(x, window, padding="valid"),
        "avg_pool": lambda: tflearn.avg_pool_2d(x, window, padding="valid"),
        "dropout": lambda: tflearn.dropout(x, keep_prob=1 - layer.rate),
        "lstm": lambda: tflearn.lstm(x, layer.units, forget_bias=0.0),  # It is in the weights.
        "output": lambda: tflearn.fully_connected(x, layer.units),
    }[layer.kind]()


def weights_of(layer: Layer) -> list[Floats]:
    """Its LSTM has one matrix, and the cell's gate before the forget gate."""
    if layer.kind != "lstm":
        return layer.weights
    kernel, recurrent, bias = layer.weights
    columns = np.arange(4 * layer.units).reshape(4, -1)[[0, 2, 1, 3]].ravel()
    return [np.concatenate([kernel, recurrent])[:, columns], bias[columns]]


def make_optimizer(task: Task) -> Any:
    if task.optimizer == "sgd":
        return tflearn.Momentum(task.learning_rate, task.momentum)
    return tflearn.Adam(task.learning_rate, *task.betas, task.epsilon)


class Trainer:
    def __init__(self, task: Task) -> None:
        tflearn.init_graph(task.seed + 1)  # It takes 0 for no seed.
        self.task = task
        tf.enable_resource_variables()  # With the older kind, a gradient may read a weight already updated.
        x = tflearn.input_data([None, *task.layers[0].input])
        for layer in task.layers:
            x = add_layer(tflearn.reshape(x, [-1, *layer.input]) if layer.needs_reshape else x, layer)
        self.one_hot = np.eye(task.layers[-1].units, dtype=np.float32)
        x = tflearn.regression(x, optimizer=make_optimizer(task), loss="softmax_categorical_crossentropy")
        self.model = tflearn.DNN(x, clip_gradients=0.0)
        values = [weight for layer in task.layers for weight in weights_of(layer)]
        for variable, value in zip(tf.trainable_variables(), values, strict=True):
            variable.load(value, self.model.session)

    def train(self, order: Integers) -> float:
        start = time.perf_counter()
        for first in range(0, len(order), self.task.batch):
            rows = order[first : first + self.task.batch]
            self.model.fit_batch(self.task.train.inputs[rows], self.one_hot[self.task.train.labels[rows]])
        return time.perf_counter() - start

    def evaluate(self, examples: Examples) -> tuple[float, float]:
        """DNN.evaluate gives no loss, and ends by waiting a second for its threads."""
        model, step = self.model, self.model.train_ops[0]
        sums = np.zeros(2)
        for first in range(0, len(examples.labels), self.task.batch):
            rows = slice(first, first + self.task.batch)
            labels = self.one_hot[examples.labels[rows]]
            feeds = {model.inputs[0]: examples.inputs[rows], model.targets[0]: labels}
            sums += np.multiply(model.session.run([step.loss, step.metric], feeds), len(labels))
        loss, accuracy = sums / len(examples.labels)
        return loss, accuracy

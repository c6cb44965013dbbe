"""TensorLayer 2: its static model, with the step of its tutorials as a tf.function and a fused optimiser."""

import os
import time
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # It was written against Keras 2.

import tensorlayer as tl  # First, so that a Python without it is passed over quickly.

# isort: split
import tensorflow as tf
from training import Examples, Integers, Layer, Task

VERSION = f"{tl.__version__} on TensorFlow {tf.__version__}"


def make_lstm(layer: Layer) -> Any:
    """TensorLayer's own RNN wraps Keras's cell in a loop that cannot be traced, and takes blank rows for
    padding. Lambda is its way of holding a Keras layer."""
    lstm = tf.keras.layers.LSTM(layer.units)
    lstm.build((None, *layer.input))
    return tl.layers.Lambda(lstm, lstm.trainable_weights)


def make_layer(layer: Layer) -> Any:
    layers = tl.layers
    return {
        "dense": lambda: layers.Dense(layer.units, tf.nn.relu),
        "conv": lambda: layers.Conv2d(layer.units, layer.window, act=tf.nn.relu, padding="SAME"),
        "max_pool": lambda: layers.MaxPool2d(layer.window, layer.window, "VALID"),
        "avg_pool": lambda: layers.MeanPool2d(layer.window, layer.window, "VALID"),
        "dropout": lambda: layers.Dropout(keep=1 - layer.rate),
        "lstm": lambda: make_lstm(layer),
        "output": lambda: layers.Dense(layer.units),
    }[layer.kind]()


def make_optimizer(task: Task) -> Any:
    optimizers = tf.keras.optimizers.legacy
    if task.optimizer == "sgd":
        return optimizers.SGD(task.learning_rate, task.momentum)
    return optimizers.Adam(task.learning_rate, *task.betas, task.epsilon)


class Trainer:
    def __init__(self, task: Task) -> None:
        tf.random.set_seed(task.seed)
        self.task = task
        x = inputs = tl.layers.Input([None, *task.layers[0].input])
        for layer in task.layers:
            if layer.needs_reshape:
                x = tl.layers.Reshape([-1, *layer.input])(x)
            x = make_layer(layer)(x)
        self.model = tl.models.Model(inputs, x)
        tl.files.assign_weights(task.weights, self.model)
        self.optimizer = make_optimizer(task)
        self.step = tf.function(self.take_step, autograph=False)

    def take_step(self, inputs: Any, labels: Any, training: bool) -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            logits = self.model(inputs, is_train=training)
            loss = tl.cost.cross_entropy(logits, labels)
        if training:
            weights = self.model.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss, tf.math.count_nonzero(tf.argmax(logits, 1, tf.int32) == labels)

    def run(self, examples: Examples, order: Any, training: bool) -> tuple[float, float]:
        total_loss = total_correct = 0.0
        for first in range(0, len(order), self.task.batch):
            rows = order[first : first + self.task.batch]
            loss, correct = self.step(examples.inputs[rows], examples.labels[rows], training)
            total_loss += float(loss) * len(rows)
            total_correct += int(correct)
        return total_loss / len(order), total_correct / len(order)

    def train(self, order: Integers) -> float:
        start = time.perf_counter()
        self.run(self.task.train, order, training=True)
        return time.perf_counter() - start

    def evaluate(self, examples: Examples) -> tuple[float, float]:
        return self.run(examples, range(len(examples.labels)), training=False)

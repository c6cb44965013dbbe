"""What a training adapter is given, and the requests that it answers. See train_bench/runner.h."""

import importlib
import math
import os
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from channel import Message
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]
Shape = tuple[int, ...]

WEIGHT_COUNTS = {"dense": 2, "conv": 2, "output": 2, "lstm": 3}


@dataclass
class Layer:
    kind: str
    units: int
    window: Shape
    rate: float
    input: Shape  # Of one example.
    needs_reshape: bool  # The layer before it gives another shape.
    weights: list[Floats]  # In Keras's order and layout.


@dataclass
class Examples:
    inputs: Floats
    labels: Integers


@dataclass
class Task:
    layers: list[Layer]
    train: Examples
    batch: int
    seed: int
    optimizer: str  # "adam" or "sgd".
    learning_rate: float
    momentum: float
    betas: tuple[float, float]
    epsilon: float
    compiled: bool  # By the library's own compiler.

    @property
    def weights(self) -> list[Floats]:
        return [weight for layer in self.layers for weight in layer.weights]

    @property
    def batches_are_equal(self) -> bool:
        return len(self.train.labels) % self.batch == 0


class Trainer(Protocol):
    def train(self, order: Integers) -> float:
        """Takes a step for each batch of these examples. Returns the seconds, less any cost of starting
        and stopping that a whole run would pay only once."""

    def evaluate(self, examples: Examples) -> tuple[float, float]:
        """The loss and the accuracy."""


def read_layers(request: Message) -> list[Layer]:
    weights = (request.tensors[f"weight/{number}"] for number in range(len(request.tensors)))
    layers: list[Layer] = []
    given = None
    for number, kind in enumerate(request.fields["kinds"]):
        units, window, rate, shape, output = (
            request.fields[f"{name}/{number}"] for name in ("units", "window", "rate", "input", "output")
        )
        if kind in ("dense", "output"):
            shape = [math.prod(shape)]
        elif kind == "lstm":
            shape = [shape[0], math.prod(shape[1:])]
        own = [next(weights) for _ in range(WEIGHT_COUNTS.get(kind, 0))]
        layers.append(Layer(kind, units, tuple(window), rate, tuple(shape), given not in (None, shape), own))
        given = output
    return layers


def read_examples(request: Message, part: str, shape: Shape) -> Examples:
    """Scaled once, beforehand, as users do."""
    inputs = request.tensors[f"{part}/inputs"].reshape(-1, *shape)
    if inputs.dtype == np.uint8:
        inputs = inputs.astype(np.float32)
        inputs /= request.fields["divisor"]
        inputs += request.fields["offset"]
    return Examples(inputs, request.tensors[f"{part}/labels"])


class TrainingServer:
    """An adapter is a module with VERSION and Trainer(task). A dash in the role asks for its compiler."""

    def __init__(self, role: str, threads: str) -> None:
        # Importing TensorLayer is enough to start TensorFlow's threads.
        for library in ("TF_NUM_INTRAOP", "TF_NUM_INTEROP", "OMP_NUM", "MKL_NUM"):
            os.environ[f"{library}_THREADS"] = threads
        library, _, compiler = role.partition("-")
        self.adapter = importlib.import_module(f"{library}_trainer")
        self.compiled = bool(compiler)
        self.trainer: Trainer
        self.parts: dict[str, Examples] = {}

    def hello(self, _: Message) -> Message:
        return Message("ok", {"version": self.adapter.VERSION})

    def load(self, request: Message) -> Message:
        fields: dict[str, Any] = request.fields
        layers = read_layers(request)
        self.parts = {part: read_examples(request, part, layers[0].input) for part in fields["parts"]}
        task = Task(
            layers=layers,
            train=self.parts["train"],
            batch=fields["batch"],
            seed=fields["seed"] % 2**31,
            optimizer=fields["optimizer"],
            learning_rate=fields["learning_rate"],
            momentum=fields["momentum"],
            betas=(fields["beta1"], fields["beta2"]),
            epsilon=fields["epsilon"],
            compiled=self.compiled,
        )
        self.trainer = self.adapter.Trainer(task)
        return Message("ok")

    def train(self, request: Message) -> Message:
        return Message("ok", {"seconds": self.trainer.train(request.tensors["order"])})

    def evaluate(self, request: Message) -> Message:
        part, count = self.parts[request.fields["part"]], request.fields["count"]
        loss, accuracy = self.trainer.evaluate(Examples(part.inputs[:count], part.labels[:count]))
        return Message("ok", {"loss": float(loss), "accuracy": float(accuracy)})

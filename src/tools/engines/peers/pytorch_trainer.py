"""PyTorch: a plain loop over data in memory, with channels-last images and the fused optimiser."""

import ctypes
import math
import time
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from training import Examples, Integers, Layer, Task

VERSION = torch.__version__


def keep_freed_memory() -> None:
    """Otherwise glibc maps each large tensor anew, and page faults can take half of a step's time."""
    trim_threshold, mmap_max = -1, -4  # From malloc.h.
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


class Reshape(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Any) -> Any:
        return x.reshape(-1, *self.shape)


class ChannelsLast(nn.Sequential):
    """For images of [batch, height, width, channels]. Both permutations are views."""

    def forward(self, x: Any) -> Any:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class LastState(nn.LSTM):
    def forward(self, x: Any) -> Any:
        _, (hidden, _) = super().forward(x)
        return hidden[0]


@torch.no_grad()
def make_layer(layer: Layer) -> Any:
    weights = [torch.from_numpy(weight) for weight in layer.weights]
    if layer.kind == "dropout":
        return nn.Dropout(layer.rate)
    if layer.kind in ("max_pool", "avg_pool"):
        return ChannelsLast((nn.MaxPool2d if layer.kind == "max_pool" else nn.AvgPool2d)(layer.window))
    if layer.kind == "conv":
        conv = nn.Conv2d(layer.input[-1], layer.units, layer.window, padding="same")
        conv.weight.copy_(weights[0].permute(3, 2, 0, 1))
        conv.bias.copy_(weights[1])
        return ChannelsLast(conv, nn.ReLU(inplace=True)).to(memory_format=torch.channels_last)
    if layer.kind == "lstm":
        lstm = LastState(layer.input[-1], layer.units, batch_first=True)
        lstm.weight_ih_l0.copy_(weights[0].T)
        lstm.weight_hh_l0.copy_(weights[1].T)
        lstm.bias_ih_l0.copy_(weights[2])
        lstm.bias_hh_l0.zero_().requires_grad_(False)  # The others have one bias.
        return lstm
    linear = nn.Linear(layer.input[0], layer.units)
    linear.weight.copy_(weights[0].T)
    linear.bias.copy_(weights[1])
    return linear if layer.kind == "output" else nn.Sequential(linear, nn.ReLU(inplace=True))


class Trainer:
    def __init__(self, task: Task) -> None:
        keep_freed_memory()
        torch.set_flush_denormal(True)  # As TensorFlow does. Threads that start later inherit it.
        torch.manual_seed(task.seed)
        self.task = task
        self.steps = 0
        self.model = nn.Sequential()
        for layer in task.layers:
            if layer.needs_reshape:
                self.model.append(Reshape(layer.input))
            self.model.append(make_layer(layer))
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        if task.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(weights, task.learning_rate, task.momentum, fused=True)
        else:
            self.optimizer = torch.optim.Adam(weights, task.learning_rate, task.betas, fused=True)
        if task.compiled:
            self.model.compile(dynamic=False)

    def update(self) -> None:
        # PyTorch adds epsilon after correcting the second moment's bias, and the others before.
        self.steps += 1
        correction = math.sqrt(1 - self.task.betas[1] ** self.steps)
        self.optimizer.param_groups[0]["eps"] = self.task.epsilon / correction
        self.optimizer.step()
        self.optimizer.zero_grad()

    def run(self, examples: Examples, order: Any, training: bool) -> tuple[float, float]:
        inputs, labels = torch.from_numpy(examples.inputs), torch.from_numpy(examples.labels)
        self.model.train(training)
        total_loss = correct = 0.0
        for rows in order.split(self.task.batch):
            wanted = labels.index_select(0, rows).long()
            with torch.set_grad_enabled(training):
                logits = self.model(inputs.index_select(0, rows))
                loss = functional.cross_entropy(logits, wanted)
            if training:
                loss.backward()
                self.update()
            total_loss += loss.item() * len(rows)
            correct += (logits.argmax(1) == wanted).sum().item()
        return total_loss / len(order), correct / len(order)

    def train(self, order: Integers) -> float:
        start = time.perf_counter()
        self.run(self.task.train, torch.from_numpy(order), training=True)
        return time.perf_counter() - start

    def evaluate(self, examples: Examples) -> tuple[float, float]:
        return self.run(examples, torch.arange(len(examples.labels)), training=False)

"""Training on the GPU, against PyTorch."""

import statistics
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.cuda import pytorch
from bench.cuda.kit import ON_GPU, SCRATCH, Row, report_of, thaw

HEADING = "Net | Batch | Thaw, ms | PyTorch, ms | Ratio | Last losses"

# Filters, units and batch.
CLASSIFIERS = {"MLP 800": (0, 800, 500), "CNN 64": (64, 100, 100)}
EXAMPLES = 50_000
EPOCHS = 4


def compare(name: str, arguments: Namespace) -> list[str]:
    filters, units, batch = CLASSIFIERS[name]
    # Each class is a faint pattern in noise.
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, EXAMPLES)
    images = random.integers(0, 24, (10, 28, 28), np.uint8)[labels]
    images += random.integers(0, 200, images.shape, np.uint8)
    np.savez(SCRATCH / "data.npz", x_train=images, y_train=labels)

    layers = [f"Conv2d[3,3]-{filters}"] * (2 if filters else 0) + [f"FC-{units}", "DP"] * 2
    net = "--net", " + ".join(["INPUT", *layers, "OUTPUT"])
    call = "train", *net, "--data", SCRATCH / "data.npz", "--batch", batch, "--validation", 0, *ON_GPU
    first, epochs = (report_of(*call, "--epochs", EPOCHS)["epochs"] for _ in range(2))
    if [epoch["training"] for epoch in first] != [epoch["training"] for epoch in epochs]:
        raise RuntimeError(f"two runs of {name} differ")
    if arguments.profiles:
        with arguments.profiles.open("a") as file:
            print(thaw(*call, "--epochs", 1, "--profile"), file=file)

    seconds = statistics.median(epoch["seconds"] for epoch in epochs[1:])
    peer_seconds, peer_loss = pytorch.train(filters, units, images, labels, batch, EPOCHS)
    times = [f"{1e3 * time:.1f}" for time in (seconds, peer_seconds)]
    losses = f"{epochs[-1]['training']['loss']:.3f}, {peer_loss:.3f}"
    return [name, str(batch), *times, f"{peer_seconds / seconds:.2f}", losses]


def rows(arguments: Namespace) -> Iterator[Row]:
    return (partial(compare, name, arguments) for name in CLASSIFIERS)

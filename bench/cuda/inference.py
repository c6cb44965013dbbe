"""Inference on the GPU, against PyTorch."""

import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from bench.cuda import pytorch
from bench.cuda.kit import ON_GPU, SCRATCH, Row, saved_net, thaw
from bench.cuda.library import Model
from bench.cuda.timing import in_turns, median_seconds, milliseconds, ratio

HEADING = (
    "Net | Batch | Precision | Thaw, ms | PyTorch, ms | Resident, ms | Ratio | Thaw's error | PyTorch's error"
    " | First call, s"
)

# Of the largest difference from PyTorch, over the largest logit.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2}


def compare(name: str, batch: int, precision: str, arguments: Namespace) -> list[str]:
    net, path = saved_net(name)
    x = net.draw_input(batch)
    model = Model(path, "cuda", precision)
    start = time.perf_counter()
    logits = model(x)
    first_call = time.perf_counter() - start
    if arguments.profiles:
        np.save(SCRATCH / "input.npy", x)
        options = "-i", f"input={SCRATCH / 'input.npy'}", "--precision", precision, "--rounds", 1, "--profile"
        with arguments.profiles.open("a") as file:
            print(thaw("bench", path, *ON_GPU, *options), file=file)

    peer = pytorch.fastest_inference(net, x, precision)
    peers_logits, exact = peer.call(), pytorch.exact_logits(net, x)
    difference = np.abs(logits - peers_logits).max() / np.abs(peers_logits).max()
    if not difference <= TOLERANCES[precision]:
        raise RuntimeError(f"{name} at batch {batch} in {precision} differs from PyTorch by {difference:.1e}")
    times = in_turns(
        [partial(median_seconds, call) for call in (partial(model, x), peer.call, peer.resident)]
    )
    errors = [f"{np.linalg.norm(own - exact) / np.linalg.norm(exact):.1e}" for own in (logits, peers_logits)]
    cells = *map(milliseconds, times), ratio(times[1], times[0]), *errors, f"{first_call:.1f}"
    return [name, str(batch), precision, *cells]


def rows(arguments: Namespace) -> Iterator[Row]:
    for precision, name, batch in product(arguments.precision, arguments.nets, arguments.batch):
        yield partial(compare, name, batch, precision, arguments)

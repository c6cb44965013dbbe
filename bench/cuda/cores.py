"""The CPU's back end on all of the host's cores, against ONNX Runtime on Thaw's export."""

import os
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime

from bench.cuda.kit import SCRATCH, Row, report_of, saved_net, thaw
from bench.cuda.library import Model
from bench.cuda.nets import Array
from bench.cuda.timing import in_turns, milliseconds, ratio

LATENCY_HEADING = "Net | Threads | Thaw, ms | ONNX Runtime, ms | Ratio"
THROUGHPUT_HEADING = "Net | Callers | Threads | Thaw, calls/s | ONNX Runtime, calls/s | Ratio"

NETS = "resnet50", "bert_base"
CORES = len(os.sched_getaffinity(0))
TOLERANCE = 1e-4
TURN_SECONDS = 1.0
SPIN_SECONDS = 0.2  # Idle workers have gone to sleep by then.


def expect_agreement(name: str, error: float) -> None:
    if not error <= TOLERANCE:
        raise RuntimeError(f"{name} differs from ONNX Runtime by {error:.1e}")


def latency_of(name: str, threads: int, arguments: Namespace) -> list[str]:
    net, path = saved_net(name)
    np.save(SCRATCH / "input.npy", net.draw_input(1))
    call = "bench", path, "-i", f"input={SCRATCH / 'input.npy'}", "--threads", threads
    ours, theirs = report_of(*call, "--rounds", 5, "--against", "onnxruntime")["runs"][0]["engines"]
    if "problem" in theirs:
        raise RuntimeError(theirs["problem"])
    expect_agreement(name, theirs["relative_error"])
    if arguments.profiles and threads == max(arguments.threads):
        with arguments.profiles.open("a") as file:
            print(thaw(*call, "--rounds", 3, "--profile"), file=file)
    times = ours["round_medians"], theirs["round_medians"]
    return [name, str(threads), *map(milliseconds, times), ratio(times[1], times[0])]


@cache
def exported(name: str) -> Path:
    thaw("convert", saved_net(name)[1], "--output", SCRATCH / f"{name}.onnx")
    return SCRATCH / f"{name}.onnx"


def calls_per_second(call: Callable[[], object]) -> float:
    """Of a caller for each core."""
    time.sleep(SPIN_SECONDS)
    start = time.perf_counter()

    def keep_calling(_: int) -> float:
        calls = 0
        while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
            call()
            calls += 1
        return calls / elapsed

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(keep_calling, range(CORES)))


def throughput_of(name: str, threads: int) -> list[str]:
    net, path = saved_net(name)
    x = net.draw_input(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported(name), options, ["CPUExecutionProvider"])
    feeds = {session.get_inputs()[0].name: x}
    calls: list[Callable[[], Array]] = [
        partial(Model(path, "cpu", threads=threads), x),
        lambda: session.run(None, feeds)[0],
    ]
    ours, theirs = (call() for call in calls)
    expect_agreement(name, float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)))
    rates = in_turns([partial(calls_per_second, call) for call in calls], rounds=3)
    cells = *(f"{statistics.median(own):.0f}" for own in rates), ratio(*rates)
    return [name, str(CORES), str(threads), *cells]


def latency(arguments: Namespace) -> Iterator[Row]:
    for name, threads in product(NETS, arguments.threads):
        if threads <= CORES:
            yield partial(latency_of, name, threads, arguments)


def throughput(_: Namespace) -> Iterator[Row]:
    return (partial(throughput_of, name, threads) for name, threads in product(NETS, sorted({1, CORES})))

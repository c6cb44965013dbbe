"""Times what a service asks of a model: changing shapes, many callers, bursts, and many models.

make bench-sessions, or with the package on the path: python -m bench.sessions [--threads 2]
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import thaw

Feeds = dict[str, NDArray[np.generic]]
Size = tuple[int, int]

CALLERS = 8
SECONDS = 10
MODELS = 200
COLUMNS = (
    "New shape / warm",
    "Extra ms",
    "8 callers / 1",
    "Least / mean share",
    "Beside compiles",
    "MB after a burst",
    "10 s later",
)


def tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length), np.int32)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def sequences(batch: int, length: int) -> Feeds:
    return {"x": np.random.default_rng(length).standard_normal((batch, length, 32), np.float32)}


@dataclass(frozen=True)
class Workload:
    name: str
    feeds: Callable[[int, int], Feeds]
    batches: range
    lengths: range
    usual: Size
    burst: Size

    def sizes(self, count: int) -> list[Size]:
        return random.Random(0).sample(list(itertools.product(self.batches, self.lengths)), count)


WORKLOADS = [
    Workload("distilbert", tokens, range(1, 5), range(8, 129), usual=(1, 32), burst=(16, 256)),
    Workload("lstm", sequences, range(1, 17), range(8, 129), usual=(4, 50), burst=(2048, 256)),
]


def seconds_of(model: thaw.Model, feeds: Feeds) -> float:
    start = time.perf_counter()
    model.run(feeds)
    return time.perf_counter() - start


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def changing_shapes(model: thaw.Model, work: Workload) -> Iterator[str]:
    """No shape has been seen before. The first few may also pack the weights in another layout."""
    calls = [work.feeds(*size) for size in work.sizes(70)]
    for feeds in calls[:10]:
        model.run(feeds)
    pairs = [
        (seconds_of(model, feeds), statistics.median(seconds_of(model, feeds) for _ in range(3)))
        for feeds in calls[10:]
    ]
    first, warm = map(sum, zip(*pairs, strict=True))
    yield f"{first / warm:.2f}"
    yield f"{1e3 * statistics.median(first - warm for first, warm in pairs):.2f}"


def calls_made(model: thaw.Model, feeds: Feeds, callers: int) -> list[int]:
    def count(deadline: float) -> int:
        return sum(1 for _ in iter(lambda: model.run(feeds) and time.perf_counter() < deadline, False))

    with ThreadPoolExecutor(callers) as pool:
        return list(pool.map(count, [time.perf_counter() + SECONDS / 2] * callers))


def many_callers(model: thaw.Model, work: Workload) -> Iterator[str]:
    feeds = work.feeds(*work.usual)
    model.run(feeds)
    one, many = [], []
    for _ in range(2):
        one += calls_made(model, feeds, 1)
        many += calls_made(model, feeds, CALLERS)
    yield f"{sum(many) / sum(one):.2f}"
    yield f"{min(many) / statistics.mean(many):.2f}"


def beside_compiles(model: thaw.Model, work: Workload) -> Iterator[str]:
    """A warm call's median time beside calls of new shapes, over that beside the same calls once warm."""
    feeds = work.feeds(*work.usual)
    others = [work.feeds(work.batches.stop, length) for length in work.lengths[:24]]

    def warm_call() -> float:
        other = threading.Thread(target=lambda: [model.run(call) for call in others])
        other.start()
        times = [seconds_of(model, feeds)]
        while other.is_alive():
            times.append(seconds_of(model, feeds))
        return statistics.median(times)

    model.run(feeds)
    yield f"{warm_call() / warm_call():.2f}"


def burst(model: thaw.Model, work: Workload) -> Iterator[str]:
    feeds = work.feeds(*work.burst)
    before = resident_megabytes()
    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(lambda _: len(model.run(feeds)), range(CALLERS)))
    yield f"{resident_megabytes() - before:+.0f}"
    time.sleep(SECONDS)
    yield f"{resident_megabytes() - before:+.0f}"


def other_engines(path: Path, threads: int) -> dict[str, Callable[[Feeds], object]]:
    """Each takes any shape, and runs Thaw's export."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import onnxruntime
    import openvino

    onnxruntime.disable_telemetry_events()
    export = str(thaw.convert(path, path.with_suffix(".onnx")))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(export, options, ["CPUExecutionProvider"])
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": str(threads),
        "ENABLE_HYPER_THREADING": "YES",
    }
    request = openvino.Core().compile_model(export, "CPU", config).create_infer_request()
    return {"ONNX Runtime": lambda feeds: session.run(None, feeds), "OpenVINO": request.infer}


def new_shapes_against_peers(path: Path, work: Workload, threads: int) -> dict[str, float]:
    """Each peer's time over Thaw's, in turns of ten calls of new shapes. The first turn is not counted."""
    engines = {"Thaw": thaw.load(path, threads=threads).run, **other_engines(path, threads)}
    calls = [work.feeds(*size) for size in work.sizes(110)]
    seconds = dict.fromkeys(engines, 0.0)
    for first in range(0, len(calls), 10):
        for name, run in engines.items():
            time.sleep(0.1)  # For the last engine's threads to stop spinning.
            start = time.perf_counter()
            for feeds in calls[first : first + 10]:
                run(feeds)
            seconds[name] += (time.perf_counter() - start) * (first > 0)
    return {name: total / seconds["Thaw"] for name, total in seconds.items() if name != "Thaw"}


def threads_of_many_models(path: Path, work: Workload, threads: int) -> int:
    before = len(os.listdir("/proc/self/task"))
    models = [thaw.load(path, threads=threads) for _ in range(MODELS)]
    for model in models:
        model.run(work.feeds(64, 16))
    return len(os.listdir("/proc/self/task")) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=Path("build/sessions"), help="where the models are kept"
    )
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    if not all((arguments.folder / work.name).exists() for work in WORKLOADS):
        subprocess.run([sys.executable, "-m", "bench.build_session_models", arguments.folder], check=True)

    small = WORKLOADS[-1]
    added = threads_of_many_models(arguments.folder / small.name, small, arguments.threads)
    print(f"Threads that {MODELS} models add: {added}\n")
    print("|", " | ".join(["Model", *COLUMNS]), "|")
    print("|---" + "|---:" * len(COLUMNS) + "|")
    for work in WORKLOADS:
        model = thaw.load(arguments.folder / work.name, threads=arguments.threads)
        steps = changing_shapes, many_callers, beside_compiles, burst
        print(
            "|",
            " | ".join([work.name, *(cell for step in steps for cell in step(model, work))]),
            "|",
            flush=True,
        )
    large = WORKLOADS[0]
    for name, ratio in new_shapes_against_peers(
        arguments.folder / large.name, large, arguments.threads
    ).items():
        print(f"\n{large.name} with a new shape in every call, {name}'s time over Thaw's: {ratio:.2f}")


if __name__ == "__main__":
    main()

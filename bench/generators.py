"""Checks that generate() gives TensorFlow's tokens, and times it against TensorFlow with and without XLA.

make bench-generators, or: python -m bench.generators [--folder build/generators] [--threads 2] [NAME ...]
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import thaw
from bench.build_generators import BEAMS, GENERATORS
from bench.compare import SETTLING_SECONDS, ratio_of
from bench.selection import parse_selection
from bench.tables import figure, markdown, ratio_text

ROUNDS = 5
HEADER = ["Model", "Search", "Thaw", "TensorFlow", "XLA", "TensorFlow / Thaw", "XLA / Thaw"]


def seconds_of(call: Callable[[], Any]) -> float:
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def rows_for(folder: Path, threads: int) -> list[list[str]]:
    feeds = dict(np.load(folder / "feeds.npz"))
    model, original = thaw.load(folder, threads=threads), tf.saved_model.load(str(folder))

    def row(search: str) -> list[str]:
        plain = original.signatures[search]
        compiled = tf.function(lambda: plain(**feeds), jit_compile=True)
        calls: list[Callable[[], Any]] = [
            lambda: model.run(feeds, signature=search)["tokens"],
            lambda: plain(**feeds)["tokens"].numpy(),
            lambda: compiled()["tokens"].numpy(),
        ]
        ours, expected, _ = (call() for call in calls)
        if not np.array_equal(ours, expected):
            sys.exit(f"{folder.name}, {search}: Thaw gives {ours}, and TensorFlow {expected}")
        times = np.transpose([[seconds_of(call) for call in calls] for _ in range(ROUNDS)]).tolist()
        ratios = [ratio_text({"ratio": ratio_of(peer, times[0])}) for peer in times[1:]]
        return [folder.name, search, *(figure(1e3 * statistics.median(own)) for own in times), *ratios]

    return [row(search) for search in BEAMS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parse_selection(parser, GENERATORS, "model", "build/generators")
    build = [sys.executable, "-m", "bench.build_generators", "--folder", arguments.folder, *arguments.names]
    subprocess.run(build, stdout=sys.stderr, check=True)
    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    print(
        markdown(
            HEADER,
            [row for name in arguments.names for row in rows_for(arguments.folder / name, arguments.threads)],
        )
    )


if __name__ == "__main__":
    main()

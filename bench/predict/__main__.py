"""Times `thaw predict` as a whole process: on pictures against the bare model, on a table against pandas.

make bench-predict, or with the package on the path: python -m bench.predict [pictures | table]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import thaw
from bench.predict import data

THAW = Path(__file__).parents[2] / "build" / "thaw"
CORES = len(os.sched_getaffinity(0))

# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass
class Process:
    seconds: float
    megabytes: float
    output: str


def launch(*command: object) -> Process:
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    *output, seconds, megabytes = done.stdout.split()
    return Process(float(seconds), float(megabytes), " ".join(output))


def bare_rate(model: thaw.Model, batch: int, callers: int, pictures: int) -> float:
    """Pictures a second, from one array in memory."""
    feeds = {model.inputs[0].name: np.random.default_rng(0).uniform(-1, 1, (batch, 224, 224, 3)).astype("f4")}
    calls = pictures // batch
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(model.run, [feeds] * callers))
        start = time.perf_counter()
        list(pool.map(model.run, [feeds] * calls))
        return calls * batch / (time.perf_counter() - start)


def time_pictures(arguments: argparse.Namespace) -> None:
    path = arguments.nets / "resnet50_v2" / "model.pb"
    if not path.exists():
        build = [sys.executable, "-m", "bench.build_nets", "--folder", arguments.nets, "resnet50_v2"]
        subprocess.run(build, check=True)
    folder = data.photographs(arguments.folder / f"photos-{arguments.pictures}", arguments.pictures)
    model = thaw.load(path)
    settings = [(batch, callers) for batch in (1, 4, 16) for callers in sorted({1, CORES})]
    rates = {(batch, callers): bare_rate(model, batch, callers, 32 * CORES) for batch, callers in settings}
    best = max(rates, key=rates.__getitem__)
    command = [
        THAW,
        "predict",
        path,
        folder,
        "--pixels",
        "-1..1",
        "--output",
        arguments.folder / "photos.csv",
    ]
    rounds = [
        (bare_rate(model, *best, arguments.pictures), launch(*command)) for _ in range(arguments.rounds)
    ]

    bare = statistics.median(rate for rate, _ in rounds)
    rate = arguments.pictures / statistics.median(process.seconds for _, process in rounds)
    shares = ", ".join(f"{arguments.pictures / process.seconds / rate:.0%}" for rate, process in rounds)
    kilobytes = statistics.mean(file.stat().st_size for file in folder.iterdir()) / 1000
    print(f"ResNet-50, {arguments.pictures} JPEGs of {kilobytes:.0f} kB, {CORES} cores")
    print(f"  the bare model  {bare:6.1f} a second, at its best: batch {best[0]}, {best[1]} caller(s)")
    print(f"  thaw predict    {rate:6.1f} a second, {rounds[-1][1].megabytes:.0f} MB")
    print(f"  ratio           {rate / bare:.1%}; by round {shares}")


def time_table(arguments: argparse.Namespace) -> None:
    model = data.churn_model(arguments.folder / "churn")
    table = data.customers(arguments.folder / f"customers-{arguments.rows}.csv", arguments.rows)
    ours, theirs = arguments.folder / "thaw.csv", arguments.folder / "pandas.csv"
    rounds = [
        (
            launch(THAW, "predict", model, table, "--keep", "id", "--output", ours),
            launch(sys.executable, Path(__file__).with_name("with_pandas.py"), model, table, theirs),
        )
        for _ in range(arguments.rounds)
    ]
    pd.testing.assert_frame_equal(pd.read_csv(ours), pd.read_csv(theirs), rtol=1e-5, atol=1e-6)

    own, whole = (
        statistics.median(process.seconds for process in side) for side in zip(*rounds, strict=True)
    )
    loaded = statistics.median(float(baseline.output) for _, baseline in rounds)
    peaks = [max(process.megabytes for process in side) for side in zip(*rounds, strict=True)]
    print(f"{arguments.rows} rows, {table.stat().st_size / 1e6:.0f} MB, {CORES} cores")
    print(f"  thaw predict            {own:5.2f} s, {peaks[0]:.0f} MB")
    print(f"  pandas with TensorFlow  {whole:5.2f} s, {peaks[1]:.0f} MB: {whole / own:.1f}x")
    print(f"    once it has loaded    {loaded:5.2f} s: {loaded / own:.1f}x")


def main() -> None:
    jobs = {"pictures": time_pictures, "table": time_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=jobs)
    parser.add_argument("--folder", type=Path, default=Path("build/bench-predict"))
    parser.add_argument("--nets", type=Path, default=Path("build/nets"))
    parser.add_argument("--pictures", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in [arguments.job] if arguments.job else jobs:
        jobs[name](arguments)


if __name__ == "__main__":
    main()

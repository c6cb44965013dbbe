"""Times Thaw's loops against its peers, plain Python and C++, and prints Markdown.

python -m bench.loops [--folder build/loops] [NAME ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from bench.selection import parse_selection
from bench.tables import TITLES, Report, figure, markdown

COUNT = 100_000
FIZZBUZZ = ["fizzbuzz-autograph", "fizzbuzz-while-loop", "fizzbuzz-tf1.pb"]
LSTMS = ["lstm-keras3", "lstm-keras2", "lstm-tf1.pb"]
HEADER = ["Model", "Engine", "Median ms", "Its time / Thaw's", "First call, ms"]


def fizzbuzz(n: int) -> list[int]:
    fizz = buzz = both = 0
    for i in range(n):
        if i % 6 == 0:
            both += 1
        elif i % 3 == 0:
            buzz += 1
        elif i % 2 == 0:
            fizz += 1
    return [fizz, buzz, both]


def median_seconds(action: Callable[[], object], calls: int = 21) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compiled_seconds(folder: Path) -> float:
    program = (folder / "fizzbuzz-cpp").resolve()
    source = Path(__file__).with_name("fizzbuzz.cc")
    subprocess.run(["g++", "-O3", "-std=c++20", source, "-o", program], check=True)
    seconds, *counts = subprocess.check_output([program, str(COUNT)], text=True).split()
    if [int(count) for count in counts] != fizzbuzz(COUNT):
        sys.exit(f"the C++ program counted {counts}")
    return float(seconds)


def fused_lstm_seconds(folder: Path, threads: int) -> float:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "lstm-fused.onnx", options, ["CPUExecutionProvider"])
    feeds = {"x": np.random.default_rng(1).random(session.get_inputs()[0].shape, np.float32)}
    return median_seconds(lambda: session.run(None, feeds), calls=1001)


def engine_cells(one: Report) -> list[str]:
    title = f"{TITLES[one['engine']]} {one['version']}".strip()
    if "problem" in one:
        print(f"{title}: {one['problem']}", file=sys.stderr)
        return [title, "failed", "", ""]
    ratio = figure(one["ratio"]["median"]) if "ratio" in one else ""
    return [title, figure(1e3 * one["p50_seconds"]), ratio, figure(1e3 * one["first_call_seconds"])]


def measure(name: str, arguments: argparse.Namespace) -> list[list[str]]:
    feed, against = f"n={COUNT}", "tensorflow,xla"
    if name in LSTMS:
        feed, against = "x=random", "tensorflow,xla,onnxruntime"
    model = [arguments.folder / name, "-i", feed, "--threads", str(arguments.threads)]
    path = arguments.folder / f"{name}.json"
    options = ["--against", against, "--python", sys.executable, "--rounds", str(arguments.rounds)]
    if status := subprocess.call(
        [arguments.thaw, "bench", *model, *options, "--json", path], stdout=sys.stderr
    ):
        sys.exit(status)
    engines = json.loads(path.read_text())["runs"][0]["engines"]
    rows = [engine_cells(one) for one in engines]
    if name in LSTMS:
        others = {"ONNX Runtime's fused LSTM op": fused_lstm_seconds(arguments.folder, arguments.threads)}
    else:
        others = {
            "`g++ -O3`": compiled_seconds(arguments.folder),
            "Python": median_seconds(lambda: fizzbuzz(COUNT)),
        }
    run = [arguments.thaw, "run", *model]
    others["The whole `thaw run` process"] = median_seconds(lambda: subprocess.check_output(run))
    thaw = next(one["p50_seconds"] for one in engines if one["engine"] == "thaw")
    rows += [[title, figure(1e3 * seconds), figure(seconds / thaw), ""] for title, seconds in others.items()]
    return [[name, *cells] for cells in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the models if they are lacking, and times them.")
    parser.add_argument("--thaw", type=Path, default=Path("build/thaw"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parse_selection(parser, FIZZBUZZ + LSTMS, "model", "build/loops")

    if not all((arguments.folder / name).exists() for name in arguments.names):
        subprocess.run([sys.executable, "-m", "bench.loops.models", arguments.folder], check=True)
    print(markdown(HEADER, [row for name in arguments.names for row in measure(name, arguments)]))


if __name__ == "__main__":
    main()

"""Compares `thaw convert` with tf2onnx, and prints the tables of docs/onnx.md.

python -m bench.export cases SUITE... [--sample N]    which converts more of them correctly
python -m bench.export nets NET...                    conversion time and memory, and ONNX Runtime's time
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.tables import figure, markdown

CONVERTERS = {"onnxruntime": "Thaw", "tf2onnx": "tf2onnx"}  # By the engine that runs each one's export.
OUTCOMES = ("correct", "wrong answer", "invalid", "not converted or not run")


def run_thaw(arguments: argparse.Namespace, *words: object) -> Any:
    """Returns the command's JSON report."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [arguments.thaw, *words, "--python", sys.executable, "--json", report]
        if subprocess.call([str(word) for word in command], stdout=sys.stderr) > 1:
            sys.exit(2)
        return json.loads(report.read_text())


def is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        print(f"{path.stem}: {error}", file=sys.stderr)
        return False
    return True


def outcomes(suite: Path, engine: str, names: list[str], arguments: argparse.Namespace) -> Counter[str]:
    """Only Thaw's exports must also pass the checker."""
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--backend", engine, "--quiet", "--offline", "--timeout", arguments.timeout]
        flags += ["--opset", arguments.opset, "--onnx-file", folder, "--cache", Path(folder, "cache")]
        flags += [f"--tests={name}" for name in names]
        for case in run_thaw(arguments, "check", suite, *flags)["cases"]:
            path = Path(folder, case["name"].replace("/", "_") + ".onnx")
            if case["status"] == "passed":
                counts["correct" if engine == "tf2onnx" or is_valid(path) else "invalid"] += 1
            else:
                counts["wrong answer" if case["comparisons"] else "not converted or not run"] += 1
    return counts


def compare_cases(arguments: argparse.Namespace) -> str:
    rows = []
    for suite in arguments.paths:
        listed = subprocess.check_output([arguments.thaw, "check", suite, "--list"], text=True).splitlines()
        is_sampled = 0 < arguments.sample < len(listed)
        names = random.Random(0).sample(listed, arguments.sample) if is_sampled else []
        for engine in arguments.engines.split(","):
            counts = outcomes(suite, engine, names, arguments)
            label = "/".join(suite.parts[-2:]) + (" (sample)" if is_sampled else "")
            cells = [counts.total(), *(counts[outcome] for outcome in OUTCOMES)]
            rows.append([label, CONVERTERS[engine], *map(str, cells)])
    return markdown(["Suite", "Converter", "Cases", *map(str.capitalize, OUTCOMES)], rows)


def cost_of(command: list[Any]) -> str:
    """The seconds and the peak megabytes of a whole process."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        return "failed"
    return f"{figure(time.monotonic() - start)} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


def compare_nets(arguments: argparse.Namespace) -> str:
    # Unless this is set, each of tf2onnx's optimisers copies all the weights.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
    commands = {
        "onnxruntime": [arguments.thaw, "convert"],
        "tf2onnx": [sys.executable, "-m", "tf2onnx.convert"],
    }
    engines = arguments.engines.split(",")
    rows = []
    for net in arguments.paths:
        row = [net.name, figure((net / "model.pb").stat().st_size / 1e6)]
        with np.load(net / "feeds.npz") as feeds, np.load(net / "expected.npz") as expected:
            flags = ["--graphdef", net / "model.pb"]
            flags += ["--inputs", ",".join(feeds), "--outputs", ",".join(expected)]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{engine}.onnx") for engine in engines]
            for engine, path in zip(engines, paths, strict=True):
                row.append(cost_of([*commands[engine], *flags, "--opset", "15", "--output", path]))
            has_both = len(paths) == 2 and "failed" not in row
            # In another process, because a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                ratio = pool.submit(time_ratio, paths, net, arguments.rounds).result() if has_both else ""
            rows.append([*row, ratio])
    titles = [f"{CONVERTERS[engine]} converts in" for engine in engines]
    return markdown(["Net", "File, MB", *titles, "ONNX Runtime's time, Thaw's export / tf2onnx's"], rows)


def time_ratio(paths: list[Path], net: Path, rounds: int) -> str:
    """The median over interleaved rounds, with its 10th and 90th percentiles."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    # A session that spins after its turn would slow the other down.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    feeds = dict(np.load(net / "feeds.npz"))

    def seconds(session: Any) -> float:
        return min(timeit.repeat(lambda: session.run(None, feeds), number=1, repeat=3))

    ratios = [seconds(sessions[0]) / seconds(sessions[1]) for _ in range(rounds)]
    return "{1:.2f} ({0:.2f}–{2:.2f})".format(*np.percentile(ratios, [10, 50, 90]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares `thaw convert` with tf2onnx, and prints Markdown.")
    parser.add_argument("what", choices=["cases", "nets"])
    parser.add_argument("paths", nargs="+", type=Path, help="manifests or trees of cases; or nets' folders")
    parser.add_argument(
        "--engines", default=",".join(CONVERTERS), help="onnxruntime alone leaves tf2onnx out"
    )
    parser.add_argument("--sample", type=int, default=0, help="at most so many cases of a suite, seeded")
    parser.add_argument("--opset", type=int, default=0, help="by default each converter's own choice")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one case")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--thaw", type=Path, default=Path("build/thaw"))
    arguments = parser.parse_args()
    print((compare_cases if arguments.what == "cases" else compare_nets)(arguments))


if __name__ == "__main__":
    main()

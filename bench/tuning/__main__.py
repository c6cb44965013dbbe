"""Fine-tunes two pretrained models in Thaw and in Keras, and prints the table of docs/training-speed.md.

make bench-tuning BENCH="[ROW ...] [--folder FOLDER]"
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.tuning.prepare import PREPARATIONS
from bench.tuning.rows import MOBILENET, ROOT, ROWS, Row

THAW = ROOT / "build/thaw"
THAW_ARGUMENTS = {
    "head": f"{MOBILENET} --new-head --pixels=-1..1 --data pictures",
    "mobilenet": f"{MOBILENET} --new-head --layers . --pixels=-1..1 --data data.npz --no-shuffle",
    "distilbert": "model --data data.npz --no-shuffle",
}


@dataclass
class Result:
    seconds: float
    loss: float
    accuracy: float


def measure(row: Row, command: list[str], folder: Path, threads: int) -> Result:
    """The command gets the path of its report as a last argument."""
    report = folder / "report.json"
    cores = sorted(os.sched_getaffinity(0))[:threads]
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    start = time.perf_counter()
    done = subprocess.run(
        [*command, report],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        capture_output=True,
        text=True,
    )
    whole = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(done.stderr)
    found = json.loads(report.read_text())
    step = found["epochs"][-1]["seconds"] / math.ceil(row.training / row.batch)
    return Result(whole if row.times_the_process else step, found["test"]["loss"], found["test"]["accuracy"])


def compare(name: str, folder: Path, threads: int, modes: list[str] | None) -> None:
    row = ROWS[name]
    method = f"--validation 0 --batch {row.batch} --epochs {row.epochs} --lr {row.learning_rate} --json"
    commands = {"Thaw": [str(THAW), "train", *THAW_ARGUMENTS[name].split(), *method.split()]}
    for mode in [mode for mode in row.keras_modes if not modes or mode in modes]:
        commands[f"Keras, {mode}"] = [sys.executable, "-m", "bench.tuning.keras_run", name, mode, str(folder)]
    results: dict[str, Result] = {}
    for engine, command in commands.items():
        result = results[engine] = measure(row, command, folder, threads)
        ratio = result.seconds / results["Thaw"].seconds
        cells = f"{result.seconds:.3g} | {ratio:.2f} | {result.loss:.4f} | {100 * result.accuracy:.1f}"
        print(f"| {row.title if engine == 'Thaw' else ''} | {engine} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build/tuning", help="keeps the data and the models"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--modes", nargs="+", choices=ROWS["head"].keras_modes, help="of Keras; by default all"
    )
    parser.add_argument("--prepare", action="store_true", help="only fill that folder")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()}")

    print(
        "| Task | Engine | Seconds | Over Thaw | Test loss | Percent correct |\n|---|---|---:|---:|---:|---:|"
    )
    for name in options.rows or ROWS:
        folder = options.folder.absolute() / name
        if not (folder / "prepared").exists():
            folder.mkdir(parents=True, exist_ok=True)
            PREPARATIONS[name](ROWS[name], folder, THAW)
            (folder / "prepared").touch()
        if not options.prepare:
            compare(name, folder, options.threads, options.modes)


main()

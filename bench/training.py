"""Trains the benchmark's eleven nets in Thaw and its peers, and rewrites docs/training-speed.md's tables.

python3 -m bench.training speed [ROW ...]       seconds per epoch
python3 -m bench.training accuracy [ROW ...]    five epochs of three nets
python3 -m bench.training page                  only rewrites the page, from the results that are kept
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.tables import Report, rewrite
from bench.training_tables import accuracy_table, early_accuracy_table, ratio_table, speed_table

ROOT = Path(__file__).parents[1]
FORMAT_VERSION = 1
ACCURACY_ROWS = ["mlp-800", "cnn-32", "lstm"]
ACCURACY_EPOCHS = 5


@dataclass
class Row:
    layers: str
    batch: int
    rounds: int
    turn: int  # Steps in a round.


def mlp(units: int, rounds: int, turn: int) -> Row:
    return Row(f"FC-{units} + DP + FC-{units} + DP", 500, rounds, turn)


def cnn(filters: int, rounds: int, turn: int) -> Row:
    convolution = f"Conv2d[3,3]-{filters}"
    return Row(f"{convolution} + {convolution} + FC-100 + DP + FC-100 + DP", 100, rounds, turn)


ROWS = {
    "original": Row("DP-0.2 + FC-800 + DP + FC-800 + DP", 500, 7, 8),
    "mlp-800": mlp(800, 7, 8),
    "mlp-2000": mlp(2000, 7, 2),
    "mlp-4000": mlp(4000, 5, 1),
    "mlp-4000x3": Row("FC-4000 + DP + FC-4000 + FC-4000 + DP", 500, 5, 1),
    "cnn-8": cnn(8, 7, 12),
    "cnn-32": cnn(32, 7, 4),
    "cnn-64": cnn(64, 7, 2),
    "cnn-128": cnn(128, 5, 1),
    "cnn-256": cnn(256, 3, 1),
    "lstm": Row("LSTM-128", 100, 7, 12),
}


def read(path: Path) -> Report:
    report = dict(json.loads(path.read_text()))
    if report["version"] > FORMAT_VERSION:
        sys.exit(f"{path} has version {report['version']}, and this script reads up to {FORMAT_VERSION}")
    return report


def race(name: str, options: list[object], arguments: argparse.Namespace) -> Report:
    row = ROWS[name]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        command = [arguments.thaw, "train", "--net", f"INPUT + {row.layers} + OUTPUT", "--batch", row.batch]
        command += ["--data", arguments.data, "--threads", arguments.threads, "--json", path, *options]
        if status := subprocess.call([str(word) for word in command], stdout=sys.stderr):
            sys.exit(status)
        return {**read(path), "data": Path(arguments.data).name}


def keep(report: Report, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=1) + "\n")


def measure_speed(name: str, arguments: argparse.Namespace) -> None:
    row = ROWS[name]
    rounds = row.rounds * arguments.effort
    steps = rounds * row.turn + max(2, row.turn)
    against = arguments.engines or "keras,keras-xla,tensorlayer,tflearn,pytorch"
    report = race(name, ["--against", against, "--steps", steps, "--rounds", rounds], arguments)
    keep(report, arguments.results / "speed" / f"{name}.json")


def measure_accuracy(name: str, arguments: argparse.Namespace) -> None:
    """Each engine has a run and a file of its own, since no time is compared."""
    for engine in (arguments.engines or "thaw,keras").split(","):
        report = race(name, ["--only", engine, "--epochs", ACCURACY_EPOCHS], arguments)
        if problem := report["engines"][0].get("problem"):
            sys.exit(f"{engine}: {problem}")
        keep(report, arguments.results / "accuracy" / f"{name}.{engine}.json")


def write_page(results: Path, page: Path) -> None:
    speeds = {name: read(path) for name in ROWS if (path := results / "speed" / f"{name}.json").exists()}
    accuracies = {
        name: [read(path) for path in sorted(results.glob(f"accuracy/{name}.*.json"))] for name in ROWS
    }
    sections = {
        "seconds": speed_table(speeds),
        "ratios": ratio_table(speeds),
        "accuracy": accuracy_table({name: runs for name, runs in accuracies.items() if runs}),
        "early accuracy": early_accuracy_table(speeds),
    }
    rewrite(page, sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["all", "speed", "accuracy", "page"])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=" ".join(ROWS))
    parser.add_argument("--engines", help="the peers to time, or the engines whose accuracy is wanted")
    parser.add_argument("--effort", type=int, default=1, help="multiplies the number of rounds")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--thaw", type=Path, default=ROOT / "build" / "thaw")
    parser.add_argument("--results", type=Path, default=ROOT / "bench" / "training_results")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "training-speed.md")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")

    if arguments.what in ("all", "speed"):
        for name in arguments.rows or ROWS:
            measure_speed(name, arguments)
    if arguments.what in ("all", "accuracy"):
        for name in arguments.rows or ACCURACY_ROWS:
            measure_accuracy(name, arguments)
    write_page(arguments.results, arguments.page)


if __name__ == "__main__":
    main()

"""Times Thaw against other engines on the benchmark nets, and prints Markdown tables.

python -m bench.compare [--folder build/nets] [--against tensorflow,openvino] [SUITE | NET[@BATCH] ...]
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.engines import LOADERS, Case
from bench.suites import SUITES
from bench.tables import Report, footprint_table, latency_table

TURN_SECONDS = 0.15
SETTLING_SECONDS = 0.03  # For the last engine's threads to stop spinning.
MOST_ERROR = 1e-3  # Beyond this, a translation has changed the net.
HOPELESS = 3  # An engine this many times slower than another peer is timed only once.


class Engine:
    """A process of bench.engines."""

    def __init__(
        self, name: str, case: str, arguments: argparse.Namespace, stack: contextlib.ExitStack
    ) -> None:
        command = [
            sys.executable,
            "-m",
            "bench.engines",
            name,
            case,
            str(arguments.threads),
            arguments.precision,
        ]
        pipe, quiet = subprocess.PIPE, None if name == "thaw" else subprocess.DEVNULL
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet, text=True)
        )
        self.turns: list[float] = []
        self.report: Report = {"engine": name, **json.loads(self.reply() or '{"problem": "it failed"}')}
        if arguments.precision == "fp32" and not self.report.get("relative_error", 0) <= MOST_ERROR:
            self.report["problem"] = "its results are wrong"

    def reply(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline()

    def take_turn(self) -> None:
        time.sleep(SETTLING_SECONDS)
        print(TURN_SECONDS, file=self.process.stdin, flush=True)
        self.turns.append(float(self.reply()))


def ratio_of(peer: list[float], thaw: list[float]) -> Report:
    ratios = [theirs / ours for theirs, ours in zip(peer, thaw, strict=False)]
    return {"median": statistics.median(ratios), "low": min(ratios), "high": max(ratios)}


def time_in_turns(case: str, arguments: argparse.Namespace) -> Report:
    with contextlib.ExitStack() as stack:
        names = ["thaw", *filter(None, arguments.against.split(","))]
        engines = [Engine(name, case, arguments, stack) for name in names]
        thaw, *peers = engines
        if "problem" in thaw.report:
            sys.exit(f"Thaw on {case}: {thaw.report['problem']}")
        peers = [peer for peer in peers if "problem" not in peer.report]
        for _ in range(arguments.rounds):
            for engine in (thaw, *peers):
                engine.take_turn()
            best = min((min(peer.turns) for peer in peers), default=0)
            peers = [peer for peer in peers if min(peer.turns) < HOPELESS * best]
    for engine in engines:
        if engine.turns:
            engine.report["p50_seconds"] = statistics.median(engine.turns)
        if engine.turns and engine is not thaw:
            engine.report["ratio"] = ratio_of(engine.turns, thaw.turns)
    reports = [engine.report for engine in engines]
    return {"threads": arguments.threads, "rounds": arguments.rounds, "engines": reports}


def measure(net: str, arguments: argparse.Namespace) -> Report:
    path = arguments.reports / f"{net}.json"
    if not (arguments.reuse and path.exists()):
        print(f"timing {net}", file=sys.stderr)
        path.write_text(json.dumps(time_in_turns(str(arguments.folder / net), arguments)))
    return dict(json.loads(path.read_text()))


def prepare(nets: list[str], folder: Path, precision: str) -> None:
    """In other processes, so that TensorFlow's memory is free again before anything is timed."""
    names = dict.fromkeys(net.partition("@")[0] for net in nets)
    if lacking := [name for name in names if not (folder / name / "case.json").exists()]:
        build = [sys.executable, "-m", "bench.build_nets", "--folder", str(folder), *lacking]
        subprocess.run(build, stdout=sys.stderr, check=True)
    cases = [str(folder / net) for net in nets]
    result, flags = ("quantized.tflite", ["--quantized"]) if precision == "quantized" else ("complete", [])
    if lacking := [case for case in cases if not Case.named(case).file(result).exists()]:
        translate = [sys.executable, "-m", "bench.translate", *flags, *lacking]
        subprocess.run(translate, stdout=sys.stderr, check=True)


def measure_all(nets: list[str], arguments: argparse.Namespace) -> dict[str, Report]:
    prepare(nets, arguments.folder, arguments.precision)
    arguments.reports.mkdir(parents=True, exist_ok=True)
    return {net.replace("@", ", batch "): measure(net, arguments) for net in nets}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, default=Path("build/nets"), help="where the nets are kept")
    parser.add_argument("--reports", type=Path, default=Path("build/bench"), help="receives each net's JSON")
    parser.add_argument("--reuse", action="store_true", help="do not time a net again if it has a report")
    parser.add_argument(
        "--against", default="tensorflow,onnxruntime,openvino,litert,ncnn", help=f"of {', '.join(LOADERS)}"
    )
    parser.add_argument(
        "--precision",
        default="fp32",
        help="bf16 is for openvino, int8 for onnxruntime, and quantized for litert and openvino",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Builds the nets that are lacking, times them, and prints Markdown."
    )
    parser.add_argument("nets", nargs="*", metavar="SUITE | NET[@BATCH]", default=list(SUITES))
    add_options(parser)
    arguments = parser.parse_args()
    reports = measure_all([net for name in arguments.nets for net in SUITES.get(name, [name])], arguments)
    print("Median milliseconds:", latency_table(reports), sep="\n\n")
    print("\nImport to first result, and peak memory:", footprint_table(reports), sep="\n\n")


if __name__ == "__main__":
    main()

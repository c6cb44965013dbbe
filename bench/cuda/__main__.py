"""Checks the CUDA back end on a GPU, times it against PyTorch, and prints the tables of docs/cuda.md.

python -m bench.cuda [--build build] [tests] [sanitizer] [inference] [training]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bench.cuda import nets, pytorch

# Of the largest difference from PyTorch, over the largest logit.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2}

# Filters, units and batch.
CLASSIFIERS = {"MLP 800": (0, 800, 500), "CNN 64": (64, 100, 100)}
EXAMPLES = 50_000
EPOCHS = 4

SUITES = [["devices_test", "--gtest_filter=*cuda*"], ["cuda_test"]]
# Without the test that exhausts memory, whose failed call is reported too.
SANITIZED = {"memcheck": "-*MemoryRunsOut*:CudaKernels*", "racecheck": "*Graphs*:*EveryAlgorithm/dense*"}

Row = Callable[[], list[str]]


class Run:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder

    def output_of(self, *command: object) -> str:
        done = subprocess.run(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command} ended with status {done.returncode}\n{done.stdout[-6000:]}")
        return done.stdout

    def thaw(self, *words: object) -> str:
        return self.output_of(self.arguments.build / "thaw", *words, "--device", "cuda", "--strict-device")

    def report_of(self, *words: object) -> Any:
        self.thaw(*words, "--json", self.folder / "report.json")
        return json.loads((self.folder / "report.json").read_text())

    def suite(self, tool: str, program: str, *options: str) -> list[str]:
        wrapper = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"] if tool else []
        output = self.output_of(*wrapper, self.arguments.build / program, "--gtest_brief=1", *options)
        if "SKIPPED" in output:
            raise RuntimeError(f"{program} skipped tests\n{output[-2000:]}")
        return [f"`{program}`", tool or "none", output.partition("[  PASSED  ] ")[2].partition(".")[0]]

    def tests(self) -> Iterator[Row]:
        return (partial(self.suite, "", *suite) for suite in SUITES)

    def sanitizer(self) -> Iterator[Row]:
        yield partial(self.suite, "memcheck", *SUITES[0])
        for tool, chosen in SANITIZED.items():
            yield partial(self.suite, tool, "cuda_test", f"--gtest_filter={chosen}")

    def infer(self, name: str, batch: int, precision: str) -> list[str]:
        net, model = nets.NETS[name](), self.folder / f"{name}.pb"
        model.write_bytes(nets.graph_def(net))
        images = net.draw((batch, nets.SIDE, nets.SIDE, 3), 1)
        np.save(self.folder / "images.npy", images)
        call = model, "-i", f"image={self.folder / 'images.npy'}", "--precision", precision
        self.thaw("run", *call, "--save", self.folder / "logits.npy")
        seconds = self.report_of("bench", *call, "--rounds", 4)["runs"][0]["engines"][0]["p50_seconds"]
        peer = pytorch.infer(net, images, precision)
        error = np.abs(np.load(self.folder / "logits.npy") - peer.logits).max() / np.abs(peer.logits).max()
        if not error <= TOLERANCES[precision]:
            raise RuntimeError(f"{name} at batch {batch} in {precision} differs from PyTorch by {error:.1e}")
        times = [f"{1e3 * time:.3f}" for time in (seconds, peer.seconds, peer.resident_seconds)]
        return [
            name,
            str(batch),
            precision,
            *times,
            peer.layout,
            f"{peer.seconds / seconds:.2f}",
            f"{error:.0e}",
        ]

    def inference(self) -> Iterator[Row]:
        for precision, name, batch in product(self.arguments.precision, nets.NETS, self.arguments.batch):
            yield partial(self.infer, name, batch, precision)

    def train(self, name: str) -> list[str]:
        filters, units, batch = CLASSIFIERS[name]
        # Each class is a faint pattern in noise.
        random = np.random.default_rng(0)
        labels = random.integers(0, 10, EXAMPLES)
        images = random.integers(0, 24, (10, 28, 28), np.uint8)[labels]
        images += random.integers(0, 200, images.shape, np.uint8)
        np.savez(self.folder / "data.npz", x_train=images, y_train=labels)
        layers = [f"Conv2d[3,3]-{filters}"] * (2 if filters else 0) + [f"FC-{units}", "DP"] * 2
        call = "train", "--net", " + ".join(["INPUT", *layers, "OUTPUT"]), "--data", self.folder / "data.npz"
        schedule = "--batch", batch, "--epochs", EPOCHS, "--validation", 0
        first, epochs = (self.report_of(*call, *schedule)["epochs"] for _ in range(2))
        if [epoch["training"] for epoch in first] != [epoch["training"] for epoch in epochs]:
            raise RuntimeError(f"two runs of {name} differ")
        seconds = statistics.median(epoch["seconds"] for epoch in epochs[1:])
        peer_seconds, peer_loss, layout = pytorch.train(filters, units, images, labels, batch, EPOCHS)
        times = [f"{1e3 * time:.1f}" for time in (seconds, peer_seconds)]
        losses = f"{epochs[-1]['training']['loss']:.3f}, {peer_loss:.3f}"
        return [name, str(batch), *times, layout if filters else "", f"{peer_seconds / seconds:.2f}", losses]

    def training(self) -> Iterator[Row]:
        return (partial(self.train, name) for name in CLASSIFIERS)


HEADINGS = {
    "tests": "Suite | Sanitizer | Passed",
    "sanitizer": "Suite | Sanitizer | Passed",
    "inference": "Net | Batch | Precision | Thaw, ms | PyTorch, ms | Resident, ms | Layout | Ratio | Error",
    "training": "Net | Batch | Thaw, ms | PyTorch, ms | Layout | Ratio | Last losses",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(HEADINGS)}; by default all")
    parser.add_argument(
        "--build", type=Path, default=Path("build"), help="holds thaw, its module and the tests"
    )
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--precision", nargs="+", choices=TOLERANCES, default=["fp32"])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(HEADINGS):
        parser.error(f"there is no part {unknown.pop()}")
    arguments.build = arguments.build.resolve()

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        run = Run(arguments, Path(folder))
        print(
            run.output_of(arguments.build / "thaw", "devices"), f"PyTorch {pytorch.torch.__version__}", sep=""
        )
        for part in arguments.parts or HEADINGS:
            print(f"\n| {HEADINGS[part]} |\n{'|---' * (HEADINGS[part].count('|') + 1)}|", flush=True)
            for row in getattr(run, part)():
                try:
                    print("|", " | ".join(row()), "|", flush=True)
                except Exception:  # Time on a GPU is dear, so the rest still runs.
                    traceback.print_exc()
                    failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

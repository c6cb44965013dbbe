"""Times one C program on Thaw's libtensorflow, on TensorFlow's, and on Thaw's own C interface.

make bench-libtensorflow [BENCH="--real PREFIX"]. By default the real library is that of the installed wheel.
"""

import argparse
import math
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import tensorflow as tf

from bench.build_nets import build
from bench.tables import figure, markdown

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
NETS = ("mobilenet_v1", "resnet50_v2")


@dataclass(frozen=True)
class Library:
    title: str
    files: list[Path]
    flags: list[str]

    def compile(self, program: Path) -> Path:
        folder = self.files[0].parent
        linking = [*map(str, self.files), "-lm", f"-Wl,-rpath,{folder},--allow-shlib-undefined"]
        source = Path(__file__).with_name("client.c")
        subprocess.run(["cc", "-O2", *self.flags, source, "-o", program, *linking], check=True)
        return program


@dataclass(frozen=True)
class Workload:
    title: str
    graph: Path
    input: str
    output: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Sample:
    norm: float
    start: float  # From launch to the first answer.
    call: float
    megabytes: float


def libraries(real: Path | None) -> list[Library]:
    home = real or Path(tf.__file__).parent
    main = "lib/libtensorflow.so.2" if real else "libtensorflow_cc.so.2"
    headers = ROOT / "src/bindings/tensorflow_c/include"
    return [
        Library(
            "TensorFlow's",
            [home / main, (home / main).with_name("libtensorflow_framework.so.2")],
            [f"-I{home}/include"],
        ),
        Library("Thaw's", [BUILD / "libtensorflow.so.2"], [f"-I{headers}"]),
        Library(
            "libthaw", [BUILD / "libthaw.so", BUILD / "libthaw_cxx.so"], ["-DTHAW_API", f"-I{ROOT}/include"]
        ),
    ]


def one_addition(folder: Path) -> Workload:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], name="x")
        tf.add(x, x, name="y")
    (folder / "add.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return Workload("one addition", folder / "add.pb", "x", "y", (1, 4))


def net(name: str, folder: Path) -> Workload:
    case = build(name, folder)
    ((feed, value),) = np.load(case / "feeds.npz").items()
    (fetch,) = np.load(case / "expected.npz")
    return Workload(name, case / "model.pb", feed.removesuffix(":0"), fetch.removesuffix(":0"), value.shape)


def sample(program: Path, work: Workload, threads: int, seconds: float) -> Sample:
    command = [program, work.graph, threads, seconds, work.input, work.output, *work.shape]
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    launch = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment, text=True
    ) as child:
        assert child.stdout and child.stderr
        norm = child.stdout.readline()
        start = time.perf_counter() - launch
        if not norm:
            raise SystemExit(child.stderr.read())
        status = Path(f"/proc/{child.pid}/status").read_text()
        call = float(child.stdout.readline())
    return Sample(float(norm), start, call, int(status.split("VmHWM:")[1].split()[0]) / 1024)


def rows_for(work: Workload, programs: list[Path], arguments: argparse.Namespace) -> list[list[str]]:
    rounds = [
        [sample(program, work, arguments.threads, arguments.seconds) for program in programs]
        for _ in range(arguments.rounds)
    ]
    if not all(
        math.isclose(one.norm, rounds[0][0].norm, rel_tol=1e-4) for samples in rounds for one in samples
    ):
        raise SystemExit(f"the libraries' answers for {work.title} differ")

    def row(title: str, field: str, scale: float) -> list[str]:
        values = [[getattr(one, field) * scale for one in samples] for samples in rounds]
        ratio = median(real / ours for real, ours, _ in values)
        return [
            f"{work.title}: {title}",
            *(figure(median(column)) for column in zip(*values, strict=True)),
            figure(ratio),
        ]

    unit, scale = ("µs", 1e6) if rounds[0][0].call < 1e-3 else ("ms", 1e3)
    return [
        row(f"a call, {unit}", "call", scale),
        row("first answer, ms", "start", 1e3),
        row("peak memory, MB", "megabytes", 1),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--real", type=Path, help="a prefix that holds lib/libtensorflow.so.2 and its headers"
    )
    parser.add_argument("--folder", type=Path, default=BUILD / "nets")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="of calls in each round")
    arguments = parser.parse_args()

    rivals = libraries(arguments.real)
    sizes = [sum(file.stat().st_size for file in library.files) / 2**20 for library in rivals]
    rows = [["Files, MB", *map(figure, sizes), figure(sizes[0] / sizes[1])]]
    with tempfile.TemporaryDirectory() as scratch:
        programs = [library.compile(Path(scratch, f"client{i}")) for i, library in enumerate(rivals)]
        workloads = [
            one_addition(Path(scratch)),
            Workload("demo/fashion.pb", ROOT / "demo/fashion.pb", "image", "probabilities", (1, 28, 28, 1)),
            *(net(name, arguments.folder) for name in NETS),
        ]
        for work in workloads:
            rows += rows_for(work, programs, arguments)
    print(markdown(["", *(library.title for library in rivals), "TensorFlow's / Thaw's"], rows))


if __name__ == "__main__":
    main()

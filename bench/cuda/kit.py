"""The programs of the kit that this package has been copied into, and a folder for their files."""

import json
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.cuda.graph_def import graph_def
from bench.cuda.nets import NETS, Net

ROOT = Path(__file__).resolve().parents[2]
ON_GPU = "--device", "cuda", "--strict-device"

# Measures a row of a table, and returns its cells.
Row = Callable[[], list[str]]

_scratch = TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def program(name: str) -> Path:
    return ROOT / "bin" / name


def output_of(*command: object) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{words} ended with status {done.returncode}\n{done.stdout}")
    return done.stdout


def thaw(*words: object) -> str:
    return output_of(program("thaw"), *words)


def report_of(*words: object) -> Any:
    thaw(*words, "--json", SCRATCH / "report.json")
    return json.loads((SCRATCH / "report.json").read_text())


@cache
def saved_net(name: str) -> tuple[Net, Path]:
    net, path = NETS[name](), SCRATCH / f"{name}.pb"
    path.write_bytes(graph_def(net))
    return net, path

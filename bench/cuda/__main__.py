"""Runs one step of the GPU kit, and prints its table. The kit's `run` script calls it for each step."""

import argparse
import sys
import traceback
from importlib import import_module
from pathlib import Path

from bench.cuda.nets import NETS

# The module, its rows and their heading. Each is imported only when it is needed, since a host may lack one
# of the other engines.
STEPS = {
    "tests": ("suites", "tests", "HEADING"),
    "sanitizer": ("suites", "sanitizer", "HEADING"),
    "inference": ("inference", "rows", "HEADING"),
    "training": ("training", "rows", "HEADING"),
    "cpu-latency": ("cores", "latency", "LATENCY_HEADING"),
    "cpu-throughput": ("cores", "throughput", "THROUGHPUT_HEADING"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--nets", nargs="+", choices=NETS, default=list(NETS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--precision", nargs="+", choices=["fp32", "tf32", "fp16"], default=["fp32"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--profiles", type=Path, help="a file to add Thaw's profiles to")
    arguments = parser.parse_args()

    module, *names = STEPS[arguments.step]
    rows, heading = (getattr(import_module(f"bench.cuda.{module}"), name) for name in names)
    print(f"| {heading} |\n{'|---' * (heading.count('|') + 1)}|", flush=True)
    failures = 0
    for row in rows(arguments):
        try:
            print("|", " | ".join(row()), "|", flush=True)
        except Exception:  # Time on a GPU is dear, so the rest still runs.
            traceback.print_exc()
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

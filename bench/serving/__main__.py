"""Times `thaw serve` on loopback. The clients share the machine's cores with the servers.

make bench-serving BENCH="[tiny] [resnet] [batching] [overload] [--folder DIR]"
"""

import argparse
from pathlib import Path

from bench.serving import overload, rows

STEPS = {"tiny": rows.tiny, "resnet": rows.resnet, "batching": rows.batching, "overload": overload.overload}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=list(STEPS))
    parser.add_argument("--folder", type=Path, default=Path("build/nets"), help="where the models are kept")
    arguments = parser.parse_args()
    for step in arguments.steps:
        STEPS[step](arguments.folder)


if __name__ == "__main__":
    main()

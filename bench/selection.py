"""The command line that the scripts which build or time some of a list of models share."""

import argparse
from collections.abc import Collection
from pathlib import Path


def parse_selection(
    parser: argparse.ArgumentParser, known: Collection[str], noun: str, folder: str
) -> argparse.Namespace:
    """Adds `names`, which are all that are known unless some are given, and `folder`."""
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {' '.join(known)}")
    parser.add_argument("--folder", type=Path, default=Path(folder), help=f"where the {noun}s are kept")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no {noun} is called {', '.join(unknown)}; there are {', '.join(known)}")
    arguments.names = arguments.names or list(known)
    return arguments

"""Starts the `thaw` program that the package holds. It is outside the package so as not to wait for NumPy."""

import os
import signal
import sys

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "thaw", "thaw")


def _environment() -> dict[str, str]:
    """Makes this Python the `python3` in which the program looks for its peers, activated or not."""
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return os.environ | {"PATH": path}


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(PROGRAM, [PROGRAM, *sys.argv[1:]], _environment())

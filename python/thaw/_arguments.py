"""The forms in which callers give paths and lists of names."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from thaw._errors import InputError, NotFoundError

StrPath = str | os.PathLike[str]
Names = str | Iterable[str]


def absolute(path: StrPath) -> Path:
    """A path that means the same after os.chdir(), and in another process."""
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path")
    return Path(text).absolute()


def model_path(path: StrPath) -> Path:
    """A file, a folder, or the prefix of a checkpoint's files."""
    found = absolute(path)
    if not found.exists() and not glob.glob(glob.escape(str(found)) + "[.-]*"):
        raise NotFoundError(f'there is no file, folder or checkpoint "{found}"')
    return found


def paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [absolute(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def names(given: Names) -> list[str]:
    """A string is read as on the command line: "serve,gpu"."""
    return [name.strip() for name in given.split(",") if name] if isinstance(given, str) else list(given)

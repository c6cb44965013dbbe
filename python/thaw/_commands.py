"""Inspecting, converting and checking models, by the library calls that the commands use."""

import json
import math
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from thaw import _native
from thaw._arguments import Names, StrPath, absolute, names
from thaw._errors import Error, InputError, in_python_terms
from thaw._model import load_options
from thaw_command import PROGRAM

Inputs = Names | Mapping[str, Sequence[int | None] | None]


@dataclass(frozen=True)
class CaseResult:
    """How one case of a check went."""

    name: str
    status: str
    """One of "passed", "failed", "ran, unchecked", "skipped" and "unsupported"."""
    reason: str
    """Why it did not pass."""
    details: dict[str, Any]
    """All that `thaw check --json` says of it, such as its `comparisons` and its `divergence`."""


@dataclass(frozen=True)
class CheckReport:
    """True if something was compared and nothing failed, so it can be asserted."""

    passed: bool
    cases: tuple[CaseResult, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(": ".join(filter(None, (one.name, one.status, one.reason))) for one in self.cases)


def inspect(
    model: StrPath,
    outputs: Names = (),
    *,
    signature: str | None = None,
    tags: Names | None = None,
    checkpoint: StrPath | None = None,
    op_libraries: StrPath | Iterable[StrPath] = (),
    allowed_paths: StrPath | Iterable[StrPath] = (),
) -> dict[str, Any]:
    """What `thaw inspect --json` reports: signatures, ops and blockers. Nothing from the model is run."""
    source = _source(model, signature, tags, checkpoint, op_libraries, allowed_paths)
    return json.loads(_native.inspect(source, names(outputs)))


def convert(
    model: StrPath,
    output: StrPath,
    *,
    opset: int | None = None,
    inputs: Inputs = (),
    outputs: Names = (),
    constants: Mapping[str, ArrayLike] | None = None,
    inputs_as_nchw: Names = (),
    outputs_as_nchw: Names = (),
    rename_inputs: Names = (),
    rename_outputs: Names = (),
    expose_state: bool = False,
    large_model: bool = False,
    check: bool = False,
    feeds: Mapping[str, ArrayLike] | None = None,
    signature: str | None = None,
    tags: Names | None = None,
    checkpoint: StrPath | None = None,
    allowed_paths: StrPath | Iterable[StrPath] = (),
) -> Path:
    """Writes a model as ONNX, whole or not at all, and returns the file's path.

    The arguments are the options of `thaw convert`. `inputs` may map names to shapes, with None for an
    unknown size. With `check`, the file is written only if ONNX Runtime agrees with Thaw on `feeds`, which
    are random by default. Choices made on the caller's behalf are issued as warnings.
    """
    lists = names(inputs_as_nchw), names(outputs_as_nchw), names(rename_inputs), names(rename_outputs)
    notes, problem = _native.convert(
        _source(model, signature, tags, checkpoint, (), allowed_paths),
        absolute(output),
        _spelled(inputs),
        names(outputs),
        _native.ConvertOptions(opset or 0, *lists, expose_state),
        dict(constants or {}),
        dict(feeds or {}),
        bool(large_model),
        _engines() if check else None,
    )
    _warn(notes)
    if problem:
        raise Error(f'{in_python_terms(problem)}\n"{absolute(output)}" was not written')
    return Path(output)


def freeze(
    model: StrPath,
    output: StrPath,
    *,
    inputs: Inputs = (),
    outputs: Names = (),
    signature: str | None = None,
    tags: Names | None = None,
    checkpoint: StrPath | None = None,
    allowed_paths: StrPath | Iterable[StrPath] = (),
) -> Path:
    """Writes a model as one GraphDef with constants for its variables, and returns the file's path."""
    source = _source(model, signature, tags, checkpoint, (), allowed_paths)
    _warn(_native.freeze(source, absolute(output), _spelled(inputs), names(outputs)))
    return Path(output)


def check(
    source: StrPath,
    feeds: Mapping[str, ArrayLike] | None = None,
    outputs: Names = (),
    *,
    against: Names = (),
    tests: Names = (),
    rtol: float | None = None,
    atol: float | None = None,
    offline: bool = False,
    device: str | None = None,
    threads: int | None = None,
    signature: str | None = None,
    tags: Names | None = None,
    checkpoint: StrPath | None = None,
    op_libraries: StrPath | Iterable[StrPath] = (),
    allowed_paths: StrPath | Iterable[StrPath] = (),
) -> CheckReport:
    """Compares Thaw's answers with recorded ones, or with those of the engines in `against`.

    `source` is a manifest, a case's folder, a tree of them, or a model, and the other arguments are the
    options of `thaw check`. A mismatch is in the report; only bad input raises.
    """
    if not all(0 <= tolerance < math.inf for tolerance in (rtol or 0, atol or 0)):
        raise InputError("rtol and atol must be finite, and not negative")
    passed, report = _native.check(
        _source(source, signature, tags, checkpoint, op_libraries, allowed_paths, device or "cpu", threads),
        dict(feeds or {}),
        names(outputs),
        list(dict.fromkeys(names(against))),
        names(tests),
        rtol,
        atol,
        bool(offline),
        _engines(),
    )
    cases = (
        CaseResult(one["name"], one["status"], in_python_terms(one.get("reason", "")), one)
        for one in json.loads(report)["cases"]
    )
    return CheckReport(passed, tuple(cases))


def _source(
    model: StrPath,
    signature: str | None,
    tags: Names | None,
    checkpoint: StrPath | None,
    op_libraries: StrPath | Iterable[StrPath],
    allowed_paths: StrPath | Iterable[StrPath],
    device: str = "cpu",
    threads: int | None = None,
) -> _native.Source:
    return _native.Source(
        **load_options(model, signature, tags, device, threads, checkpoint, op_libraries, allowed_paths)
    )


def _engines() -> _native.Engines:
    """Each engine runs in a process of its own. Other engines are looked for in this Python first."""
    return _native.Engines(PROGRAM, sys.executable, os.environ.get("THAW_PYTHON", ""))


def _spelled(inputs: Inputs) -> list[str]:
    """As `--inputs` takes them. The engine splits lists itself, since a shape has commas too."""
    if isinstance(inputs, Mapping):
        return [name + ("" if shape is None else str(list(shape))) for name, shape in inputs.items()]
    return [inputs] if isinstance(inputs, str) else list(inputs)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(in_python_terms(note), stacklevel=3)

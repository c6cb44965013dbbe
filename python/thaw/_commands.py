"""What the `thaw` program does for Python, as a child: a crash or a large export costs the caller nothing."""

import json
import subprocess
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thaw._arguments import Names, StrPath, absolute, model_path, names, paths
from thaw._arrays import Array, as_feed
from thaw._errors import Error, InputError
from thaw_command import PROGRAM, environment

_CHECK_FAILED = 1
_BAD_INPUT = 2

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
    return json.loads(_run("inspect", *source, "--json", *_each("-o", names(outputs))).stdout)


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
    words = _source(model, signature, tags, checkpoint, (), allowed_paths) + _selection(
        output, inputs, outputs
    )
    words += _options(
        opset=opset,
        inputs_as_nchw=names(inputs_as_nchw),
        outputs_as_nchw=names(outputs_as_nchw),
        rename_inputs=names(rename_inputs),
        rename_outputs=names(rename_outputs),
        check=check,
    )
    words += ["--large_model"] if large_model else []
    with tempfile.TemporaryDirectory(prefix="thaw-") as folder:
        for number, (name, value) in enumerate((constants or {}).items()):
            array = as_feed(name, value)
            if array.dtype == object and any(item.endswith(b"\0") for item in array.flat):
                raise InputError(f'the constant "{name}" ends in a zero byte, which cannot be passed on')
            np.save(f"{folder}/{number}.npy", _storable(array))
            words += ["--constant", f"{name}={folder}/{number}.npy"]
        _warn_of_notes(_run("convert", *words, *_feeds(feeds, folder)))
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
    _warn_of_notes(_run("freeze", *source, *_selection(output, inputs, outputs)))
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
    words = _source(source, signature, tags, checkpoint, op_libraries, allowed_paths)
    words += _each("-o", names(outputs)) + _options(
        against=names(against), tests=names(tests), offline=offline
    )
    words += _options(rtol=rtol, atol=atol, device=device, threads=threads)
    with tempfile.TemporaryDirectory(prefix="thaw-") as folder:
        report = Path(folder, "report.json")
        done = _run("check", *words, *_feeds(feeds, folder), "--json", str(report), may_fail_check=True)
        listed = json.loads(report.read_bytes())["cases"]
    cases = tuple(CaseResult(one["name"], one["status"], one.get("reason", ""), one) for one in listed)
    return CheckReport(done.returncode == 0 and any(one.status == "passed" for one in cases), cases)


def _each(option: str, values: Iterable[object]) -> list[str]:
    return [word for value in values for word in (option, str(value))]


def _options(**given: object) -> list[str]:
    words = []
    for name, value in given.items():
        option = "--" + name.replace("_", "-")
        if value is True:
            words.append(option)
        elif isinstance(value, list):
            words += [option, ",".join(value)] if value else []
        elif value is not None and value is not False:
            words += [option, str(value)]
    return words


def _source(
    model: StrPath,
    signature: str | None,
    tags: Names | None,
    checkpoint: StrPath | None,
    op_libraries: StrPath | Iterable[StrPath],
    allowed_paths: StrPath | Iterable[StrPath],
) -> list[str]:
    return [
        str(model_path(model)),
        *_options(
            signature=signature,
            tag=None if tags is None else ",".join(names(tags)),
            checkpoint=None if checkpoint is None else model_path(checkpoint),
        ),
        *_each("--op-library", paths(op_libraries)),
        *_each("--allow-path", paths(allowed_paths)),
    ]


def _selection(output: StrPath, inputs: Inputs, outputs: Names) -> list[str]:
    if isinstance(inputs, Mapping):
        inputs = [name + ("" if shape is None else str(list(shape))) for name, shape in inputs.items()]
    # The program splits these itself, since a shape has commas too.
    listed = [inputs] if isinstance(inputs, str) else list(inputs)
    return _options(output=absolute(output), inputs=listed, outputs=names(outputs))


def _storable(array: Array) -> Array:
    return array.astype(bytes) if array.dtype == object else array


def _feeds(feeds: Mapping[str, ArrayLike] | None, folder: str) -> list[str]:
    if not feeds:
        return []
    arrays = {}
    for name, value in feeds.items():
        array = as_feed(name, value)
        arrays[name] = _storable(array)
        if array.dtype == object:
            arrays[name + ".__lengths__"] = np.vectorize(len, otypes=[np.int64])(array)
    # np.savez would take an input called "file" for its own argument.
    with zipfile.ZipFile(f"{folder}/feeds.npz", "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return ["--feeds", f"{folder}/feeds.npz"]


def _diagnostics(text: str, label: str) -> list[str]:
    """The program indents a message's further lines under its first."""
    messages = text.replace("\n" + " " * len(label), "\0").splitlines()
    return [line.removeprefix(label).replace("\0", "\n") for line in messages if line.startswith(label)]


def _warn_of_notes(done: subprocess.CompletedProcess[str]) -> None:
    for note in _diagnostics(done.stderr, "note: "):
        warnings.warn(note, stacklevel=3)


def _run(*words: str, may_fail_check: bool = False) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [PROGRAM, *words],
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )
    if done.returncode == 0 or (done.returncode == _CHECK_FAILED and may_fail_check):
        return done
    message = "\n".join(_diagnostics(done.stderr, "error: "))
    kind = InputError if done.returncode == _BAD_INPUT else Error
    raise kind(message or f"`thaw {words[0]}` ended with status {done.returncode}\n{done.stderr}".strip())

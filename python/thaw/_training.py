"""Training, by the library call that `thaw train` uses."""

import json as json_text
import os
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thaw import _native
from thaw._arguments import Names, StrPath, absolute, names
from thaw._errors import InputError, in_python_terms
from thaw._model import load_options

Arrays = tuple[ArrayLike | Mapping[str, ArrayLike], ArrayLike]
"""The examples, or each input's under its name, and their labels."""


class History(dict[str, list[float]]):
    """Each epoch's figures, under Keras's keys: "loss", "val_loss", "accuracy" or "mae", and so on."""

    def __init__(self, report: dict[str, Any]) -> None:
        super().__init__()
        for epoch in report["epochs"]:
            for key, value in _logs(epoch).items():
                self.setdefault(key, []).append(value)
        self.test: dict[str, float] | None = report["test"]
        """The figures on the test part, if the data has one."""
        self.class_names: list[str] = report["class_names"]
        self.kept_epoch: int | None = report["kept_epoch"]
        """With `patience`, the epoch whose weights are the result, from 1."""
        self.report = report
        """All that `thaw train --json` writes."""


def train(
    model: StrPath | None = None,
    data: StrPath | Arrays | None = None,
    *,
    net: str | None = None,
    new_head: bool = False,
    layers: str | None = None,
    loss: str | None = None,
    class_weights: str | Sequence[float] | Mapping[Any, float] | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    patience: int | None = None,
    batch: int | None = None,
    optimizer: str | None = None,
    learning_rate: float | None = None,
    schedule: str | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    seed: int | None = None,
    shuffle: bool = True,
    flip: bool = False,
    crop: int | None = None,
    validation: int | Arrays | None = None,
    test: Arrays | None = None,
    target: Names = (),
    ignore: Names = (),
    classes: int | None = None,
    pixels: str | None = None,
    size: int | tuple[int, int] | None = None,
    sample_rate: int | None = None,
    header_lines: int | None = None,
    footer_lines: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    examples: str | None = None,
    outputs: str | None = None,
    feeds: Mapping[str, ArrayLike] | None = None,
    callback: Callable[[int, dict[str, float]], object] | None = None,
    save: StrPath | None = None,
    resume: StrPath | None = None,
    every: float | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    cache: StrPath | None = None,
    device: str = "cpu",
    threads: int | None = None,
    signature: str | None = None,
    tags: Names | None = None,
    checkpoint: StrPath | None = None,
    op_libraries: StrPath | Iterable[StrPath] = (),
    allowed_paths: StrPath | Iterable[StrPath] = (),
) -> History:
    """Fine-tunes a model, or trains a `net`, in this process. The keywords are the options of `thaw train`.

    `data` is a path, or a pair of examples and labels; `validation` and `test` may then be such pairs too.
    `callback` gets each epoch's number, from 1, and its figures. If it returns True, the run ends there, and
    is saved. Choices made on the caller's behalf are issued as warnings.
    """
    paths = {"save": save, "resume": resume, "json": json, "html": html, "cache": cache}
    options = {
        **{name: absolute(path) for name, path in paths.items() if path is not None},
        **_class_weights(class_weights),
        "net": net,
        "new_head": bool(new_head),
        "layers": layers,
        "loss": loss,
        "epochs": epochs,
        "steps": steps,
        "patience": patience,
        "batch": batch,
        "optimizer": optimizer,
        "learning_rate": learning_rate,
        "schedule": schedule,
        "momentum": momentum,
        "weight_decay": weight_decay,
        "seed": seed,
        "shuffle": bool(shuffle),
        "flip": bool(flip),
        "crop": crop,
        "validation": None if isinstance(validation, tuple | list) else validation,
        "target": names(target),
        "ignore": names(ignore),
        "classes": classes,
        "pixels": pixels,
        "size": (size, size) if isinstance(size, int) else size,
        "sample_rate": sample_rate,
        "header_lines": header_lines,
        "footer_lines": footer_lines,
        "separator": separator,
        "decimal": decimal,
        "examples": examples,
        "outputs": outputs,
        "every": every,
    }

    def on_epoch(report: str) -> bool:
        so_far = json_text.loads(report)["epochs"]
        answer = callback(len(so_far), _logs(so_far[-1])) if callback else None
        return not (isinstance(answer, bool | np.bool_) and answer)

    def on_note(note: str) -> None:
        warnings.warn(in_python_terms(note), stacklevel=3)

    has_ranks = _native.rank_count() > 1
    try:
        held_out = {"validation": validation if isinstance(validation, tuple | list) else None, "test": test}
        if data is None or isinstance(data, str | os.PathLike):
            if any(part is not None for part in held_out.values()):
                raise InputError("validation= and test= can be arrays only if data= is")
            options["data"], parts = data, []
        else:
            parts = [_part(name, pair) for name, pair in {"data": data, **held_out}.items()]
        source = load_options(
            model, signature, tags, device, threads, checkpoint, op_libraries, allowed_paths
        )
        report = _native.train(
            _native.Source(**source),
            {name: value for name, value in options.items() if value is not None},
            parts,
            dict(feeds or {}),
            on_note,
            on_epoch if callback else None,
        )
    except BaseException:
        if has_ranks:  # The others would wait for this one for ever.
            traceback.print_exc()
            _native.abort_ranks()
        raise
    return History(json_text.loads(report))


def _logs(epoch: dict[str, Any]) -> dict[str, float]:
    return epoch["training"] | {f"val_{key}": value for key, value in (epoch["validation"] or {}).items()}


def _part(argument: str, pair: Any) -> tuple[str, dict[str, Any], Any] | None:
    if pair is None:
        return None
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{argument}= must be a pair (examples, labels), not {type(pair).__name__}")
    inputs, labels = pair
    return argument, dict(inputs) if isinstance(inputs, Mapping) else {"": inputs}, labels


def _class_key(label: object) -> str:
    """np.unique gives True or 1.0 for class 1, if the labels are of such a type."""
    is_whole = isinstance(label, bool | float | np.bool_ | np.floating) and float(label).is_integer()
    return f"{label:.0f}" if is_whole else str(label)


def _class_weights(given: str | Sequence[float] | Mapping[Any, float] | None) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {"weights_by_class": {_class_key(name): weight for name, weight in given.items()}}
    if isinstance(given, str) and given == "balanced":
        return {"is_balanced": True}
    return {"class_weights": given}

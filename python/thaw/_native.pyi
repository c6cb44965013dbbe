from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

# Name, tensor, dtype, shape, and whether it is optional.
Spec = tuple[str, str, str | None, list[int] | None, bool]

version: str

def devices(boards: Sequence[str], /) -> list[tuple[str, bool, str]]: ...

class Source:
    def __init__(
        self,
        path: Path,
        signature: str,
        tags: Sequence[str] | None,
        checkpoint: Path | None,
        device: str,
        threads: int,
        precision: str = ...,
        boards: Sequence[str] = ...,
        strict: bool = ...,
        report: Callable[[str], object] | None = ...,
        *,
        op_libraries: Sequence[Path],
        allowed_paths: Sequence[Path],
        fold_constants: bool = ...,
    ) -> None: ...

class Engines:
    def __init__(self, program: str, own_python: str, python: str, /) -> None: ...

class ConvertOptions:
    def __init__(
        self,
        opset: int,
        inputs_as_nchw: Sequence[str],
        outputs_as_nchw: Sequence[str],
        input_names: Sequence[str],
        output_names: Sequence[str],
        expose_state: bool,
        /,
    ) -> None: ...

def inspect(source: Source, outputs: Sequence[str], /) -> str:
    """The report, as JSON."""

def convert(
    source: Source,
    output: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ConvertOptions,
    constants: dict[str, Any],
    feeds: dict[str, Any],
    large_model: bool,
    checked_by: Engines | None,
) -> tuple[list[str], str]:
    """The notes, and why the file was not written if the check failed."""

def freeze(source: Source, output: Path, inputs: Sequence[str], outputs: Sequence[str], /) -> list[str]:
    """The notes."""

def check(
    source: Source,
    feeds: dict[str, Any],
    outputs: Sequence[str],
    against: Sequence[str],
    tests: Sequence[str],
    rtol: float | None,
    atol: float | None,
    offline: bool,
    engines: Engines,
) -> tuple[bool, str]:
    """Whether it passed, and the report as JSON."""

def train(
    source: Source,
    options: dict[str, Any],
    parts: Sequence[tuple[str, dict[str, Any], Any] | None],
    feeds: dict[str, Any],
    on_note: Callable[[str], object],
    on_epoch: Callable[[str], bool] | None,
) -> str:
    """The report, as JSON. `on_epoch` gets the one so far, and says whether to go on."""

def rank_count() -> int:
    """Joins the ranks of an MPI launcher, if one started this process."""

def abort_ranks() -> None: ...

class Model:
    def __init__(
        self, source: Source, timeout: float | None, cancelled: Callable[[], bool] | None
    ) -> None: ...
    def inputs(self) -> list[Spec]: ...
    def outputs(self) -> list[Spec]: ...
    def describe(self, name: str, signature: str, /) -> Spec: ...
    def has_independent_rows(self, signature: str, /) -> bool: ...
    def has_changed(self) -> bool: ...
    def signatures(self) -> list[tuple[str, list[Spec], list[Spec]]]: ...
    def argument_order(self) -> list[str]:
        """The inputs' keys as the saved function takes them, or none if the file does not show that."""
    def files(self) -> tuple[list[Path], Path | None]:
        """The graph and its assets, and the checkpoint's prefix."""
    def expect_unchanged_files(self) -> None: ...
    def run(
        self,
        feeds: dict[str, Any],
        outputs: Sequence[str] | None,
        signature: str,
        timeout: float | None,
        cancelled: Callable[[], bool] | None,
    ) -> dict[str, NDArray[Any]]: ...

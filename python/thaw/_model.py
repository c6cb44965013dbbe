"""Loading and running a model."""

import glob
import keyword
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from numpy import ndarray
from numpy.typing import ArrayLike

from thaw import _native
from thaw._arguments import Names, StrPath, model_path, names, paths
from thaw._arrays import Array
from thaw._errors import InputError

_PICKLE_VERSION = 1


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model."""

    name: str
    """The signature's key, or else the tensor's name."""
    tensor: str
    """As in "node:0"."""
    dtype: str | None
    """NumPy's name, "string" or "bfloat16". None if the file does not say."""
    shape: tuple[int | None, ...] | None
    """None stands for an unknown size, or for the whole shape if even the rank is unknown."""
    optional: bool
    """Whether it is an input that has a default."""


@dataclass(frozen=True)
class Signature:
    """One way to call a SavedModel."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


@dataclass(frozen=True)
class Device:
    """Somewhere to run a model."""

    name: str
    usable: bool
    description: str
    """What it is, or else why it cannot be used."""


def _spec(fields: "_native.Spec") -> TensorSpec:
    name, tensor, dtype, shape, optional = fields
    sizes = None if shape is None else tuple(None if size < 0 else size for size in shape)
    return TensorSpec(name, tensor, dtype, sizes, optional)


def _specs(listed: "list[_native.Spec]") -> tuple[TensorSpec, ...]:
    return tuple(sorted(map(_spec, listed), key=lambda spec: spec.optional))


class Model:
    """A model that `load` has opened. Any number of threads may run it at once.

    It pickles as its absolute path, its options and a checksum of its files.
    """

    def __init__(
        self,
        options: dict[str, Any],
        timeout: float | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> None:
        if not isinstance(options, dict):
            raise TypeError("open a model with thaw.load(path)")
        self._options = options
        self._engine = _native.Model(_native.Source(**options), timeout, cancelled)

    @cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """The signature's, sorted by key, or else the placeholders. Those with a default come last."""
        return _specs(self._engine.inputs())

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """The signature's, or else the graph's evident results."""
        return _specs(self._engine.outputs())

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """All that the file has, by the keys that `load` and `run` take."""
        listed = self._engine.signatures()
        return {key: Signature(_specs(inputs), _specs(outputs)) for key, inputs, outputs in listed}

    def describe(self, name: str, signature: str | None = None) -> TensorSpec:
        """What the file says about any tensor."""
        return _spec(self._engine.describe(name, signature or ""))

    def has_independent_rows(self, signature: str | None = None) -> bool:
        """Whether it is proved that an example's results are the same in any batch.

        The inputs whose first size is unknown hold the examples, and the others apply to all of them.
        """
        return self._engine.has_independent_rows(signature or "")

    def run(
        self,
        feeds: Mapping[str, ArrayLike] | None = None,
        outputs: str | Sequence[str] | None = None,
        signature: str | None = None,
        *,
        timeout: float | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> dict[str, Array]:
        """Computes `outputs`, by default the model's, and returns new arrays keyed by those names.

        A name is a signature's key, a tensor's name ("x:0") or a node's ("x"). A feed is converted to the
        input's dtype if nothing is lost but a float's last digits. `signature` is by default the one that
        was loaded, and all share the model's variables. The call raises StoppedError after `timeout`
        seconds, or once `cancelled` returns true.
        """
        if not isinstance(feeds, dict):
            if feeds is not None and not hasattr(feeds, "keys"):
                raise TypeError(
                    "run() takes a dict of inputs by name; to give them by position, call model(x)"
                )
            feeds = {} if feeds is None else dict(feeds)
        fetches = [outputs] if isinstance(outputs, str) else outputs
        return self._engine.run(feeds, fetches, signature or "", timeout, cancelled)

    def __call__(self, /, *by_position: Any, **by_name: ArrayLike) -> dict[str, Array]:
        """Like `run`, with the feeds as arguments or as one dict.

        Positions are those in `inputs`. Where they matter, they are taken only if the file shows that they
        are also those of the function that was saved.
        """
        if (
            len(by_position) == 1
            and type(by_position[0]) is not ndarray
            and isinstance(by_position[0], Mapping)
        ):
            return self.run(dict(by_position[0], **by_name))
        inputs = self.inputs
        if len(by_position) > len(inputs):
            expected = [spec.name for spec in inputs]
            raise TypeError(f"{len(by_position)} inputs were given, but the model takes {expected}")
        if len(by_position) > self._evident_positions:
            self._expect_only_choice(len(by_position), by_name)
        for position, value in enumerate(by_position):
            name = inputs[position].name
            if name in by_name:
                raise TypeError(f'input "{name}" is given both by position and by name')
            by_name[name] = value
        return self._engine.run(by_name, None, "", None, None)

    @cached_property
    def _evident_positions(self) -> int:
        """How many of the first inputs are in the places where the saved function takes them."""
        if len(self.inputs) == 1:
            return 1
        pairs = zip(self.inputs, self._engine.argument_order(), strict=False)
        return len(list(takewhile(lambda pair: pair[0].name == pair[1], pairs)))

    def _expect_only_choice(self, count: int, by_name: Mapping[str, ArrayLike]) -> None:
        """Raises unless there is one value by position, and it can only be meant for the first input."""
        named = {self.describe(name).tensor for name in by_name}
        unnamed = [spec for spec in self.inputs if spec.tensor not in named]
        wanted = [spec for spec in unnamed if not spec.optional] or unnamed
        if count == 1 and wanted == [self.inputs[0]]:
            return
        keys, order = [spec.name for spec in self.inputs], self._engine.argument_order()
        cause = (
            f"the saved function takes {order}, but the model's inputs are sorted as {keys}"
            if order
            else f"the model's file does not show the order of its inputs {keys}"
        )
        raise InputError(f"{cause}\ngive them by name: {_call_by_name(order or keys)}")

    def __repr__(self) -> str:
        return f"<thaw.Model {str(self._options['path'])!r} on {self._options['device']}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._engine.has_changed():
            raise pickle.PicklingError(
                "a call has changed this model's variables or tables, and a pickle would lose the changes\n"
                "pickle a model that is freshly loaded"
            )
        return _unpickle, (_PICKLE_VERSION, self._options, self._checksum)

    @cached_property
    def _checksum(self) -> int:
        checksum = _checksum_of(_files_of(self._engine))
        try:
            self._engine.expect_unchanged_files()
        except InputError as error:
            raise pickle.PicklingError(str(error)) from None
        return checksum


def _call_by_name(keys: list[str]) -> str:
    keywords = [key.removesuffix(":0") for key in keys]
    if all(word.isidentifier() and not keyword.iskeyword(word) for word in keywords):
        return "model(" + ", ".join(f"{word}=..." for word in keywords) + ")"
    return "model.run({" + ", ".join(f"{key!r}: ..." for key in keys) + "})"


def _files_of(engine: _native.Model) -> list[Path]:
    """Those that decide the model's answers. A checkpoint's index holds the checksums of its data."""
    files, prefix = engine.files()
    if prefix:
        patterns = (glob.escape(str(prefix)) + suffix for suffix in (".index", "", "-?????-of-?????"))
        files += sorted(Path(found) for pattern in patterns for found in glob.glob(pattern))
    return [file for file in files if file.is_file()]


def _checksum_of(files: list[Path]) -> int:
    checksum = 0
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    return checksum


# Stored pickles name this function.
def _unpickle(version: int, options: dict[str, Any], checksum: int) -> Model:
    if version > _PICKLE_VERSION:
        raise pickle.UnpicklingError("this model was pickled by a later release of Thaw")
    model = load(**options)
    if _checksum_of(_files_of(model._engine)) != checksum:
        raise pickle.UnpicklingError(f'"{options["path"]}" no longer holds the model that was pickled')
    model.__dict__["_checksum"] = checksum
    return model


def load(
    path: StrPath,
    signature: str | None = None,
    tags: Names | None = None,
    device: str = "cpu",
    threads: int | None = None,
    *,
    checkpoint: StrPath | None = None,
    precision: Literal["fp32", "bf16", "int8", "tf32", "fp16"] = "fp32",
    boards: Names = (),
    strict: bool = False,
    report: Callable[[str], object] | None = None,
    op_libraries: StrPath | Iterable[StrPath] = (),
    allowed_paths: StrPath | Iterable[StrPath] = (),
    fold_constants: bool = True,
    timeout: float | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Model:
    """Opens a frozen graph, a SavedModel or a checkpoint, named by any of its files or by its folder.

    Args:
        signature: By default "serving_default", or else the first, unless another takes as many inputs.
        tags: By default the only tag set, or else "serve".
        device: "cpu", "cuda", "cuda:1", "fpga", or "reference" for the plain interpreter.
        threads: By default as many as the process may use.
        checkpoint: Weights for a graph that has none.
        precision: Of convolutions and matrix products: bf16 and int8 on the CPU, tf32 and fp16 on a GPU.
        boards: Each FPGA's "HOST:PORT".
        strict: Makes it an error that a node has to leave the device for the CPU.
        report: Is told of such nodes, in place of standard error.
        op_libraries: Plug-ins with custom ops. They are code: load only trusted ones.
        allowed_paths: Where the model may read, besides its own assets.
        fold_constants: If false, kernels also compute what depends on no input.
        timeout: Seconds after which loading, which runs the model's initialisers, raises StoppedError.
        cancelled: Is asked during a long load, which raises StoppedError once it returns true.
    """
    options = load_options(path, signature, tags, device, threads, checkpoint, op_libraries, allowed_paths)
    options |= {"precision": precision, "boards": names(boards), "strict": bool(strict), "report": report}
    return Model(options | {"fold_constants": bool(fold_constants)}, timeout, cancelled)


def load_options(
    path: StrPath | None,
    signature: str | None,
    tags: Names | None,
    device: str,
    threads: int | None,
    checkpoint: StrPath | None,
    op_libraries: StrPath | Iterable[StrPath],
    allowed_paths: StrPath | Iterable[StrPath],
) -> dict[str, Any]:
    """The arguments of `load` that the commands take too, as the engine does."""
    return {
        "path": "" if path is None else model_path(path),
        "signature": signature or "",
        "tags": None if tags is None else names(tags),
        "device": device,
        "threads": threads or 0,
        "checkpoint": None if checkpoint is None else model_path(checkpoint),
        "op_libraries": paths(op_libraries),
        "allowed_paths": paths(allowed_paths),
    }


def devices(boards: Names = ()) -> list[Device]:
    """Every device that Thaw knows. FPGAs are never searched for: only `boards` are asked to answer."""
    return [Device(*fields) for fields in _native.devices(names(boards))]

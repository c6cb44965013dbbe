"""What the sweep times. Pointwise ops and reductions come from the registry, in each common dtype."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework import op_def_registry

Array = NDArray[Any]
COMMON = [tf.float32, tf.float16, tf.bfloat16, tf.float64, tf.int32, tf.int64, tf.complex64, tf.bool]
LARGE = (1024, 1024)
rng = np.random.default_rng(0)


@dataclass
class Case:
    family: str
    name: str
    body: Callable[..., Any]
    feeds: Callable[[], list[Array]]


def documented_families() -> dict[str, list[str]]:
    """The page is generated from Thaw's own table of ops."""
    sections = (Path(__file__).parents[2] / "docs/ops.md").read_text().split("\n### ")[1:]
    return {title: ops.replace(",", " ").split() for title, _, ops in (s.partition("\n") for s in sections)}


def drawn(*shape: int, dtype: tf.DType = tf.float32, low: float = 0.05, high: float = 0.95) -> Array:
    """By default where nearly every function is defined."""
    if dtype.is_bool:
        return rng.random(shape) < 0.5
    if dtype.is_integer:
        return rng.integers(1, 20, shape, dtype.as_numpy_dtype)
    x = rng.uniform(low, high, shape)
    return (x + 1j * x[::-1] if dtype.is_complex else x).astype(dtype.as_numpy_dtype)


def ids(limit: int, *shape: int) -> Array:
    return rng.integers(0, limit, shape, np.int64)


def words(count: int) -> Array:
    return np.array([f"Word{i} of {i % 97}".encode() for i in ids(20000, count)], object)


def dtypes_of(op: Any) -> list[tf.DType]:
    types = [attr.allowed_values.list.type for attr in op.attr if attr.name == "T"]
    return [dtype for dtype in COMMON if dtype.as_datatype_enum in types[0]] if types else [tf.bool]


def call_raw(op: Any, *inputs: Any) -> Any:
    function = getattr(tf.raw_ops, op.name)
    return function(**dict(zip(inspect.signature(function).parameters, inputs, strict=False)))


def operands(count: int, shape: tuple[int, ...], dtype: tf.DType, low: float) -> list[Array]:
    return [drawn(*shape, dtype=dtype, low=low, high=low + 0.9) for _ in range(count)]


def from_registry() -> Iterator[Case]:
    families = documented_families()
    activations = ["Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"]
    pointwise = {name: families[name] for name in ("Arithmetic and logic", "Special functions")}
    for family, names in {**pointwise, "Neural networks": [*activations, "Softmax", "LogSoftmax"]}.items():
        for op in map(op_def_registry.get, names):
            takes_one_type = all(arg.type_attr in ("T", "") and not arg.number_attr for arg in op.input_arg)
            needs_attributes = any(a.name != "T" and not a.HasField("default_value") for a in op.attr)
            if not takes_one_type or needs_attributes or op.name.endswith(("Grad", "Cross", "Select", "V2")):
                continue
            for dtype in dtypes_of(op):
                if dtype.is_complex and op.name == "ClipByValue":
                    continue  # Thaw refuses it.
                shape = (256, 256) if family == "Special functions" else LARGE
                low = 1.05 if op.name in ("Acosh", "Zeta") else 0.05
                feeds = partial(operands, len(op.input_arg), shape, dtype, low)
                yield Case(family, f"{op.name} {dtype.name}", partial(call_raw, op), feeds)
    for op in map(op_def_registry.get, ("Sum", "Mean", "Max", "Prod", "Any", "ArgMax", "Cumsum")):
        single = op.name in ("ArgMax", "Cumsum")
        for dtype in dtypes_of(op):
            for axes in (2, 0) if single else ([2], [0], [0, 2]):
                body = partial(lambda x, op, axes: call_raw(op, x, axes), op=op, axes=axes)
                feeds = partial(operands, 1, (64, 64, 256), dtype, 0.25 if dtype.is_complex else 0.55)
                yield Case("Reduction and search", f"{op.name} {dtype.name} over {axes}", body, feeds)

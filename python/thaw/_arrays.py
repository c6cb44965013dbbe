"""The uncommon arrays: those that the engine cannot read where they lie."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thaw._errors import InputError

Array = NDArray[Any]

MOST_AXES = 32 if np.__version__.startswith("1.") else 64


def of_strings(items: list[bytes], shape: list[int] | tuple[int, ...]) -> Array:
    # Objects, because dtype S drops trailing zero bytes.
    return np.fromiter(items, object, len(items)).reshape(shape)


def as_feed(name: str, value: ArrayLike, takes_strings: bool = False) -> Array:
    """Dense, aligned numbers in this machine's byte order, or else objects that should be strings."""
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise InputError(f'input "{name}" has masked elements\nchoose their value with .filled()')
    if takes_strings:
        return np.asarray(value, dtype=object)
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError as error:
        raise InputError(f'input "{name}" is not an array: {error}') from None
    if array.dtype.kind in "SUT":
        return np.asarray(value, dtype=object)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.char not in "?bBhHiIlLqQefdFD":
        raise InputError(f'input "{name}" has dtype {array.dtype}, which no model takes')
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])

"""Thaw through its C library. Unlike the Python package, that suits whichever Python the host has."""

import ctypes
import weakref
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.cuda.kit import ROOT
from bench.cuda.nets import Array

DTYPES = {np.dtype(np.int32): 4, np.dtype(np.float32): 12}


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("byte_size", c_size_t),
    ]


class LoadOptions(ctypes.Structure):
    """The first fields of thaw_load_options, with room for the rest."""

    _fields_ = [
        ("size", c_size_t),
        ("signature_tags_checkpoint", c_void_p * 3),
        ("device", c_char_p),
        ("precision", c_char_p),
        ("boards", c_void_p),
        ("threads", c_int),
        ("strict", c_bool),
        ("rest", c_void_p * 7),
    ]


_library = ctypes.CDLL(str(ROOT / "lib" / "libthaw.so.0"))
_library.thaw_model_load.restype = _library.thaw_model_run.restype = c_void_p
_library.thaw_error_message.restype = c_char_p
_library.thaw_results_at.restype = POINTER(Tensor)


def check(error: int | None) -> None:
    if error:
        raise RuntimeError(_library.thaw_error_message(c_void_p(error)).decode())


class Model:
    """One of the nets."""

    def __init__(self, path: Path, device: str, precision: str = "fp32", threads: int = 0) -> None:
        options = LoadOptions(ctypes.sizeof(LoadOptions), threads=threads, strict=True)
        options.device, options.precision = device.encode(), precision.encode()
        self.handle = c_void_p()
        check(_library.thaw_model_load(bytes(path), byref(options), byref(self.handle)))
        weakref.finalize(self, _library.thaw_model_free, self.handle)

    def __call__(self, x: NDArray[Any]) -> Array:
        feed = Tensor(
            b"input", DTYPES[x.dtype], x.ndim, (c_int64 * x.ndim)(*x.shape), x.ctypes.data, x.nbytes
        )
        results = c_void_p()
        check(_library.thaw_model_run(self.handle, byref(feed), c_size_t(1), None, byref(results)))
        logits = _library.thaw_results_at(results, c_size_t(0)).contents
        copy = ctypes.string_at(logits.data, logits.byte_size)
        _library.thaw_results_free(results)
        return np.frombuffer(copy, np.float32).reshape(len(x), -1)

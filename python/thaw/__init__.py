"""Runs TensorFlow models without TensorFlow.

import thaw

model = thaw.load("saved_model")
results = model(x)  # A dict of NumPy arrays.
"""

from thaw._commands import CaseResult, CheckReport, check, convert, freeze, inspect
from thaw._errors import DeviceError, Error, InputError, NotFoundError, StoppedError, UnsupportedError
from thaw._model import Device, Model, Signature, TensorSpec, devices, load
from thaw._native import version as __version__
from thaw._training import History, train

__all__ = [
    "CaseResult",
    "CheckReport",
    "Device",
    "DeviceError",
    "Error",
    "History",
    "InputError",
    "Model",
    "NotFoundError",
    "Signature",
    "StoppedError",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "check",
    "convert",
    "devices",
    "freeze",
    "inspect",
    "load",
    "train",
]

"""Each error is also the built-in exception that a caller would think of."""


class Error(Exception):
    """The base of Thaw's errors. The message's first line is the cause; others say what to do next."""

    node: str | None = None
    """The graph node at fault, if there is one."""


class InputError(Error, ValueError):
    """A file, feed or argument is wrong, or the model itself failed a check."""


class NotFoundError(InputError, FileNotFoundError):
    """There is nothing at a path."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but Thaw cannot run it."""


class StoppedError(Error, TimeoutError):
    """The timeout passed, or `cancelled` returned true."""


class DeviceError(Error, RuntimeError):
    """An accelerator is missing, is out of memory, or has stopped answering."""


# Tracebacks and pickles then use the public names.
for _error in (Error, InputError, NotFoundError, UnsupportedError, StoppedError, DeviceError):
    _error.__module__ = "thaw"

"""Each error is also the built-in exception that a caller would think of."""

import re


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


# The engine's advice names the command's options. Each pattern is one of them with its value, if it has one.
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PYTHON_TERMS = {
    r"-i (\S+)=VALUE": r"feeds={\1: VALUE}",
    r"-i or --feeds|--feeds|-i": "feeds=",
    r"--outputs '([^']*)'": r'outputs="\1"',
    r"--outputs|-o": "outputs=",
    r"--inputs '([^']*)'": r'inputs="\1"',
    r"--constant NAME=VALUE": "constants={NAME: VALUE}",
    r"--constant": "constants=",
    r"--device (cpu|cuda|fpga)": r'device="\1"',
    r"--board HOST:PORT": 'boards="HOST:PORT"',
    r"--board": "boards=",
    r"--opset (\d+)": r"opset=\1",
    r"--checkpoint PREFIX": "checkpoint=PREFIX",
    rf"--signature ({_QUOTED})": r"signature=\1",
    r"--tag (\S+)": r'tags="\1"',
    r"--allow-path": "allowed_paths=",
    r"--op-library": "op_libraries=",
    r"--strict-device": "strict=True",
    r"--expose-state": "expose_state=True",
    r"--offline": "offline=True",
    r"--list": "`thaw check --list`",
    r"--python": "$THAW_PYTHON",
    r"--(against|check|checkpoint|inputs|opset|precision|signature)": r"\1=",
    r"--(loss|optimizer|pixels) (mse|mae|binary-cross-entropy|sgd|0\.\.1)": r'\1="\2"',
    r"--(new)-(head)": r"\1_\2=True",
    r"--(learning|class|weight|header|footer|sample)-(rate|weights|decay|lines)": r"\1_\2=",
    r"--(classes|validation) (\d+|N)": r"\1=\2",
    r"--size (\d+)x(\d+)": r"size=(\1, \2)",
    r"--keep": "ignore=",
    r"--(batch|classes|crop|data|decimal|epochs|every|examples|flip|ignore|layers|loss|momentum|net)": r"\1=",
    r"--(optimizer|patience|pixels|resume|schedule|separator|size|steps|target|validation)": r"\1=",
    r"--(rename)-(inputs|outputs)": r"\1_\2=",
    r"--(inputs|outputs)-as-nchw": r"\1_as_nchw=",
    r"`thaw (devices|convert)`": r"thaw.\1()",
    r"`thaw run`": "thaw.load()",
}


def in_python_terms(message: str) -> str:
    """With arguments for options. What is quoted comes from the user or the model, and stays as it is."""

    def reworded(found: re.Match[str]) -> str:
        for pattern, term in _PYTHON_TERMS.items():
            if option := re.fullmatch(pattern, found[0]):
                return option.expand(term)
        return found[0]

    return re.sub(rf"{_QUOTED}|(?<!\S)(?:{'|'.join(_PYTHON_TERMS)})(?![\w-])", reworded, message)


# Tracebacks and pickles then use the public names.
for _error in (Error, InputError, NotFoundError, UnsupportedError, StoppedError, DeviceError):
    _error.__module__ = "thaw"

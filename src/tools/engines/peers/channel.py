"""The peers' end of the tools' messages. ../channel.h describes the format."""

import math
import os
import socket
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass
class Message:
    kind: str
    fields: dict[str, Any] = field(default_factory=dict)
    tensors: Arrays = field(default_factory=dict)


def as_field(array: NDArray[Any]) -> Any:
    if array.dtype != object:
        return array.tolist()
    return os.fsdecode(array.item()) if array.ndim == 0 else [os.fsdecode(text) for text in array]


def as_sendable(value: Any) -> NDArray[Any]:
    # Only dtype object keeps a string's trailing zero bytes.
    array = np.array(value, object) if isinstance(value, str | bytes) else np.asarray(value)
    if array.dtype.names:  # TensorFlow's quantised types are records of one integer.
        array = array[array.dtype.names[0]]
    if array.dtype.kind not in "biufcOSU" and array.dtype.name != "bfloat16":
        raise TypeError(f"a tensor has the type {array.dtype}, which Thaw lacks")
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise TypeError("an output is not a dense tensor")
    return array


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.stream = socket.socket(fileno=descriptor).makefile("rwb")

    def receive(self) -> Message:
        kind = self.read_text().decode()
        fields = {name: as_field(array) for name, array in self.read_arrays().items()}
        return Message(kind, fields, self.read_arrays())

    def send(self, message: Message) -> None:
        """Sends nothing if it raises a TypeError."""
        maps = [
            {name: as_sendable(value) for name, value in m.items()} for m in (message.fields, message.tensors)
        ]
        self.write_text(message.kind)
        for arrays in maps:
            self.write_arrays(arrays)
        self.stream.flush()

    def read_integer(self) -> int:
        if len(data := self.stream.read(8)) < 8:
            raise EOFError
        return int(struct.unpack("q", data)[0])

    def read_text(self) -> bytes:
        return self.stream.read(self.read_integer())

    def read_arrays(self) -> Arrays:
        arrays = {}
        for _ in range(self.read_integer()):
            name, dtype = os.fsdecode(self.read_text()), self.read_text().decode()
            shape = [self.read_integer() for _ in range(self.read_integer())]
            if dtype == "string":
                flat = np.array([self.read_text() for _ in range(math.prod(shape))], object)
            else:
                flat = aligned_empty(math.prod(shape), np.dtype(dtype))
                self.stream.readinto(flat.view(np.uint8).data)
            arrays[name] = flat.reshape(shape)
        return arrays

    def write_integers(self, *values: int) -> None:
        self.stream.write(struct.pack(f"{len(values)}q", *values))

    def write_text(self, text: str | bytes) -> None:
        data = os.fsencode(text)
        self.write_integers(len(data))
        self.stream.write(data)

    def write_arrays(self, arrays: Arrays) -> None:
        self.write_integers(len(arrays))
        for name, array in arrays.items():
            strings = array.dtype.kind in "OSU"
            self.write_text(name)
            self.write_text("string" if strings else array.dtype.name)
            self.write_integers(array.ndim, *array.shape)
            if strings:
                for text in array.flat:
                    self.write_text(text)
            else:
                self.stream.write(np.ravel(array).view(np.uint8).data)


def aligned_empty(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """TensorFlow copies, on every call, a feed that does not start on a cache line."""
    raw = np.empty(count * dtype.itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + count * dtype.itemsize].view(dtype)

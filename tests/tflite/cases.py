"""The table of cases. Each makes an op or a graph, or a list of either, from random numbers."""

import functools
import itertools
import zlib

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from lite import SEED, Graph, Op, fed, result

CASES = {}
ALL_KERNELS = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # The reference's table lacks a few ops.
BYTES = ("int8", "uint8")


class Draw:
    def __init__(self, name):
        self.rng = np.random.default_rng([SEED, zlib.crc32(name.encode())])

    def reals(self, *shape, low=-2.0, high=2.0):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def integers(self, *shape, dtype="int32", low=None, high=None):
        limits = np.iinfo(dtype)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def grid(self, dtype, span=4.0):
        """The scale and zero point of a range of about that width. Those of float32 are none."""
        if dtype == "float32":
            return ()
        middle = {"int8": 0, "uint8": 128}.get(dtype)
        zero = 0 if middle is None else middle + int(self.rng.integers(-50, 50))
        return span * self.rng.uniform(0.7, 1.4) / 2 ** np.iinfo(dtype).bits, zero

    def tensor(self, dtype, *shape, span=4.0, make=fed):
        if dtype == "float32":
            return make(self.reals(*shape, low=-span / 2, high=span / 2))
        if dtype in ("int32", "int64"):
            return make(self.integers(*shape, dtype=dtype, low=-20, high=20))
        return make(self.integers(*shape, dtype=dtype), *self.grid(dtype, span))

    def result(self, dtype, span=4.0):
        return result(dtype) if dtype in ("int32", "int64") else result(dtype, *self.grid(dtype, span))


class Case:
    def __init__(self, name, make, kernels):
        self.name, self.make, self.kernels = name, make, kernels

    @functools.cached_property
    def graphs(self):
        made = self.make(Draw(self.name))
        made = made if isinstance(made, list) else [made]
        return [Graph(made)] if isinstance(made[0], Op) else made


def add(name, make, kernels=OpResolverType.BUILTIN_REF):
    assert name not in CASES, name
    CASES[name] = Case(name, make, kernels)


def cases(kernels=OpResolverType.BUILTIN_REF, **choices):
    """Adds a case for each combination of the function's arguments after the first."""

    def register(make):
        for values in itertools.product(*choices.values()):
            name = "-".join([make.__name__, *map(str, values)]).replace(" ", "")
            add(name, functools.partial(make, **dict(zip(choices, values, strict=True))), kernels)
        return make

    return register

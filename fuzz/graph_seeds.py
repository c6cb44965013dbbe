"""A pytest plug-in that saves the graphs of tests/tensorflow as seeds, instead of running them.

Each result of a case becomes one small text graph. Its feeds become its placeholders' defaults, so that the
fuzzer can change them too.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import differential
import numpy as np
import pytest
import tensorflow as tf

FOLDER = Path(os.environ["THAW_SEEDS"])
ROUNDS = 2
MOST_BYTES = 16_000
MOST_ELEMENTS = 4096
MOST_LISTED = 24  # The last value of a short list repeats.

seen: set[frozenset[str]] = set()


def listed(array: Any, dtype: Any) -> Any:
    """A TensorProto that spells its values out, which TensorFlow does only for a single one."""
    proto = tf.make_tensor_proto(np.asarray(array).ravel()[:0], dtype)
    for value in np.asarray(array).ravel()[:MOST_LISTED]:
        proto.MergeFrom(tf.make_tensor_proto(np.asarray(value, array.dtype), dtype))
    proto.tensor_shape.CopyFrom(tf.TensorShape(np.shape(array)).as_proto())
    return proto


def self_contained(graph_def: Any, feeds: dict[str, Any]) -> Any:
    for node in list(graph_def.node):
        if node.name in feeds:
            default = graph_def.node.add(name=node.name + "/default", op="Const")
            default.attr["value"].tensor.CopyFrom(listed(feeds[node.name], node.attr["dtype"].type))
            node.op = "PlaceholderWithDefault"
            node.input.insert(0, default.name)
        elif node.op == "Const" and node.attr["value"].tensor.tensor_content:
            tensor = node.attr["value"].tensor
            if not tf.as_dtype(tensor.dtype).is_quantized:
                tensor.CopyFrom(listed(tf.make_ndarray(tensor), tensor.dtype))
        for key in [key for key in node.attr if key.startswith("_")]:
            del node.attr[key]
    return graph_def


def save(case: Callable[..., Any], seed: int) -> None:
    draw = differential.Draw(seed)
    graph, twins = differential._build(case, draw, ROUNDS)
    for form in differential.FORMS:
        whole, feeds = differential._in_form(graph, draw, form)
        if whole.library.ByteSize() > MOST_BYTES / 4:
            return
        for twin in twins:
            part = tf.compat.v1.graph_util.extract_sub_graph(whole, [twin.tensor.op.name])
            kind = frozenset([form, *(node.op for node in part.node)])
            if kind in seen or any(feeds[n.name].size > MOST_ELEMENTS for n in part.node if n.name in feeds):
                continue
            text = str(self_contained(part, feeds)).encode()
            if len(text) <= MOST_BYTES:
                seen.add(kind)
                (FOLDER / hashlib.sha1(text).hexdigest()).write_bytes(text)


def saves(case: Callable[..., Any] | None = None, **_: object) -> Any:
    if case is None:
        return functools.partial(saves)
    return pytest.mark.seed(differential._as_test(case, save))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "seed: saves seeds for the fuzzer")
    FOLDER.mkdir(parents=True, exist_ok=True)
    differential.agrees = saves

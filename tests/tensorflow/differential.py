"""Differential tests: one graph runs in TensorFlow and in `thaw run`, and the answers must match.

A case builds ops on inputs from a seeded `Draw`, and returns or yields the tensors to compare:

    @agrees
    def test_add(d):
        yield tf.raw_ops.AddV2(x=d.awkward([2, 3]), y=d.floats([3]))

    @refuses
    def test_add_of_unequal_shapes(d):
        yield tf.raw_ops.AddV2(x=d.floats([2]), y=d.floats([3]))

`agrees` calls the case several times into one graph, so a test costs one session and one process for each
form of that graph. Both decorators go below `pytest.mark.parametrize`.

THAW names the binary (by default build/thaw) and THAW_DEVICE the device. THAW_SEED draws other cases.
"""

import dataclasses
import functools
import inspect
import os
import pathlib
import subprocess
import tempfile
import zlib

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

THAW = os.environ.get("THAW", str(pathlib.Path(__file__).parents[2] / "build" / "thaw"))
DEVICE = os.environ.get("THAW_DEVICE", "cpu")
SEED = int(os.environ.get("THAW_SEED", "0"))

# static:   the placeholders have the feeds' shapes.
# unknown:  their sizes are unknown, and attributes that have their default value are left out.
# computed: their sizes are fed as data, so that no plan can be specialised to them.
FORMS = ("static", "unknown", "computed")

# Relative. The absolute tolerance is a tenth of it, times the largest finite expected magnitude above 1.
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-9}

AWKWARD = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    6.0,
    30.0,
    -30.0,
    np.nan,
    np.inf,
    -np.inf,
]


@dataclasses.dataclass
class Twin:
    """For what TensorFlow cannot run on a CPU: `tensor` must equal `oracle`, another tensor or an array."""

    tensor: tf.Tensor
    oracle: object


class Draw:
    """Seeded choices, and placeholders that remember their feeds."""

    def __init__(self, seed, hide_ranks=False):
        self.rng = np.random.default_rng(seed)
        self.round = 0
        self.feeds = {}
        self.fixed_axes = {}
        self.foreign_nodes = {}
        self._hide_ranks = hide_ranks

    def integer(self, low, high):
        """A Python integer in [low, high]."""
        return int(self.rng.integers(low, high, endpoint=True))

    def flag(self):
        return bool(self.integer(0, 1))

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def cycle(self, *options):
        """One option for each round, in turn, so that none is missed."""
        return options[self.round % len(options)]

    def shape(self, rank=None, low=1, high=5):
        return [self.integer(low, high) for _ in range(self.integer(0, 4) if rank is None else rank)]

    def input(self, values, dtype=None, fixed=()):
        """A placeholder fed with `values`. The sizes of the `fixed` axes are known in every form."""
        if dtype is not None and tf.as_dtype(dtype) == tf.bfloat16:  # An .npz file cannot hold it.
            return tf.cast(self.input(values, tf.float32, fixed), tf.bfloat16)
        array = np.asarray(values, None if dtype is None else tf.as_dtype(dtype).as_numpy_dtype)
        shape = None if self._hide_ranks else array.shape
        placeholder = tf.compat.v1.placeholder(tf.as_dtype(array.dtype), shape)
        self.feeds[placeholder.op.name] = array
        self.fixed_axes[placeholder.op.name] = {axis % array.ndim for axis in fixed}
        return placeholder

    def floats(self, shape=None, dtype=tf.float32, low=-2.0, high=2.0, fixed=()):
        """Uniform real or complex numbers."""
        shape = self.shape() if shape is None else shape
        values = self.rng.uniform(low, high, shape)
        if tf.as_dtype(dtype).is_complex:
            values = values + 1j * self.rng.uniform(low, high, shape)
        return self.input(values, dtype, fixed)

    def integers(self, shape=None, dtype=tf.int32, low=-9, high=9, fixed=()):
        """Whole numbers in [low, high], of any numeric or boolean dtype. A narrow range makes ties."""
        shape = self.shape() if shape is None else shape
        values = np.asarray(self.rng.integers(low, high, shape, endpoint=True))
        if tf.as_dtype(dtype).is_integer:
            values = values.astype(tf.as_dtype(dtype).as_numpy_dtype)  # Negatives wrap if it is unsigned.
        return self.input(values, dtype, fixed)

    def booleans(self, shape=None):
        return self.integers(shape, tf.bool, 0, 1)

    def strings(self, shape=None, words=(b"", b"a", b"thaw", b"Two words", b"\xc3\xa9\xff")):
        shape = self.shape() if shape is None else shape
        return self.input(np.array(words, object)[self.rng.integers(0, len(words), shape)], tf.string)

    def awkward(self, shape=None, dtype=tf.float32):
        """Floats of which half are zeros, halves, NaN, infinities and the like."""
        shape = self.shape() if shape is None else shape
        special = self.rng.choice(AWKWARD, shape)
        ordinary = self.rng.uniform(-3, 3, shape)
        return self.input(np.where(self.rng.random(shape) < 0.5, special, ordinary), dtype)

    def any(self, shape=None, dtype=None):
        """Ordinary values of the dtype, or of a drawn one: for ops that only move their elements."""
        if dtype is None:
            dtype = self.choice(
                tf.float32,
                tf.float32,
                tf.int32,
                tf.int64,
                tf.uint8,
                tf.float16,
                tf.string,
            )
        if dtype == tf.string:
            return self.strings(shape)
        if dtype == tf.bool:
            return self.booleans(shape)
        return self.integers(shape, dtype) if dtype.is_integer else self.floats(shape, dtype)

    def weights(self, shape, dtype=tf.float32, low=-1.0, high=1.0):
        """Uniform numbers as a constant."""
        return tf.constant(self.rng.uniform(low, high, shape), dtype)

    def foreign(self, op, inputs, **attributes):
        """For a Twin: an op that TensorFlow will not build. The result lists an output for each input."""
        results = tf.identity_n(inputs)
        self.foreign_nodes[results[0].op.name] = (op, attributes)
        return results


def _build(case, draw, rounds):
    """The case's graph, and a Twin for each of its results."""
    twins = []
    with tf.Graph().as_default() as graph:
        for draw.round in range(rounds):
            with tf.name_scope(f"round{draw.round}"):
                results = case(draw)
                results = list(results) if inspect.isgenerator(results) else [results]
                for result in _flatten(results):
                    twins.append(result if isinstance(result, Twin) else Twin(result, result))
    assert twins, "the case has no result"
    return graph, twins


def _flatten(nest):
    if isinstance(nest, (list, tuple)):
        return [leaf for part in nest for leaf in _flatten(part)]
    return [nest]


def _storable(tensor):
    """The tensor in a dtype that an .npz file can hold."""
    if not isinstance(tensor, tf.Tensor):
        return tensor
    with tensor.graph.as_default():
        if tensor.dtype == tf.bfloat16:
            return tf.cast(tensor, tf.float32, name=tensor.op.name + "/widened")
        if tensor.dtype.is_quantized:
            return tf.bitcast(
                tensor,
                tf.as_dtype(tensor.dtype.name[1:]),
                name=tensor.op.name + "/codes",
            )
    return tensor


def _session(graph):
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.place_pruned_graph = True  # A Twin may have no CPU kernel.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=graph, config=config)


def _feed_dict(draw):
    return {name + ":0": array for name, array in draw.feeds.items()}


def _strip_defaults(node):
    definition = op_def_registry.get(node.op)
    for attribute in definition.attr if definition else ():
        if attribute.name in node.attr and node.attr[attribute.name] == attribute.default_value:
            del node.attr[attribute.name]


def _replace_op(node, op, attributes):
    node.op = op
    node.attr.clear()
    for key, value in attributes.items():
        items = [item.encode() if isinstance(item, str) else item for item in _flatten(value)]
        field = {bool: "b", int: "i", float: "f", bytes: "s"}[type(items[0])]
        if isinstance(value, list):
            getattr(node.attr[key].list, field).extend(items)
        else:
            setattr(node.attr[key], field, items[0])


def _in_form(graph, draw, form):
    """The GraphDef in one of the FORMS, and its feeds."""
    graph_def, feeds = graph.as_graph_def(), dict(draw.feeds)
    with tf.Graph().as_default() as sources:
        for node in graph_def.node:
            if node.name in draw.foreign_nodes:
                _replace_op(node, *draw.foreign_nodes[node.name])
            if form == "unknown":
                _strip_defaults(node)
            if node.name not in draw.feeds:
                continue
            array, fixed = feeds[node.name], draw.fixed_axes[node.name]
            sizes = [n if form == "static" or axis in fixed else None for axis, n in enumerate(array.shape)]
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(sizes).as_proto())
            if form == "computed" and None in sizes:
                _reshape_from_data(node, sizes, feeds)
    graph_def.node.extend(sources.as_graph_def().node)
    return graph_def, feeds


def _reshape_from_data(node, sizes, feeds):
    """Turns a placeholder into a Reshape of fed elements, whose unknown sizes are fed too."""
    array = feeds.pop(node.name)

    def fed(suffix, value):
        feeds[node.name + suffix] = value
        return tf.compat.v1.placeholder(tf.as_dtype(value.dtype), value.shape, node.name + suffix)

    parts = [
        fed(f"/size{axis}", np.asarray(array.shape[axis], np.int32)) if size is None else size
        for axis, size in enumerate(sizes)
    ]
    node.op = "Reshape"
    node.input.extend([fed("/elements", array.ravel()).op.name, tf.stack(parts).op.name])
    node.attr["T"].type = node.attr["dtype"].type
    del node.attr["dtype"], node.attr["shape"]


def run_thaw(graph_def, feeds, names):
    """Returns the finished process and, if it succeeded, the named outputs."""
    with tempfile.TemporaryDirectory() as folder:
        model, given, saved = (pathlib.Path(folder, name) for name in ("model.pb", "in.npz", "out.npz"))
        model.write_bytes(graph_def.SerializeToString())
        command = [THAW, "run", model, "--device", DEVICE, "--save", saved]
        if feeds:
            np.savez(given, **{name: _as_stored(array) for name, array in feeds.items()})
            command += ["--feeds", given]
        for name in dict.fromkeys(names):
            command += ["-o", name]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
        if process.returncode != 0:
            return process, None
        with np.load(saved) as outputs:
            return process, [outputs[name] for name in names]


def _as_stored(value):
    array = np.asarray(value)
    return array.astype("S") if array.dtype == object else array


def _difference(got, expected, dtype, rtol, atol):
    """How `got` differs from `expected`, or None."""
    if got.shape != expected.shape or (
        got.dtype != expected.dtype and got.dtype.kind + expected.dtype.kind != "SS"
    ):
        return f"got {got.dtype}{list(got.shape)}, expected {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "fc":
        rtol = TOLERANCES[dtype.real_dtype.name] if rtol is None else rtol
        wide = expected.astype(np.promote_types(expected.dtype, np.float64))
        if atol is None:
            atol = rtol / 10 * np.abs(wide[np.isfinite(wide)]).max(initial=1)
        wrong = ~np.isclose(got, wide, rtol, atol, equal_nan=True)
    else:
        wrong = np.asarray(got != expected)
    if not wrong.any():
        return None
    first = np.argwhere(wrong)[0].tolist()
    examples = f"got {got[wrong][:4]}, expected {expected[wrong][:4]}"
    return f"{wrong.sum()} of {wrong.size} differ, from {first}: {examples}"


def _describe(tensor):
    operands = ", ".join(f"{x.dtype.name}{x.shape}" for x in tensor.op.inputs)
    return f"{tensor.name} = {tensor.op.type}({operands})"


def _as_test(case, check):
    """A test that takes the case's parameters but the first, and is seeded by them and its name."""

    def test(**parameters):
        seed = zlib.crc32(f"{case.__name__}{sorted(parameters.items())}".encode(), SEED)
        check(functools.partial(case, **parameters), seed)

    test.__name__, test.__doc__, test.__module__ = (
        case.__name__,
        case.__doc__,
        case.__module__,
    )
    test.__signature__ = inspect.Signature(list(inspect.signature(case).parameters.values())[1:])
    return test


def agrees(case=None, *, rounds=6, rtol=None, atol=None, forms=FORMS):
    """Thaw must give TensorFlow's dtypes, shapes and values. `rtol=0` asks for equal floats."""
    if case is None:
        return functools.partial(agrees, rounds=rounds, rtol=rtol, atol=atol, forms=forms)

    def check(case, seed):
        draw = Draw(seed)
        graph, twins = _build(case, draw, rounds)
        names = [_storable(twin.tensor).name for twin in twins]
        oracles = [_storable(twin.oracle) for twin in twins]
        with _session(graph) as session:
            tensors = [oracle for oracle in oracles if isinstance(oracle, tf.Tensor)]
            computed = iter(session.run(tensors, _feed_dict(draw)))
        expected = [_as_stored(next(computed) if isinstance(o, tf.Tensor) else o) for o in oracles]
        for form in forms:
            process, outputs = run_thaw(*_in_form(graph, draw, form), names)
            assert outputs is not None, f"{form}: exit status {process.returncode}: {process.stderr}"
            faults = [
                f"{_describe(twin.tensor)}: {difference}"
                for twin, got, wanted in zip(twins, outputs, expected, strict=True)
                if (difference := _difference(got, wanted, twin.tensor.dtype, rtol, atol))
            ]
            assert not faults, f"{form}: " + "\n".join(faults)

    return _as_test(case, check)


def refuses(case):
    """TensorFlow and Thaw must both fail on each of the case's results, and Thaw must blame a node."""

    def check(case, seed):
        draw = Draw(seed, hide_ranks=True)  # Or TensorFlow would not even build the graph.
        graph, twins = _build(case, draw, 1)
        names = [_storable(twin.tensor).name for twin in twins]
        with _session(graph) as session:
            for name in names:
                try:
                    session.run(name, _feed_dict(draw))
                except tf.errors.OpError:
                    continue
                raise AssertionError(f"TensorFlow accepts {name}")
        faults = []
        for form in ("static", "computed"):
            graph_def, feeds = _in_form(graph, draw, form)
            for name in names:
                process, _ = run_thaw(graph_def, feeds, [name])
                if process.returncode != 2 or "round0/" not in process.stderr:
                    faults.append(f"{form}: {name}: exit status {process.returncode}: {process.stderr}")
        assert not faults, "\n".join(faults)

    return _as_test(case, check)

"""Ops that TensorFlow's Python no longer makes, or seldom does, but that its kernels still run."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import THAW, Twin, agrees
from tensorflow import raw_ops as raw
from tensorflow.python.framework import op_def_library, op_def_registry


def old(op, *inputs, **attributes):
    """Takes the inputs by position, and dates the graph to before the op was withdrawn."""
    dated = tf.compat.v1.GraphDef()
    dated.versions.producer = 1
    tf.import_graph_def(dated)
    definition = op_def_registry.get(op)
    names = [argument.name for argument in definition.input_arg]
    for attribute in definition.attr:
        if attribute.HasField("default_value") and attribute.type != "type":
            attributes.setdefault(attribute.name, None)
    return op_def_library.apply_op(op, **dict(zip(names, inputs, strict=True)), **attributes)


def after(op, build):
    with tf.control_dependencies([op]):
        return build()


@agrees(rounds=2)
def test_batch_linear_algebra(d):
    x, y = d.floats([2, 3, 3], tf.float64) + 7 * np.eye(3), d.floats([2, 3, 2], tf.float64)
    symmetric = tf.matmul(x, x, transpose_b=True)
    yield old("BatchCholesky", symmetric), old("BatchMatrixDeterminant", x)
    yield old("BatchMatrixInverse", x, adjoint=d.flag()), old("BatchMatrixSolve", x, y, adjoint=d.flag())
    yield old("BatchMatrixTriangularSolve", x, y, lower=d.flag(), adjoint=d.flag())
    yield old("BatchMatrixSolveLs", y, x, np.float64(0.5), fast=d.cycle(True, False))
    yield [abs(part) for part in (*old("BatchSelfAdjointEigV2", symmetric), *old("BatchSvd", y))]
    yield old("BatchMatrixBandPart", y, np.int64(d.cycle(-1, 1)), np.int64(0))
    yield old("BatchMatrixDiagPart", y), old("BatchMatrixSetDiag", y, d.floats([2, 2], tf.float64))


@agrees(rounds=1)
def test_batch_transforms(d):
    x = d.floats([2, 3, 4, 5], tf.complex64)
    for op in ("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"):
        yield Twin(d.foreign("Batch" + op, [x])[0], getattr(raw, op)(input=x))


@agrees(rounds=4)
def test_old_image_and_quantised_ops(d):
    image = d.integers([2, 3, 4, 3], d.cycle(tf.uint8, tf.float32, tf.int16, tf.float64), 0, 255)
    yield old("AdjustContrast", image, d.floats([], low=-1, high=3), 20.0, 200.0)
    given = {"range_given": d.cycle(True, False), "input_min": -1.0, "input_max": 1.5}
    signed = d.round < 2
    yield old("QuantizeAndDequantize", d.floats([40]), signed_input=signed, num_bits=d.integer(2, 8), **given)
    codes, bounds = (
        tf.bitcast(d.integers([40], tf.uint8, 0, 255), tf.quint8),
        (-3.0, d.floats([], low=4, high=9)),
    )
    yield from map(Twin, old("QuantizedReluX", codes, 6.0, *bounds), old("QuantizedRelu6", codes, *bounds))
    picture, transform = (
        d.floats([1, 5, 6, 2]),
        d.input([[0.9, 0.2, -1.1, -0.3, 1.1, 0.7, 0.01, 0]], tf.float32),
    )
    how = {"interpolation": d.cycle("BILINEAR", "NEAREST")}
    for op, size in [("", []), ("V2", [tf.constant([4, 7])])]:
        shape = size[0] if size else [5, 6]
        moved = raw.ImageProjectiveTransformV2(
            images=picture, transforms=transform, output_shape=shape, **how
        )
        yield Twin(
            d.foreign("Addons>ImageProjectiveTransform" + op, [picture, transform, *size], **how)[0], moved
        )


@agrees(rounds=4)
def test_rare_gradients(d):
    window = {"strides": [1, d.integer(1, 2), 1, d.integer(1, 2), 1], "padding": d.cycle("SAME", "VALID")}
    x, kernel = d.floats([2, 5, 4, 6, 2]), d.floats([2, 3, 2, 2, 3])
    dy = d.floats(raw.Conv3D(input=x, filter=kernel, **window).shape.as_list())
    yield (
        old("Conv3DBackpropInput", x, kernel, dy, **window),
        old("Conv3DBackpropFilter", x, kernel, dy, **window),
    )
    x, dx = d.integers([2, 5, 4, 6, 2], tf.float32, 0, 3), d.floats([2, 5, 4, 6, 2])
    window["ksize"] = [1, 2, 3, 2, 1]
    yield raw.MaxPool3DGradGrad(orig_input=x, orig_output=raw.MaxPool3D(input=x, **window), grad=dx, **window)
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": window["padding"]}
    y = raw.MaxPoolV2(input=x[0], **window)
    yield raw.MaxPoolGradGradV2(orig_input=x[0], orig_output=y, grad=dx[0], **window)
    del window["ksize"]
    dy = d.floats(raw.Conv2D(input=x[0], filter=kernel[0], **window).shape.as_list())
    yield Twin(
        raw.Conv2DBackpropFilterV2(input=x[0], filter=kernel[0], out_backprop=dy, **window),
        raw.Conv2DBackpropFilter(input=x[0], filter_sizes=[3, 2, 2, 3], out_backprop=dy, **window),
    )


@pytest.mark.parametrize("name", ["Sum", "Prod", "Min", "Max"])
@agrees(rounds=2)
def test_counted_segments(d, name):
    """Segments 1, 4 and 5 are empty."""
    x, ids = d.any([5, 2], d.cycle(tf.float32, tf.int32)), d.input([0, 0, 2, 3, 3], tf.int32)
    op = getattr(raw, f"Segment{name}V2")
    compiled = tf.function(lambda x, ids: op(data=x, segment_ids=ids, num_segments=6), jit_compile=True)
    yield Twin(op(data=x, segment_ids=ids, num_segments=6), compiled(x, ids))


@pytest.mark.parametrize("version", ["", "V2"])
@agrees(rounds=1)
def test_old_tensor_arrays(d, version):
    def new():
        name = tf.compat.v1.get_default_graph().unique_name("array")
        return old(
            "TensorArray" + version, 3, dtype=tf.float32, clear_after_read=False, tensor_array_name=name
        )

    def call(op, *inputs, **attributes):
        return old("TensorArray" + op + version, *inputs, **attributes)

    array, kind = new(), {"dtype": tf.float32}
    flow = call("Write", array, 1, d.floats([2]), call("Scatter", array, [2, 0], d.floats([2, 2]), 0.0))
    yield call("Read", array, 2, flow, **kind), call("Gather", array, [1, 0, 1], flow, **kind)
    yield call("Size", array, flow), call("Concat", array, flow, **kind)
    gradient = call("Grad", array, flow, source="gradients")
    for _ in range(2):
        flow = call("Write", gradient, 1, d.floats([2]), flow)
    yield call("Read", gradient, 1, flow, **kind)
    array = new()
    flow = call("Split", array, d.floats([5, 2]), np.int64([2, 0, 3]), 0.0)
    last = call("Read", array, 2, flow, **kind)
    yield after(after(last, lambda: call("Close", array)), lambda: tf.identity(last))
    if not version:
        array = new()
        yield call("Pack", array, call("Unpack", array, d.floats([3, 2]), 0.0), **kind)


@agrees(rounds=1)
def test_old_stacks_and_lists(d):
    stack = old("Stack", elem_type=tf.float32)
    first, second = d.floats([2]), d.floats([3])
    last = after(old("StackPush", stack, first), lambda: old("StackPush", stack, second))
    for _ in range(2):
        last = after(last, lambda: old("StackPop", stack, elem_type=tf.float32))
        yield last
    for lengths in ([2, 0, 3], [5]):
        items = raw.TensorListSplit(tensor=d.floats([5, 2]), element_shape=[-1, 2], lengths=np.int64(lengths))
        yield raw.TensorListConcat(input_handle=items, element_dtype=tf.float32)


@agrees(rounds=1)
def test_first_tables(d):
    kind, keys = {"value_dtype": tf.float32, "value_shape": [2]}, d.input([4, 9], tf.int64)
    more = d.floats([2, 2])
    table = raw.MutableHashTableOfTensors(key_dtype=tf.int64, **kind)
    with tf.control_dependencies([old("LookupTableImport", table, keys, d.floats([2, 2]))]):
        change = old("LookupTableInsert", table, keys + 5, more)
    with tf.control_dependencies([change]):
        found, values = old("LookupTableExport", table, Tkeys=tf.int64, Tvalues=tf.float32)
        yield tf.sort(found), tf.gather(values, tf.argsort(found)), old("LookupTableSize", table)


@agrees(rounds=1)
def test_counters(d):
    counter = raw.VarHandleOp(dtype=tf.int64, shape=[], shared_name="counter")
    last = raw.AssignVariableOp(resource=counter, value=d.input(7, tf.int64))
    for step in [
        lambda: raw.DisableCopyOnRead(resource=counter),
        lambda: raw.AssignSubVariableOp(resource=counter, value=np.int64(3)),
        lambda: raw.ResourceCountUpTo(resource=counter, limit=5, T=tf.int64),
    ]:
        last = after(last, step)
    yield last, after(last, lambda: raw.ReadVariableOp(resource=counter, dtype=tf.int64))


@agrees(rounds=2)
def test_ops_that_pass_their_input_on(d):
    x = d.floats([2, 3])
    for op in (
        "GuaranteeConst",
        "DebugGradientIdentity",
        "DebugIdentity",
        "DebugIdentityV3",
        "Copy",
        "CopyHost",
    ):
        yield old(op, x, **({"tensor_name": "x:0"} if "DebugIdentity" in op else {}))
    reference = raw.Assign(ref=raw.VariableV2(shape=[2, 3], dtype=tf.float32), value=x)
    sides = raw.RefSwitch(data=raw.RefIdentity(input=reference), pred=d.input(d.cycle(True, False)))
    merged, side = raw.RefMerge(inputs=list(sides))
    yield raw.AssignAdd(ref=merged, value=x) + 0, side


@agrees(rounds=1)
def test_locks_and_sharding(d):
    x = d.floats([2, 3])
    lock = raw.MutexLock(mutex=raw.MutexV2())
    y = after(lock, lambda: x * 2)
    yield after(after(y, lambda: raw.ConsumeMutexLock(mutex_lock=lock)), lambda: tf.identity(y))
    yield Twin(old("XlaSharding", x), tf.function(lambda x: old("XlaSharding", x), jit_compile=True)(x))


@agrees(rounds=1)
def test_batch_function(d):
    x, scale = d.floats([3, 2]), d.floats([2])
    function = tf.function(lambda x, scale: x * scale).get_concrete_function(tf.TensorSpec([None, 2]), scale)
    limits = {
        "num_batch_threads": 1,
        "max_batch_size": 4,
        "batch_timeout_micros": 1,
        "allowed_batch_sizes": [4],
    }
    yield raw.BatchFunction(in_tensors=[x], captured_tensors=[scale], f=function, Tout=[tf.float32], **limits)


@agrees(rounds=2)
def test_a_loop_over_a_reference(d):
    start = raw.Assign(ref=raw.VariableV2(shape=[], dtype=tf.float32), value=d.floats([]))
    limit = d.input(d.cycle(9.0, -9.0), tf.float32)
    tf.compat.v1.disable_control_flow_v2()
    try:
        last = tf.while_loop(lambda x: x < limit, lambda x: raw.AssignAdd(ref=x, value=2.0), [start])
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert {"RefEnter", "RefNextIteration", "RefExit"} <= {op.type for op in start.graph.get_operations()}
    yield last[0] + 0


@agrees(rounds=1, rtol=0.1, atol=0)
def test_moments_of_counts(d):
    count, state = 100_000, raw.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="state")
    with tf.control_dependencies([raw.AssignVariableOp(resource=state, value=np.int64([1, 2, 3]))]):
        binomial = old("StatefulRandomBinomial", state, np.int64(1), [count, 2], [20.0, 4.0], [0.25, 0.5])
    for samples in (binomial, old("RandomPoisson", [count], d.input([0.5, 40], tf.float32), seed=1)):
        yield tf.nn.moments(tf.cast(samples, tf.float64), [0]), tf.zeros_like(samples[:1])


def test_the_first_ops_for_restoring(tmp_path):
    values, path = np.arange(12, dtype=np.float32).reshape(4, 3), str(tmp_path / "model")
    raw.SaveSlices(filename=path, tensor_names=["w"], shapes_and_slices=[""], data=[values])
    with tf.Graph().as_default() as graph:
        whole = raw.Restore(file_pattern=path, tensor_name="w", dt=tf.float32)
        rows = raw.RestoreSlice(
            file_pattern=path, tensor_name="w", shape_and_slice="4 3 1,2:-", dt=tf.float32
        )
        y = tf.concat([whole, rows], 0, name="y")
        with tf.compat.v1.Session() as session:
            expected = session.run(y)
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    command = [THAW, "run", "m.pb", "--checkpoint", path, "-o", "y", "--save", "out.npz"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], expected)

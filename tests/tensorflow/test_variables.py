"""Reference and resource variables within one call. tests/session covers what outlasts it."""

import pytest
import tensorflow as tf
from differential import agrees, refuses
from flow_forms import in_both_forms, versioned
from tensorflow.python.framework import op_def_registry

raw = tf.raw_ops
both_kinds = pytest.mark.parametrize("resource", [False, True])


def variable(value, resource):
    """A handle or reference that holds the value."""
    name = tf.compat.v1.get_default_graph().unique_name("variable")
    if not resource:
        return raw.Assign(ref=raw.VariableV2(shape=value.shape, dtype=value.dtype), value=value)
    handle = raw.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=name)
    with tf.control_dependencies([raw.AssignVariableOp(resource=handle, value=value)]):
        return tf.identity(handle)


def read(target, dtype=tf.float32, after=()):
    with tf.control_dependencies(after):
        if target.dtype == tf.resource:
            return raw.ReadVariableOp(resource=target, dtype=dtype)
        return raw.DeepCopy(x=target)


def call(op, resource, *inputs, **attributes):
    """Calls the op, or its twin for resources, with its inputs by position."""
    op = "Resource" + op if resource else op
    names = [argument.name for argument in op_def_registry.get(op).input_arg]
    return getattr(raw, op)(**dict(zip(names, inputs, strict=True)), **attributes)


@both_kinds
@agrees(rounds=2)
def test_scatters(d, resource):
    for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        v = variable(d.floats([4, 3]), resource)
        rows = d.input(d.rng.permutation(4)[:2] if how == "Update" else [[1, 3], [1, 0]], tf.int64)
        updates = d.floats(d.cycle([*rows.shape, 3], []), low=0.5)
        yield read(v, after=[call("Scatter" + how, resource, v, rows, updates)])
    for how in ("Update", "Add", "Sub", "Min", "Max"):
        v = variable(d.floats([4, 3]), resource)
        places = d.input(d.cycle([[3], [0]], [[1, 2], [0, 0]]), tf.int32, fixed=[1])
        yield read(v, after=[call("ScatterNd" + how, resource, v, places, d.floats(d.cycle([2, 3], [2])))])
    v = variable(d.floats([4, 3]), resource)
    yield read(v, after=[call("StridedSliceAssign", resource, v, [3], [0], [-2], d.floats([2, 3]))])


@agrees(rounds=2)
def test_reads_of_resources(d):
    v = variable(d.floats([3, 4, 2]), True)
    for batch_dims in (0, 1):
        rows = d.integers([3, 2], low=0, high=2)
        yield raw.ResourceGather(resource=v, indices=rows, dtype=tf.float32, batch_dims=batch_dims)
    yield raw.ResourceGatherNd(resource=v, indices=[[2, 3], [0, 1]], dtype=tf.float32)
    yield raw.VariableShape(input=v), raw.VarIsInitializedOp(resource=v)
    yield raw.VarIsInitializedOp(resource=raw.VarHandleOp(dtype=tf.int32, shape=[], shared_name="unset"))


@agrees(rounds=2)
def test_reference_variables(d):
    x = d.floats([3])
    yield raw.AssignSub(ref=raw.AssignAdd(ref=variable(x, False), value=x * 3), value=d.floats([3])) + 0
    yield raw.Assign(ref=variable(x, False), value=d.floats([5]), validate_shape=False) + 0
    yield raw.IsVariableInitialized(ref=variable(x, False))
    counter = variable(d.integers([]), False)
    before = raw.CountUpTo(ref=counter, limit=10)
    yield before, read(counter, after=[before])

    temporary = raw.TemporaryVariable(shape=[3], dtype=tf.float32)
    total = raw.AssignAdd(ref=raw.Assign(ref=temporary, value=x), value=x)
    yield raw.DestroyTemporaryVariable(ref=total, var_name=temporary.op.name)


@in_both_forms
@agrees(rounds=3)
@versioned
def test_writes_inside_branches_and_loops(d, version):
    v, n = variable(d.floats([2]), True), d.input(d.cycle(0, 1, 4), tf.int32)

    def add(amount):
        with tf.control_dependencies([raw.AssignAddVariableOp(resource=v, value=amount)]):
            return read(v)

    def body(i, total):
        now = tf.cond(tf.equal(i % 2, 0), lambda: add(total + 1), lambda: total * 2)
        return i + 1, tf.ensure_shape(now, [2])

    total = tf.while_loop(lambda i, _: i < n, body, (0, tf.ones([2])), parallel_iterations=1)[1]
    yield total, read(v, after=[total])


# The op, how many variables it updates, and its flags.
OPTIMIZERS = [
    ("ApplyGradientDescent", 1, []),
    ("ApplyProximalGradientDescent", 1, []),
    ("ApplyMomentum", 2, ["use_nesterov"]),
    ("ApplyKerasMomentum", 2, ["use_nesterov"]),
    ("ApplyAdagrad", 2, ["update_slots"]),
    ("ApplyAdagradV2", 2, ["update_slots"]),
    ("ApplyProximalAdagrad", 2, []),
    ("ApplyAdagradDA", 3, []),
    ("ApplyAdadelta", 3, []),
    ("ApplyRMSProp", 3, []),
    ("ApplyCenteredRMSProp", 4, []),
    ("ApplyAdam", 3, ["use_nesterov"]),
    ("ApplyAdamWithAmsgrad", 4, []),
    ("ApplyAdaMax", 3, []),
    ("ApplyFtrl", 3, ["multiply_linear_by_lr"]),
    ("ApplyFtrlV2", 3, ["multiply_linear_by_lr"]),
    ("ApplyAddSign", 2, []),
    ("ApplyPowerSign", 2, []),
]


@pytest.mark.parametrize("prefix", ["", "Sparse"])
@both_kinds
@agrees(rounds=2, forms=("unknown",))
def test_optimizers(d, resource, prefix):
    def operand(name):
        if name in ("grad", "delta"):
            return d.floats([3, 2])
        if name == "indices":
            return d.input(d.cycle([2, 0, 1], [1, 2, 1]), tf.int32)
        if name == "global_step":
            return d.input(3, tf.int64)
        return d.floats([], low=0.1, high=0.9) * (-1 if name == "lr_power" else 1)

    def state(name):
        is_signed = name in ("var", "m", "mom", "mg", "linear", "gradient_accumulator")
        return d.floats([3, 2], low=-1, high=1) if is_signed else d.floats([3, 2], low=1, high=2)

    for dense_op, count, flags in OPTIMIZERS:
        op = prefix + dense_op
        definition = op_def_registry.get("Resource" + op if resource else op)
        if definition is None:
            continue
        names = [argument.name for argument in definition.input_arg]
        variables = [variable(state(name), resource) for name in names[:count]]
        operands = [operand(name) for name in names[count:]]
        step = call(op, resource, *variables, *operands, **dict.fromkeys(flags, d.cycle(False, True)))
        yield [read(v, after=[step]) for v in variables]


@both_kinds
@refuses
def test_misuse(d, resource):
    def matrix():
        return variable(tf.ensure_shape(d.floats([2, 3]), [2, 3]), resource)

    v = matrix()
    yield read(v, after=[call("ScatterAdd", resource, v, d.input([2], tf.int32), d.floats([1, 3]))])
    v, row = matrix(), d.floats([1, 3])
    added = raw.AssignAddVariableOp(resource=v, value=row) if resource else raw.AssignAdd(ref=v, value=row)
    yield read(v, after=[added])
    v = variable(tf.ensure_shape(d.input(5, tf.int32), []), resource)
    yield call("CountUpTo", resource, v, limit=5, **({"T": tf.int32} if resource else {}))
    unset = raw.VarHandleOp if resource else raw.VariableV2
    yield read(unset(dtype=tf.float32, shape=[2], shared_name="unset"))

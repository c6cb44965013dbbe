"""Branches, loops and calls, in TF1's form and in TF2's."""

import pytest
import tensorflow as tf
from differential import agrees, refuses
from flow_forms import in_both_forms, versioned
from tensorflow.python.framework import convert_to_constants, function

raw = tf.raw_ops


class RandomProgram:
    """Nests branches and loops over a counter, a vector and a vector that grows. All are integers."""

    def __init__(self, d, version):
        self.d = d
        self.version = version
        self.flags = [d.integers([]) > 0 for _ in range(2)]

    def start(self):
        return self.d.integers([]), self.d.integers([3], fixed=[0]), self.d.integers([self.d.integer(0, 2)])

    def block(self, state, outer, depth):
        """`outer` holds the states of the enclosing blocks, whose values may be captured."""
        for _ in range(self.d.integer(1, 2)):
            nested = [self.cond, self.cond, self.case, self.loop, self.loop, self.scan, self.call]
            statement = self.d.choice(*nested) if depth > 0 else self.arithmetic
            state = self.arithmetic(tuple(statement(state, [*outer, state], depth - 1)), outer, 0)
        return state

    def arithmetic(self, state, outer, depth):
        n, v, log = state
        other_n, other_v, _ = self.d.choice(state, *outer)
        return self.d.choice(
            lambda: ((n * 3 + other_n) % 17 - 5, v, log),
            lambda: (n, tf.roll(v, 1, 0) - other_v * n % 11, log),
            lambda: (tf.reduce_sum(other_v) % 7, v + 1, log),
            lambda: (n + 1, v, tf.concat([log, [other_n]], 0)),
            lambda: (tf.constant(2), other_v, log),
            lambda: (n + tf.size(log), v, log),
        )()

    def predicate(self, state):
        return self.d.choice(
            lambda: tf.equal(state[0] % 2, 0),
            lambda: tf.reduce_max(state[1]) > state[0],
            lambda: self.d.choice(*self.flags),
            lambda: tf.constant(self.d.flag()),
        )()

    def side(self, state, outer, depth):
        return lambda: self.block(state, outer, self.d.integer(0, depth))

    def cond(self, state, outer, depth):
        return tf.cond(self.predicate(state), self.side(state, outer, depth), self.side(state, outer, depth))

    def case(self, state, outer, depth):
        return tf.switch_case(state[0] % 5 - 1, [self.side(state, outer, depth) for _ in range(3)])

    def loop(self, state, outer, depth):
        trips = self.d.choice(lambda: state[0] % 4, lambda: tf.constant(self.d.integer(0, 3)))()
        return tf.while_loop(
            lambda i, n, v, log: (i < trips) & (n < 12),
            lambda i, n, v, log: (i + 1, *self.block((n + i, v, log), outer, depth)),
            (0, *state),
            shape_invariants=tuple(tf.TensorShape(shape) for shape in ([], [], [3], [None])),
        )[1:]

    def scan(self, state, outer, depth):
        n, v, log = state
        return n, tf.scan(lambda total, x: self.block((total + x, v, log), outer, depth)[0], v, n), log

    def call(self, state, outer, depth):
        if self.version == 1:
            return self.cond(state, outer, depth)
        return tf.function(lambda *given: self.block(given, outer, depth), autograph=False)(*state)


@pytest.mark.parametrize("seed", range(4))
@in_both_forms
@agrees(rounds=3, forms=("unknown", "computed"))
@versioned
def test_random_nestings(d, version, seed):
    program = RandomProgram(d, version)
    yield program.block(program.start(), [], 3)


def frozen(compute, *inputs):
    """What `compute` gives once freezing has lowered its control flow to Switch, _SwitchN and Merge."""
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    concrete = tf.function(compute, autograph=False).get_concrete_function(*specs)
    graph = convert_to_constants.convert_variables_to_constants_v2(concrete).graph
    graph_def = graph.as_graph_def()
    assert any(node.op == "Merge" for node in graph_def.node)
    input_map = {placeholder.name: x for placeholder, x in zip(graph.inputs, inputs, strict=True)}
    return tf.import_graph_def(graph_def, input_map, [y.name for y in graph.outputs])


@pytest.mark.parametrize("seed", range(4))
@agrees(rounds=1, forms=("unknown", "computed"))
def test_random_nestings_after_freezing(d, seed):
    program = RandomProgram(d, 2)

    def compute(n, v, log, *flags):
        program.flags = flags
        return program.loop(program.case((n, tf.reshape(v, [3]), log), [], 1), [], 2)

    yield frozen(compute, *program.start(), *program.flags)


@in_both_forms
@agrees(rounds=2)
@versioned
def test_only_the_taken_branch_runs(d, version):
    x, zero = d.integers([3], low=1), d.input(0, tf.int32)
    yield tf.cond(zero > 0, lambda: x // zero, lambda: x)
    yield tf.cond(tf.equal(zero, 0), lambda: x, lambda: tf.gather(x, [zero + 7, 0, 0]))
    yield tf.while_loop(lambda i, y: i < zero, lambda i, y: (i + 1, y // zero), (0, x))[1]


@in_both_forms
@agrees(rounds=4)
@versioned
def test_gradients_through_branches_and_loops(d, version):
    x, w, n = d.floats([3], fixed=[0]), d.floats([3], fixed=[0]), d.input(d.cycle(0, 1, 2, 3), tf.int32)

    def branch(y, i):
        return tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(y * w) * y, lambda: tf.sin(y) + w)

    looped = tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, branch(y, i)), (0, x))[1]
    scanned = tf.scan(lambda total, row: tf.tanh(total * row + w), tf.stack([x, w, x]))
    for y in (branch(branch(x, n), n), looped, scanned):
        yield y, tf.gradients(y, [x, w])


@in_both_forms
@agrees(rounds=2)
@versioned
def test_gradient_of_a_loop_that_broadcasts(d, version):
    x, w = d.floats([3, 2]), d.floats([d.cycle(1, 3), 2])
    x, w = (tf.compat.v1.placeholder_with_default(given, [None, None]) for given in (x, w))
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(y * w + w)), (0, x))[1]
    yield tf.gradients(y, [x, w])


@in_both_forms
@agrees(rounds=3)
@versioned
def test_rank_that_depends_on_a_feed(d, version):
    x = d.floats([2, 3])
    yield tf.cond(d.integers([]) > 0, lambda: x, lambda: x[0])
    yield tf.cond(tf.reduce_sum(x) > 0, lambda: x[None], lambda: x)


@agrees(rounds=4)
def test_truth_of_other_predicates(d):
    yes, no = (tf.function(lambda k=k: tf.constant(k)).get_concrete_function() for k in (1, 0))
    for branch in (yes, no):
        branch.add_to_graph(tf.compat.v1.get_default_graph())
    for predicate in (
        d.integers([], low=0, high=1),
        d.awkward([]),
        d.strings([]),
        d.booleans([d.cycle(0, 2)]),
    ):
        yield raw.If(cond=predicate, input=[], Tout=[tf.int32], then_branch=yes, else_branch=no)
        yield raw.ToBool(input=predicate)


@agrees(rounds=2)
def test_functions_that_are_ops(d):
    @function.Defun(tf.float32, out_names=["largest", "places"])
    def top(x):
        return tuple(tf.math.top_k(x, 2))

    @function.Defun(tf.float32)
    def outer(x):
        largest, places = top(x)
        return largest * tf.cast(places, tf.float32)

    yield outer(d.floats([2, 5]))


def _flags(d):
    return [d.input((d.round >> bit) & 1, tf.int32) > 0 for bit in range(2)]


@agrees(rounds=4)
def test_irregular_switches_and_merges(d):
    p, q = _flags(d)
    x = d.floats([2])
    not_p, if_p = raw.Switch(data=x, pred=p)
    not_q, if_q = raw.Switch(data=x * 2, pred=q)

    # One side of each of two conditionals, neither inside the other.
    yield raw.Merge(inputs=[if_p + if_q, if_p - not_q, not_p * if_q, not_p * 5 + not_q])

    # A Merge that may be dead itself, and is completed by a later one.
    partial = raw.Merge(inputs=[if_p * if_q, not_p - not_q]).output
    yield raw.Merge(inputs=[tf.exp(partial), raw.Merge(inputs=[if_p + not_q, not_p + if_q]).output])

    # A value that stays inside its branch while the graph goes outside and comes back.
    inner = tf.sin(if_p)
    joined = raw.Merge(inputs=[not_p, inner]).output + 1
    again = raw.Switch(data=joined, pred=p)
    yield raw.Merge(inputs=[again.output_false, again.output_true * inner])

    # Only a control edge makes these constants conditional.
    sides = []
    for value, pivot in enumerate((not_q, if_q)):
        with tf.control_dependencies([tf.identity(pivot)]):
            sides.append(tf.constant(value + 10))
    yield raw.Merge(inputs=sides)


@in_both_forms
@agrees(rounds=3)
@versioned
def test_body_that_reads_what_the_condition_computed(d, version):
    seen = []

    def condition(x):
        seen.append(x * 2 + 1)
        return seen[0] < limit

    def body(x):
        if version == 2:
            return (x * 2 + 1,)
        with tf.control_dependencies([x]):
            return (tf.identity(seen[0]),)

    limit = d.input(d.cycle(0, 5, 100), tf.int32)
    yield tf.while_loop(condition, body, (d.integers([], low=0, high=2),))


@in_both_forms
@refuses
@versioned
def test_failures_inside_branches_and_loops(d, version):
    n = tf.ensure_shape(d.input(3, tf.int32), [])

    def checked(i):
        with tf.control_dependencies([tf.Assert(i < 2, [i], name="round0/small")]):
            return tf.identity(i) + 1

    yield tf.identity(tf.cond(n > 0, lambda: checked(n), lambda: n), "checked")
    yield tf.while_loop(lambda i: i < n, lambda i: (checked(i),), (0,))


@refuses
def test_checks(d):
    yield tf.debugging.check_numerics(d.input([1, float("nan")], tf.float32), "nan")
    yield raw.CheckNumericsV2(tensor=d.input([-float("inf")], tf.float16), message="inf")
    yield tf.ensure_shape(d.floats([2, 3]), [None, 4])
    yield tf.ensure_shape(d.floats([2, 3]), [None])


@agrees(rounds=2)
def test_ops_that_pass_their_inputs_on(d):
    x, y = d.any([2, 3]), d.floats([3])
    yield raw.Snapshot(input=y), raw.DeepCopy(x=y), raw.PreventGradient(input=x), raw.StopGradient(input=x)
    yield raw.IdentityN(input=[x, y]), tf.ensure_shape(x, [2, None]), tf.debugging.check_numerics(y, "finite")
    yield tf.compat.v1.placeholder_with_default(y * 2, [None]), raw.Print(input=y, data=[x, y], first_n=0)
    yield raw.OptionalGetValue(
        optional=raw.OptionalFromValue(components=[x]), output_types=[x.dtype], output_shapes=[None]
    )

"""tf.data pipelines over tensors, inside a signature."""

import functools
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import SEED, THAW
from random_pipelines import Pipelines, in_order
from serving import assert_serves

Dataset = tf.data.Dataset
ROWS = np.random.default_rng(0).uniform(-1, 1, [11, 3]).astype(np.float32)


def everything(dataset):
    """A number that depends on each element, on its shape and on its place."""

    def add(total, element):
        for part in tf.nest.flatten(element):
            values = tf.cast(tf.reshape(part, [-1]), tf.float32)
            total = 0.9 * total + tf.reduce_sum(tf.cumsum(values + 1))
        return total

    return dataset.reduce(0.0, add)


def slices(x):
    return Dataset.from_tensor_slices(x)


def count(x):
    return tf.shape(x, tf.int64)[0]


def parse_in_two_ways(text):
    return tf.ensure_shape(tf.io.parse_tensor(text, tf.float32), [3]) + tf.reshape(
        tf.io.parse_tensor(text, tf.float32), [3, 1]
    )


PIPELINES = {
    "map": lambda x: (
        slices((x, x[:, 0])).map(lambda row, first: row * first + x[0], tf.data.AUTOTUNE).prefetch(2)
    ),
    "batch": lambda x: slices(x).batch(4).map(tf.tanh),
    "whole_batches": lambda x: slices(x).batch(4, drop_remainder=True).batch(2, num_parallel_calls=2),
    "ranges": lambda x: Dataset.range(count(x), -3, -4).concatenate(Dataset.range(2, count(x), 3)),
    "empty_range": lambda x: Dataset.range(count(x), 0),
    "wide_range": lambda x: Dataset.range(-(2**62) - 5, 2**62 + count(x), 2**61).map(lambda i: i // 2**60),
    "endless": lambda x: slices(x).repeat().skip(2).batch(3).shard(2, 1).take(6),
    "repeated": lambda x: slices(x).skip(9).repeat(3).enumerate(5).take(-1),
    "zip": lambda x: Dataset.zip((slices(x).shard(3, 2), Dataset.from_tensors(x).repeat(9))),
    "filter": lambda x: slices(x).filter(lambda row: row[0] > 0).batch(2),
    "filter_of_nothing": lambda x: slices(x).take(0).filter(lambda row: row[0] > 0),
    "take_while": lambda x: slices(x).repeat().take_while(lambda row: row[0] < 0.7),
    "lazy": lambda x: Dataset.range(10**12).map(lambda i: x[i]).filter(lambda row: row[1] > 0).take(2),
    "parsed": lambda x: slices(x).map(tf.io.serialize_tensor).map(parse_in_two_ways),
    "unbatch": lambda x: slices(x).batch(4).unbatch().flat_map(slices),
    "long": lambda x: functools.reduce(lambda d, _: d.batch(2).unbatch(), range(20), slices(x)),
    "scan": lambda x: slices(x).scan(tf.zeros(3), lambda state, row: (state + row, state * row)),
    "padded": lambda x: Dataset.range(count(x)).map(lambda i: (x[: i % 5], i)).padded_batch(3),
    "padded_to": lambda x: slices(x).padded_batch(4, [5], -7.0, drop_remainder=True),
    "ragged": lambda x: slices(tf.RaggedTensor.from_row_lengths(x, [2, 0, 9])).map(tf.reduce_sum),
    "sparse": lambda x: slices(tf.sparse.from_dense(tf.nn.relu(x))).batch(3).map(tf.sparse.to_dense),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines(tmp_path, name):
    assert_serves(tmp_path, tf.Module(), lambda x: {"y": everything(PIPELINES[name](x))}, ROWS)


def test_readers(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(ROWS[:3])

    def serve(x):
        batches = slices(x).batch(4).map(lambda batch: (batch @ module.weights, tf.shape(batch)[0]))
        total = tf.zeros(3)
        for batch, size in batches:
            total = total / 2 + tf.reduce_sum(batch, 0) * tf.cast(size, tf.float32)
        iterator = iter(batches)
        first, rest = next(iterator)[0], tf.zeros(3)
        for batch, _ in iterator:
            rest = rest / 2 + batch[0]
        return {"total": total, "first": first, "rest": rest, "only": batches.skip(2).get_single_element()[0]}

    assert_serves(tmp_path, module, tf.function(serve), ROWS)


def test_loops_that_collect_and_break(tmp_path):
    def serve(x):
        rows, i = tf.TensorArray(tf.float32, 0, dynamic_size=True), 0
        for row in slices(x).repeat():
            rows, i = rows.write(i, row * 2), i + 1
            if i == 14:
                break
        return {"y": rows.stack()}

    assert_serves(tmp_path, tf.Module(), tf.function(serve), ROWS)


def test_functions_run_when_and_as_often_as_in_tensorflow(tmp_path):
    module = tf.Module()
    module.calls = tf.Variable(0.0)

    def serve(x):
        counted = slices(x).map(lambda row: row + module.calls.assign_add(1.0))
        dataset = counted.skip(3).filter(lambda row: row[0] > 5).repeat(2)
        module.calls.assign(-2.0)
        return {"y": everything(dataset)}

    assert_serves(tmp_path, module, serve, ROWS)


def serves_with_a_counter(folder, read, feed):
    """`read` takes the feed and a variable that starts at 0, and returns a list of tensors."""
    module = tf.Module()
    module.calls = tf.Variable(0, dtype=tf.int64)

    def serve(x):
        module.calls.assign(0)
        return {f"y{i}": y for i, y in enumerate([*read(x, module.calls), module.calls.read_value()])}

    assert_serves(folder, module, serve, feed)


def counting(calls):
    return Dataset.range(99).map(lambda i: i * calls.assign_add(1))


STATEFUL_PIPELINES = {
    "zip_of_longer_first": lambda x, calls: Dataset.zip((counting(calls), slices(x))),
    "zip_of_longer_last": lambda x, calls: Dataset.zip((slices(x), counting(calls).skip(2))),
    "zip_of_nothing": lambda x, calls: Dataset.zip((Dataset.range(0), counting(calls))),
    "zip_that_would_fail": lambda x, calls: Dataset.zip((slices(x), Dataset.range(99).map(lambda i: x[i]))),
    "skip_of_all": lambda x, calls: counting(calls).skip(-1),
    "empty_first_pass": lambda x, calls: slices(x).filter(lambda _: calls.assign_add(1) > 15).repeat(3),
}


@pytest.mark.parametrize("name", STATEFUL_PIPELINES)
def test_sources_are_read_as_far_as_in_tensorflow(tmp_path, name):
    serves_with_a_counter(
        tmp_path, lambda x, calls: [everything(in_order(STATEFUL_PIPELINES[name](x, calls)))], ROWS
    )


def test_functions_advance_other_iterators(tmp_path):
    def serve(x):
        numbers = iter(Dataset.range(99, output_type=tf.float32))
        scaled = in_order(
            slices(x).map(lambda row: row * next(numbers)).filter(lambda _: next(numbers) % 3 > 0)
        )
        total = tf.zeros(3)
        for row in scaled:
            total = total / 2 + row + next(numbers)
        with tf.control_dependencies([total]):
            rows = iter(scaled)
        first, second = next(rows), next(rows)
        with tf.control_dependencies([second]):
            return {"total": total, "first": first, "second": second, "number": next(numbers)}

    assert_serves(tmp_path, tf.Module(), tf.function(serve), ROWS)


@pytest.mark.parametrize("rows", [0, 7])
def test_random_pipelines(tmp_path, rows):
    def read(x, calls):
        return [Pipelines(f"{SEED} {rows} {i}", x, calls).read(depth=1) for i in range(3 if rows else 1)]

    serves_with_a_counter(tmp_path, read, np.random.default_rng(SEED).integers(0, 50, [rows, 2]))


def seeded(*_):
    return tf.random.uniform([], 0, 1000, tf.int64, seed=3)


def test_seeded_ops_restart_with_each_reading(tmp_path):
    inner = tf.function(seeded)

    def serve(x):
        drawn = slices(x).map(seeded)
        varied = slices(x).map(lambda row: tf.random.normal([tf.argmax(row)], seed=4))
        first, second = iter(drawn), iter(drawn)
        readings = [
            everything(drawn),
            everything(drawn.take(3).repeat(2)),
            everything(Dataset.zip((drawn, varied, slices(x).map(seeded).skip(1)))),
            everything(slices(x).filter(lambda _: inner() == inner()).map(lambda _: inner())),
            everything(slices(x).map(lambda row: tf.cond(row[0] > 0, inner, lambda: -inner()))),
            everything(slices(x).flat_map(lambda _: Dataset.from_tensors(seeded()))),
            tf.map_fn(lambda _: everything(drawn), x[:2, 0]),
            tf.map_fn(
                lambda _: slices(x).reduce(np.int64(0), lambda sum, _: sum + seeded()), tf.ones(2, tf.int64)
            ),
            tf.stack([next(first), next(second), next(first), next(second)]),
        ]
        return {f"y{i}": y for i, y in enumerate(readings)}

    assert_serves(tmp_path, tf.Module(), serve, ROWS)


def read_ahead(x):
    numbers = iter(Dataset.range(99))
    return everything(slices(x).flat_map(lambda row: slices(row).map(lambda _: next(numbers))).take(2))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda x: slices(x).get_single_element(), "must have one element"),
        (lambda x: next(iter(slices(x).skip(11))), "reached the end"),
        (read_ahead, "a dataset inside flat_map uses"),
        (lambda x: everything(slices(x).flat_map(lambda row: slices(row).map(seeded))), "a seeded random op"),
        (lambda x: everything(Dataset.zip((slices(x).map(seeded),) * 2)), "seeded random op twice"),
        (lambda x: everything(slices(x).shuffle(4)), "ShuffleDataset"),
        (
            lambda x: everything(slices(x).map(lambda row: tf.py_function(abs, [row], tf.float32))),
            "EagerPyFunc",
        ),
    ],
)
def test_refusals_name_the_cause(tmp_path, read, message):
    function = tf.function(lambda x: read(x), input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures=function)
    np.save(tmp_path / "x.npy", ROWS)
    process = subprocess.run(
        [THAW, "run", ".", "-i", "x=x.npy"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 2
    assert message in process.stderr


@pytest.mark.parametrize("use", [lambda calls: calls.assign_add(1), lambda calls: calls.read_value()])
def test_flat_map_does_not_read_ahead_of_a_variable(tmp_path, use):
    def read(x, calls):
        dataset = slices(x).flat_map(lambda row: slices(row).map(lambda _: use(calls)))
        return [everything(dataset.map(calls.assign_add))]

    with pytest.raises(AssertionError, match="a dataset inside flat_map uses"):
        serves_with_a_counter(tmp_path, read, ROWS)


def from_iterator():
    return tf.compat.v1.data.make_initializable_iterator(
        slices((tf.compat.v1.placeholder(tf.float32, [None, 3]), [1, 2])).batch(2)
    ).get_next(name="rows")[0]


def from_queue():
    queue = tf.queue.FIFOQueue(9, [tf.float32, tf.int32], [[3], []])
    return queue.dequeue_up_to(tf.compat.v1.placeholder(tf.int32), name="rows")[0]


@pytest.mark.parametrize("source", [from_iterator, from_queue])
def test_the_end_of_a_pipeline_is_the_input(tmp_path, source):
    with tf.Graph().as_default() as graph:
        tf.reduce_sum(source(), name="y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())

    def thaw(*arguments):
        return subprocess.run(
            [THAW, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    report = thaw("inspect", "m.pb", "-o", "y")
    assert "rows:0  float32[?,3]" in report
    assert "blocker" not in report and "Placeholder" not in report
    unfed = subprocess.run([THAW, "run", "m.pb", "-o", "y"], cwd=tmp_path, capture_output=True, text=True)
    assert '"rows:0" comes from an input pipeline' in unfed.stderr
    assert "42" in thaw("run", "m.pb", "-o", "y", "-i", "[[1,1,40]]")
    thaw("convert", "m.pb", "-o", "y", "--output", "m.onnx")

"""TensorArray, TensorList and Stack."""

import pytest
import tensorflow as tf
from differential import agrees, refuses
from flow_forms import in_both_forms, versioned

raw = tf.raw_ops


@in_both_forms
@agrees(rounds=3)
@versioned
def test_scatter_and_gather(d, version):
    rows = d.any([4, 2], d.cycle(tf.float32, tf.string, tf.int64))
    order = d.input(d.rng.permutation(4), tf.int32)
    array = tf.TensorArray(rows.dtype, 4, clear_after_read=False).scatter(order, rows)
    yield array.stack(), array.gather(d.integers([3], low=0, high=3)), array.read(order[0]), array.size()
    yield tf.TensorArray(rows.dtype, 0, dynamic_size=True).unstack(rows).write(4, rows[0]).concat()


@in_both_forms
@agrees(rounds=2)
@versioned
def test_items_of_different_sizes(d, version):
    x, lengths = d.floats([6, 2]), d.input(d.cycle([1, 0, 5], [2, 2, 2]), tf.int64, fixed=[0])
    array = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False).split(x, lengths)
    yield array.read(2), array.concat()
    growing = tf.while_loop(
        lambda i, _: i < 4,
        lambda i, a: (i + 1, a.write(i, x[:i])),
        (0, tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)),
    )[1]
    yield growing.concat(), growing.size()


@in_both_forms
@agrees(rounds=3)
@versioned
def test_arrays_in_loops_and_branches(d, version):
    x, n = d.floats([5, 2], fixed=[1]), d.input(d.cycle(0, 1, 5), tf.int32)

    def running_sum(i, sums):
        previous = tf.cond(i > 0, lambda: sums.read(i - 1), lambda: tf.zeros([2]))
        return i + 1, sums.write(i, previous + x[i])

    def keep_positive(i, kept):
        return i + 1, tf.cond(x[i, 0] > 0, lambda: kept.write(kept.size(), x[i]), lambda: kept)

    for body in (running_sum, keep_positive):
        empty = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False, element_shape=[2])
        yield tf.while_loop(lambda i, _: i < n, body, (0, empty))[1].stack()
    yield tf.TensorArray(tf.float32, 3, element_shape=[2]).write(1, x[0]).stack()
    yield tf.map_fn(lambda row: tf.map_fn(lambda element: element * row, row), x)
    yield tf.foldr(lambda total, row: total * 2 + row, x)


@pytest.mark.parametrize("version", [1])
@agrees(rounds=1, forms=("unknown",))
@versioned
def test_a_write_at_the_bottom_of_a_deep_nest(d, version):
    """Tracing any level twice to find the write would take days."""
    n = d.input(1, tf.int32)

    def nest(depth, array):
        if depth == 0:
            return array.write(array.size(), n)
        if depth % 8 == 0:
            return tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, nest(depth - 1, a)), (0, array))[1]
        return tf.cond(n > depth, array.identity, lambda: nest(depth - 1, array))

    yield nest(36, tf.TensorArray(tf.int32, 0, dynamic_size=True)).stack()


@agrees(rounds=3)
def test_item_shape_known_only_from_a_later_write(d):
    x, n = d.floats([4, 2]), d.input(d.cycle(1, 2, 4), tf.int32)

    def body(i, items):
        def last():
            return raw.TensorListGetItem(
                input_handle=items, index=i - 1, element_shape=-1, element_dtype=tf.float32
            )

        item = tf.cond(i > 0, last, lambda: x[0]) + x[i]
        return i + 1, raw.TensorListPushBack(input_handle=items, tensor=item)

    empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
    items = tf.while_loop(lambda i, _: i < n, body, (0, empty))[1]
    yield raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)


@agrees(rounds=2)
def test_tensor_list_ops(d):
    x, width = d.floats([3, 2]), d.input(2, tf.int32)
    floats = {"element_dtype": tf.float32}

    def stacked(items, shape=-1):
        return raw.TensorListStack(input_handle=items, element_shape=shape, **floats)

    rows = raw.TensorListFromTensor(tensor=x, element_shape=[-1])
    shorter, last = raw.TensorListPopBack(input_handle=rows, element_shape=-1, **floats)
    yield stacked(shorter), last, raw.TensorListLength(input_handle=shorter)
    yield [stacked(raw.TensorListResize(input_handle=rows, size=size)) for size in (1, 5)]
    yield stacked(raw.TensorListScatter(tensor=x, indices=[4, 0, 2], element_shape=[2]))
    yield stacked(raw.TensorListScatterV2(tensor=x, indices=[0, 1, 2], element_shape=[2], num_elements=5))
    yield stacked(raw.TensorListScatterIntoExistingList(input_handle=rows, tensor=x[:2] * 2, indices=[3, 1]))
    yield stacked(raw.TensorListConcatLists(input_a=rows, input_b=shorter, **floats))
    yield stacked(
        raw.TensorListSetItem(input_handle=rows, index=4, item=x[0], resize_if_index_out_of_bounds=True)
    )
    yield stacked(rows)  # None of the above changed it.

    blank = raw.TensorListReserve(element_shape=[width, 3], num_elements=2, **floats)
    yield stacked(blank, [-1, 3]), raw.TensorListElementShape(input_handle=blank, shape_type=tf.int32)
    yield raw.TensorListGetItem(input_handle=blank, index=1, element_shape=-1, **floats)
    yield stacked(raw.TensorListResize(input_handle=blank, size=0))
    yield raw.TensorListConcatV2(
        input_handle=blank, element_shape=[-1, 3], leading_dims=tf.zeros([0], tf.int64), **floats
    )
    gaps = raw.TensorListReserve(element_shape=[-1, 2], num_elements=3, **floats)
    gaps = raw.TensorListSetItem(input_handle=gaps, index=1, item=x)
    yield raw.TensorListConcatV2(
        input_handle=gaps, element_shape=[-1, 2], leading_dims=tf.constant([1, 3, 2], tf.int64), **floats
    )


@agrees(rounds=2)
def test_arrays_and_stacks_are_state(d):
    """Only control edges order these ops, as in graphs from before TensorFlow 1.0."""
    x = d.floats([2, 3])
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32)
    writes = [raw.TensorArrayWriteV3(handle=handle, index=i, value=x[i], flow_in=flow) for i in range(2)]
    with tf.control_dependencies(writes):
        gathered = raw.TensorArrayGatherV3(handle=handle, indices=[1, 0], flow_in=flow, dtype=tf.float32)

    stack = raw.StackV2(max_size=-1, elem_type=tf.float32, stack_name=f"stack{d.round}")
    with tf.control_dependencies([raw.StackPushV2(handle=stack, elem=x)]):
        pushed = raw.StackPushV2(handle=stack, elem=x[:1] * 2)
    with tf.control_dependencies([pushed]):
        first = raw.StackPopV2(handle=stack, elem_type=tf.float32)
    with tf.control_dependencies([first]):
        second = raw.StackPopV2(handle=stack, elem_type=tf.float32)
    yield gathered, first, second


@in_both_forms
@refuses
@versioned
def test_misuse(d, version):
    x, three = tf.ensure_shape(d.floats([3, 2]), [3, 2]), tf.ensure_shape(d.input(3, tf.int32), [])

    def array():
        return tf.TensorArray(tf.float32, 3, infer_shape=False)

    yield array().unstack(x).read(three)
    yield array().unstack(x).read(-three)
    yield array().write(three, x).stack()
    yield array().write(0, x).write(1, x).write(2, x[: three - 1]).stack()
    yield array().split(x, [1, 1, three]).concat()


@in_both_forms
@agrees(rounds=3)
@versioned
def test_the_gradient_of_a_scan(d, version):
    x = tf.transpose(d.floats([d.cycle(1, 3, 1), d.integer(2, 4)]))
    x = tf.compat.v1.placeholder_with_default(x, [None, None])
    for step in (tf.add, tf.multiply):
        yield tf.gradients(tf.scan(step, x), x)


@pytest.mark.parametrize("version", [1])
@agrees(rounds=2)
@versioned
def test_the_gradient_of_a_split_array(d, version):
    x, lengths = d.floats([6, 2]), d.input(d.cycle([1, 3, 2], [4, 0, 2]), tf.int64, fixed=[0])

    def split():
        handle, flow = raw.TensorArrayV3(size=3, dtype=tf.float32, dynamic_size=True, clear_after_read=False)
        return handle, raw.TensorArraySplitV3(handle=handle, value=x, lengths=lengths, flow_in=flow)

    handle, flow = split()
    flow = raw.TensorArrayWriteV3(handle=handle, index=3, value=d.floats([2, 2]), flow_in=flow)
    yield tf.gradients(raw.TensorArrayConcatV3(handle=handle, flow_in=flow, dtype=tf.float32)[0] ** 2, x)
    handle, flow = split()
    yield tf.gradients(raw.TensorArrayReadV3(handle=handle, index=2, flow_in=flow, dtype=tf.float32) ** 2, x)


@agrees(rounds=1)
def test_a_sum_of_lists_with_items_that_are_not_set(d):
    def partly_set(*items):
        handle = raw.TensorListReserve(element_shape=[-1], num_elements=3, element_dtype=tf.float32)
        for index, size in items:
            handle = raw.TensorListSetItem(input_handle=handle, index=index, item=d.floats([size]))
        return handle

    total = tf.add_n([partly_set((0, 1)), partly_set((1, 3)), partly_set((0, 1))])
    for index in range(3):
        yield raw.TensorListGetItem(
            input_handle=total, index=index, element_shape=[(1, 3, 2)[index]], element_dtype=tf.float32
        )

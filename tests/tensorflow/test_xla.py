"""The ops of tf2xla, which TensorFlow runs by compiling each one."""

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, run_thaw
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as ops
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2


def starts(d, rank):
    """Many of them reach outside."""
    return d.integers([rank], d.cycle(tf.int32, tf.int64), -3, 7, fixed=[0])


def of_scalars(function, dtype=tf.float32):
    return tf.function(function).get_concrete_function(*[tf.TensorSpec([], dtype)] * 2)


@agrees
def test_dynamic_slices_are_clamped(d):
    shape = d.shape(d.integer(1, 3), low=2)
    sizes = [d.integer(1, size) for size in shape]
    x, first = d.floats(shape), starts(d, len(shape))
    yield xla.dynamic_slice(x, first, tf.constant(sizes, first.dtype))
    yield xla.dynamic_update_slice(x, d.floats(sizes), first)


@agrees
def test_pad_sort_and_broadcast(d):
    x = d.floats(d.shape(2, low=3))
    low, high = ([d.integer(-1, 2) for _ in range(2)] for _ in range(2))
    yield xla.pad(x, d.floats([]), low, high, [d.integer(0, 2), d.integer(0, 1)])
    yield xla.sort(x), xla.key_value_sort(x, d.integers(x.shape.as_list()))
    yield ops.xla_broadcast_helper(x, d.floats([x.shape[0]]), [0]), xla.optimization_barrier(x, x + 1)


@agrees(rounds=4)
def test_sort_orders_signed_zeros_and_nans(d):
    keys = d.rng.permuted([[np.nan, 0.0, -np.nan, -0.0, 1, -np.inf, np.inf, -1, -2.5]] * 2, axis=1)
    dtype = d.cycle(tf.float32, tf.float64, tf.float16, tf.bfloat16)
    bits = keys.astype(dtype.as_numpy_dtype).view(f"int{8 * dtype.size}")  # A cast may drop a NaN's sign.
    x = tf.bitcast(d.input(bits), dtype)
    yield xla.sort(x), xla.key_value_sort(x, d.input([range(9)] * 2, tf.int32))


@agrees
def test_dot(d):
    b, m, k, n = d.shape(4)
    numbers = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[0, 3],
        rhs_contracting_dimensions=[3, 1],
        lhs_batch_dimensions=[2],
        rhs_batch_dimensions=[0],
    )
    yield xla.dot_general(d.floats([k, m, b, 2]), d.floats([b, 2, n, k]), numbers)
    narrow = [d.integers(shape, tf.int8, -99, 99) for shape in ([k, m, b, 2], [b, 2, n, k])]
    yield xla.dot_general(*narrow, numbers, preferred_element_type=np.int32)
    yield xla.einsum(d.floats([m, k]), d.floats([n, k]), "ab,cb->ca")


@agrees
def test_convolution(d):
    groups = d.cycle(1, 2)
    numbers = xla_data_pb2.ConvolutionDimensionNumbers(
        input_batch_dimension=0,
        input_feature_dimension=1,
        input_spatial_dimensions=[3, 2],
        kernel_output_feature_dimension=0,
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[2, 3],
        output_batch_dimension=3,
        output_feature_dimension=0,
        output_spatial_dimensions=[1, 2],
    )
    strides, spread, dilations = (d.shape(2, high=2) for _ in range(3))
    padding = d.rng.integers(-1, 3, [2, 2]).tolist()
    x, kernel = d.floats([2, 2 * groups, 9, 8]), d.weights([4, 2, 3, 2])
    yield xla.conv(x, kernel, strides, padding, spread, dilations, numbers, groups, use_v2=d.flag())


@agrees
def test_reductions(d):
    function, start = d.cycle((tf.add, 0.0), (tf.maximum, -np.inf), (tf.multiply, 1.0))
    reducer, x = of_scalars(function), d.floats([3, 7, 6])
    yield xla.reduce(x, start, [2, 0], reducer)
    window, strides, spread, dilations = ([1, *d.shape(2, high=2)] for _ in range(4))
    padding = [[0, 0], [1, 2], [0, 1]]
    yield xla.reduce_window(x, start, reducer, window, strides, spread, dilations, padding)


@agrees(rounds=2)
def test_gather(d):
    def gather(x, places, sizes, **numbers):
        return xla.gather(x, places, xla_data_pb2.GatherDimensionNumbers(**numbers), sizes)

    table, cube = d.floats([5, 4], fixed=[1]), d.floats([4, 5, 6])
    rows = {"offset_dims": [2], "collapsed_slice_dims": [0], "start_index_map": [0]}
    yield gather(table, d.integers([2, 3, 1], low=-2), [1, 4], index_vector_dim=2, **rows)
    yield gather(table, d.integers([2, 3], low=-2), [1, 3], index_vector_dim=2, **rows)
    boxes = {"offset_dims": [0, 2], "collapsed_slice_dims": [1], "start_index_map": [2, 0]}
    yield gather(cube, d.integers([2, 7], low=-2), [2, 1, 3], index_vector_dim=0, **boxes)
    batched = {"operand_batching_dims": [1], "start_indices_batching_dims": [0], "start_index_map": [0]}
    yield gather(cube, d.integers([5, 3, 1]), [2, 1, 6], offset_dims=[1, 3], index_vector_dim=2, **batched)


@pytest.mark.parametrize("combine", ["add", "maximum", "replace"])
@agrees(rounds=2)
def test_scatter_skips_windows_that_reach_outside(d, combine):
    function = of_scalars(getattr(tf, combine, lambda old, new: tf.identity(new)))
    numbers = xla_data_pb2.ScatterDimensionNumbers(
        update_window_dims=[0, 2],
        inserted_window_dims=[1],
        scatter_dims_to_operand_dims=[1, 0],
        index_vector_dim=1,
    )
    places = d.input([[0, 0], [4, 2], [2, 3], [-1, 0], [3, 1], [5, 0], [1, -1]], tf.int32)
    yield xla.scatter(d.floats([4, 5, 6]), places, d.floats([2, 7, d.cycle(6, 3)]), function, numbers)


@agrees(rounds=4)
def test_dynamic_sizes(d):
    def shorten(x, size):
        y = xla.set_dynamic_dimension_size(x, axis, xla.set_bound(size, 4))
        return y, tf.shape(y), tf.reduce_sum(y, axis), tf.reduce_max(y, axis), xla.set_bound(size, 1)

    axis, x, size = d.cycle(0, 1), d.floats([4, 4]), d.input(d.cycle(2, 0, 4, 1), tf.int32)
    compiled = tf.function(shorten, jit_compile=True)(x, size)
    yield [Twin(*pair) for pair in zip(shorten(x, size), compiled, strict=True)]


@pytest.mark.parametrize("size", [-1, 3])
def test_a_dynamic_size_cannot_grow(size):
    with tf.Graph().as_default() as graph:
        shortened = xla.set_dynamic_dimension_size(tf.range(4), 0, 2)
        y = xla.set_dynamic_dimension_size(shortened, 0, tf.compat.v1.placeholder(tf.int32, [], "size"))
    process, _ = run_thaw(graph.as_graph_def(), {"size": np.int32(size)}, [y.name])
    assert process.returncode == 2
    assert "can only be shortened" in process.stderr

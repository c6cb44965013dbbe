"""Tensors as strings, and the maps over sparse and ragged rows that pass them along."""

import pytest
import tensorflow as tf
from differential import agrees, refuses
from flow_forms import in_both_forms, versioned
from payloads import binary, row_splits, sparse

ops = tf.raw_ops


@agrees(rounds=8)
def test_dense_tensors(d):
    x = d.any(d.shape(low=0 if d.round % 4 == 3 else 1))
    yield (
        tf.io.encode_base64(tf.io.serialize_tensor(x)),
        tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype),
    )
    filled = tf.make_tensor_proto([7, 8], tf.int64, [2, 3]).SerializeToString()
    yield tf.io.parse_tensor(binary(d, filled), tf.int64)


@agrees
def test_sparse_tensors(d):
    x = tf.SparseTensor(*sparse(d, d.shape(d.integer(2, 3)), d.cycle(tf.float32, tf.string)))
    other = tf.SparseTensor(*sparse(d, d.shape(x.shape.rank), x.dtype))
    rows, both = tf.io.serialize_many_sparse(x), [tf.io.serialize_sparse(one) for one in (x, other)]
    yield tf.io.encode_base64(rows), tf.io.encode_base64(both[0])
    yield ops.DeserializeManySparse(serialized_sparse=rows, dtype=x.dtype)
    for strings in both[0], [both, both[::-1], both]:
        yield ops.DeserializeSparse(serialized_sparse=strings, dtype=x.dtype)


@in_both_forms
@agrees(rounds=2)
@versioned
def test_maps_over_rows(d, version):
    x = tf.SparseTensor(*sparse(d, [4, 5]))
    yield tf.map_fn(tf.sparse.reduce_sum, x, fn_output_signature=tf.float32)
    doubled = tf.map_fn(lambda row: row * 2.0, x)
    yield doubled.indices, doubled.values, doubled.dense_shape
    splits = row_splits(d, 4)
    ragged = tf.RaggedTensor.from_row_splits(d.floats([splits[-1]]), d.input(splits))
    sums = tf.map_fn(tf.cumsum, ragged, fn_output_signature=tf.RaggedTensorSpec([None], ragged_rank=0))
    yield sums.values, sums.row_splits


@pytest.mark.parametrize("axes", [(-2, -1), (0, 2)])
@in_both_forms
@agrees(rounds=1)
@versioned
def test_a_loop_may_compute_axes(d, version, axes):
    yield tf.norm(d.floats([2, 3, 4]), ord=2, axis=axes)


@refuses
def test_bad_strings(d):
    yield tf.io.parse_tensor(binary(d, b"\xff\xff"), tf.float32)
    yield tf.io.parse_tensor(tf.io.serialize_tensor(d.floats([2])), tf.int32)
    yield ops.DeserializeSparse(serialized_sparse=d.strings([2, 3]), dtype=tf.float32)[0]
    yield ops.DeserializeSparse(serialized_sparse=d.strings([4]), dtype=tf.float32)[0]

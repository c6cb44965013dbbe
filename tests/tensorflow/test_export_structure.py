"""Exports of what ONNX has no type for: ragged and sparse tensors, sets and complex numbers."""

import functools

import differential
import numpy as np
import pytest
import tensorflow as tf
from onnx_runner import run_export
from payloads import row_splits, sparse

agrees = functools.partial(differential.agrees, forms=("static", "unknown"))
raw = tf.raw_ops


@pytest.fixture(autouse=True)
def in_onnx_runtime(monkeypatch):
    opsets = iter([["--opset", "21"], []])
    monkeypatch.setattr(differential, "run_thaw", lambda *case: run_export(*case, next(opsets)))


def parts(x):
    return tf.nest.flatten(x, expand_composites=True)


@agrees(rounds=4)
def test_ragged_tensors(d):
    outer = row_splits(d, 4, d.cycle(3, 3, 3, 0))
    inner = row_splits(d, outer[-1])
    x = tf.RaggedTensor.from_nested_row_splits(
        d.floats([inner[-1], 2], fixed=[1]), [d.input(outer), d.input(inner)], validate=False
    )
    yield x.to_tensor(-1.0), x.to_tensor(shape=[6, 2, None, 2]), parts(x.to_sparse())
    yield parts(tf.gather(x, d.integers([5], low=0, high=3))), tf.reduce_sum(x.values, 1)
    ids = d.input(np.sort(d.rng.integers(0, 5, 7)))
    yield tf.RaggedTensor.from_value_rowids(d.floats([7]), ids, 6, validate=False).to_tensor()
    dtype = d.cycle(tf.int32, tf.float32)
    yield parts(tf.ragged.range(d.integers([6], dtype), d.integers([6], dtype), d.cycle(1, 2.5, -3, -1)))


@agrees
def test_sparse_tensors(d):
    x = tf.SparseTensor(*sparse(d, [4, 3, 2], shuffled=True))
    yield (
        parts(tf.sparse.reorder(x)),
        parts(tf.sparse.reshape(x, [-1, 8])),
        parts(tf.sparse.add(*[tf.sparse.reorder(x)] * 2)),
    )
    ids = tf.SparseTensor(*sparse(d, [5, 3], values=lambda shape: d.integers(shape, tf.int64, -1, 6)))
    yield raw.SparseFillEmptyRows(
        indices=ids.indices, values=ids.values, dense_shape=ids.dense_shape, default_value=9
    )
    yield tf.nn.safe_embedding_lookup_sparse(d.weights([7, 2]), ids, combiner=d.cycle("mean", "sqrtn"))


@agrees(rounds=4)
def test_sets(d):
    a, b = d.integers([3, 5], low=-2, high=4), d.integers([3, d.cycle(4, 4, 1, 2)], low=-2, high=4)
    yield parts(tf.sets.union(a, b)), parts(tf.sets.intersection(a, b))
    yield parts(tf.sets.difference(a, b, d.cycle(True, False))), tf.sets.size(tf.sets.union(a, b))


@agrees(rounds=4)
def test_greedy_ctc(d):
    yield raw.CTCGreedyDecoder(
        inputs=d.integers([8, 3, 4], tf.float32, 0, 3),
        sequence_length=d.integers([3], low=0, high=8),
        merge_repeated=d.cycle(True, False),
        blank_index=d.cycle(-1, -1, 0, 2),
    )


@agrees(rounds=2)
def test_every_nan_is_unique(d):
    yield tf.unique(d.awkward([40], d.cycle(tf.float32, tf.float64)))


@agrees(rounds=3)
def test_a_squeeze_that_nothing_notices(d):
    x = d.input(np.arange(4) < d.cycle(1, 3, 0), tf.float32)
    yield tf.reshape(tf.gather(d.floats([4, 2]), tf.squeeze(tf.where(x > 0))), [-1, 2])


@agrees(rounds=2)
def test_spectrograms(d):
    x, length = d.floats([2, 700]), d.cycle(128, 100)
    terms = tf.signal.stft(x, 100, 40, length)
    yield tf.abs(terms) @ tf.signal.linear_to_mel_weight_matrix(9, length // 2 + 1)
    masked = terms * tf.cast(tf.sigmoid(tf.math.real(terms)), tf.complex64)
    yield tf.signal.inverse_stft(masked, 100, 40, length), tf.signal.dct(x[:, :33]), tf.signal.idct(x[:, :16])


@agrees(rounds=4)
def test_phases_at_a_zero_imaginary_part(d):
    yield tf.math.angle(tf.signal.rfft(d.floats([12, d.cycle(8, 10, 7, 74)], fixed=[1])))
    z = tf.complex(d.input([-1, -1, 0, 0, -0.0, -0.0], tf.float32), d.input([0, -0.0] * 3, tf.float32))
    yield tf.math.angle(z), tf.math.angle(tf.math.conj(z)), tf.math.angle(-tf.exp(z))


@agrees(rounds=2)
def test_complex_numbers(d):
    dtype = d.cycle(tf.float32, tf.float64)
    a, b = (tf.complex(d.floats([4, 6], dtype), d.floats([4, 6], dtype)) for _ in range(2))
    results = [
        a * b - a / b,
        tf.exp(-a),
        tf.matmul(a, b, adjoint_b=True),
        tf.reduce_mean(a, 0),
        tf.gather(a, [3, 1]),
    ]
    results += [
        tf.pad(tf.concat([a, b[::-2]], 0), [[1, 0], [0, 2]]),
        tf.where(tf.abs(a) > 1, a, b),
        tf.tile(a, [1, 2]),
    ]
    results += [tf.signal.fft2d(a), tf.signal.ifft(tf.transpose(a))]
    yield (
        [(tf.math.real(z), tf.math.imag(z)) for z in results],
        tf.math.angle(a),
        tf.equal(a, tf.math.conj(a)),
    )
    yield tf.signal.irfft(a, [9]), tf.signal.irfft2d(a)

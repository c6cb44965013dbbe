"""Reductions, searches, gathers and scatters."""

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, refuses
from tensorflow import raw_ops as raw


def index_type(d):
    return d.cycle(tf.int32, tf.int64)


@pytest.mark.parametrize("op", ["Sum", "Prod", "Mean", "Min", "Max", "EuclideanNorm", "All", "Any"])
@agrees(rounds=20)
def test_reduce(d, op):
    shape = d.shape(low=0 if d.round % 3 == 2 else 1, high=4)
    axes = [int(axis) - d.choice(0, len(shape)) for axis in d.rng.permutation(len(shape))[: d.integer(0, 4)]]
    dtype = (
        tf.bool if op in ("All", "Any") else d.cycle(tf.float32, tf.int32, tf.float64, tf.float32, tf.int64)
    )
    x = d.awkward(shape) if dtype == tf.float32 and d.flag() else d.any(shape, dtype)
    return getattr(raw, op)(input=x, axis=tf.constant(axes, index_type(d)), keep_dims=d.flag())


@agrees(rounds=1)
def test_long_and_narrow_reductions(d):
    yield [op(input=d.floats([3, 5000], low=0), axis=1) for op in (raw.Sum, raw.Mean, raw.Max)]
    halves = d.floats([3000], tf.float16, 20, 30)  # TensorFlow's own sum of these overflows.
    yield Twin(tf.reduce_mean(halves), tf.cast(tf.reduce_mean(tf.cast(halves, tf.float32)), tf.float16))
    yield raw.Mean(input=d.integers([4, 50], tf.uint8, 100, 255), axis=1)
    yield [
        op(input=d.floats([3, 4], tf.complex64), axis=0)
        for op in (raw.Sum, raw.Prod, raw.Mean, raw.EuclideanNorm)
    ]


@agrees(rounds=8)
def test_arg_max_takes_the_first_tie(d):
    shape = d.shape(d.integer(1, 4))
    x = d.integers(shape, d.cycle(tf.float32, tf.int32, tf.uint8, tf.bool), 0, 2)
    axis = d.integer(-len(shape), len(shape) - 1)
    for given in (x, d.awkward(shape), d.awkward([*shape[:-1], 70])):
        yield [op(input=given, dimension=axis, output_type=index_type(d)) for op in (raw.ArgMax, raw.ArgMin)]


@agrees(rounds=8)
def test_scans(d):
    shape = d.shape(d.integer(1, 3), high=7)
    how = {
        "axis": d.integer(-len(shape), len(shape) - 1),
        "exclusive": d.round % 2 == 1,
        "reverse": d.round % 4 > 1,
    }
    yield [op(x=x, **how) for op in (raw.Cumsum, raw.Cumprod) for x in (d.awkward(shape), d.integers(shape))]
    yield raw.CumulativeLogsumexp(x=d.floats(shape, low=-200, high=200), **how)
    yield raw.CumulativeLogsumexp(x=d.floats(shape), **how)
    yield raw.CumulativeLogsumexp(x=d.awkward(shape), **how)


@agrees(rounds=8)
def test_top_k_puts_the_lower_index_first(d):
    shape = [*d.shape(d.integer(0, 2), low=0), d.integer(1, 30)]
    x = d.integers(shape, d.cycle(tf.float32, tf.int64), -3, 3)
    k = d.integer(0, shape[-1])
    top = raw.TopKV2(input=x, k=d.input(k, tf.int32), index_type=index_type(d))
    yield (
        top,
        raw.NthElement(input=x, n=d.input(d.integer(0, shape[-1] - 1), tf.int32), reverse=d.flag()),
    )
    yield raw.TopKV2(input=x, k=k, sorted=False), raw.TopKV2(input=d.floats([3, 99]), k=d.round, sorted=False)
    x = d.floats([3, 9])
    yield [Twin(*pair) for pair in zip(raw.ApproxTopK(input=x, k=2), raw.TopKV2(input=x, k=2), strict=True)]


@agrees
def test_in_top_k(d):
    scores = d.cycle(d.integers([30, 4], tf.float32, 0, 3), d.awkward([30, 4]))
    targets, k = d.integers([30], index_type(d), -1, 4), d.integer(0, 4)
    yield raw.InTopK(predictions=scores, targets=targets, k=k)
    yield raw.InTopKV2(predictions=scores, targets=targets, k=d.input(k, targets.dtype))


@agrees(rounds=10)
def test_search(d):
    rows = d.input(np.sort(d.rng.integers(-5, 5, [3, d.round])), d.cycle(tf.float32, tf.int64))
    values = d.integers([3, 9], rows.dtype, -6, 6)
    yield [
        op(sorted_inputs=rows, values=values, out_type=index_type(d))
        for op in (raw.LowerBound, raw.UpperBound)
    ]
    boundaries = np.sort(d.rng.integers(-6, 6, d.round) / 2).tolist()
    yield [
        raw.Bucketize(input=x, boundaries=boundaries) for x in (d.awkward([4, 9]), d.integers([9], tf.int64))
    ]


@agrees(rounds=8)
def test_sets(d):
    dtype, out = (
        d.cycle(tf.int32, tf.float32, tf.string, tf.int64),
        {"out_idx": index_type(d)},
    )
    x, y = (
        d.strings([n]) if dtype == tf.string else d.integers([n], dtype, 0, 5)
        for n in (d.integer(0, 12), d.integer(0, 3))
    )
    yield (
        raw.Unique(x=x, **out),
        raw.UniqueWithCounts(x=x, **out),
        raw.ListDiff(x=x, y=y, **out),
    )
    grid = d.integers([6, 2, 2] if d.flag() else [2, 6], low=0, high=1)
    yield (
        raw.UniqueV2(x=grid, axis=[d.integer(-1, 1)]),
        raw.UniqueWithCountsV2(x=grid, axis=[0], **out),
    )
    yield (
        raw.Where(condition=d.booleans(d.shape(d.integer(1, 4)))),
        raw.Where(condition=d.awkward(d.shape(2, low=0))),
    )
    yield raw.InvertPermutation(x=d.input(d.rng.permutation(d.round), index_type(d)))


@agrees(rounds=12)
def test_gather(d):
    shape = d.shape(d.integer(1, 4))
    x, axis = d.any(shape), d.integer(0, len(shape) - 1)
    batch = d.integer(0, axis)
    extra = d.shape(d.integer(0, 2), low=0)
    indices = d.integers([*shape[:batch], *extra], index_type(d), 0, shape[axis] - 1)
    batch_dims = -len(extra) if extra and batch and d.flag() else batch
    yield raw.GatherV2(
        params=x,
        indices=indices,
        axis=axis - d.choice(0, len(shape)),
        batch_dims=batch_dims,
    )
    yield raw.Gather(params=x, indices=d.integers(extra, low=0, high=shape[0] - 1))
    depth = d.integer(0, len(shape))
    yield raw.GatherNd(
        params=x,
        indices=d.input(d.rng.integers(0, shape[:depth], [*extra, depth]), fixed=[-1]),
    )
    anywhere = d.integers([9, 1], low=-2, high=6, fixed=[-1])
    yield raw.GatherNd(params=d.floats(shape), indices=anywhere, bad_indices_policy="IGNORE")


@agrees(rounds=9)
def test_scatter_with_repeated_indices(d):
    shape = d.shape(d.integer(1, 3))
    depth, outer = (
        d.integer(1, len(shape)),
        d.shape(d.integer(1, 2), low=0 if d.round == 4 else 1),
    )
    dtype = d.cycle(tf.float32, tf.int32, tf.float64)
    indices = d.input(d.rng.integers(0, shape[:depth], [*outer, depth]), index_type(d), fixed=[-1])
    x, updates = d.any(shape, dtype), d.any([*outer, *shape[depth:]], dtype)
    for name in ("Update", "Add", "Sub", "Min", "Max"):
        yield getattr(raw, "TensorScatter" + name)(tensor=x, indices=indices, updates=updates)
    size = tf.constant(shape, indices.dtype)
    yield raw.ScatterNd(indices=indices, updates=updates, shape=size)
    yield raw.ScatterNd(indices=indices, updates=updates > 0, shape=size)
    yield raw.ScatterNd(
        indices=indices * 2 - 1,
        updates=updates,
        shape=size,
        bad_indices_policy="IGNORE",
    )
    yield raw.ScatterNdNonAliasingAdd(input=x, indices=indices, updates=updates)
    for op in (raw.InplaceUpdate, raw.InplaceAdd, raw.InplaceSub):
        yield op(x=raw.DeepCopy(x=x), i=d.integers([2]), v=d.any([2, *shape[1:]], dtype))


@agrees(rounds=6)
def test_segments_with_gaps(d):
    dtype, rest = d.cycle(tf.float32, tf.int32, tf.float64), d.shape(d.integer(0, 2))
    ids = d.input(np.sort(d.rng.integers(0, 7, 2 * d.round)), index_type(d))
    data = d.any([2 * d.round, *rest], dtype)
    for name in ("Sum", "Prod", "Min", "Max", "Mean"):
        yield getattr(raw, "Segment" + name)(data=data, segment_ids=ids)
    ids = d.integers(d.shape(d.integer(0, 2)), index_type(d), -1, 5)
    data = d.any([*ids.shape, *rest], dtype)
    for name in ("Sum", "Prod", "Min", "Max"):
        yield getattr(raw, "UnsortedSegment" + name)(data=data, segment_ids=ids, num_segments=d.input(7))


@agrees
def test_partition_and_stitch(d):
    outer, rest = d.shape(d.integer(0, 2)), d.shape(d.integer(0, 2))
    data, partitions = d.any([*outer, *rest]), d.integers(outer, low=0, high=2)
    parts = raw.DynamicPartition(data=data, partitions=partitions, num_partitions=4)
    places = np.arange(np.prod(outer), dtype=np.int32).reshape(outer)
    indices = raw.DynamicPartition(data=places, partitions=partitions, num_partitions=4)
    yield parts, raw.ParallelDynamicStitch(indices=indices, data=parts)
    yield raw.DynamicStitch(
        indices=[[[0, 2]], 0, [1, 2]],
        data=[d.floats([*n, *rest]) for n in ([1, 2], [], [2])],
    )


@agrees(rounds=8)
def test_counting(d):
    shape = d.shape(d.cycle(1, 2), high=9)
    values, size = d.integers(shape, low=0, high=7), d.input(d.integer(1, 9), tf.int32)
    weights = d.any(shape if d.round % 4 > 1 else [0], d.choice(tf.float32, tf.int64))
    yield (
        raw.Bincount(arr=values, size=size, weights=weights),
        raw.DenseBincount(input=values, size=size, weights=weights),
    )
    yield raw.DenseBincount(input=values, size=size, weights=d.floats([0]), binary_output=True)
    # As Keras's encoders call it.
    yield tf.math.bincount(
        tf.cast(values, tf.int32), minlength=5, maxlength=5, axis=-1, binary_output=d.round % 4 > 1
    )
    for x in (
        d.integers([60], high=20),
        d.floats([60], low=-9, high=20),
        d.integers([60], tf.float32, high=20),
    ):
        value_range = d.input([d.integer(-5, 0), d.integer(1, 15)], x.dtype)
        yield raw.HistogramFixedWidth(values=x, value_range=value_range, nbins=size, dtype=index_type(d))


@refuses
def test_bad_indices(d):
    x = d.floats([2, 3])

    def ids(*values):
        return d.input(values, tf.int32, fixed=[-1])

    yield (
        raw.Sum(input=x, axis=2),
        raw.Sum(input=x, axis=[1, -1]),
        raw.ArgMax(input=d.floats([0]), dimension=0),
    )
    yield (
        raw.TopKV2(input=x, k=4)[0],
        raw.TopKV2(input=x, k=d.input(4, tf.int32), sorted=False)[0],
        raw.NthElement(input=x, n=3),
        raw.Unique(x=x)[0],
    )
    yield (
        raw.GatherV2(params=x, indices=ids(2), axis=0),
        raw.GatherV2(params=x, indices=ids(-1), axis=0),
    )
    yield (
        raw.GatherNd(params=x, indices=ids([0, 3])),
        raw.ScatterNd(indices=ids([2]), updates=[1.0], shape=[2]),
    )
    yield (
        raw.InvertPermutation(x=ids(0, 0)),
        raw.SegmentSum(data=x, segment_ids=ids(1, 0)),
    )
    yield (
        raw.SegmentSum(data=x, segment_ids=ids(-1, 0)),
        raw.SegmentSum(data=x, segment_ids=ids(0)),
    )
    yield raw.UnsortedSegmentSum(data=x, segment_ids=ids(0, 2), num_segments=2)
    yield raw.DynamicPartition(data=x, partitions=ids(0, 2), num_partitions=2)[0]
    yield raw.Bincount(arr=ids(-1), size=2, weights=d.floats([0]))
    yield raw.Bincount(arr=ids(1), size=2, weights=d.floats([2]))
    yield raw.HistogramFixedWidth(values=x, value_range=d.input([1, 0], tf.float32), nbins=2)

import numpy as np
import tensorflow as tf
from differential import agrees, refuses
from payloads import row_splits, sparse

ops = tf.raw_ops


def named(prefix, parts):
    return {prefix + name: part for name, part in zip(("indices", "values", "shape"), parts, strict=True)}


def dense_shape(d, rank=None):
    return d.shape(rank or d.integer(1, 3), high=4)


@agrees
def test_to_dense(d):
    dtype = d.cycle(tf.float32, tf.string, tf.int64, tf.bool)
    indices, values, shape = sparse(d, dense_shape(d), dtype, shuffled=d.round == 2)
    for entries in (values, d.any([], dtype)):
        yield ops.SparseToDense(
            sparse_indices=indices,
            output_shape=shape,
            sparse_values=entries,
            default_value=d.any([], dtype),
            validate_indices=d.round != 2,
        )
    for positions in (2, [0, 3]):
        yield ops.SparseToDense(
            sparse_indices=d.input(positions, tf.int32),
            output_shape=[4],
            sparse_values=1.5,
            default_value=0.0,
        )


@agrees
def test_structure(d):
    sizes = [d.integer(2, 5), 4, 3]
    indices, values, shape = parts = sparse(
        d, sizes, d.cycle(tf.float32, tf.string, tf.int64), shuffled=d.flag()
    )
    new_shape = d.input(d.cycle([-1], [-1, 6], [2, sizes[0], -1, 2], sizes), tf.int64)
    yield ops.SparseReshape(input_indices=indices, input_shape=shape, new_shape=new_shape)
    yield ops.SparseReorder(**named("input_", parts))
    start, size = d.integers([3], tf.int64, 0, 3), d.integers([3], tf.int64, 1, 4)
    yield ops.SparseSlice(**named("", parts), start=start, size=size)
    yield ops.SparseSplit(split_dim=d.cycle(1, -1), num_split=3, **named("", parts))
    indices, values, shape = sparse(d, [7, 2], values.dtype, shuffled=d.flag())
    yield ops.SparseFillEmptyRows(
        indices=indices, values=values, dense_shape=shape, default_value=d.any([], values.dtype)
    )


@agrees
def test_concat(d):
    axis = d.cycle(0, 1, -1)
    shapes = np.full([3, 3], 2)
    shapes[:, axis] = d.shape(3)
    indices, values, sizes = zip(*(sparse(d, shape, tf.string) for shape in shapes), strict=True)
    yield ops.SparseConcat(indices=indices, values=values, shapes=sizes, concat_dim=axis)


@agrees
def test_segments(d):
    count = d.cycle(7, 1, 12, 5, 9, 0)
    operands = {"data": d.floats([5, *d.shape(d.integer(0, 2))], d.cycle(tf.float32, tf.float64, tf.float16))}
    operands["indices"] = d.integers([count], d.choice(tf.int32, tf.int64), 0, 4)
    operands["segment_ids"] = d.input(np.sort(d.rng.integers(0, 6, count)), d.choice(tf.int32, tf.int64))
    for name in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
        yield (
            getattr(ops, name)(**operands),
            getattr(ops, name + "WithNumSegments")(num_segments=8, **operands),
        )


@agrees
def test_with_dense(d):
    adjoint_a, adjoint_b = d.flag(), d.flag()
    dtype = d.cycle(tf.float32, tf.complex64, tf.float64)
    a = sparse(d, [4, 3] if adjoint_a else [3, 4], dtype, shuffled=True)
    b = d.floats([2, 4] if adjoint_b else [4, 2], dtype)
    yield ops.SparseTensorDenseMatMul(**named("a_", a), b=b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    x = sparse(d, [2, 3, 4])
    yield ops.SparseTensorDenseAdd(**named("a_", x), b=d.floats([2, 3, 4]))
    for op in (ops.SparseDenseCwiseAdd, ops.SparseDenseCwiseMul, ops.SparseDenseCwiseDiv):
        yield op(**named("sp_", x), dense=d.floats(d.cycle([2, 3, 4], [3, 1], [4], [1, 1, 1])))


@agrees
def test_arithmetic(d):
    shape = dense_shape(d, d.cycle(2, 3))
    a, b = sparse(d, shape), sparse(d, shape)
    both = named("a_", a) | named("b_", b)
    yield ops.SparseAdd(**both, thresh=d.cycle(0.0, 1.0))
    yield ops.SparseSparseMaximum(**both), ops.SparseSparseMinimum(**both)
    yield ops.SparseSoftmax(**named("sp_", a))
    axes, keep = d.cycle([0], [-1], [1, 0]), d.flag()
    for op in (
        ops.SparseReduceSum,
        ops.SparseReduceMax,
        ops.SparseReduceSumSparse,
        ops.SparseReduceMaxSparse,
    ):
        if len(axes) < len(shape) or keep or op in (ops.SparseReduceSum, ops.SparseReduceMax):
            yield op(**named("input_", a), reduction_axes=axes, keep_dims=keep)


@agrees(rounds=5)
def test_counts(d):
    def bins(shape):
        return d.integers(shape, tf.int64, 0, 6)

    def weights(values):
        return d.floats(d.feeds[values.op.name].shape if d.round == 1 else [0])

    binary = d.round == 2
    limits = {"binary_output": binary, **d.cycle({}, {"maxlength": 4}, {"minlength": 9})}
    indices, values, shape = sparse(d, d.cycle([4, 5], [4, 5], [9]), values=bins)
    x = {"indices": indices, "values": values, "dense_shape": shape, "weights": weights(values)}
    yield (
        ops.SparseBincount(**x, size=np.int64(5), binary_output=binary),
        ops.SparseCountSparseOutput(**x, **limits),
    )
    splits = row_splits(d, 4, 5)
    values = bins([splits[-1]])
    x = {"splits": d.input(splits), "values": values, "weights": weights(values)}
    yield (
        ops.RaggedBincount(**x, size=np.int64(5), binary_output=binary),
        ops.RaggedCountSparseOutput(**x, **limits),
    )
    values = bins(d.cycle([3, 4], [6]))
    yield ops.DenseCountSparseOutput(values=values, weights=weights(values), **limits)


@agrees
def test_sets(d):
    def members(shape):
        return d.strings(shape) if d.round % 3 == 2 else d.integers(shape, tf.int32, -2, 3)

    operation = {"set_operation": d.cycle("a-b", "b-a", "intersection", "union")}
    a, b = (sparse(d, [2, 3, width], values=members) for width in (4, 5))
    dense = members([2, 3, 3])
    yield ops.DenseToDenseSetOperation(set1=dense, set2=members([2, 3, 2]), **operation)
    yield ops.DenseToSparseSetOperation(set1=dense, **named("set2_", b), **operation)
    yield ops.SparseToSparseSetOperation(**named("set1_", a), **named("set2_", b), **operation)
    yield ops.SetSize(**named("set_", a))
    yield ops.EditDistance(**named("hypothesis_", a), **named("truth_", b), normalize=d.flag())


@agrees
def test_crosses(d):
    a, b = sparse(d, [4, 3], tf.string), sparse(d, [4, 4], tf.int64)
    dense = [d.strings([4, 2]), d.integers([4, 1], tf.int64)]
    columns = dict(zip(("indices", "values", "shapes"), zip(a, b, strict=True), strict=True))
    hashing = {"num_buckets": d.cycle(0, 1000), "hash_key": d.choice(956888297470, 3)}
    yield ops.SparseCross(
        **columns,
        dense_inputs=dense,
        hashed_output=True,
        out_type=tf.int64,
        internal_type=tf.int64,
        **hashing,
    )
    words = {key: parts[:1] for key, parts in columns.items()}
    yield ops.SparseCross(
        **words,
        dense_inputs=dense[:1],
        hashed_output=False,
        out_type=tf.string,
        internal_type=tf.string,
        **hashing,
    )
    yield ops.SparseCrossV2(**columns, dense_inputs=dense, sep="+")
    strong = d.round % 3 == 1
    yield ops.SparseCrossHashed(
        **columns,
        dense_inputs=dense[: 1 if strong else 2],
        num_buckets=hashing["num_buckets"],
        strong_hash=strong,
        salt=[7, 11],
    )
    splits = row_splits(d, 4)
    inputs = [
        dense[1],
        tf.RaggedTensor.from_row_splits(d.strings([splits[-1]]), d.input(splits), validate=False),
        tf.SparseTensor(*b),
    ]
    for crossed in (tf.ragged.cross(inputs), tf.ragged.cross_hashed(inputs, **hashing)):
        yield crossed.values, crossed.row_splits


@agrees
def test_ragged(d):
    outer = row_splits(d, d.cycle(4, 1, 3, 5, 2, 0))
    inner = row_splits(d, outer[-1])
    item = d.cycle([], [2], [2, 3])
    dtype = d.cycle(tf.float32, tf.string)
    values, nested = d.any([inner[-1], *item], dtype), [d.input(outer), d.input(inner)]
    yield ops.RaggedTensorToSparse(rt_nested_splits=nested, rt_dense_values=values)
    rows = [
        np.int64(len(outer) - 1),
        *(d.input(np.repeat(np.arange(len(s) - 1), np.diff(s))) for s in (outer, inner)),
    ]
    for shape in (-1, [3, -1, 2, *item], [-1, 4, 1] + [-1] * len(item)):
        for partitions, kinds in (
            (nested, ["ROW_SPLITS"] * 2),
            (rows, ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * 2),
        ):
            yield ops.RaggedTensorToTensor(
                shape=np.int64(shape),
                values=values,
                default_value=d.any(d.choice([], item), dtype),
                row_partition_tensors=partitions,
                row_partition_types=kinds,
            )
    for shape in ([5], [2, 3], []) if len(outer) > 1 else ():
        chosen = d.integers(shape, tf.int32, 0, len(outer) - 2)
        yield ops.RaggedGather(
            params_nested_splits=nested,
            params_dense_values=values,
            indices=chosen,
            OUTPUT_RAGGED_RANK=1 + len(shape),
        )
    yield ops.RaggedFillEmptyRows(
        value_rowids=rows[1], values=d.floats([outer[-1]]), nrows=6, default_value=9.0
    )


@agrees
def test_ragged_range(d):
    dtype = d.cycle(tf.int32, tf.float32, tf.int64, tf.float64)
    steps = d.input(d.choice(2, -3, [1, -1, 4]), dtype)
    yield ops.RaggedRange(
        starts=d.any(d.choice([], [3]), dtype),
        limits=d.integers([3], dtype),
        deltas=steps,
        Tsplits=d.choice(tf.int32, tf.int64),
    )
    yield ops.RaggedRange(starts=0.0, limits=d.input(1, tf.float32), deltas=0.1)


@refuses
def test_bad_structure(d):
    def ints(values):
        return d.input(values, tf.int64)

    for indices in ([[0, 5]], [[-1, 0]], [[1, 0], [0, 0]], [[1, 1], [1, 1]]):
        yield ops.SparseToDense(
            sparse_indices=ints(indices), output_shape=np.int64([2, 2]), sparse_values=1.0, default_value=0.0
        )
    for shape in ([4], [-1, -1], [-1, 4], [0, -1]):
        yield ops.SparseReshape(
            input_indices=ints([[0, 1]]), input_shape=ints([2, 3]), new_shape=ints(shape)
        )[0]
    yield ops.SparseFillEmptyRows(
        indices=ints([[3, 0]]), values=[1.0], dense_shape=ints([2, 1]), default_value=0.0
    )[0]
    for indices, ids in (([0, 9], [0, 1]), ([0, 1], [1, 0]), ([0, 1], [-1, 0]), ([0], [0, 0])):
        yield ops.SparseSegmentSum(data=d.floats([3, 2]), indices=ints(indices), segment_ids=ints(ids))
    yield ops.RaggedRange(starts=ints([0]), limits=ints([3]), deltas=ints([0]))[1]
    yield ops.RaggedTensorToSparse(rt_nested_splits=[ints([0, 5])], rt_dense_values=d.floats([2]))[0]
    yield ops.RaggedGather(
        params_nested_splits=[ints([0, 2])],
        params_dense_values=d.floats([2]),
        indices=ints([1]),
        OUTPUT_RAGGED_RANK=1,
    )[1]

"""Shapes, slices, joins, padding and diagonals."""

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, refuses
from tensorflow import raw_ops as raw


def some_shape(d, least_rank=1):
    """Every fourth one may be empty."""
    return d.shape(d.integer(least_rank, 4), low=0 if d.round % 4 == 3 else 1)


def axis_of(d, rank):
    return d.integer(-rank, rank - 1)


def maybe_fed(d, values):
    """Integers that are constant in some rounds and data in others."""
    dtype = d.cycle(tf.int32, tf.int32, tf.int64)
    values = np.asarray(values, dtype.as_numpy_dtype)
    return d.input(values, fixed=range(values.ndim)) if d.round % 2 else tf.constant(values)


@agrees(rounds=8)
def test_shapes(d):
    shape = some_shape(d, 0)
    x = d.any(shape)
    out_type = d.cycle(tf.int32, tf.int64)
    yield (
        raw.Shape(input=x, out_type=out_type),
        raw.Size(input=x, out_type=out_type),
        raw.Rank(input=x),
    )
    yield (
        raw.ShapeN(input=[x, d.any(dtype=x.dtype)]),
        raw.ZerosLike(x=x),
        raw.OnesLike(x=d.floats(shape)),
    )
    yield (
        raw.Reshape(tensor=x, shape=maybe_fed(d, shape[::-1])),
        raw.Reshape(tensor=x, shape=[1, -1]),
    )
    axis = axis_of(d, len(shape) + 1)
    expanded = raw.ExpandDims(input=x, axis=axis)
    yield expanded, raw.Squeeze(input=expanded, axis=[axis])
    yield raw.Squeeze(input=d.any([1, 3, 1, 2], None) if d.flag() else d.floats([1, 1]), axis=[0])
    yield raw.Squeeze(input=d.floats([1, 3, 1, 2], fixed=range(4)))
    order = d.rng.permutation(len(shape)).astype(np.int32)
    yield (
        raw.Transpose(x=x, perm=order),
        raw.ConjugateTranspose(x=d.floats(shape, tf.complex64), perm=order),
    )
    yield raw.BroadcastTo(input=d.any([d.choice(n, 1) for n in shape[1:]]), shape=maybe_fed(d, shape))
    yield raw.Fill(dims=maybe_fed(d, shape), value=d.any([]))
    yield raw.Empty(shape=tf.constant(shape, tf.int32), dtype=tf.float32, init=True)


@pytest.mark.parametrize("count", [0, 1, 3])
@agrees(rounds=1)
def test_squeeze_of_a_size_that_depends_on_data(d, count):
    return tf.squeeze(tf.where(d.input(np.arange(5.0)) < count))


@agrees(rounds=1)
def test_squeeze_inside_a_loop(d):
    x = d.input(np.arange(9.0))

    def step(i, total):
        return i + 1, total + tf.reduce_sum(tf.gather(x, tf.squeeze(tf.where(x < i))))

    return tf.while_loop(lambda i, _: i < 6, step, [tf.constant(2, tf.float64), tf.constant(0, tf.float64)])


@agrees
def test_shape_arithmetic(d):
    a, b = (
        maybe_fed(d, [d.choice(2, 1), 1, 3, 1]),
        maybe_fed(d, [d.choice(4, 1), d.choice(3, 1), 1]),
    )
    yield (
        raw.BroadcastArgs(s0=a, s1=b),
        raw.BroadcastGradientArgs(s0=a, s1=b),
        raw.BroadcastGradientArgs(s0=a, s1=a),
    )
    yield raw.ConcatOffset(concat_dim=1, shape=[d.input([2, n, 3], tf.int32, [0]) for n in (1, 4, 2)])
    yield raw.UnravelIndex(
        indices=d.integers(d.cycle([], [5]), low=0, high=23),
        dims=d.input([2, 3, 4], tf.int32),
    )
    formats = dict(
        zip(
            ["src_format", "dst_format"],
            d.cycle(["NHWC", "NCHW"], ["NCHW", "WCNH"]),
            strict=True,
        )
    )
    yield raw.DataFormatDimMap(x=d.integers([6], low=-4, high=3), **formats)
    yield raw.DataFormatVecPermute(x=d.integers(d.cycle([4], [4, 2], [2]), fixed=[0]), **formats)


@agrees(rounds=12)
def test_sequences(d):
    start, step = d.integer(-5, 5), d.choice(1, 2, 3, -1, -3)
    limit = start + int(np.sign(step)) * d.integer(0, 11)
    yield raw.Range(start=maybe_fed(d, start), limit=maybe_fed(d, limit), delta=maybe_fed(d, step))
    dtype = d.cycle(tf.float32, tf.float64)
    for unit in (0.1, 0.3, 0.7):
        start_, limit_, step_ = (d.input(n * unit, dtype) for n in (start, limit, step))
        yield raw.Range(start=start_, limit=limit_, delta=step_)
    yield raw.LinSpace(start=d.floats([]), stop=d.floats([]), num=maybe_fed(d, d.cycle(1, 2, 7)))


@agrees
def test_one_hot_of_any_index(d):
    shape = d.shape(d.integer(0, 3))
    on, off = d.cycle((1.0, 0.0), (np.inf, np.nan), ("on", "off"), (True, False))
    indices = d.integers(shape, d.cycle(tf.int32, tf.int64, tf.uint8), -2, 5)
    depth = d.input(d.integer(0, 4), tf.int32)
    return raw.OneHot(
        indices=indices,
        depth=depth,
        on_value=on,
        off_value=off,
        axis=d.integer(-1, len(shape)),
    )


@agrees(rounds=8)
def test_join_and_split(d):
    shape = some_shape(d)
    axis, dtype = axis_of(d, len(shape)), d.any([]).dtype
    sizes = d.shape(d.integer(2, 4), low=0)
    parts = [d.any([n if i == axis % len(shape) else m for i, m in enumerate(shape)], dtype) for n in sizes]
    joined = raw.ConcatV2(values=parts, axis=axis)
    yield joined, raw.Concat(concat_dim=axis, values=parts)
    if d.flag():
        sizes[d.integer(0, len(sizes) - 1)] = -1
    yield raw.SplitV(value=joined, size_splits=maybe_fed(d, sizes), axis=axis, num_split=len(sizes))
    yield raw.Split(axis=axis, value=tf.concat([joined] * 3, axis), num_split=3)
    stacked = raw.Pack(values=[d.any(shape, dtype) for _ in range(d.integer(1, 3))], axis=axis)
    yield stacked, raw.Unpack(value=stacked, num=stacked.shape[axis], axis=axis)


def strided_slice(d, shape):
    """The inputs and masks of a slice with ranges, single indices, new axes and perhaps an ellipsis."""
    named = d.integer(1, len(shape))
    ellipsis = d.integer(0, named) if d.flag() else None
    sizes = (
        shape[:named]
        if ellipsis is None
        else [*shape[:ellipsis], ..., *shape[len(shape) - named + ellipsis :]]
    )
    for _ in range(d.integer(0, 2)):
        sizes.insert(d.integer(0, len(sizes)), None)
    masks = dict.fromkeys(
        [
            "begin_mask",
            "end_mask",
            "ellipsis_mask",
            "new_axis_mask",
            "shrink_axis_mask",
        ],
        0,
    )
    entries = []
    for i, size in enumerate(sizes):
        if size is None or size is ...:
            masks["new_axis_mask" if size is None else "ellipsis_mask"] |= 1 << i
            entries.append([0, 0, 1])
        elif size > 0 and d.integer(0, 3) == 0:
            masks["shrink_axis_mask"] |= 1 << i
            position = d.integer(-size, size - 1)
            entries.append([position, position + 1, 1])
        else:
            masks["begin_mask"] |= d.flag() << i
            masks["end_mask"] |= d.flag() << i
            entries.append([d.integer(-7, 7), d.integer(-7, 7), d.choice(1, 1, 2, 3, -1, -2)])
    begin, end, strides = np.transpose(entries)
    begin, end = maybe_fed(d, begin), maybe_fed(d, end)
    return {
        "begin": begin,
        "end": end,
        "strides": tf.constant(strides, begin.dtype),
        **masks,
    }


@agrees(rounds=60)
def test_strided_slice(d):
    shape = some_shape(d)
    x, spec = d.floats(shape), strided_slice(d, shape)
    part = raw.StridedSlice(input=x, **spec)
    yield (
        part,
        raw.StridedSliceGrad(shape=tf.constant(shape, spec["end"].dtype), dy=part, **spec),
    )
    yield raw.TensorStridedSliceUpdate(input=x, value=d.cycle(-part, 7.0), **spec)


@agrees(rounds=1)
def test_slices_that_others_got_wrong(d):
    x = d.floats([12, 3])
    return (
        x[..., None, None],
        x[:-1, :-1],
        x[9::-1],
        x[-1],
        x[None, ..., -1],
        x[: 2**31 - 1],
        d.strings([3])[::-1],
    )


@agrees(rounds=8)
def test_slice_and_tile(d):
    shape = some_shape(d, 0)
    x = d.any(shape)
    begin = [d.integer(0, n) for n in shape]
    size = [d.choice(-1, d.integer(0, n - b)) for n, b in zip(shape, begin, strict=True)]
    yield raw.Slice(input=x, begin=maybe_fed(d, begin), size=maybe_fed(d, size))
    yield raw.Tile(input=x, multiples=maybe_fed(d, [d.choice(1, 1, 2, 3, 0) for _ in shape]))


@agrees(rounds=8)
def test_pad(d):
    shape = d.shape(d.integer(1, 4), low=3)
    x, paddings = d.any(shape), maybe_fed(d, d.rng.integers(0, 3, [len(shape), 2]))
    yield (
        raw.Pad(input=x, paddings=paddings),
        raw.PadV2(input=x, paddings=paddings, constant_values=d.any([], x.dtype)),
    )
    for mode in ("REFLECT", "SYMMETRIC"):
        padded = raw.MirrorPad(input=d.floats(shape), paddings=paddings, mode=mode)
        yield padded, raw.MirrorPadGrad(input=padded, paddings=paddings, mode=mode)


@agrees(rounds=8)
def test_reorder(d):
    shape = some_shape(d, 2)
    x, rank = d.any(shape), len(shape)
    flags = [d.flag() for _ in shape]
    yield raw.Reverse(tensor=d.floats(d.shape(rank)), dims=flags)
    yield raw.ReverseV2(
        tensor=x,
        axis=tf.constant([i - d.choice(0, rank) for i in range(rank) if flags[i]], tf.int32),
    )
    yield raw.Roll(
        input=x,
        shift=maybe_fed(d, d.rng.integers(-9, 9, 3)),
        axis=[axis_of(d, rank) for _ in range(3)],
    )
    yield raw.Roll(input=x, shift=-1, axis=0)
    batch, time = (int(axis) for axis in d.rng.permutation(rank)[:2])
    shape = d.shape(rank)
    lengths = d.integers([shape[batch]], d.cycle(tf.int32, tf.int64), 0, shape[time])
    yield raw.ReverseSequence(input=d.any(shape), seq_lengths=lengths, seq_dim=time, batch_dim=batch)


@agrees
def test_blocks(d):
    block = d.shape(d.integer(1, 3), high=3)
    spatial = d.shape(len(block))
    before = d.shape(len(block), 0, 2)
    paddings = maybe_fed(d, [[p, -(n + p) % b] for n, p, b in zip(spatial, before, block, strict=True)])
    tiles = raw.SpaceToBatchND(
        input=d.floats([2, *spatial, *d.shape(d.integer(0, 1))]),
        block_shape=block,
        paddings=paddings,
    )
    yield tiles, raw.BatchToSpaceND(input=tiles, block_shape=block, crops=paddings)
    size = d.integer(2, 3)
    x = d.floats([2, 2 * size, 3 * size, d.integer(1, 3)])
    tiles = raw.SpaceToBatch(input=x, paddings=[[1, size - 1], [0, 0]], block_size=size)
    yield tiles, raw.BatchToSpace(input=tiles, crops=[[0, 1], [2, 0]], block_size=size)
    deep = raw.SpaceToDepth(input=x, block_size=size)
    yield deep, raw.DepthToSpace(input=deep, block_size=size)
    for op, given, result in [(raw.SpaceToDepth, x, deep), (raw.DepthToSpace, deep, x)]:
        planar = op(input=tf.transpose(given, [0, 3, 1, 2]), block_size=size, data_format="NCHW")
        yield Twin(planar, tf.transpose(result, [0, 3, 1, 2]))


@agrees(rounds=24)
def test_diagonals(d):
    rows, columns = d.shape(2)
    x = d.floats([*d.shape(d.integer(0, 2), high=2), rows, columns])
    k = (
        sorted(d.integer(1 - rows, columns - 1) for _ in range(2))
        if d.flag()
        else d.integer(1 - rows, columns - 1)
    )
    align = {"align": d.cycle("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")}
    for version, attributes in [("V2", {}), ("V3", align)]:
        band = getattr(raw, "MatrixDiagPart" + version)(input=x, k=k, padding_value=9.0, **attributes)
        yield (
            band,
            getattr(raw, "MatrixSetDiag" + version)(input=x, diagonal=-band, k=k, **attributes),
        )
        sizes = d.cycle((rows, columns), (-1, -1), (rows, -1))
        yield getattr(raw, "MatrixDiag" + version)(
            diagonal=band,
            k=k,
            num_rows=sizes[0],
            num_cols=sizes[1],
            padding_value=7.0,
            **attributes,
        )
    main = raw.MatrixDiagPart(input=x)
    yield (
        main,
        raw.MatrixDiag(diagonal=main),
        raw.MatrixSetDiag(input=x, diagonal=-main),
    )
    yield raw.Diag(diagonal=main), raw.DiagPart(input=raw.Diag(diagonal=main) + 1)
    lower, upper = (
        maybe_fed(d, d.integer(-1, rows)),
        maybe_fed(d, d.integer(-1, columns)),
    )
    yield raw.MatrixBandPart(input=d.awkward(x.shape), num_lower=lower, num_upper=upper)


@refuses
def test_bad_shapes(d):
    x = d.floats([2, 3])
    yield (
        raw.Reshape(tensor=x, shape=[4, -1]),
        raw.Squeeze(input=x, axis=[0]),
        raw.ExpandDims(input=x, axis=3),
    )
    yield raw.Transpose(x=x, perm=[0, 0]), raw.BroadcastTo(input=x, shape=[2, 4])
    yield raw.Fill(dims=d.input([2, -1], tf.int32, [0]), value=1.0)
    yield (
        raw.Range(start=3, limit=1, delta=d.input(1, tf.int32)),
        raw.Range(start=1, limit=3, delta=d.input(0, tf.int32)),
    )
    yield (
        raw.ConcatV2(values=[x, d.floats([3, 3])], axis=1),
        raw.Pack(values=[x, d.floats([1, 3])]),
    )
    yield raw.Unpack(value=x, num=1), raw.Split(axis=1, value=x, num_split=2)[0]
    yield raw.SplitV(value=x, size_splits=d.input([1, 1], tf.int32, [0]), axis=1, num_split=2)[0]
    yield raw.Slice(input=x, begin=[1, 0], size=[2, 1]), x[2], x[:, -4], x[0, 0, 0]
    yield raw.Tile(input=x, multiples=d.input([1, -1], tf.int32, [0]))
    yield raw.MirrorPad(input=x, paddings=[[2, 0], [0, 0]], mode="REFLECT")
    yield raw.Pad(input=x, paddings=d.input([[-1, 0], [0, 0]], tf.int32, [0, 1]))
    yield (
        raw.ReverseV2(tensor=x, axis=[1, -1]),
        raw.ReverseSequence(input=x, seq_lengths=[4, 0], seq_dim=1),
    )
    yield raw.SpaceToDepth(input=d.floats([1, 3, 2, 1]), block_size=2)
    yield (
        raw.MatrixDiagPartV3(input=x, k=3, padding_value=0.0),
        raw.MatrixSetDiag(input=x, diagonal=d.floats([3])),
    )

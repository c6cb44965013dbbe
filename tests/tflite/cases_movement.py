"""Ops that make shapes and tensors, or place elements."""

import numpy as np
from cases import add, cases
from lite import Op, fed, ints, like, options, result, stored

FLOAT = "float32"
SHAPE = (2, 4, 6, 8)

# The op, its inputs after the first, its options, and how many results it has.
MOVES = {
    "reshape": ("RESHAPE", [[4, -1, 3]], None, 1),
    "reshape_by_options": ("RESHAPE", [], options("Reshape", newShape=[-1, 8]), 1),
    "expand_dims": ("EXPAND_DIMS", [[-2]], None, 1),
    "transpose": ("TRANSPOSE", [[2, 0, -1, 1]], None, 1),
    "broadcast": ("BROADCAST_TO", [[3, *SHAPE]], None, 1),
    "tile": ("TILE", [[2, 1, 3, 1]], None, 1),
    "slice": ("SLICE", [[0, 1, 2, 3], [-1, 2, -1, 1]], None, 1),
    "strided_slice": (
        "STRIDED_SLICE",
        [[1, -1, 0, 1], [2, 0, 0, 99], [1, -2, 1, 3]],
        options("StridedSlice", shrinkAxisMask=1, endMask=4),
        1,
    ),
    "ellipsis": (
        "STRIDED_SLICE",
        [[0, 0, 2], [0, 0, 5], [1, 1, 1]],
        options("StridedSlice", ellipsisMask=1, newAxisMask=2),
        1,
    ),
    "slice_by_offset": (
        "STRIDED_SLICE",
        [[1, 1, 2, 3], [1, 2, 2, 4], [1, 1, 1, 1]],
        options("StridedSlice", offset=True),
        1,
    ),
    "split_v": ("SPLIT_V", [[1, -1, 2], 2], options("SplitV", numSplits=3), 3),
    "unpack": ("UNPACK", [], options("Unpack", num=4, axis=1), 4),
    "pad": ("PAD", [[[0, 1], [2, 0], [1, 1], [0, 0]]], None, 1),
    "reflect": ("MIRROR_PAD", [[[0, 0], [3, 1], [1, 2], [0, 0]]], options("MirrorPad", mode=0), 1),
    "symmetric": ("MIRROR_PAD", [[[0, 0], [4, 1], [1, 2], [0, 0]]], options("MirrorPad", mode=1), 1),
    "reverse": ("REVERSE_V2", [[2]], None, 1),
    "space_to_depth": ("SPACE_TO_DEPTH", [], options("SpaceToDepth", blockSize=2), 1),
    "depth_to_space": ("DEPTH_TO_SPACE", [], options("DepthToSpace", blockSize=2), 1),
    "space_to_batch": ("SPACE_TO_BATCH_ND", [[3, 2], [[1, 1], [0, 2]]], None, 1),
    "batch_to_space": ("BATCH_TO_SPACE_ND", [[1, 2], [[0, 1], [2, 1]]], None, 1),
    "gather": ("GATHER", [[[5, 0], [1, 1]]], options("Gather", axis=-2), 1),
    "gather_by_batch": ("GATHER", [[[3, 0], [1, 1]]], options("Gather", axis=1, batchDims=1), 1),
    "gather_nd": ("GATHER_ND", [[[1, 3], [0, 0], [1, 2]]], None, 1),
}


def mover(op, operands, settings, count, dtype):
    def make(draw):
        x = draw.tensor(dtype, *SHAPE)
        return Op(op, [x, *map(ints, operands)], [like(x) for _ in range(count)], settings)

    return make


for name, move in MOVES.items():
    for dtype in (FLOAT, "int8", "uint8"):
        add(f"{name}-{dtype}", mover(*move, dtype))


def alike(draw, dtype, *shapes):
    """Tensors that share one grid."""
    tensors = [draw.tensor(dtype, *shape) for shape in shapes]
    for tensor in tensors:
        tensor.scale, tensor.zero = tensors[0].scale, tensors[0].zero
    return tensors


@cases(op=["SHAPE", "RANK"], dtype=[FLOAT, "int8"])
def describe(draw, op, dtype):
    return Op(
        op,
        [draw.tensor(dtype, 3, 4)],
        [result("int32")],
        options("Shape", outType=2) if op == "SHAPE" else None,
    )


@cases()
def computed_shape(draw):
    x, shape, reversed_shape = draw.tensor(FLOAT, 3, 4), result("int32"), result("int32")
    measure = [
        Op("SHAPE", [x], [shape], options("Shape", outType=2)),
        Op("REVERSE_V2", [shape, ints([0])], [reversed_shape]),
    ]
    return [*measure, Op("RESHAPE", [x, reversed_shape], [result()])]


@cases(axes=[[], [-2]], dtype=[FLOAT, "int8"])
def squeeze(draw, axes, dtype):
    x = draw.tensor(dtype, 1, 3, 1, 2)
    return Op("SQUEEZE", [x], [like(x)], options("Squeeze", squeezeDims=axes))


@cases(dtype=[FLOAT, "int8"])
def split(draw, dtype):
    x = draw.tensor(dtype, 3, 6)
    return Op("SPLIT", [ints(-1), x], [like(x), like(x)], options("Split", numSplits=2))


@cases(op=["PACK", "CONCATENATION"], dtype=[FLOAT, "int8"], axis=[0, -1])
def join(draw, op, dtype, axis):
    parts = alike(draw, dtype, (3, 2), (3, 2))
    settings = (
        options("Pack", valuesCount=2, axis=axis) if op == "PACK" else options("Concatenation", axis=axis)
    )
    return Op(op, parts, [like(parts[0])], settings)


@cases()
def join_other_grids(draw):
    parts = [draw.tensor("uint8", 300, 2), draw.tensor("uint8", 300, 3, span=9)]
    return Op("CONCATENATION", parts, [draw.result("uint8")], options("Concatenation", axis=1))


@cases(dtype=[FLOAT, "int8"])
def pad_with_value(draw, dtype):
    x, fill = alike(draw, dtype, (3, 2), ())
    return Op("PADV2", [x, ints([[1, 0], [2, 2]]), fill], [like(x)])


@cases(dtype=[FLOAT, "int8"], start=[(1, 0), (-3, 9)])
def update_slice(draw, dtype, start):
    x, update = alike(draw, dtype, (4, 5), (2, 3))
    return Op("DYNAMIC_UPDATE_SLICE", [x, update, fed(np.int32(start))], [like(x)])


@cases(dtype=[FLOAT, "uint8"])
def reverse_sequence(draw, dtype):
    x = draw.tensor(dtype, 3, 5, 2)
    return Op(
        "REVERSE_SEQUENCE", [x, fed(np.int32([5, 1, 3]))], [like(x)], options("ReverseSequence", seqDim=1)
    )


@cases(dtype=[FLOAT, "int8"])
def fill(draw, dtype):
    value = draw.tensor(dtype)
    return Op("FILL", [fed(np.int32([2, 3])), value], [like(value)])


@cases()
def zeros_like(draw):
    return Op("ZEROS_LIKE", [draw.tensor(FLOAT, 2, 3)], [result()])


@cases(bounds=[(2, 11, 3), (1.5, -2.0, -0.75)])
def count(draw, bounds):
    dtype = FLOAT if isinstance(bounds[0], float) else "int32"
    return Op("RANGE", [fed(np.array(bound, dtype)) for bound in bounds], [result(dtype)])


@cases()
def broadcast_args(draw):
    return Op("BROADCAST_ARGS", [fed(np.int32([3, 1, 2])), fed(np.int32([5, 1]))], [result("int32")])


@cases(axis=[-1, 0])
def one_hot(draw, axis):
    values = [stored(np.float32(5)), stored(np.float32(-1))]
    return Op(
        "ONE_HOT",
        [fed(np.int32([[2, -1, 0], [4, 3, 1]])), ints(4), *values],
        [result()],
        options("OneHot", axis=axis),
    )


@cases()
def scatter(draw):
    return Op(
        "SCATTER_ND", [fed(np.int32([[2], [0], [2]])), draw.tensor(FLOAT, 3, 2), ints(4, 2)], [result()]
    )


@cases()
def sparse_to_dense(draw):
    inputs = [fed(np.int32([[2, 1], [0, 0]])), ints(3, 2), draw.tensor(FLOAT, 2), stored(np.float32(7))]
    return Op("SPARSE_TO_DENSE", inputs, [result()], options("SparseToDense"))


@cases()
def where(draw):
    return Op("WHERE", [fed(draw.reals(3, 5) > 0)], [result("int64")])


@cases()
def diagonal(draw):
    return Op("MATRIX_DIAG", [draw.tensor(FLOAT, 2, 3)], [result()])


@cases()
def set_diagonal(draw):
    return Op("MATRIX_SET_DIAG", [draw.tensor(FLOAT, 2, 3, 4), draw.tensor(FLOAT, 2, 3)], [result()])


@cases()
def strings(draw):
    words = stored(np.array([b"one", b"", b"three"], object))
    return Op("GATHER", [words, fed(np.int32([2, 1, 0, 2]))], [result("object")], options("Gather"))


@cases(op=["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def seeded(draw, op):
    return Op(op, [fed(np.int32([3, 5]))], [result()], options("Random", seed=7, seed2=9))


@cases()
def multinomial(draw):
    return Op(
        "MULTINOMIAL",
        [draw.tensor(FLOAT, 1, 5), ints(12)],
        [result("int64")],
        options("Random", seed=7, seed2=9),
    )


@cases(op=["SPLIT", "SPLIT_V", "ONE_HOT", "CUMSUM", "EXPAND_DIMS"])
def vector_for_a_scalar(draw, op):
    x, one, value = draw.tensor(FLOAT, 3, 4), ints([1]), stored(np.float32([2]))
    inputs, settings, count = {
        "SPLIT": ([one, x], options("Split", numSplits=2), 2),
        "SPLIT_V": ([x, ints(1, 3), one], options("SplitV", numSplits=2), 2),
        "ONE_HOT": (
            [fed(np.int32([0, 1])), one, value, stored(np.float32([0]))],
            options("OneHot", axis=-1),
            1,
        ),
    }.get(op, ([x, one], options("Cumsum") if op == "CUMSUM" else None, 1))
    return Op(op, inputs, [result() for _ in range(count)], settings)

"""Convolutions, products, pools, resizing and reductions."""

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from cases import ALL_KERNELS, BYTES, cases
from lite import Op, Tensor, fed, ints, like, made, options, result, stored

FLOAT = "float32"
# The activations' type, and how the weights are stored.
FORMS = ["float32", "int8", "int8/channels", "uint8", "int16/channels", "dynamic", "dynamic/channels"]
SAME, VALID = 0, 1


def layer(draw, form, x_shape, weight_shape, axis=0, has_bias=True):
    """The input, the weights, the bias and the result."""
    kind, _, by_channel = form.partition("/")
    dtype, channels = FLOAT if kind == "dynamic" else kind, weight_shape[axis]
    x, depth = draw.tensor(dtype, *x_shape), np.prod(weight_shape) / channels
    scales = draw.reals(channels if by_channel else 1, low=0.5, high=1) / 128 / np.sqrt(depth)
    if kind == FLOAT:
        weights = stored(draw.reals(*weight_shape))
    elif kind == "uint8":
        weights = stored(draw.integers(*weight_shape, dtype="uint8"), scales, 119)
    else:
        weights = stored(draw.integers(*weight_shape, dtype="int8", low=-127), scales, 0, axis)
    bias = stored(draw.reals(channels))
    if dtype != FLOAT:
        steps = np.float32(x.scale) * np.float32(scales)
        bias = stored((bias.stored / 4 / steps).astype(np.int64 if dtype == "int16" else np.int32), steps)
    return x, weights, bias if has_bias else None, draw.result(dtype)


@cases(form=FORMS, geometry=[(SAME, 1, 1, 0), (SAME, 2, 1, 3), (VALID, 1, 2, 1)])
def convolution(draw, form, geometry):
    padding, stride, dilation, activation = geometry
    *inputs, y = layer(draw, form, (2, 12, 13, 16), (24, 3, 3, 16))
    settings = options(
        "Conv2D",
        padding=padding,
        strideH=stride,
        strideW=1,
        dilationWFactor=dilation,
        fusedActivationFunction=activation,
    )
    return Op("CONV_2D", inputs, [y], settings)


@cases(form=["float32", "int8/channels", "dynamic/channels"])
def grouped_convolution(draw, form):
    *inputs, y = layer(draw, form, (1, 5, 6, 8), (6, 2, 3, 4))
    return Op("CONV_2D", inputs, [y], options("Conv2D", strideH=1, strideW=2))


@cases(op=["CONV_2D", "FULLY_CONNECTED"])
def sums_past_float32(draw, op):
    """They climb far past 2^24, and come back down to where the last bit shows."""
    depth, units = 2048, 8
    x = np.tile(draw.integers(6, depth, dtype="int8", low=100), 2)
    half = draw.integers(units, depth, dtype="int8", low=100)
    weights = np.concatenate([half, -half], 1)
    x[:, -1] -= draw.integers(6, dtype="int8", low=0, high=1)
    if op == "CONV_2D":
        x, weights = x.reshape(1, 2, 3, -1), weights.reshape(units, 1, 1, -1)
    inputs = [fed(x, 1, -128), stored(weights, 1), stored(np.zeros(units, np.int32), 1)]
    return Op(
        op,
        inputs,
        [result("int8", 1, 0)],
        options("Conv2D", strideH=1, strideW=1) if op == "CONV_2D" else options("FullyConnected"),
    )


@cases(form=[form for form in FORMS if form != "dynamic"], multiplier=[1, 3])
def depthwise(draw, form, multiplier):
    *inputs, y = layer(draw, form, (2, 9, 10, 8), (1, 3, 2, 8 * multiplier), axis=3)
    settings = options(
        "DepthwiseConv2D",
        strideH=1,
        strideW=2,
        depthMultiplier=multiplier,
        dilationHFactor=multiplier,
        fusedActivationFunction=1,
    )
    return Op("DEPTHWISE_CONV_2D", inputs, [y], settings)


@cases(
    form=["float32", "int8/channels", "uint8", "int16/channels", "dynamic/channels"], padding=[SAME, VALID]
)
def transposed(draw, form, padding):
    x, weights, bias, y = layer(draw, form, (2, 4, 5, 6), (7, 3, 4, 6), has_bias=padding == SAME)
    shape = ints(2, 8, 15, 7) if padding == SAME else ints(2, 9, 16, 7)
    settings = options(
        "TransposeConv", padding=padding, strideH=2, strideW=3, fusedActivationFunction=padding
    )
    return Op("TRANSPOSE_CONV", [shape, weights, x, bias][: 4 if bias else 3], [y], settings)


@cases(OpResolverType.AUTO, geometry=[(1, 2, 8), (1, 4, 8), (2, 3, 9)])
def mediapipe_transposed(draw, geometry):
    padding, size, side = geometry
    *inputs, _ = layer(draw, FLOAT, (1, 4, 4, 6), (5, size, size, 6))
    return Op(
        "Convolution2DTransposeBias",
        inputs,
        [Tensor(FLOAT, (1, side, side, 5))],
        np.int32([padding, 2, 2]).tobytes(),
    )


@cases(padding=[SAME, VALID])
def convolution_3d(draw, padding):
    *inputs, y = layer(draw, FLOAT, (2, 5, 6, 7, 3), (2, 3, 2, 3, 4), axis=4)
    settings = options(
        "Conv3D",
        padding=padding,
        strideD=2,
        strideH=1,
        strideW=3,
        dilationHFactor=2,
        fusedActivationFunction=1,
    )
    return Op("CONV_3D", inputs, [y], settings)


@cases()
def transposed_3d(draw):
    x, weights, bias, y = layer(draw, FLOAT, (1, 2, 3, 4, 3), (2, 3, 2, 5, 3), axis=3)
    return Op(
        "CONV_3D_TRANSPOSE",
        [ints(1, 4, 3, 12, 5), weights, x, bias],
        [y],
        options("Conv3D", strideD=2, strideH=1, strideW=3),
    )


@cases(form=FORMS, shape=[(50, 40), (2, 5, 40)], keeps=[False, True])
def dense(draw, form, shape, keeps):
    *inputs, y = layer(draw, form, shape, (33, 40), has_bias=len(shape) == 2)
    settings = options(
        "FullyConnected",
        keepNumDims=keeps,
        asymmetricQuantizeInputs=keeps,
        fusedActivationFunction=int(keeps),
    )
    return Op("FULLY_CONNECTED", inputs, [y], settings)


@cases(form=["int8", "uint8"])
def dense_with_ties(draw, form):
    x, weights, bias, y = layer(draw, form, (200, 3), (30, 3))
    x.scale, weights.scale, bias.scale, y.scale = 1 / 2, 1 / 4, 1 / 8, 16
    return Op("FULLY_CONNECTED", [x, weights, bias], [y], options("FullyConnected"))


@cases(form=["int8/channels", "dynamic/channels"])
def dense_of_nibbles(draw, form):
    x, weights, bias, y = layer(draw, form, (4, 32), (8, 32))
    nibbles = (weights.stored >> 4).astype(np.uint8).ravel() & 15
    weights.dtype, weights.stored, y.scale = (
        "int4",
        nibbles[::2] | nibbles[1::2] << 4,
        y.scale and y.scale / 4,
    )
    return Op("FULLY_CONNECTED", [x, weights, bias], [y], options("FullyConnected"))


@cases(asymmetric=[False, True])
def dynamic_range_of_zeros(draw, asymmetric):
    x, weights, bias, y = layer(draw, "dynamic", (3, 8), (4, 8))
    x.fed[0], x.fed[1] = 0, [-1, 1, 0.3, 0, 0.7, 0, 0, -0.2]
    return Op(
        "FULLY_CONNECTED",
        [x, weights, bias],
        [y],
        options("FullyConnected", asymmetricQuantizeInputs=asymmetric),
    )


@cases(block=[1, 4], index_type=["Int32", "Uint16", "Uint8"])
def sparse_weights(draw, block, index_type):
    rows, columns = 6, 16
    kept = draw.reals(rows, columns // block) > 0.5

    def vector(field, values):
        kind = ["Int32", "Uint16", "Uint8"].index(index_type) + 1
        return {f"{field}Type": kind, field: made(f"{index_type}Vector", values=[int(x) for x in values])}

    listed = vector("arraySegments", [0, *kept.sum(1).cumsum()]) | vector("arrayIndices", kept.nonzero()[1])
    levels = [made("DimensionMetadata", denseSize=rows), made("DimensionMetadata", format=1, **listed)]
    levels += [made("DimensionMetadata", denseSize=block)] * (block > 1)
    layout = made(
        "SparsityParameters",
        traversalOrder=list(range(len(levels))),
        blockMap=[1] * (block > 1),
        dimMetadata=levels,
    )
    weights, full = (
        Tensor(FLOAT, (rows, columns), stored=draw.reals(kept.sum() * block), sparsity=layout),
        result(),
    )
    product = Op(
        "FULLY_CONNECTED", [draw.tensor(FLOAT, 3, columns), full, None], [result()], options("FullyConnected")
    )
    return [Op("DENSIFY", [weights], [full]), product]


@cases(dtype=[FLOAT, "int8", "int16"], adjoint=[(False, False), (True, False), (False, True)], depth=[9, 600])
def batch_matmul(draw, dtype, adjoint, depth):
    a = draw.tensor(dtype, 2, 3, *((depth, 11) if adjoint[0] else (11, depth)))
    b = draw.tensor(dtype, 3, *((7, depth) if adjoint[1] else (depth, 7)))
    return Op(
        "BATCH_MATMUL",
        [a, b],
        [draw.result(dtype, 6 * depth**0.5)],
        options("BatchMatMul", adjX=adjoint[0], adjY=adjoint[1]),
    )


@cases(asymmetric=[False, True], adjoint=[False, True])
def dynamic_batch_matmul(draw, asymmetric, adjoint):
    x, weights, _, y = layer(draw, "dynamic", (2, 12, 12), (12, 12))
    return Op(
        "BATCH_MATMUL",
        [x, weights],
        [y],
        options("BatchMatMul", adjX=adjoint, adjY=adjoint, asymmetricQuantizeInputs=asymmetric),
    )


@cases(form=["float32", "dynamic", "dynamic/channels"])
def embedding(draw, form):
    return Op(
        "EMBEDDING_LOOKUP",
        [fed(draw.integers(7, low=0, high=9)), layer(draw, form, (1,), (10, 4))[1]],
        [result()],
    )


@cases(op=["MAX_POOL_2D", "AVERAGE_POOL_2D"], dtype=[FLOAT, *BYTES, "int16"], padding=[SAME, VALID])
def pool(draw, op, dtype, padding):
    x = draw.tensor(dtype, 2, 9, 11, 5)
    settings = options(
        "Pool2D",
        padding=padding,
        strideH=2,
        strideW=1,
        filterHeight=2,
        filterWidth=5,
        fusedActivationFunction=padding,
    )
    return Op(op, [x], [like(x)], settings)


@cases()
def l2_pool(draw):
    return Op(
        "L2_POOL_2D",
        [draw.tensor(FLOAT, 1, 5, 6, 3)],
        [result()],
        options("Pool2D", strideH=1, strideW=2, filterHeight=3, filterWidth=2),
    )


@cases(ALL_KERNELS)
def local_response(draw):
    """The reference kernel leaves out the last neighbour, unlike LiteRT's usual one and TensorFlow."""
    settings = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.75)
    return Op("LOCAL_RESPONSE_NORMALIZATION", [draw.tensor(FLOAT, 1, 3, 4, 9)], [result()], settings)


@cases(
    method=["Bilinear", "NearestNeighbor"],
    dtype=[FLOAT, *BYTES],
    grid=["plain", "corners", "centres"],
    size=[(14, 20), (3, 1), (11, 17)],
)
def resize(draw, method, dtype, grid, size):
    x = draw.tensor(dtype, 2, 7, 10, 3)
    settings = options(f"Resize{method}", alignCorners=grid == "corners", halfPixelCenters=grid == "centres")
    return Op(
        "RESIZE_BILINEAR" if method == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR",
        [x, ints(*size)],
        [like(x)],
        settings,
    )


@cases(
    op=["MEAN", "SUM"],
    dtype=[FLOAT, "int32", *BYTES, "int16"],
    axes=[(1, 2), (-1, 3)],
    same_grid=[False, True],
)
def total(draw, op, dtype, axes, same_grid):
    x = draw.tensor(dtype, 3, 7, 5, 24)
    y = like(x) if same_grid else draw.result(dtype, 2 if op == "MEAN" else 40)
    return Op(op, [x, ints(*axes)], [y], options("Reducer", keepDims=axes == (1, 2)))


@cases(op=["REDUCE_MAX", "REDUCE_MIN"], dtype=[FLOAT, "int64", *BYTES])
def reduce_extreme(draw, op, dtype):
    x = draw.tensor(dtype, 3, 4, 5)
    return Op(op, [x, ints(0, -1)], [like(x)], options("Reducer"))


@cases(op=["REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"])
def reduce_other(draw, op):
    x = fed(draw.reals(9, 2) if op == "REDUCE_PROD" else draw.reals(9, 2) > 0)
    return Op(op, [x, ints(1)], [like(x)], options("Reducer", keepDims=True))


@cases(op=["Max", "Min"], dtype=[FLOAT, *BYTES], target=["int32", "int64"])
def arg_extreme(draw, op, dtype, target):
    settings = options(f"Arg{op}", outputType=2 if target == "int32" else 4)
    return Op(f"ARG_{op.upper()}", [draw.tensor(dtype, 3, 90, 4), ints([-2])], [result(target)], settings)


@cases(dtype=[FLOAT, "int8"])
def top_k(draw, dtype):
    x = draw.tensor(dtype, 3, 200)
    return Op("TOPK_V2", [x, ints(30)], [like(x), result("int32")])


@cases(exclusive=[False, True], reverse=[False, True])
def cumsum(draw, exclusive, reverse):
    return Op(
        "CUMSUM",
        [draw.tensor(FLOAT, 3, 5, 2), ints(1)],
        [result()],
        options("Cumsum", exclusive=exclusive, reverse=reverse),
    )


@cases(target=["int32", "int64"])
def unique(draw, target):
    return Op(
        "UNIQUE",
        [draw.tensor("int32", 50)],
        [result("int32"), result(target)],
        options("Unique", idxOutType=2 if target == "int32" else 4),
    )


@cases()
def segment_sum(draw):
    return Op("SEGMENT_SUM", [draw.tensor(FLOAT, 5, 2), fed(np.int32([0, 0, 1, 2, 2]))], [result()])


@cases(op=["SUM", "PROD", "MAX", "MIN"])
def unsorted_segments(draw, op):
    return Op(
        f"UNSORTED_SEGMENT_{op}",
        [draw.tensor(FLOAT, 5, 2), fed(np.int32([2, 0, -1, 2, 1])), ints([3])],
        [result()],
    )


@cases()
def resize_plain_bytes(draw):
    x = fed(draw.integers(1, 5, 4, 3, dtype="uint8"))
    return Op("RESIZE_BILINEAR", [x, ints(9, 7)], [result("uint8")], options("ResizeBilinear"))


def scales_with_ties(draw, count):
    """Scales of operands, and then a result's. Their ratio is 3/4 in float32, but a little off in float64."""
    while True:
        scales = draw.reals(count, low=0.01, high=0.1)
        target = scales.prod() / np.float32(0.75)
        is_exact = float(scales.prod()) == 0.75 * float(target) if count > 1 else scales[0] / target == 0.75
        if is_exact and scales.prod(dtype=float) != 0.75 * float(target):
            return *scales, target


def small(draw, dtype, scale, *shape, make=fed):
    zero = 128 * (dtype == "uint8")
    return make(draw.integers(*shape, dtype=dtype, low=zero - 9, high=zero + 9), scale, zero)


@cases(
    form=[
        ("RELU", "uint8"),
        ("RELU_N1_TO_1", "int8"),
        ("ABS", "int8"),
        ("LEAKY_RELU", "int8"),
        ("QUANTIZE", "int8"),
        ("SUM", "int8"),
    ],
    trial=range(3),
)
def ties_of_one_scale(draw, form, trial):
    (op, dtype), (scale, target) = form, scales_with_ties(draw, 1)
    x = small(draw, dtype, scale, 99, 1)
    settings = {"LEAKY_RELU": options("LeakyRelu", alpha=1), "SUM": options("Reducer")}.get(op)
    return Op(op, [x, ints([1])] if op == "SUM" else [x], [result(dtype, target, x.zero)], settings)


@cases(
    op=["MUL", "PRELU", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"],
    dtype=BYTES,
)
def ties_of_two_scales(draw, op, dtype):
    first, second, target = scales_with_ties(draw, 2)
    dtype = "int8" if op == "BATCH_MATMUL" else dtype  # It has no kernel for uint8.
    shape = {"DEPTHWISE_CONV_2D": (1, 1, 1, 20), "FULLY_CONNECTED": (20, 1), "BATCH_MATMUL": (1, 20)}.get(
        op, (20, 1, 1, 1) if "CONV" in op else (9, 9, 1)
    )
    inputs = [small(draw, dtype, first, 1, 9, 9, 1), small(draw, dtype, second, *shape, make=stored)]
    if "CON" in op:
        inputs.append(stored(np.zeros(20, np.int32), first * second))
    if op == "TRANSPOSE_CONV":
        inputs = [ints(1, 9, 9, 20), inputs[1], inputs[0], inputs[2]]
    table = {
        "CONV_2D": "Conv2D",
        "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
        "TRANSPOSE_CONV": "TransposeConv",
    }.get(op)
    settings = options(table, strideH=1, strideW=1) if table else options("Mul") if op == "MUL" else None
    return Op(op, inputs, [result(dtype, target, inputs[1].zero)], settings)

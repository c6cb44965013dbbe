"""Functions of one operand and of several. An 8-bit operand takes every value that it can."""

import numpy as np
from cases import BYTES, cases
from lite import Op, fed, like, options, result, stored

FLOAT = "float32"
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
UNARY += " ROUND SIGN SIN SQUARE TANH"
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype=dtype)


@cases(op=UNARY.split())
def unary(draw, op):
    return Op(
        op, [fed(np.append(draw.reals(60, low=-8, high=8), np.float32([0, 0.5, 1.5, -2.5])))], [result()]
    )


@cases(op=["LOG", "SQRT", "RSQRT"])
def of_positives(draw, op):
    return Op(op, [fed(draw.reals(3, 7, low=0.01))], [result()])


@cases(op=["ABS", "NEG", "SIGN"])
def of_integers(draw, op):
    return Op(op, [draw.tensor("int32", 9)], [result("int32")])


def table(draw, op, dtype, span=6.0, settings=None):
    return Op(op, [fed(every(dtype), *draw.grid(dtype, 12))], [draw.result(dtype, span)], settings)


@cases(op=["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH"], dtype=BYTES, span=[3, 30])
def quantized_gate(draw, op, dtype, span):
    return table(draw, op, dtype, span)


@cases(op=["ABS", "ELU", "EXP"], span=[3, 30])
def quantized_unary(draw, op, span):
    return table(draw, op, "int8", span)


@cases(op=["ABS", "RELU", "RELU6"])
def wide_unary(draw, op):
    return table(draw, op, "int16")


@cases(op=["LOGISTIC", "TANH"], dtype=BYTES)
def quantized_squash(draw, op, dtype):
    lowest = np.iinfo(dtype).min
    grid = (1 / 256, lowest) if op == "LOGISTIC" else (1 / 128, lowest + 128)
    return Op(op, [fed(every(dtype), *draw.grid(dtype, 12))], [result(dtype, *grid)])


@cases(op=["LOG", "SQRT", "RSQRT"], scale=[0.003, 0.11])
def quantized_of_positives(draw, op, scale):
    zero = 0 if op == "LOG" else -128
    return Op(op, [fed(every("int8"), scale, -128)], [result("int8", 0.031, zero)])


@cases(dtype=[FLOAT, *BYTES, "int16"], alpha=[0.1, -1.5])
def leaky_relu(draw, dtype, alpha):
    return Op(
        "LEAKY_RELU", [draw.tensor(dtype, 999)], [draw.result(dtype)], options("LeakyRelu", alpha=alpha)
    )


@cases(dtype=[FLOAT, *BYTES], approximate=[False, True])
def gelu(draw, dtype, approximate):
    x = draw.tensor(dtype, 999, span=10)
    return Op("GELU", [x], [draw.result(dtype)], options("Gelu", approximate=approximate))


@cases(dtype=[FLOAT, *BYTES], shape=[(1, 1, 6), (5, 7, 6)])
def prelu(draw, dtype, shape):
    return Op(
        "PRELU",
        [draw.tensor(dtype, 2, 5, 7, 6), draw.tensor(dtype, *shape, make=stored)],
        [draw.result(dtype)],
    )


@cases(dtype=[FLOAT, *BYTES], beta=[1.0, 0.4], span=[2, 60], classes=[2, 300])
def softmax(draw, dtype, beta, span, classes):
    grid = () if dtype == FLOAT else (1 / 256, np.iinfo(dtype).min)
    x = draw.tensor(dtype, 3, 9, classes, span=span)
    return Op("SOFTMAX", [x], [result(dtype, *grid)], options("Softmax", beta=beta))


@cases(dtype=[FLOAT, *BYTES], span=[2, 60], classes=[3, 200])
def log_softmax(draw, dtype, span, classes):
    grid = () if dtype == FLOAT else (1 / 16, np.iinfo(dtype).max)
    return Op("LOG_SOFTMAX", [draw.tensor(dtype, 300, classes, span=span)], [result(dtype, *grid)])


@cases(dtype=[FLOAT, *BYTES], depth=[1, 70])
def l2_normalization(draw, dtype, depth):
    grid = () if dtype == FLOAT else (1 / 128, np.iinfo(dtype).min + 128)
    return Op("L2_NORMALIZATION", [draw.tensor(dtype, 40, depth)], [result(dtype, *grid)], options("L2Norm"))


@cases(dtype=[*BYTES, "int16"])
def quantize(draw, dtype):
    ties = (np.arange(-40, 40, dtype=np.float32) + 0.5) / 64
    return Op(
        "QUANTIZE",
        [fed(np.append(draw.reals(500, low=-3, high=3), ties))],
        [result(dtype, 1 / 64, 0 if dtype == "int16" else 3)],
    )


@cases(
    types=[
        ("int8", "int8"),
        ("int8", "uint8"),
        ("uint8", "int8"),
        ("uint8", "uint8"),
        ("int16", "int8"),
        ("int8", "int16"),
    ]
)
def requantize(draw, types):
    return Op("QUANTIZE", [fed(every(types[0]), *draw.grid(types[0]))], [draw.result(types[1])])


@cases(dtype=[*BYTES, "int16"])
def dequantize(draw, dtype):
    return Op("DEQUANTIZE", [draw.tensor(dtype, 4, 50)], [result()])


@cases(kind=["float16", "by_channel"])
def dequantize_weights(draw, kind):
    halves = stored(draw.reals(4, 5).astype(np.float16))
    weights, real = (
        halves
        if kind == "float16"
        else stored(draw.integers(4, 5, dtype="int8"), draw.reals(5, low=0.01), 0, 1),
        result(),
    )
    return [
        Op("DEQUANTIZE", [weights], [real]),
        Op("ADD", [draw.tensor(FLOAT, 5), real], [result()], options("Add")),
    ]


@cases()
def fake_quant(draw):
    return Op(
        "FAKE_QUANT", [draw.tensor(FLOAT, 99)], [result()], options("FakeQuant", min=-0.9, max=1.3, numBits=6)
    )


@cases(source=[FLOAT, "int32", "uint8"], target=[FLOAT, "int64", "bool", "complex64"])
def cast(draw, source, target):
    return Op("CAST", [draw.tensor(source, 3, 9, span=9)], [result(target)])


@cases(target=["int32", "uint8"])
def bitcast(draw, target):
    return Op("BITCAST", [draw.tensor(FLOAT, 3, 2)], [result(target)])


@cases(op=["REAL", "IMAG", "COMPLEX_ABS"])
def of_complex(draw, op):
    return Op(op, [fed(draw.reals(5, 2).view(np.complex64))], [result()])


@cases()
def bucketize(draw):
    x = fed(np.append(draw.reals(20), np.float32(0.5)))
    return Op("BUCKETIZE", [x], [result("int32")], options("Bucketize", boundaries=[-1.0, 0.5, 1.0]))


@cases(
    op=["ADD", "SUB", "MUL"],
    dtype=[FLOAT, "int32", *BYTES, "int16"],
    activation=[0, 2],
    shape=[(3, 20, 30), (20, 1)],
)
def arithmetic(draw, op, dtype, activation, shape):
    inputs = [draw.tensor(dtype, 3, 20, 30), draw.tensor(dtype, *shape, span=2)]
    return Op(op, inputs, [draw.result(dtype)], options(op.title(), fusedActivationFunction=activation))


@cases(dtype=[FLOAT, "int32", *BYTES], activation=[0, 1])
def division(draw, dtype, activation):
    dividend, divisor = draw.tensor(dtype, 70, 1), draw.tensor(dtype, 90)
    divisor.fed[divisor.fed == divisor.zero] += 1
    divisor.fed[divisor.fed == 0] = 100
    if dtype in BYTES:
        # Under 8 steps, LiteRT may shift by over 31 bits, and then gives 160 for 1 / 129 * 22.
        dividend.fed[abs(dividend.fed.astype(int) - dividend.zero) < 8] = dividend.zero + 8
    return Op(
        "DIV",
        [dividend, divisor],
        [draw.result(dtype, 12)],
        options("Div", fusedActivationFunction=activation),
    )


@cases(op=["FLOOR_DIV", "FLOOR_MOD"], dtype=[FLOAT, "int32"])
def flooring(draw, op, dtype):
    return Op(op, [draw.tensor(dtype, 9, 1, span=40), fed(np.array([-7, -2, 3, 5], dtype))], [result(dtype)])


@cases(dtype=[FLOAT, "int32", "int8"])
def squared_difference(draw, dtype):
    return Op(
        "SQUARED_DIFFERENCE",
        [draw.tensor(dtype, 60, 1), draw.tensor(dtype, 50, span=3)],
        [draw.result(dtype, 20)],
    )


@cases(op=["MAXIMUM", "MINIMUM"], dtype=[FLOAT, "int32", *BYTES])
def extremes(draw, op, dtype):
    a, b = draw.tensor(dtype, 6, 5), draw.tensor(dtype, 5)
    b.scale, b.zero = a.scale, a.zero
    return Op(op, [a, b], [like(a)])


@cases(op=["POW", "ATAN2", "ADD_N"])
def binary(draw, op):
    return Op(op, [fed(draw.reals(4, 5, low=0.1)), draw.tensor(FLOAT, 4, 5)], [result()])


@cases(op=["BITWISE_XOR", "RIGHT_SHIFT"])
def bitwise(draw, op):
    return Op(op, [fed(draw.integers(4, 5)), fed(draw.integers(5, low=0, high=31))], [result("int32")])


@cases(op=["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"])
def logic(draw, op):
    return Op(
        op,
        [fed(draw.reals(4, 5) > 0), fed(draw.reals(5) > 0)][: 1 if op == "LOGICAL_NOT" else 2],
        [result("bool")],
    )


@cases(op=COMPARISONS, dtype=["int32", *BYTES])
def comparison(draw, op, dtype):
    return Op(op, [draw.tensor(dtype, 200, 1), draw.tensor(dtype, 200)], [result("bool")])


@cases(form=[("SELECT", (4,)), ("SELECT", (4, 5)), ("SELECT_V2", (5,))], dtype=[FLOAT, "int8"])
def select(draw, form, dtype):
    a, b = draw.tensor(dtype, 4, 5), draw.tensor(dtype, 4, 5)
    b.scale, b.zero = a.scale, a.zero
    return Op(form[0], [fed(draw.reals(*form[1]) > 0), a, b], [like(a)])

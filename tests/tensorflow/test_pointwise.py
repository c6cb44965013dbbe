"""Arithmetic, comparison, logic, casts and complex numbers."""

import numpy as np
import pytest
import tensorflow as tf
from differential import agrees, refuses
from tensorflow import raw_ops as raw

FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]
COMPLEX = [tf.complex64, tf.complex128]
SIGNED = [tf.int8, tf.int16, tf.int32, tf.int64]
UNSIGNED = [tf.uint8, tf.uint16, tf.uint32, tf.uint64]
ANALYTIC = "Neg Sign Square Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Sigmoid"


def ops(*lines):
    return pytest.mark.parametrize("op", " ".join(lines).split())


def broadcastable(d):
    shape = d.shape(low=0 if d.round == 3 else 1)
    return [[d.choice(n, n, 1) for n in shape[d.integer(0, len(shape) // 2) :]] for _ in range(2)]


@ops(ANALYTIC, "Abs Inv Floor Ceil Round Rint Erf Erfc Asin Acos Atan Asinh Acosh Atanh IsNan IsInf IsFinite")
@agrees(rounds=1)
def test_unary_floats(d, op):
    for dtype in FLOATS[: 2 if op == "Rint" else 3]:
        x = d.awkward([3, 37], dtype)
        if op == "Erf" and dtype == tf.float64:  # TensorFlow makes NaN of an infinity, but only in this type.
            x = tf.clip_by_value(x, -30, 30)
        yield (
            getattr(raw, op)(x=x),
            getattr(raw, op)(x=d.floats([19], dtype, -0.9, 0.9)),
        )


@agrees(rounds=2)
def test_unary_complex(d):
    z = d.floats([3, 4], d.cycle(*COMPLEX))
    part = z.dtype.real_dtype
    yield [getattr(raw, op)(x=z) for op in [*ANALYTIC.split(), "Asinh", "Acosh", "Atanh"]]
    yield [op(input=z, Tout=part) for op in (raw.Real, raw.Imag, raw.Angle)]
    yield raw.Conj(input=z), raw.ComplexAbs(x=z, Tout=part)
    yield raw.Complex(real=d.floats([3, 1], part), imag=d.floats([4], part), Tout=z.dtype)


@agrees(rounds=4)
def test_unary_integers(d):
    yield [op(x=d.integers(dtype=d.cycle(*SIGNED))) for op in (raw.Neg, raw.Abs, raw.Sign, raw.Square)]
    yield raw.Round(x=d.integers()), raw.LogicalNot(x=d.booleans())
    for dtype in (d.cycle(*SIGNED), d.cycle(*UNSIGNED)):
        yield (
            raw.Invert(x=d.integers(dtype=dtype)),
            raw.PopulationCount(x=d.integers(dtype=dtype)),
        )


@ops(
    "Add AddV2 Sub Mul Div RealDiv Minimum Maximum SquaredDifference DivNoNan MulNoNan Xdivy Xlogy Xlog1py",
    "Pow Atan2 Mod TruncateMod FloorMod FloorDiv TruncateDiv",
    "Equal NotEqual Less LessEqual Greater GreaterEqual",
)
@agrees(rounds=4)
def test_binary_floats(d, op):
    def call(a, b):
        return raw.Atan2(y=a, x=b) if op == "Atan2" else getattr(raw, op)(x=a, y=b)

    dtype = d.cycle(tf.float32, tf.float64)
    yield call(*(d.floats(shape, dtype) for shape in broadcastable(d)))
    yield call(d.awkward([256], dtype), d.awkward([256], dtype))


@agrees(rounds=2)
def test_binary_half_and_complex(d):
    for dtype in (d.cycle(tf.float16, tf.bfloat16), d.cycle(*COMPLEX)):
        x, y = d.floats([3, 5], dtype, 0.5), d.floats([5], dtype, 0.5)
        for op in (
            raw.AddV2,
            raw.Sub,
            raw.Mul,
            raw.RealDiv,
            raw.Pow,
            raw.SquaredDifference,
            raw.DivNoNan,
            raw.Equal,
        ):
            yield op(x=x, y=y)


@ops(
    "AddV2 Sub Mul Minimum Maximum BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift",
    "Equal Less GreaterEqual",
)
@agrees(rounds=8)
def test_binary_integers(d, op):
    dtype = d.cycle(*SIGNED, *UNSIGNED)
    x, y = (d.integers(shape, dtype, -100, 100) for shape in broadcastable(d))
    return getattr(raw, op)(x=x, y=y)


@agrees(rounds=2)
def test_integer_division_of_negatives(d):
    dtype = d.cycle(tf.int32, tf.int64)
    x, y = (
        d.input([[-7], [7], [0], [-6], [2**31 - 1]], dtype),
        d.input([3, -3, 1, -1, 7], dtype),
    )
    yield [
        op(x=x, y=y)
        for op in (
            raw.Div,
            raw.TruncateDiv,
            raw.FloorDiv,
            raw.Mod,
            raw.TruncateMod,
            raw.FloorMod,
        )
    ]
    yield raw.Pow(x=y, y=d.integers([4, 1], dtype, 0, 5))


@agrees(rounds=2)
def test_strings_and_booleans(d):
    a, b, p, q = d.strings([3, 4]), d.strings([4]), d.booleans([2, 1]), d.booleans([5])
    yield raw.Add(x=a, y=b), raw.Equal(x=a, y=b), raw.NotEqual(x=a, y=b)
    yield raw.LogicalAnd(x=p, y=q), raw.LogicalOr(x=p, y=q), raw.Equal(x=p, y=q)


@agrees(rounds=1)
def test_equality_of_incompatible_shapes(d):
    x, y = d.floats([2], fixed=[0]), d.floats([3], fixed=[0])
    return [op(x=x, y=y, incompatible_shape_error=False) for op in (raw.Equal, raw.NotEqual)]


@agrees
def test_select_ignores_the_other_choice(d):
    shape = d.shape(d.integer(1, 3))
    x, y = d.awkward(shape), d.awkward(shape)
    yield raw.Select(condition=d.booleans(d.cycle(shape, shape[:1], [])), x=x, y=y)
    yield raw.SelectV2(condition=x > 0, t=tf.sqrt(x), e=0.0)
    yield raw.SelectV2(condition=d.booleans([2, 1, 1]), t=d.strings([3, 1]), e=d.strings([4]))


@agrees
def test_several_operands(d):
    shape = d.shape()
    terms = [d.floats(shape) for _ in range(d.integer(1, 4))]
    yield raw.AddN(inputs=terms)
    bounds = d.cycle(shape, [])
    yield raw.ClipByValue(
        t=d.floats(shape),
        clip_value_min=d.floats(bounds),
        clip_value_max=d.floats(bounds),
    )
    yield raw.ApproximateEqual(x=terms[0], y=d.floats(shape), tolerance=1.0)
    yield raw.Cross(a=d.floats([*shape, 3]), b=d.floats([*shape, 3]))
    for op in (
        raw.SqrtGrad,
        raw.RsqrtGrad,
        raw.ReciprocalGrad,
        raw.InvGrad,
        raw.SigmoidGrad,
        raw.TanhGrad,
    ):
        dtype = d.cycle(tf.float32, tf.complex64)
        yield op(y=d.floats(shape, dtype), dy=d.floats(shape, dtype))


@agrees(rounds=1, rtol=0)
def test_casts_are_exact(d):
    dtypes = [tf.bool, *SIGNED, *UNSIGNED, *FLOATS, *COMPLEX]
    for source in dtypes:
        x = d.floats([9], source, 0, 100) if source.is_floating else d.any([9], source)
        unsafe = source.is_complex  # A negative real part need not fit an unsigned type.
        yield [raw.Cast(x=x, DstT=to) for to in dtypes if not (unsafe and (to.is_unsigned or to == tf.bool))]
    yield (
        raw.Cast(x=d.input([-1.9, -0.5, 2.9], tf.float32), DstT=tf.int32),
        raw.Cast(x=d.awkward([40]), DstT=tf.bool),
    )
    for source, to in [
        (tf.float32, tf.bfloat16),
        (tf.float32, tf.float16),
        (tf.float64, tf.float32),
    ]:
        yield raw.Cast(x=d.awkward([40], source), DstT=to, Truncate=True)
    for source, shape, to in [
        (tf.float32, [3], tf.int32),
        (tf.int64, [3], tf.uint8),
        (tf.int16, [3, 2], tf.int32),
    ]:
        yield raw.Bitcast(input=d.any(shape, source), type=to)


@agrees(rounds=2, rtol=0)
def test_next_after(d):
    dtype = d.cycle(tf.float32, tf.float64)
    start = d.input([[1], [-1], [2.5], [np.inf], [np.nan]], dtype)
    return raw.NextAfter(x1=start, x2=d.awkward([30], dtype))


@refuses
def test_bad_operands(d):
    yield raw.AddV2(x=d.floats([2]), y=d.floats([3]))
    yield raw.AddN(inputs=[d.floats([2]), d.floats([1])])
    yield raw.Select(condition=d.booleans([3]), x=d.floats([2, 3]), y=d.floats([2, 3]))
    yield raw.Select(condition=d.booleans([2]), x=d.floats([2]), y=d.floats([1]))
    yield raw.FloorDiv(x=d.integers([2]), y=d.input([1, 0], tf.int32))
    yield raw.FloorMod(x=d.integers([2]), y=d.input([1, 0], tf.int32))
    yield raw.Pow(x=d.integers([2]), y=d.input([1, -1], tf.int32))
    yield raw.Cross(a=d.floats([4]), b=d.floats([4]))

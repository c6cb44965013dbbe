import numpy as np
import pytest
import tensorflow as tf
from differential import agrees, refuses

ops = tf.raw_ops

MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]


def codes(d, shape, dtype=tf.quint8, low=None, high=None):
    plain = tf.as_dtype(dtype.name[1:])
    low, high = plain.min if low is None else low, plain.max if high is None else high
    return tf.bitcast(d.integers(shape, plain, low, high), dtype)


def bounds(d, shape=()):
    return d.floats(shape, low=-5, high=-0.1), d.floats(shape, low=0.1, high=8)


@pytest.mark.parametrize("mode", MODES)
@agrees(rounds=10, rtol=1e-6)
def test_dequantize(d, mode):
    """Pitfall 29: each mode has its own formula, over all 256 codes of an asymmetric range."""
    dtype = d.cycle(tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32)
    x = tf.bitcast(d.input(np.arange(256), tf.uint8), dtype) if dtype.size == 1 else codes(d, [50], dtype)
    for low, high in (bounds(d), (1.5, 4.0), (2.0, 2.0)):
        yield ops.Dequantize(input=x, min_range=low, max_range=high, mode=mode, narrow_range=d.flag())
    if mode != "MIN_FIRST":
        low, high = bounds(d, [3])
        yield ops.Dequantize(
            input=codes(d, [2, 3, 4], dtype), min_range=low, max_range=high, mode=mode, axis=1
        )


@pytest.mark.parametrize("mode", MODES)
@agrees(rounds=8, rtol=1e-6)
def test_quantize(d, mode):
    options = {
        "T": d.cycle(tf.quint8, tf.qint8, tf.quint16, tf.qint16),
        "mode": mode,
        "narrow_range": d.flag(),
    }
    if mode == "SCALED":
        options["round_mode"] = d.choice("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")
    for low, high in (bounds(d), (1.5, 4.0), (0.0, 0.0), (-3.0, -1.0)):
        yield ops.QuantizeV2(input=d.floats([200], low=-6, high=9), min_range=low, max_range=high, **options)
    halves = d.input(np.arange(-260, 260) / 2, tf.float32)
    yield ops.QuantizeV2(input=halves, min_range=-128.0, max_range=127.0, **options)
    if mode != "MIN_FIRST":
        low, high = bounds(d, [3])
        yield ops.QuantizeV2(input=d.floats([2, 3, 4]), min_range=low, max_range=high, axis=1, **options)


@agrees(rounds=8, rtol=1e-6)
def test_fake_quant(d):
    """Pitfall 20: half steps, ranges whose zero point needs a nudge, and narrow ranges."""
    options = {"num_bits": d.cycle(8, 8, 4, 16), "narrow_range": d.flag()}
    x = d.input(np.concatenate([np.arange(-40, 560) / 8, d.rng.uniform(-7, 9, 200)]), tf.float32)
    for low, high in ((0.0, 63.75), (-0.125, 63.625), (-0.1, 63.65), (0.5, 7.0), (-6.0, -1.0)):
        yield ops.FakeQuantWithMinMaxArgs(inputs=x, min=low, max=high, **options)
    yield ops.FakeQuantWithMinMaxArgs(inputs=x)
    for low, high in (bounds(d), (0.0, 0.0)):
        yield ops.FakeQuantWithMinMaxVars(inputs=x, min=low, max=high, **options)
    low, high = bounds(d, [3])
    yield ops.FakeQuantWithMinMaxVarsPerChannel(
        inputs=d.floats([4, 5, 3]), min=low * [1, 0, 1], max=high * [1, 0, 1], **options
    )


@agrees(rounds=12, rtol=1e-6)
def test_quantize_and_dequantize(d):
    axis = d.cycle(-1, -1, 1)
    x, (low, high) = d.floats([4, 3, 9], low=-6, high=6), bounds(d, [] if axis < 0 else [3])
    common = {"input": x, "input_min": low, "input_max": high, "axis": axis, "num_bits": d.choice(8, 3)}
    common |= {"signed_input": d.flag(), "range_given": d.cycle(True, False), "narrow_range": d.flag()}
    yield ops.QuantizeAndDequantizeV3(**common)
    if axis < 0 or not common["range_given"]:  # TensorFlow refuses V4 a range for each channel.
        yield ops.QuantizeAndDequantizeV4(round_mode=d.choice("HALF_TO_EVEN", "HALF_UP"), **common)
    halves = d.input(np.arange(-20, 20) / 2, tf.float32)
    yield ops.QuantizeAndDequantizeV2(
        input=halves,
        input_min=-128.0,
        input_max=127.0,
        range_given=True,
        round_mode=d.cycle("HALF_TO_EVEN", "HALF_UP"),
    )
    yield ops.QuantizeAndDequantizeV2(input=x * 0, input_min=0.0, input_max=0.0)


def ranges(d, *names):
    """Keyword arguments for ranges whose names are given as "min_x max_x"."""
    return {key: bound for pair in names for key, bound in zip(pair.split(), bounds(d), strict=True)}


@agrees(rtol=1e-6)
def test_quantized_arithmetic(d):
    for x, y in (([2, 5], [5]), ([7], [7]), ([7], []), ([1], [6]), ([4], [3, 4])):
        operands = {"x": codes(d, x), "y": codes(d, y), **ranges(d, "min_x max_x", "min_y max_y")}
        yield ops.QuantizedAdd(**operands), ops.QuantizedMul(**operands)
    yield ops.QuantizedBiasAdd(
        input=codes(d, [2, 3, 4]),
        bias=codes(d, [4]),
        out_type=tf.qint32,
        **ranges(d, "min_input max_input", "min_bias max_bias"),
    )
    names = ("t", "m", "v", "beta", "gamma")
    operands = {name: codes(d, [1, 2, 3, 4] if name == "t" else [4]) for name in names}
    operands |= ranges(d, *(f"{name}_min {name}_max" for name in names)) | {"v_min": 0.5, "v_max": 4.0}
    yield ops.QuantizedBatchNormWithGlobalNormalization(
        out_type=tf.qint32, variance_epsilon=1e-3, scale_after_normalization=d.flag(), **operands
    )


@agrees(rtol=1e-6)
def test_quantized_products(d):
    depth = d.cycle(5, 3000)  # The longer sums do not fit in a float.
    flip_a, flip_b = d.flag(), d.flag()
    a, b = (
        codes(d, [depth, 3] if flip_a else [3, depth], low=200),
        codes(d, [4, depth] if flip_b else [depth, 4], low=200),
    )
    yield ops.QuantizedMatMul(
        a=a, b=b, transpose_a=flip_a, transpose_b=flip_b, **ranges(d, "min_a max_a", "min_b max_b")
    )
    yield ops.QuantizedMatMul(
        a=a, b=b, transpose_a=flip_a, transpose_b=flip_b, min_a=1.0, max_a=2.0, min_b=-1.0, max_b=9.0
    )
    stride, channels = d.cycle(1, 2, 1), d.cycle(3, 3, 150)
    yield ops.QuantizedConv2D(
        input=codes(d, [2, 7, 6, channels]),
        filter=tf.bitcast(d.integers([3, 2, channels, 4], tf.uint8, 0, 255, fixed=[0, 1, 2]), tf.quint8),
        strides=[1, stride, stride, 1],
        padding=d.cycle("SAME", "VALID"),
        **ranges(d, "min_input max_input", "min_filter max_filter"),
    )


@agrees(rounds=6, rtol=1e-6)
def test_quantized_layers_with_stored_weights(d):
    """They take the integer kernels, also where the input's range is computed or leaves zero out."""

    def stored(*shape):
        return tf.bitcast(np.random.default_rng(shape).integers(0, 256, shape, np.uint8), tf.quint8)

    low, high = d.cycle(bounds(d), (-1.0, 3.0), (1.0, 2.0))
    depth, flip = d.cycle(5, 3000), d.flag()
    b = stored(30, depth) if flip else stored(depth, 30)
    yield ops.QuantizedMatMul(
        a=codes(d, [3, depth]), b=b, transpose_b=flip, min_a=low, max_a=high, min_b=-1.0, max_b=2.0
    )
    for padding, stride in [("SAME", 1), ("SAME", 2), ("VALID", 2)]:
        yield ops.QuantizedConv2D(
            input=codes(d, [2, 7, 6, 19]),
            filter=stored(3, 2, 19, 20),
            strides=[1, stride, stride, 1],
            padding=padding,
            min_input=low,
            max_input=high,
            min_filter=-2.0,
            max_filter=d.cycle(2.0, 0.5),
        )


@agrees(rtol=1e-6)
def test_requantize(d):
    x = {
        "input": codes(d, [300], tf.qint32, d.cycle(-(2**20), 50), 2**21),
        "input_min": -9000.0,
        "input_max": 9000.0,
    }
    yield ops.RequantizationRange(**x), ops.QuantizeDownAndShrinkRange(out_type=tf.quint8, **x)
    yield ops.Requantize(out_type=tf.quint8, **x, **ranges(d, "requested_output_min requested_output_max"))


@agrees(rtol=1e-6)
def test_quantized_layers(d):
    x = codes(d, [2, 7, 6, 3])
    for op in (ops.QuantizedRelu, ops.QuantizedRelu6):
        yield op(features=x, **ranges(d, "min_features max_features"))
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": d.cycle("SAME", "VALID")}
    for op in (ops.QuantizedMaxPool, ops.QuantizedAvgPool):
        yield op(input=x, **window, **ranges(d, "min_input max_input"))
    yield ops.QuantizedReshape(tensor=x, shape=[-1, 9], **ranges(d, "input_min input_max"))
    grid = d.cycle({}, {"align_corners": True}, {"half_pixel_centers": True})
    for images in (x, d.floats([1, 3, 4, 2])):
        yield ops.QuantizedResizeBilinear(
            images=images, size=d.shape(2, high=12), **grid, **ranges(d, "min max")
        )
    lows, highs = zip(bounds(d), (-6.0, 9.0) if d.flag() else bounds(d), strict=True)
    yield ops.QuantizedConcat(
        concat_dim=3, values=[x, codes(d, [2, 7, 6, 1])], input_mins=lows, input_maxes=highs
    )
    yield ops.QuantizedInstanceNorm(
        x=x, output_range_given=d.flag(), given_y_min=-1, given_y_max=2, **ranges(d, "x_min x_max")
    )


@refuses
def test_bad_ranges(d):
    yield ops.QuantizeV2(input=d.floats([3]), min_range=d.input(2, tf.float32), max_range=1.0, T=tf.quint8)[1]
    yield ops.FakeQuantWithMinMaxVarsPerChannel(inputs=d.floats([2, 3]), min=d.floats([1]), max=d.floats([1]))
    yield ops.QuantizeAndDequantizeV3(
        input=d.floats([3]), input_min=-1.0, input_max=1.0, num_bits=d.input(0, tf.int32)
    )

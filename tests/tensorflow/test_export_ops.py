"""Exports give TensorFlow's answers in ONNX Runtime, above all where ONNX means something else by an op."""

import functools

import differential
import numpy as np
import pytest
import tensorflow as tf
from onnx_runner import run_export

agrees = functools.partial(differential.agrees, rounds=3, forms=("static", "unknown"))
v1 = tf.compat.v1
raw = tf.raw_ops


@pytest.fixture(autouse=True)
def in_onnx_runtime(request, monkeypatch):
    """The oldest and the newest opset spell many ops differently, so each form gets one of them."""
    opsets = iter([["--opset", "21"], [] if "newer" in request.node.name else ["--opset", "13"]])
    monkeypatch.setattr(differential, "run_thaw", lambda *case: run_export(*case, next(opsets)))


@agrees
def test_float_functions(d):
    x = d.awkward([24], d.cycle(tf.float32, tf.float64, tf.float32))
    for name in "Sign Round Rsqrt Log1p Expm1 Softplus Tan Asin Acos Atan Sinh Cosh Asinh Acosh".split():  # noqa: SIM905
        yield getattr(raw, name)(**{"features" if name == "Softplus" else "x": x})
    yield tf.nn.relu(x), tf.nn.relu6(x), tf.nn.leaky_relu(x, 0.3), tf.nn.elu(x), tf.nn.selu(x)
    finite = d.floats([24], x.dtype, -7, 7)  # TensorFlow's float64 erf of infinity is NaN.
    yield tf.math.erf(finite), tf.math.erfc(finite)
    y = d.awkward([24], x.dtype)
    yield tf.atan2(x, y), x // y, x % y, tf.maximum(x, y), tf.where(x > 0, tf.sqrt(x), y)


@agrees(atol=0)
def test_small_results_keep_their_digits(d):
    tiny, large = d.floats([9], low=-1e-6, high=1e-6), d.floats([9], low=2, high=8)
    return tf.math.log1p(tiny), tf.math.expm1(tiny), tf.math.erfc(large)


@agrees(rtol=0, atol=0)
def test_nearly_neutral_constants_count(d):
    x = d.input([0, 0.3, 5], tf.float64)
    return [tf.abs(y) for y in (x + 1e-300, x - 1e-300, x * (1 + 1e-10), x / (1 - 1e-10))]


@agrees
def test_integer_arithmetic(d):
    dtype = d.cycle(tf.int32, tf.int64, tf.int8)
    a, b = (
        d.integers([30], dtype, dtype.min + 1, dtype.max),
        d.input(d.rng.choice([-7, -3, 1, 2, 5], 30), dtype),
    )
    yield a // b, a % b, tf.truncatediv(a, b), a * a, tf.bitwise.invert(a), tf.pow(a, tf.abs(b))
    count = d.integers([30], dtype, 0, 8 * dtype.size - 1)
    yield tf.bitwise.left_shift(a, count), tf.bitwise.right_shift(a, count), raw.PopulationCount(x=a)
    yield tf.bitcast(a, tf.uint8), tf.bitcast(d.integers([3, 4], tf.uint8, 0, 255), tf.int32)
    yield tf.reduce_sum(a), tf.reduce_prod(a), tf.reduce_max(a), tf.cumsum(a), tf.argmin(a)
    if dtype != tf.int8:
        yield tf.truncatemod(a, b), tf.reduce_mean(b)


@agrees
def test_what_needs_a_newer_opset(d):
    a, b = d.integers([9]), d.integers([9])
    words = d.strings([4], (b"a", b"thaw", b""))
    return (
        a & b,
        a | b,
        a ^ b,
        tf.as_string(a),
        tf.strings.to_number(tf.as_string(b)),
        words + words,
        tf.equal(words, "thaw"),
    )


@agrees
def test_reductions(d):
    x, empty = d.awkward([4, 5, 3]), d.floats([2, 0])
    axis = d.cycle(0, [1, 2], -1)
    for reduce in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean):
        yield reduce(x, axis), reduce(empty, 1, keepdims=True)
    yield tf.argmax(x, 1), tf.argmin(x, 2), tf.sign(d.awkward([40], tf.float16))
    yield tf.reduce_any(d.booleans([3, 2]), 1), tf.reduce_all(d.booleans([3, 0]), 1)
    yield tf.math.cumprod(d.floats([2, 7]), 1, exclusive=d.flag(), reverse=d.flag())
    yield (
        tuple(tf.math.top_k(d.integers([3, 9], tf.float32, 0, 3), 4)),
        tuple(tf.unique(d.integers([12], low=0, high=4))),
    )


@agrees
def test_slices_and_pads(d):
    x = d.any([4, 5, 6], d.cycle(tf.float32, tf.int16, tf.bool))
    start = d.integers([], low=-6, high=6)
    yield x[::-1], x[:, 3::-2], x[1:-1, ..., None], x[start:], x[:, start::-1], x[2:2], x[-1, :, ::4]
    yield tf.reshape(x[:start], [-1, 30]), tf.tile(x, [1, 2, 1]), tf.roll(x, 2, 1), tf.transpose(x)[1:, 2]
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        yield tf.pad(x, [[0, 0], [2, 1], [0, 3]], mode)
    yield tf.pad(d.strings([2], (b"a", b"b")), [[1, 2]], constant_values="-")


@differential.agrees(rounds=1, forms=("computed",))
def test_no_tiles(d):
    return tf.tile(d.floats([3]), [0])


@agrees
def test_indexing(d):
    x, rows = d.floats([4, 3, 5]), d.integers([6, 1], low=0, high=3)
    yield tf.gather(x, d.integers([4, 2], low=0, high=2), axis=d.cycle(1, 2), batch_dims=1)
    yield tf.gather_nd(x, d.integers([2, 2], low=0, high=2, fixed=[1])), tf.where(x > 0)
    words = d.strings([2, 3, 2], (b"a", b"b", b"c"))
    yield tf.gather(words, [[2], [0]], axis=1), tf.map_fn(lambda row: row[::-1], words)
    yield tf.one_hot(d.input([-1, 0, 2, 5], tf.int32), 3)
    for scatter in ("add", "sub", "max", "update"):
        yield getattr(tf, f"tensor_scatter_nd_{scatter}")(
            x, tf.ensure_shape(rows, [None, 1]), d.floats([6, 3, 5])
        )
    yield tf.math.unsorted_segment_prod(x, d.input([1, -1, 1, 0], tf.int32), 3)
    yield raw.TensorStridedSliceUpdate(
        input=x, begin=[3, 1], end=[0, 3], strides=[-2, 1], value=d.floats([2, 2, 5])
    )


@agrees
def test_windows(d):
    dtype = d.cycle(tf.float32, tf.float32, tf.float64)
    x = d.floats([2, d.integer(7, 10), d.integer(7, 10), 4], dtype, high=0, fixed=[3])
    kernel = d.weights([3, 2, 4, 4], dtype)
    yield (
        tf.nn.conv2d(x, kernel, 2, "SAME"),
        tf.nn.conv2d(x, kernel, 4, "SAME"),
        tf.nn.atrous_conv2d(x, kernel, 2, "SAME"),
    )
    yield raw.Conv2D(input=x, filter=kernel, strides=[1] * 4, padding="SAME", dilations=[1, 2, 3, 1])
    yield tf.nn.depthwise_conv2d(x, d.weights([3, 3, 4, 2], dtype), [1, 2, 2, 1], "SAME")
    yield (
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.nn.max_pool2d(x, 3, 2, "SAME"),
        tf.nn.max_pool2d(x, 2, 4, "SAME"),
    )
    yield tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
    yield tf.nn.dilation2d(x, d.weights([2, 3, 4], dtype), [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1])
    for padding in ("SAME", "VALID"):
        yield tf.nn.conv2d_transpose(tf.nn.conv2d(x, kernel, 3, padding), kernel, tf.shape(x), 3, padding)
    yield tf.nn.conv1d(tf.nn.relu(tf.nn.conv1d(x[:, 0], kernel[0], 1, "SAME")), kernel[1], 2, "VALID")


@agrees
def test_folding_leaves_other_readers_alone(d):
    x, kernel = d.floats([2, 5, 6, 3], fixed=[3]), d.weights([3, 3, 3, 4])
    vectors = [d.weights([4], low=0.5) for _ in range(4)]
    shared = tf.nn.conv2d(x, kernel, 1, "SAME")
    for y in (shared, tf.nn.conv2d(x, kernel, 2, "SAME"), tf.nn.relu(shared)):
        yield v1.nn.fused_batch_norm(y, *vectors, is_training=False)[0]
    yield shared, tf.reshape(shared, [-1, 8]), tf.nn.softmax(shared), tf.reduce_mean(shared, [1, 2])
    product = tf.matmul(d.floats([4, 3], fixed=[0, 1]), d.weights([3, 4]))
    yield (product - vectors[0]) * vectors[1] + d.weights([4, 1])


@agrees
def test_images(d):
    x = d.floats([2, 3, 5, 2])
    corners, centres = d.cycle((False, False), (True, False), (False, True))
    for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor):
        for size in ([6, 10], [5, 9], [1, 3], [21, 41]):
            yield resize(images=x, size=size, align_corners=corners, half_pixel_centers=centres)
    fixed = d.floats([2, 6, 5, 2], fixed=[1, 2])
    yield tf.image.resize(fixed, [4, 9], d.cycle("bicubic", "area", "lanczos3"), antialias=d.flag())
    for count, size in ((4, [3, 4]), (2, [1, 1]), (0, [2, 2])):
        boxes, sources = d.floats([count, 4], low=-0.2, high=1.2), d.integers([count], low=0, high=1)
        yield tf.image.crop_and_resize(x, boxes, sources, size, d.cycle("bilinear", "nearest"), 7)


@agrees(rtol=0, atol=1e-4)
def test_a_picture_is_resized_at_the_same_points(d):
    corners, centres = d.cycle((False, False), (True, False), (False, True))
    x = d.floats([1, 3, 900, 3], low=0, high=255, fixed=[3])
    return raw.ResizeBilinear(images=x, size=[5, 701], align_corners=corners, half_pixel_centers=centres)


@agrees
def test_suppression(d):
    boxes, scores = d.floats([20, 4], low=0, high=1), d.integers([20], tf.float32, 0, 5)
    yield tf.image.non_max_suppression(boxes, scores, 8, 0.3, 1.0)
    settings = {"iou_threshold": 0.2, "score_threshold": 3.0, "pad_to_max_output_size": True}
    yield tuple(raw.NonMaxSuppressionV4(boxes=boxes, scores=scores, max_output_size=12, **settings))
    boxes = d.floats([2, 9, d.cycle(1, 3), 4], low=0, high=1.1, fixed=[2])
    yield tuple(tf.image.combined_non_max_suppression(boxes, d.floats([2, 9, 3]), 3, 8, 0.4, 0.7))


@agrees
def test_matrices(d):
    a, b = d.floats([2, 4, 4], tf.float64), d.floats([2, 4, 3], tf.float64)
    yield (
        tf.linalg.inv(a, d.flag()),
        tf.linalg.solve(a, b, d.flag()),
        tf.linalg.det(a),
        tuple(tf.linalg.slogdet(a)),
    )
    yield tf.linalg.triangular_solve(a, b, d.flag(), d.flag())
    yield tf.linalg.cholesky(tf.matmul(a, a, transpose_b=True) + np.eye(4))


@agrees
def test_loops_and_lists(d):
    x, count = d.floats([4, 3], fixed=[1]), d.input(d.cycle(0, 1, 4), tf.int32)
    yield tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row, lambda: -row), x), tf.scan(tf.add, x)

    def fill(array, item):
        return tf.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, item(i))), (0, array))[1]

    partly_set = fill(
        tf.TensorArray(tf.float32, 5, element_shape=[3], clear_after_read=False), lambda i: x[i]
    )
    yield partly_set.stack(), partly_set.read(4)
    growing = tf.TensorArray(tf.int32, 1, dynamic_size=True, infer_shape=False).write(0, tf.range(1))
    yield fill(growing, lambda i: tf.range(i + 2)).concat()


@agrees(rounds=1)
def test_empty_tensors_and_fed_sizes(d):
    yield tf.reshape(d.floats([0, 6, 2]), [-1, 0, 4])
    yield raw.InplaceUpdate(x=d.floats([3, 0], fixed=[1]), i=[1], v=d.floats([1, 0], fixed=[1]))
    yield v1.image.resize_bilinear(d.floats([1, 3, 4, 2]), d.input([5, 7], tf.int32))
    size = d.input([1, 7, 8, 2], tf.int32, fixed=[0])
    yield tf.nn.conv2d_transpose(d.floats([1, 4, 4, 3]), d.weights([3, 3, 2, 3]), size, 2)

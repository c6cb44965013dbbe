"""Products, convolutions, pools, activations, normalisation and resizing."""

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, refuses
from tensorflow import raw_ops as raw
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework.op_def_library import apply_op

EQUATIONS = """
    ij,jk->ik  ji,jk->ki  ij,kj->ik  bij,bjk->bik  i,i->  i,j->ij  ij,ij->ij  ,->  ij,->ji  ab,cd->a
    abc,cde->abde  aecd,abcd->acbe  acbe,aecd->abcd  abcd,cde->abe
    ij->  ij->ji  ii->i  ii->  i->ii  iji->jii  iij,jkk->ik
    ...ij,...jk->...ik  i...j,j->...i  ...,...->...  a...->...a
"""


def planar(x):
    """Channels first, for a tensor or for a list over its axes."""
    if isinstance(x, list):
        return [x[0], x[-1], *x[1:-1]]
    return tf.transpose(x, planar(list(range(x.shape.rank))))


def planar_attributes(attributes):
    result = {key: planar(value) if isinstance(value, list) else value for key, value in attributes.items()}
    if "explicit_paddings" in result:
        result["explicit_paddings"] = np.ravel(
            planar(np.reshape(attributes["explicit_paddings"], [-1, 2]).tolist())
        ).tolist()
    return result | {"data_format": "NCHW" if len(attributes["strides"]) == 4 else "NCDHW"}


def internal_op(name, **given):
    """An op that tf.raw_ops lacks, with its default attributes."""
    for attribute in op_def_registry.get(name).attr:
        default = attribute.default_value
        if (kind := default.WhichOneof("value")) and attribute.name != "num_host_args":
            given.setdefault(
                attribute.name,
                list(default.list.i) if kind == "list" else getattr(default, kind),
            )
    return apply_op(name, **given)


def spatial(d, rank, high):
    return [1, *d.shape(rank, high=high), 1]


def window(d, rank, explicit=True):
    padding = d.cycle("SAME", "VALID", "EXPLICIT" if explicit else "SAME")
    attributes = {"strides": spatial(d, rank, 3), "padding": padding}
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *d.shape(2 * rank, 0, 1), 0, 0]
    return attributes


def images(d, rank, channels, dtype=tf.float32, **bounds):
    return d.floats(
        [d.integer(1, 2), *d.shape(rank, 7, 11 if rank == 2 else 8), channels],
        dtype,
        fixed=[-1],
        **bounds,
    )


@agrees(rounds=12)
def test_matmul(d):
    dtype = d.cycle(tf.float32, tf.float64, tf.complex64, tf.int32, tf.float32, tf.float16)
    (m, k, n), (ta, tb) = d.shape(3, 0 if d.round == 4 else 1, 20), (d.flag(), d.flag())
    a, b = [k, m] if ta else [m, k], [n, k] if tb else [k, n]
    yield raw.MatMul(a=d.any(a, dtype), b=d.any(b, dtype), transpose_a=ta, transpose_b=tb)
    yield raw.SparseMatMul(a=d.floats(a), b=d.floats(b), transpose_a=ta, transpose_b=tb)
    yield raw.BatchMatMul(x=d.any([2, *a], dtype), y=d.any([2, *b], dtype), adj_x=ta, adj_y=tb)
    yield raw.BatchMatMulV2(
        x=d.any([2, 1, *a], dtype),
        y=d.any([*d.choice([3], []), *b], dtype),
        adj_x=ta,
        adj_y=tb,
    )
    yield raw.BatchMatMulV3(
        x=d.any(a, tf.int8),
        y=d.any([2, *b], tf.int8),
        Tout=tf.int32,
        adj_x=ta,
        adj_y=tb,
    )


@agrees(rounds=2)
def test_einsum(d):
    for equation in EQUATIONS.split():
        sizes = {label: [d.integer(0 if d.round else 2, 4)] for label in "abcdeijk"}
        terms = equation.split("->")[0].replace("...", ".").split(",")
        shapes = [
            [n for label in term for n in sizes.get(label, ellipsis)]
            for term, ellipsis in zip(terms, [[2, 1, 3], [4, 1]], strict=False)
        ]
        yield raw.Einsum(inputs=[d.floats(shape) for shape in shapes], equation=equation)


@agrees(rounds=18)
def test_conv2d(d):
    groups, taken, made = d.choice(1, 1, 2, 3), d.integer(1, 5), d.integer(1, 6)
    x = images(d, 2, groups * taken)
    shape = [*d.shape(2, high=4), taken, groups * made]
    kernel = d.weights(shape) if d.flag() else d.floats(shape, fixed=[2])
    attributes = window(d, 2) | {"dilations": spatial(d, 2, 2)}
    y = raw.Conv2D(input=x, filter=kernel, **attributes)
    yield (
        y,
        Twin(
            raw.Conv2D(input=planar(x), filter=kernel, **planar_attributes(attributes)),
            planar(y),
        ),
    )


@agrees(rounds=1)
def test_groups_follow_from_the_fed_channels(d):
    return raw.Conv2D(
        input=d.floats([1, 4, 4, 6]), filter=d.weights([1, 1, 2, 3]), strides=[1] * 4, padding="SAME"
    )


@agrees(rounds=4)
def test_conv2d_in_other_types_and_sizes(d):
    dtype = d.cycle(tf.float16, tf.float64, tf.int32, tf.float32)
    x = d.any([0 if d.round == 3 else 1, 6, 5, 3], dtype)
    return raw.Conv2D(input=x, filter=d.any([3, 3, 3, 2], dtype), strides=[1] * 4, padding="SAME")


@agrees
def test_conv3d_and_general_conv(d):
    x, kernel, attributes = (
        images(d, 3, 2),
        d.weights([*d.shape(3, high=3), 2, 3]),
        window(d, 3, False),
    )
    y = raw.Conv3D(input=x, filter=kernel, **attributes)
    yield (
        y,
        Twin(
            raw.Conv3D(input=planar(x), filter=kernel, **planar_attributes(attributes)),
            planar(y),
        ),
    )
    yield raw.Conv(input=x, filter=kernel, **attributes)
    yield raw.Conv(input=x, filter=kernel[0], batch_dims=2, **window(d, 2))
    dilated = raw.Conv3D(
        input=x,
        filter=kernel,
        strides=[1] * 5,
        padding="SAME",
        dilations=[1, 2, 1, 3, 1],
    )
    yield Twin(dilated, tf.nn.convolution(x, kernel, padding="SAME", dilations=[2, 1, 3]))


@agrees(rounds=9)
def test_depthwise(d):
    channels, stride = d.integer(1, 9), d.integer(1, 2)
    x, kernel = (
        images(d, 2, channels),
        d.weights([*d.shape(2, high=4), channels, d.integer(1, 3)]),
    )
    attributes = window(d, 2) | {"strides": [1, stride, stride, 1]}
    y = raw.DepthwiseConv2dNative(input=x, filter=kernel, **attributes)
    yield (
        y,
        Twin(
            raw.DepthwiseConv2dNative(input=planar(x), filter=kernel, **planar_attributes(attributes)),
            planar(y),
        ),
    )
    yield raw.DepthwiseConv2dNativeBackpropInput(
        input_sizes=tf.shape(x), filter=kernel, out_backprop=y, **attributes
    )
    yield raw.DepthwiseConv2dNativeBackpropFilter(
        input=x, filter_sizes=kernel.shape, out_backprop=y, **attributes
    )


@agrees
def test_dilation_as_attribute_and_as_space_to_batch(d):
    x, rate, padding = images(d, 2, 3), d.integer(2, 3), d.cycle("SAME", "VALID")
    kernel = d.weights([*d.shape(2, 2, 3), 3, 2])
    unknown = tf.compat.v1.placeholder_with_default(x, [None, None, None, 3])
    for given in (x, unknown):
        yield tf.nn.atrous_conv2d(given, kernel, rate, padding)
        depthwise = tf.nn.depthwise_conv2d(given, kernel, [1] * 4, padding, dilations=[rate, rate])
        yield depthwise
    attributes = {
        "strides": [1] * 4,
        "padding": padding,
        "dilations": [1, rate, rate, 1],
    }
    yield Twin(raw.DepthwiseConv2dNative(input=x, filter=kernel, **attributes), depthwise)


@agrees(rounds=12)
def test_conv2d_gradients(d):
    x, kernel, attributes = (
        images(d, 2, 3),
        d.weights([*d.shape(2, high=4), 3, d.integer(1, 5)]),
        window(d, 2),
    )
    dy = d.floats(raw.Conv2D(input=x, filter=kernel, **attributes).shape.as_list())
    sizes = d.cycle(x.shape, tf.shape(x), d.input(x.shape, tf.int32, [0]), x.shape[1:3])
    dx = raw.Conv2DBackpropInput(input_sizes=sizes, filter=kernel, out_backprop=dy, **attributes)
    dw = raw.Conv2DBackpropFilter(input=x, filter_sizes=kernel.shape, out_backprop=dy, **attributes)
    yield (
        dx,
        dw,
        Twin(
            raw.Conv2DBackpropInputV2(input=x, filter=kernel, out_backprop=dy, **attributes),
            dx,
        ),
    )
    twin = planar_attributes(attributes) | {"out_backprop": planar(dy)}
    yield Twin(
        raw.Conv2DBackpropInput(input_sizes=planar(x.shape.as_list()), filter=kernel, **twin),
        planar(dx),
    )
    yield Twin(raw.Conv2DBackpropFilter(input=planar(x), filter_sizes=kernel.shape, **twin), dw)


@agrees(rounds=3)
def test_conv3d_gradients(d):
    x, kernel, attributes = (
        images(d, 3, 2),
        d.weights([*d.shape(3, high=3), 2, 3]),
        window(d, 3, False),
    )
    attributes["out_backprop"] = d.floats(raw.Conv3D(input=x, filter=kernel, **attributes).shape.as_list())
    yield raw.Conv3DBackpropInputV2(input_sizes=tf.shape(x), filter=kernel, **attributes)
    yield raw.Conv3DBackpropFilterV2(input=x, filter_sizes=kernel.shape, **attributes)


@agrees
def test_patches_and_morphology(d):
    x, attributes = images(d, 2, 3), window(d, 2, False) | {"rates": spatial(d, 2, 2)}
    yield raw.ExtractImagePatches(images=x, ksizes=spatial(d, 2, 3), **attributes)
    yield raw.Dilation2D(input=x, filter=d.floats([*d.shape(2, high=3), 3]), **attributes)
    yield raw.ExtractVolumePatches(input=images(d, 3, 2), ksizes=spatial(d, 3, 3), **window(d, 3, False))


@pytest.mark.parametrize("op", ["MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"])
@agrees(rounds=9)
def test_padding_takes_no_part_in_a_pool(d, op):
    rank = 3 if op.endswith("3D") else 2
    x = images(d, rank, d.integer(1, 20 if rank == 2 else 3), high=-1)
    attributes = window(d, rank, op == "MaxPool") | {"ksize": [1, *d.shape(rank, 2, 4), 1]}

    def pool(x, attributes):
        return getattr(raw, op)(**{"value" if op == "AvgPool" else "input": x}, **attributes)

    y = pool(x, attributes)
    yield y, Twin(pool(planar(x), planar_attributes(attributes)), planar(y))
    if attributes["padding"] != "EXPLICIT":
        given = {"orig_input": x, "orig_output": y} if "Max" in op else {"orig_input_shape": tf.shape(x)}
        yield getattr(raw, op + "Grad")(grad=d.floats(y.shape.as_list()), **given, **attributes)


@agrees
def test_max_pool_variants(d):
    x = d.integers([2, *d.shape(2, 4, 8), 6], tf.float32, -3, -1)
    attributes = window(d, 2, False) | {"ksize": spatial(d, 2, 3)}
    yield (
        raw.MaxPoolV2(input=x, **attributes),
        raw.MaxPool(input=tf.cast(x, tf.int8), **attributes),
    )
    yield raw.MaxPool(input=x, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    yield raw.AvgPool(
        value=tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]),
        **attributes | {"padding": "VALID"},
    )
    counting = {"include_batch_in_index": d.flag()}
    y, argmax = raw.MaxPoolWithArgmax(input=x, **attributes, **counting)
    dy = d.floats(y.shape.as_list())
    yield (
        y,
        argmax,
        raw.MaxPoolGradWithArgmax(input=x, grad=dy, argmax=argmax, **attributes, **counting),
    )
    yield raw.MaxPoolGradV2(orig_input=x, orig_output=y, grad=dy, **attributes)
    cube, volume = x[..., None], {"ksize": [1, 2, 2, 2, 1], "strides": [1] * 5, "padding": "SAME"}
    pooled = raw.MaxPool3D(input=cube, **volume)
    yield raw.MaxPool3DGrad(orig_input=cube, orig_output=pooled, grad=d.floats(cube.shape), **volume)
    x = d.floats(x.shape.as_list())
    yield raw.MaxPoolGradGrad(
        orig_input=x,
        orig_output=raw.MaxPool(input=x, **attributes),
        grad=d.floats(x.shape),
        **attributes,
    )


@pytest.mark.parametrize("op", ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"])
@agrees(rounds=3)
def test_activation(d, op):
    dtype = d.cycle(tf.float32, tf.float64, tf.float16)
    attributes = {"alpha": d.cycle(0.2, 1.5, -0.5)} if op == "LeakyRelu" else {}
    yield getattr(raw, op)(features=d.awkward([3, 41], dtype), **attributes)
    given = {"outputs" if op in ("Elu", "Selu") else "features": d.integers([50], dtype, -2, 7)}
    yield getattr(raw, op + "Grad")(gradients=d.floats([50], dtype), **given, **attributes)


@agrees
def test_softmax_and_losses(d):
    shape = [*d.shape(d.integer(0, 2)), d.integer(1, 40)]
    masked = d.input([[0, -np.inf, 1], [-np.inf] * 3, [np.nan, 0, 1]], tf.float32)
    for x in (
        d.floats(shape, d.cycle(tf.float32, tf.float64, tf.float16)),
        d.floats(shape, low=-300, high=300),
        masked,
    ):
        yield raw.Softmax(logits=x), raw.LogSoftmax(logits=x)
    logits = d.floats([4, 5], low=-50, high=50)
    yield raw.SoftmaxCrossEntropyWithLogits(features=logits, labels=d.floats(d.cycle([4, 5], [1, 5]), low=0))
    yield raw.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=d.integers([4], low=0, high=4))
    yield raw.L2Loss(t=d.floats())


@agrees(rounds=8)
def test_bias(d):
    shape, data_format = d.shape(2 + (d.round + 1) // 2), d.cycle("NHWC", "NCHW")
    x, bias = d.floats(shape), d.floats([shape[-1 if data_format == "NHWC" else 1]])
    yield raw.BiasAdd(value=x, bias=bias, data_format=data_format)
    yield raw.BiasAddGrad(out_backprop=x, data_format=data_format)


@pytest.mark.parametrize("version", ["", "V2", "V3"])
@agrees(rounds=12)
def test_batch_norm(d, version):
    training, rate = d.cycle((False, 1.0), (True, 1.0), (True, 0.25))
    data_format = d.choice("NHWC", "NCHW", *(["NDHWC", "NCDHW"] if version == "V3" else []))
    shape = d.shape(len(data_format), low=2)
    channels = [shape[data_format.index("C")]]
    statistics = [0] if training and rate == 1 else channels
    attributes = {
        "data_format": data_format,
        "is_training": training,
        "epsilon": d.choice(1e-4, 0.1),
    }
    x, scale = (
        d.floats(shape, tf.float16 if version and d.round > 8 else tf.float32),
        d.floats(channels),
    )
    results = getattr(raw, "FusedBatchNorm" + version)(
        x=x,
        scale=scale,
        offset=d.floats(channels),
        mean=d.floats(statistics),
        variance=d.floats(statistics, low=0.1),
        exponential_avg_factor=rate,
        **attributes,
    )
    yield results[:3]  # The reserves mean something only to the gradient, and only in training.
    if x.dtype == tf.float32 and training:
        reserves = {f"reserve_space_{i + 1}": reserve for i, reserve in enumerate(results[3:])}
        gradient = getattr(raw, "FusedBatchNormGrad" + version)
        yield gradient(y_backprop=d.floats(shape), x=x, scale=scale, **reserves, **attributes)[:3]


@agrees
def test_lrn(d):
    x = d.floats([2, 3, 2, d.integer(1, 20)])
    attributes = {
        "depth_radius": d.integer(0, 6),
        "bias": 1.5,
        "alpha": 0.3,
        "beta": d.cycle(0.5, 0.75, 1.0, 0.3),
    }
    y = raw.LRN(input=x, **attributes)
    yield (
        y,
        raw.LRN(input=x),
        raw.LRNGrad(input_grads=d.floats(x.shape), input_image=x, output_image=y, **attributes),
    )


@pytest.mark.parametrize("grid", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@agrees(rounds=12)
def test_resize(d, grid):
    known = [([2, 2], [10, 10]), ([2, 3], [3, 5]), ([5, 1], [1, 4])]
    old, new = known[d.round] if d.round < len(known) else (d.shape(2, high=12), d.shape(2, high=25))
    x = d.any([2, *old, 3], d.cycle(tf.float32, tf.uint8, tf.float64))
    size = d.input(new, tf.int32, [0]) if d.flag() else new
    yield [op(images=x, size=size, **grid) for op in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)]
    dy = d.floats([2, *new, 3])
    yield raw.ResizeBilinearGrad(grads=dy, original_image=d.floats(x.shape), **grid)
    yield raw.ResizeNearestNeighborGrad(grads=dy, size=old, **grid)


@agrees(rounds=4)
def test_ops_that_tensorflow_fused(d):
    x, kernel, bias = images(d, 2, 3), d.weights([3, 3, 3, 4]), d.weights([4])
    attributes = {"strides": [1] * 4, "padding": d.cycle("VALID", "SAME")}
    activation = d.cycle("Relu", "Relu6", "Elu", "LeakyRelu")
    for fused, args in [
        ("BiasAdd", [bias]),
        ("FusedBatchNorm", [bias, -bias, bias * 2, bias * bias]),
    ]:
        given = {
            "args": args,
            "host_args": [],
            "num_args": len(args),
            "fused_ops": [fused, activation],
        }

        yield internal_op("_FusedConv2D", input=x, filter=kernel, **given, **attributes)
    a, b = d.floats([5, 3]), d.weights([3, 4])
    yield internal_op("_FusedMatMul", a=a, b=b, args=[bias], fused_ops=["BiasAdd", activation])
    gelu = internal_op(
        "_FusedMatMul",
        a=a,
        b=b,
        args=[bias],
        fused_ops=["BiasAdd", d.cycle("GeluExact", "GeluApproximate")],
    )
    yield Twin(gelu, tf.nn.gelu(a @ b + bias, approximate=d.cycle(False, True)))
    attributes |= {
        "paddings": [[0, 0], [1, 2], [2, 0], [0, 0]],
        "mode": d.choice("REFLECT", "SYMMETRIC"),
    }
    x = x[:1]  # TensorFlow reuses rows of one image for the next.
    yield raw.FusedPadConv2D(input=x, filter=kernel, **attributes)
    yield raw.FusedResizeAndPadConv2D(
        input=x,
        size=[9, 13],
        filter=kernel,
        resize_align_corners=d.flag(),
        **attributes,
    )


@agrees(rounds=2)
def test_ops_that_tensorflow_retired_or_keeps_for_gpus(d):
    x, scaled = images(d, 2, 3), d.cycle(True, False)
    mean, variance, offset, scale = (d.floats([3], low=0.1) for _ in range(4))
    attributes = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
    y = tf.nn.batch_normalization(x, mean, variance, offset, scale if scaled else None, 0.01)
    yield Twin(
        d.foreign("BatchNormWithGlobalNormalization", [x, mean, variance, offset, scale], **attributes)[0], y
    )
    attributes = {"epsilon": 0.01, "is_training": False, "activation_mode": "Relu", "num_side_inputs": 1}
    fused = d.foreign(
        "_FusedBatchNormEx", [x, scale if scaled else tf.ones([3]), offset, mean, variance, x], **attributes
    )
    yield Twin(fused[0], tf.nn.relu(y + x)), raw.BiasAddV1(value=x, bias=offset)
    kernel, attributes = d.weights([3, 3, 3, 1]), {"strides": [1] * 4, "padding": "SAME"}
    fused = d.foreign(
        "_FusedDepthwiseConv2dNative", [x, kernel, offset], fused_ops=["BiasAdd", "Relu6"], **attributes
    )
    yield Twin(
        fused[0], tf.nn.relu6(raw.DepthwiseConv2dNative(input=x, filter=kernel, **attributes) + offset)
    )
    yield Twin(d.foreign("TopK", [x], k=2)[0], tf.math.top_k(x, 2).values)
    yield Twin(d.foreign("AccumulateNV2", [x, y])[0], x + y)
    yield Twin(d.foreign("ParallelConcat", [x[:1], y[:1]])[0], tf.concat([x[:1], y[:1]], 0))
    yield Twin(d.foreign("BatchMatrixDiag", [x])[0], tf.linalg.diag(x))
    ids = d.input([0, 0, 2])
    yield Twin(d.foreign("SegmentMaxV2", [mean, ids, 4])[0], tf.math.unsorted_segment_max(mean, ids, 4))


@agrees(rounds=2)
def test_fusion_changes_nothing(d):
    x, kernel = images(d, 2, 3), d.weights([3, 3, 3, 5])

    def normalized(y):
        statistics = [d.weights([5], low=0.5) for _ in range(4)]
        return tf.compat.v1.nn.fused_batch_norm(y, *statistics, is_training=False)[0]

    y = tf.nn.conv2d(x, kernel, 1, "VALID")
    yield normalized(y) + y, normalized(tf.nn.conv2d(x, kernel, 2, "SAME"))
    flat = tf.reshape(y, [-1, np.prod(y.shape[1:])])
    product = flat @ d.weights([flat.shape[1], 4])
    yield (
        product * d.weights([4]) + d.weights([flat.shape[0], 1]),
        product * d.weights([3, 1, 1]) + d.weights([]),
    )


@refuses
def test_bad_layers(d):
    x, matrix = d.floats([1, 4, 4, 3]), d.floats([2, 3])
    valid = {"strides": [1] * 4, "padding": "VALID"}
    yield raw.MatMul(a=matrix, b=matrix), raw.MatMul(a=d.floats([1, 3, 2]), b=matrix)
    yield raw.BatchMatMul(x=d.floats([1, 2, 2]), y=d.floats([3, 2, 2]))
    yield raw.Einsum(inputs=[matrix, d.floats([1, 3])], equation="ij,ij->ij")
    yield (
        raw.Conv2D(input=x, filter=d.floats([1, 1, 2, 2]), **valid),
        raw.Conv2D(input=x, filter=d.floats([6, 1, 3, 2]), **valid),
    )
    yield raw.DepthwiseConv2dNative(input=x, filter=d.floats([1, 1, 1, 2], fixed=[2]), **valid)
    yield raw.Conv2DBackpropInput(
        input_sizes=[1, 5, 4, 3], filter=d.floats([1, 1, 3, 3]), out_backprop=x, **valid
    )
    yield (
        raw.MaxPool(input=x, ksize=[1, 6, 1, 1], **valid),
        raw.BiasAdd(value=x, bias=d.floats([1])),
    )
    yield raw.SparseSoftmaxCrossEntropyWithLogits(features=matrix, labels=[0, 3])[0]
    yield raw.ResizeBilinear(images=x, size=d.input([0, 2], tf.int32, [0]))
    one = d.floats([1])
    yield raw.FusedBatchNormV3(x=x, scale=one, offset=one, mean=one, variance=one, is_training=False)[0]

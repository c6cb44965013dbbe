"""The cases whose operands the registry does not suggest, by the families of docs/ops.md."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from bench.ops.cases import LARGE, Array, Case, drawn, ids, rng, words

Table = dict[str, tuple[Callable[..., Any], Callable[[], list[Array]]]]
FLOATS = (tf.float32, tf.float16, tf.bfloat16, tf.float64)
IMAGES = (4, 128, 128, 32)
raw = tf.raw_ops


def of(*shapes: tuple[int, ...], dtype: tf.DType = tf.float32) -> Callable[[], list[Array]]:
    return lambda: [drawn(*shape, dtype=dtype) for shape in shapes]


def with_weights(op: Callable[..., Any], *shape: int) -> Callable[..., Any]:
    return lambda x: op(x, drawn(*shape, dtype=x.dtype, low=-0.1, high=0.1))


def arithmetic() -> Table:
    casts = [(tf.float32, to) for to in (tf.int32, tf.uint8, tf.float16, tf.bfloat16, tf.float64, tf.bool)]
    casts += [(source, tf.float32) for source in (tf.uint8, tf.int64, tf.float16, tf.bfloat16, tf.float64)]
    return {
        **{f"Cast {a.name} to {b.name}": (partial(tf.cast, dtype=b), of(LARGE, dtype=a)) for a, b in casts},
        "SelectV2": (tf.where, lambda: [drawn(*LARGE, dtype=tf.bool), drawn(*LARGE), drawn(*LARGE)]),
        "AddN": (lambda *x: tf.add_n(x), of(LARGE, LARGE, LARGE)),
        "AddV2 of a column and a row": (tf.add, of((1024, 1), (1024,))),
        "ComplexAbs": (tf.abs, of(LARGE, dtype=tf.complex64)),
    }


def networks() -> Table:
    table: Table = {}
    conv = partial(tf.nn.conv2d, strides=1, padding="SAME")
    for dtype in (*FLOATS, tf.int32, tf.complex64):
        table[f"MatMul {dtype.name}"] = tf.matmul, of((384, 384), (384, 384), dtype=dtype)
    for dtype in FLOATS:
        table[f"Conv2D {dtype.name}"] = with_weights(conv, 3, 3, 32, 32), of((1, 64, 64, 32), dtype=dtype)
        table[f"MaxPool {dtype.name}"] = lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), of(IMAGES, dtype=dtype)
    volumes, channel = of((1, 32, 48, 48, 16)), np.ones(32, np.float32)
    depthwise = partial(tf.nn.depthwise_conv2d, strides=[1] * 4, padding="SAME")
    return table | {
        "BatchMatMulV2": (tf.matmul, of((256, 32, 48), (256, 48, 32))),
        "Einsum": (partial(tf.einsum, "bqhd,bkhd->bhqk"), of((4, 128, 8, 32), (4, 128, 8, 32))),
        "Conv3D": (
            with_weights(partial(tf.nn.conv3d, strides=[1] * 5, padding="SAME"), 3, 3, 3, 16, 16),
            volumes,
        ),
        "DepthwiseConv2dNative": (with_weights(depthwise, 5, 5, 32, 1), of(IMAGES)),
        "AvgPool": (lambda x: tf.nn.avg_pool2d(x, 3, 1, "SAME"), of(IMAGES)),
        "MaxPool3D": (lambda x: tf.nn.max_pool3d(x, 2, 2, "VALID"), volumes),
        "AvgPool3D": (lambda x: tf.nn.avg_pool3d(x, 3, 2, "SAME"), volumes),
        "FusedBatchNormV3": (
            lambda x: tf.compat.v1.nn.fused_batch_norm(x, *[channel] * 4, is_training=False)[0],
            of(IMAGES),
        ),
        "LRN": (tf.nn.lrn, of(IMAGES)),
        "ExtractImagePatches": (
            lambda x: tf.image.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME"),
            of(IMAGES),
        ),
        "ResizeBilinear": (lambda x: tf.image.resize(x, (600, 800)), of((2, 480, 640, 3))),
        "ResizeNearestNeighbor": (lambda x: tf.image.resize(x, (200, 200), "nearest"), of(IMAGES)),
    }


def search() -> Table:
    def among(count: int) -> list[Array]:
        return [np.sort(drawn(4, count)), drawn(4, 100000)]

    return {
        "TopKV2, 10": (lambda x: tf.math.top_k(x, 10), of((16, 100000))),
        "TopKV2, 1000": (lambda x: tf.math.top_k(x, 1000), of((16, 100000))),
        "TopKV2, all": (tf.sort, of((64, 8192))),
        "TopKV2 int32": (tf.argsort, lambda: [ids(10**6, 200000).astype(np.int32)]),
        "Unique int64": (tf.unique, lambda: [ids(50000, 500000)]),
        "Unique string": (tf.unique, lambda: [words(100000)]),
        "Where": (tf.where, of(LARGE, dtype=tf.bool)),
        "LowerBound": (tf.searchsorted, partial(among, 10000)),
        "Bucketize": (lambda x: raw.Bucketize(input=x, boundaries=list(np.linspace(0, 1, 30))), of(LARGE)),
    }


def indexing() -> Table:
    def rows(count: int, limit: int, width: int = 64) -> Callable[[], list[Array]]:
        return lambda: [drawn(count, width), ids(limit, 50000)]

    def sorted_rows() -> list[Array]:
        return [drawn(50000, 64), np.sort(ids(5000, 50000))]

    return {
        "GatherV2 of rows": (tf.gather, rows(20000, 20000)),
        "GatherV2 of columns": (partial(tf.gather, axis=1), lambda: [drawn(*LARGE), ids(1024, 1024)]),
        "GatherV2 by batch": (
            partial(tf.gather, batch_dims=1),
            lambda: [drawn(*LARGE), ids(1024, 1024, 512)],
        ),
        "GatherNd": (tf.gather_nd, lambda: [drawn(*LARGE), ids(1024, 500000, 2)]),
        "ScatterNd": (lambda x, at: tf.scatter_nd(at[:, None], x, [20000, 64]), rows(50000, 20000)),
        "TensorScatterUpdate": (
            tf.tensor_scatter_nd_update,
            lambda: [drawn(*LARGE), np.arange(0, 1024, 8)[:, None], drawn(128, 1024)],
        ),
        "UnsortedSegmentSum": (partial(tf.math.unsorted_segment_sum, num_segments=5000), rows(50000, 5000)),
        "UnsortedSegmentMax": (partial(tf.math.unsorted_segment_max, num_segments=5000), rows(50000, 5000)),
        "SegmentMean": (tf.math.segment_mean, sorted_rows),
        "DynamicPartition": (
            partial(tf.dynamic_partition, num_partitions=3),
            lambda: [drawn(50000, 16), ids(3, 50000).astype(np.int32)],
        ),
        "Bincount": (tf.math.bincount, lambda: [ids(1000, 10**6).astype(np.int32)]),
    }


def movement() -> Table:
    margins = [[0, 0], [2, 2], [2, 2], [0, 0]]
    return {
        "Transpose of a matrix": (tf.transpose, of(LARGE)),
        "Transpose uint8": (tf.transpose, of((2048, 2048), dtype=tf.uint8)),
        "Transpose to planes": (partial(tf.transpose, perm=[0, 3, 1, 2]), of((2, 480, 640, 3))),
        "Transpose of heads": (partial(tf.transpose, perm=[0, 2, 1, 3]), of(IMAGES)),
        "ConcatV2": (lambda *x: tf.concat(x, -1), of(IMAGES, IMAGES)),
        "Pack": (lambda *x: tf.stack(x, -1), of(LARGE, LARGE)),
        "Split": (lambda x: tf.split(x, 4, -1), of(IMAGES)),
        "StridedSlice": (lambda x: x[:, ::2, 1::2], of(IMAGES)),
        "Pad": (lambda x: tf.pad(x, margins), of(IMAGES)),
        "MirrorPad": (lambda x: tf.pad(x, margins, "REFLECT"), of(IMAGES)),
        "Tile": (lambda x: tf.tile(x, [4, 4]), of((256, 256))),
        "ReverseV2": (lambda x: tf.reverse(x, [1]), of(LARGE)),
        "ReverseSequence": (
            partial(tf.reverse_sequence, seq_axis=1),
            lambda: [drawn(64, 256, 64), ids(256, 64)],
        ),
        "Roll": (lambda x: tf.roll(x, [3, 3], [1, 2]), of(IMAGES)),
        "DepthToSpace": (lambda x: tf.nn.depth_to_space(x, 2), of(IMAGES)),
        "OneHot": (lambda x: tf.one_hot(x, 256), lambda: [ids(256, 8192)]),
        "MatrixBandPart": (lambda x: tf.linalg.band_part(x, -1, 0), of((16, 256, 256))),
    }


def linear_algebra() -> Table:
    def positive(batch: int, size: int, dtype: tf.DType) -> list[Array]:
        x = drawn(batch, size, size, dtype=dtype, low=-1, high=1)
        return [x @ x.transpose(0, 2, 1) / size + np.eye(size, dtype=x.dtype)]

    bodies = {
        "MatrixInverse": tf.linalg.inv,
        "Cholesky": tf.linalg.cholesky,
        "MatrixSolve": lambda x: tf.linalg.solve(x, x + 1),
        "MatrixTriangularSolve": lambda x: tf.linalg.triangular_solve(x, x + 1),
        "LogMatrixDeterminant": tf.linalg.slogdet,
        "Qr": lambda x: tf.abs(tf.linalg.qr(x).r),
        "Svd": lambda x: tf.linalg.svd(x)[0],
        "SelfAdjointEigV2": lambda x: tf.linalg.eigh(x)[0],
    }
    return {
        f"{name} {dtype.name}, {batch} of {size}": (body, partial(positive, batch, size, dtype))
        for name, body in bodies.items()
        for batch, size, dtype in ((1, 256, tf.float32), (256, 16, tf.float64))
    }


def signals() -> Table:
    return {
        "RFFT": (tf.signal.rfft, of((1024, 512))),
        "RFFT of 400": (tf.signal.rfft, of((1024, 400))),
        "IRFFT": (tf.signal.irfft, of((1024, 257), dtype=tf.complex64)),
        "FFT": (tf.signal.fft, of((256, 1024), dtype=tf.complex64)),
        "FFT2D": (tf.signal.fft2d, of((4, 256, 256), dtype=tf.complex64)),
        "AudioSpectrogram": (
            lambda x: raw.AudioSpectrogram(input=x, window_size=480, stride=160),
            of((160000, 1)),
        ),
    }


def images() -> Table:
    photo = of((1, 480, 640, 3))

    def encoded(encode: Callable[[Array], tf.Tensor]) -> list[Array]:
        picture = tf.cast(255 * tf.image.resize(drawn(60, 80, 3), (480, 640)), tf.uint8)
        return [np.array(encode(picture).numpy(), object)]

    return {
        "ResizeBicubic": (lambda x: tf.image.resize(x, (300, 300), "bicubic"), photo),
        "ResizeArea": (lambda x: tf.image.resize(x, (224, 224), "area"), photo),
        "ScaleAndTranslate": (lambda x: tf.image.resize(x, (224, 224), antialias=True), photo),
        "CropAndResize": (
            lambda x, boxes: tf.image.crop_and_resize(x, boxes, [0] * 100, (14, 14)),
            of((1, 64, 64, 128), (100, 4)),
        ),
        "RGBToHSV": (tf.image.rgb_to_hsv, photo),
        "AdjustHue": (lambda x: tf.image.adjust_hue(x, 0.2), photo),
        "AdjustContrastv2": (lambda x: tf.image.adjust_contrast(x, 1.5), photo),
        "DecodeJpeg": (tf.io.decode_jpeg, partial(encoded, tf.io.encode_jpeg)),
        "DecodePng": (tf.io.decode_png, partial(encoded, tf.io.encode_png)),
    }


def decoding() -> Table:
    def boxes(*shape: int) -> Array:
        corners = drawn(*shape, 2)
        return np.concatenate([corners, corners + drawn(*shape, 2, high=0.3)], -1)

    def untied(*shape: int) -> Array:
        return rng.permutation(np.linspace(0, 1, np.prod(shape), dtype=np.float32)).reshape(shape)

    lengths, logits = np.full(16, 200, np.int32), lambda: [drawn(200, 16, 60, low=-9, high=9)]
    return {
        "NonMaxSuppressionV3": (
            partial(tf.image.non_max_suppression, max_output_size=200),
            lambda: [boxes(20000), drawn(20000)],
        ),
        "CombinedNonMaxSuppression": (
            partial(tf.image.combined_non_max_suppression, max_output_size_per_class=50, max_total_size=100),
            lambda: [boxes(2, 2000, 1), untied(2, 2000, 40)],
        ),
        "CTCGreedyDecoder": (lambda x: tf.nn.ctc_greedy_decoder(x, lengths)[0][0].values, logits),
        "CTCBeamSearchDecoder": (lambda x: tf.nn.ctc_beam_search_decoder(x, lengths, 10)[1], logits),
    }


def strings() -> Table:
    bodies = {
        "StringToHashBucketFast": lambda x: tf.strings.to_hash_bucket_fast(x, 1000),
        "StringLower": tf.strings.lower,
        "StringSplitV2": lambda x: raw.StringSplitV2(input=x, sep=" "),
        "StringJoin": lambda x: tf.strings.join([x, x], "_"),
        "StaticRegexReplace": lambda x: tf.strings.regex_replace(x, "[0-9]+", "#"),
        "Substr": lambda x: tf.strings.substr(x, 2, 5),
        "UnicodeDecode": lambda x: raw.UnicodeDecode(input=x, input_encoding="UTF-8"),
    }
    return {name: (body, lambda: [words(50000)]) for name, body in bodies.items()} | {
        "AsString": (tf.as_string, lambda: [ids(10**6, 50000)]),
        "StringToNumber": (tf.strings.to_number, lambda: [drawn(50000).astype(bytes).astype(object)]),
    }


def tables() -> Table:
    def looked_up(keys: Array, x: tf.Tensor) -> tf.Tensor:
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys))), -1)[
            x
        ]

    def examples() -> list[Array]:
        example = tf.train.Example()
        for i in range(10):
            example.features.feature[f"number{i}"].float_list.value.extend(drawn(4))
            example.features.feature[f"id{i}"].int64_list.value.extend(ids(10**5, 1))
        return [np.array([example.SerializeToString()] * 4096, object)]

    features = {f"number{i}": tf.io.FixedLenFeature([4], tf.float32) for i in range(10)}
    features |= {f"id{i}": tf.io.FixedLenFeature([], tf.int64) for i in range(10)}
    return {
        "LookupTableFindV2 int64": (
            partial(looked_up, 7 * np.arange(500000)),
            lambda: [ids(3500000, 500000)],
        ),
        "LookupTableFindV2 string": (partial(looked_up, np.unique(words(20000))), lambda: [words(50000)]),
        "ParseExampleV2": (lambda x: tf.io.parse_example(x, features), examples),
    }


def sparse() -> Table:
    def matrix(at: tf.Tensor, values: tf.Tensor) -> tf.SparseTensor:
        return tf.SparseTensor(at, values, [2048, 2048])

    def entries() -> list[Array]:
        at = np.unique(ids(2048, 100000, 2), axis=0)
        return [at, drawn(len(at))]

    weights = drawn(2048, 64)
    return {
        "SparseToDense": (lambda *x: tf.sparse.to_dense(matrix(*x)), entries),
        "SparseTensorDenseMatMul": (lambda *x: tf.sparse.sparse_dense_matmul(matrix(*x), weights), entries),
        "SparseSegmentMean": (lambda at, _: tf.sparse.segment_mean(weights, at[:, 1], at[:, 0]), entries),
        "SparseReduceSum": (lambda *x: tf.sparse.reduce_sum(matrix(*x), 1), entries),
        "RaggedTensorToTensor": (
            lambda at, x: tf.RaggedTensor.from_value_rowids(x, at[:, 0], validate=False).to_tensor(),
            entries,
        ),
    }


def quantisation() -> Table:
    return {
        "FakeQuantWithMinMaxArgs": (tf.quantization.fake_quant_with_min_max_args, of(LARGE)),
        "QuantizeV2 and Dequantize": (
            lambda x: tf.quantization.dequantize(*tf.quantization.quantize(x, 0, 1, tf.quint8)),
            of(LARGE),
        ),
    }


def random_numbers() -> Table:
    return {
        f"Stateless{name}": (lambda seed, draw=draw: draw(LARGE, seed), lambda: [ids(100, 2)])
        for name, draw in (("Uniform", tf.random.stateless_uniform), ("Normal", tf.random.stateless_normal))
    }


def by_family() -> Iterator[Case]:
    families = {
        "Arithmetic and logic": arithmetic,
        "Audio and Fourier transforms": signals,
        "Detection and sequence decoding": decoding,
        "Images": images,
        "Indexing": indexing,
        "Linear algebra": linear_algebra,
        "Neural networks": networks,
        "Quantisation": quantisation,
        "Random numbers": random_numbers,
        "Reduction and search": search,
        "Shapes and movement": movement,
        "Sparse and ragged tensors": sparse,
        "Strings": strings,
        "Tables, files and tf.Example": tables,
    }
    for family, table in families.items():
        yield from (Case(family, name, *entry) for name, entry in table().items())

"""Pitfall 31: tf.Example, with features of fixed and variable length that may be missing."""

import numpy as np
import tensorflow as tf
from differential import agrees, refuses
from payloads import binary

ops = tf.raw_ops


def feature(d, dtype, count):
    if dtype == tf.string:
        return {"bytes_list": {"value": [d.choice(b"", b"ice", b"\xff") for _ in range(count)]}}
    if dtype == tf.int64:
        return {"int64_list": {"value": d.rng.integers(-(2**40), 2**40, count).tolist()}}
    return {"float_list": {"value": d.rng.normal(size=count).tolist()}}


def some(d, entries):
    return {key: value for key, value in entries.items() if d.integer(0, 3) > 0}


def features(d, dtype):
    optional = {"pair": feature(d, dtype, 2), "any": feature(d, dtype, d.integer(0, 3))}
    optional["pairs"] = feature(d, dtype, 2 * d.integer(0, 2))
    return {"feature": {"one": feature(d, dtype, 1), "unused": {}, **some(d, optional)}}


def example(d, dtype):
    return tf.train.Example(features=features(d, dtype)).SerializeToString()


def sequence(d, dtype):
    def steps(count):
        return {"feature": [feature(d, dtype, count()) for _ in range(d.integer(0, 3))]}

    lists = some(d, {"fixed": steps(lambda: 2), "free": steps(lambda: d.integer(0, 3))})
    return tf.train.SequenceExample(
        context=features(d, dtype), feature_lists={"feature_list": lists}
    ).SerializeToString()


def nothing(dtype):
    return tf.constant([], dtype)


DTYPES = (tf.float32, tf.int64, tf.string)


@agrees
def test_parse_example(d):
    dtype = d.cycle(*DTYPES)
    batch = binary(d, [example(d, dtype) for _ in range(4 if d.round < 5 else 0)])
    single = binary(d, example(d, dtype))
    dense = {
        "dense_keys": ["one", "pair", "pairs"],
        "dense_shapes": [[], [1, 2], [None, 2]],
        "sparse_keys": ["any"],
    }
    dense |= {
        "dense_defaults": [nothing(dtype), d.any([1, 2], dtype), d.any([], dtype)],
        "sparse_types": [dtype],
    }
    yield ops.ParseExample(serialized=batch, names=nothing(tf.string), **dense)
    yield ops.ParseSingleExample(serialized=single, num_sparse=1, **dense)
    for serialized in (batch, single):
        yield ops.ParseExampleV2(
            serialized=serialized,
            names=nothing(tf.string),
            num_sparse=1,
            ragged_keys=["unknown"],
            ragged_value_types=[dtype],
            ragged_split_types=[tf.int64],
            **dense,
        )
    yield ops.ParseExampleV2(
        serialized=batch,
        names=nothing(tf.string),
        num_sparse=0,
        sparse_keys=nothing(tf.string),
        sparse_types=[],
        dense_keys=nothing(tf.string),
        dense_shapes=[],
        dense_defaults=[],
        ragged_keys=["any", "pairs"],
        ragged_value_types=[dtype, dtype],
        ragged_split_types=[tf.int32, tf.int64],
    )


@agrees
def test_parse_sequence_example(d):
    dtype = d.cycle(*DTYPES)
    batch, single = binary(d, [sequence(d, dtype) for _ in range(4)]), binary(d, sequence(d, dtype))
    common = {
        "context_dense_keys": ["one", "pair"],
        "context_dense_shapes": [[], [2]],
        "context_dense_defaults": [nothing(dtype), d.any([2], dtype)],
        "context_sparse_keys": ["any"],
        "context_sparse_types": [dtype],
        "feature_list_dense_keys": ["fixed"],
        "feature_list_dense_types": [dtype],
        "feature_list_dense_shapes": [[2]],
        "feature_list_sparse_keys": ["free"],
        "feature_list_sparse_types": [dtype],
    }
    counts = {
        "Ncontext_sparse": 1,
        "Nfeature_list_sparse": 1,
        "Nfeature_list_dense": 1,
        "debug_name": nothing(tf.string),
    }
    optional = {"feature_list_dense_missing_assumed_empty": ["fixed"]}
    yield ops.ParseSingleSequenceExample(serialized=single, debug_name="", **optional, **common)
    yield ops.ParseSequenceExample(serialized=batch, Ncontext_dense=2, **optional, **counts, **common)
    for serialized in (batch, single):
        for keys in (common, common | {"feature_list_sparse_keys": ["unknown"]}):
            ragged = "unknown" if keys is common else "free"
            parsed = ops.ParseSequenceExampleV2(
                serialized=serialized,
                feature_list_dense_missing_assumed_empty=[True],
                context_ragged_keys=["pairs"],
                context_ragged_value_types=[dtype],
                context_ragged_split_types=[tf.int32],
                feature_list_ragged_keys=[ragged],
                feature_list_ragged_value_types=[dtype],
                feature_list_ragged_split_types=[tf.int64],
                **counts,
                **keys,
            )
            if serialized is single:  # TensorFlow leaves these scalars uninitialised.
                unset = ("context_ragged_row_splits", "feature_list_ragged_outer_splits")
                parsed = parsed._replace(**{name: getattr(parsed, name)[0] * 0 for name in unset})
            yield parsed


@refuses
def test_bad_examples(d):
    good = example(d, tf.int64)
    for serialized, key, shape, dtype in (
        (good, "missing", [], np.int64),
        (good, "one", [2], np.int64),
        (good, "one", [], np.float32),
        (b"\n\x09cut", "one", [], np.int64),
    ):
        yield tf.io.parse_example(
            binary(d, [serialized]), {key: tf.io.FixedLenFeature(shape, tf.as_dtype(dtype))}
        )[key]
    lists = {"missing": tf.io.FixedLenSequenceFeature([], tf.int64)}
    yield tf.io.parse_sequence_example(binary(d, [sequence(d, tf.int64)]), sequence_features=lists)[1][
        "missing"
    ]

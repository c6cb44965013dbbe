"""Whole input pipelines as the libraries write them, saved and served with a batch of unknown size."""

import io

import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image
from serving import assert_layers_serve, assert_serves

LINES = np.array(["The snow melts, at last!", "", "the THE été"])
COLOURS = np.array([["red", "teal"], ["", "blue"], ["red", "red"]])
NUMBERS = np.array([[0.5, -3], [7, 2], [1, 1]], np.float32)


def test_text_vectorization(tmp_path, layers):
    modes = {
        mode: layers.TextVectorization(output_mode=mode, ngrams=2)
        for mode in ("int", "count", "multi_hot", "tf_idf")
    }
    modes["characters"] = layers.TextVectorization(split="character", output_sequence_length=30)
    for layer in modes.values():
        layer.adapt(tf.constant(["the snow melts", "the ice"]))
    assert_layers_serve(tmp_path, modes, LINES)


def test_categories(tmp_path, layers):
    known = ["red", "blue"]
    encoders = {
        "index": layers.StringLookup(vocabulary=known, num_oov_indices=3, mask_token=""),
        "counts": layers.StringLookup(vocabulary=known, output_mode="count"),
        "hashed": layers.Hashing(9, salt=[1, 2], mask_value=""),
        "hot": layers.Hashing(9, output_mode="multi_hot"),
    }
    assert_layers_serve(tmp_path, encoders, COLOURS)


def test_numbers(tmp_path, layers):
    module = tf.Module()
    module.bins = layers.Discretization([0, 1, 5])
    module.lookup = layers.IntegerLookup(vocabulary=[3, 1], output_mode="one_hot")
    module.cross = layers.HashedCrossing(11)

    def serve(x):
        bins = module.bins(x)
        return {"hot": module.lookup(bins[:, :1]), "cross": module.cross((bins[:, 0], bins[:, 1]))}

    assert_serves(tmp_path, module, serve, NUMBERS)


def test_feature_columns(tmp_path):
    columns = tf.feature_column
    colour = columns.categorical_column_with_vocabulary_list("colour", ["red", "blue"], num_oov_buckets=2)
    size = columns.bucketized_column(columns.numeric_column("size", default_value=1.0), [0, 2])
    tags = columns.categorical_column_with_hash_bucket("tags", 20)
    features = [
        size,
        columns.indicator_column(colour),
        columns.indicator_column(columns.weighted_categorical_column(tags, "weights")),
        columns.embedding_column(tags, 3, combiner="sqrtn"),
        columns.embedding_column(columns.weighted_categorical_column(tags, "weights"), 2, max_norm=0.5),
        columns.embedding_column(columns.crossed_column([colour, size, "tags"], 50), 2),
    ]
    module = tf.Module()
    module.layer = tf_keras.layers.DenseFeatures(features)

    def example(**values):
        message = tf.train.Example()
        for key, items in values.items():
            feature = message.features.feature[key]
            (feature.bytes_list if isinstance(items[0], bytes) else feature.float_list).value.extend(items)
        return tf.io.encode_base64(message.SerializeToString()).numpy()

    def serve(x):
        parsed = tf.io.parse_example(tf.io.decode_base64(x), columns.make_parse_example_spec(features))
        return {"dense": module.layer(parsed)}

    feed = [
        example(colour=[b"red", b"teal"], size=[3.0], tags=[b"a", b"b"], weights=[0.5, 2.0]),
        example(),
        example(colour=[b"blue"]),
    ]
    assert_serves(tmp_path, module, serve, np.array(feed))


def test_ragged_operations(tmp_path):
    def serve(x):
        words = tf.strings.split(x)
        letters = tf.strings.unicode_split(words, "UTF-8")
        lengths = tf.cast(tf.strings.length(words), tf.float32)
        pairs = lengths.with_values(tf.stack([lengths.values] * 2, 1))
        row_of_pairs = tf.RaggedTensorSpec([None, 2], ragged_rank=0)
        marked = tf.concat([tf.fill([words.nrows(), 1], "<"), words[:, :3]], axis=1)
        return {
            "letters": letters.to_tensor("."),
            "joined": tf.strings.reduce_join(marked, axis=1, separator="_"),
            "total": tf.reduce_sum(lengths * 2, axis=1),
            "long": tf.sparse.to_dense(tf.ragged.boolean_mask(words, lengths > 3).to_sparse()),
            "mapped": tf.map_fn(tf.reduce_sum, lengths, fn_output_signature=tf.float32),
            "sorted": tf.map_fn(tf.sort, lengths).to_tensor(),
            "initials": tf.map_fn(lambda row: row[:, :2], letters).to_tensor(),
            "pairs": tf.map_fn(tf.abs, pairs, fn_output_signature=row_of_pairs).to_tensor(),
        }

    assert_serves(tmp_path, tf.Module(), serve, LINES)


def test_encoded_images(tmp_path):
    def encoded(kind, size):
        file = io.BytesIO()
        Image.radial_gradient("L").resize(size).convert("RGB").save(file, kind)
        return tf.io.encode_base64(file.getvalue()).numpy()

    def prepare(contents):
        image = tf.io.decode_image(tf.io.decode_base64(contents), channels=3, dtype=tf.float32)
        image.set_shape([None, None, 3])
        return tf.image.resize(tf.image.central_crop(image, 0.8), [8, 6], "bicubic", antialias=True)

    def serve(x):
        return {"images": tf.map_fn(prepare, x, fn_output_signature=tf.float32)}

    feed = [encoded("JPEG", (40, 30)), encoded("PNG", (9, 21)), encoded("BMP", (13, 13))]
    assert_serves(tmp_path, tf.Module(), serve, np.array(feed))

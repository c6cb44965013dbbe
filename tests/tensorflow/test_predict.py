"""`thaw predict` against TensorFlow, on files that TensorFlow, pandas and Pillow have written."""

import json
import struct
import subprocess

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras
from differential import THAW
from PIL import Image

ROWS = 40


@pytest.fixture
def predict(tmp_path):
    """Saves `serve` as the model, unless there is one. Gives the rows that are written, and the notes."""

    def run(*arguments, serve=None, specs=None, owner=None):
        if serve:
            signature = tf.function(serve).get_concrete_function(*specs)
            tf.saved_model.save(owner or tf.Module(), str(tmp_path / "model"), signatures=signature)
        command = [THAW, "predict", "model", *arguments, "--output", "out.jsonl"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return pd.DataFrame(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())), done.stderr

    return run


def assert_close(column, expected):
    np.testing.assert_allclose(column.tolist(), expected, rtol=1e-5, atol=1e-6)


def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "city": random.choice(["Oslo", "Paris, Texas", "Malmö", "unheard of"], ROWS),
            "id": [f"{row:03}" for row in range(ROWS)],
            "height": random.normal(size=ROWS).astype(np.float32),
            "children": random.integers(0, 4, ROWS),
        }
    )


def example_of(row):
    example = tf.train.Example()
    for name, value in row.items():
        feature = example.features.feature[name]
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode())
        elif not pd.isna(value):
            (feature.float_list if isinstance(value, float) else feature.int64_list).value.append(value)
    return example.SerializeToString()


def write_everywhere(folder, table):
    table.to_csv(folder / "in.csv")
    table.to_json(folder / "in.jsonl", orient="records", lines=True, double_precision=15)
    examples = [example_of(row) for row in table.to_dict("records")]
    for name, compression in [("in.tfrecord", ""), ("part-00000-of-00001.gz", "GZIP")]:
        with tf.io.TFRecordWriter(str(folder / name), compression) as records:
            for example in examples:
                records.write(example)
    return examples, ["in.csv", "in.jsonl", "in.tfrecord", "part-00000-of-00001.gz"]


def test_keras_preprocessing_is_cut_into_batches(tmp_path, predict, layers):
    table = people()
    owner = tf.Module()
    owner.layers = [
        layers.StringLookup(vocabulary=["Oslo", "Paris, Texas", "Malmö"], output_mode="one_hot"),
        layers.Hashing(5, output_mode="multi_hot"),
        layers.CategoryEncoding(4, output_mode="count"),
        layers.Discretization([-1.0, 0.0, 1.0], output_mode="one_hot"),
        layers.Normalization(mean=0.5, variance=2.0),
    ]

    def serve(city, children, height):
        columns = [city, city, children, height, height]
        parts = [tf.cast(layer(x), tf.float32) for layer, x in zip(owner.layers, columns, strict=True)]
        return {"y": tf.concat([tf.reshape(part, [-1, part.shape[-1]]) for part in parts], 1)}

    columns = {name: tf.constant(table[name].tolist())[:, None] for name in ["city", "children", "height"]}
    specs = [tf.TensorSpec([None, 1], x.dtype, name) for name, x in columns.items()]
    expected = serve(**columns)["y"]
    _, files = write_everywhere(tmp_path, table)
    np.savez_compressed(tmp_path / "in.npz", **{name: np.array(table[name].tolist()) for name in table})
    files.append("in.npz")
    rows, notes = predict(*files, "--keep", "id", "--batch", "16", serve=serve, specs=specs, owner=owner)
    assert notes == ""
    assert rows["id"].tolist() == table["id"].tolist() * len(files)
    assert_close(rows["y"], np.tile(expected, [len(files), 1]))


@pytest.mark.parametrize("is_padded", [False, True])
def test_columns_become_examples(tmp_path, predict, is_padded):
    table = people().astype({"children": "Int64"})
    table.loc[::3, "children"] = None
    features = {
        "city": tf.io.FixedLenFeature([], tf.string),
        # Whole numbers in the table must not make it an integer.
        "weight": tf.io.FixedLenFeature([1], tf.float32),
        "absent": tf.io.FixedLenFeature([], tf.float32, 0.5),
        "children": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True, default_value=7)
        if is_padded
        else tf.io.FixedLenFeature([1], tf.int64, [-1]),
    }

    def serve(inputs):
        parsed = tf.io.parse_example(inputs, features)
        y = parsed["weight"][:, 0] + parsed["absent"] * tf.cast(tf.strings.length(parsed["city"]), tf.float32)
        return {"y": y, "children": parsed["children"]}

    examples, files = write_everywhere(tmp_path, table.assign(weight=np.arange(ROWS, dtype=float)))
    table.assign(weight=np.arange(ROWS)).to_csv(tmp_path / "in.csv")
    rows, notes = predict(*files, "--batch", "1", serve=serve, specs=[tf.TensorSpec([None], tf.string)])
    # A row that is padded to the longest depends on the others.
    assert ("not proved independent" in notes) == is_padded
    for name, expected in serve(tf.constant(examples * len(files))).items():
        assert_close(rows[name], expected)

    command = [THAW, "run", "model", "-i", "in.csv", "--save", "out.npz"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert_close(np.load(tmp_path / "out.npz")["y"], serve(tf.constant(examples))["y"])


def test_pictures_are_resized_as_pillow_does_or_decoded_by_the_model(tmp_path, predict):
    random = np.random.default_rng(0)
    (tmp_path / "photos").mkdir()
    files = [f"photos/{index}.{kind}" for index, kind in enumerate(["jpg", "png", "jpg"])]
    for name, size in zip(files, [(301, 97), (9, 40), (16, 200)], strict=True):
        # Black and white, for the largest overshoot.
        Image.fromarray(random.integers(0, 2, (*size, 3), np.uint8) * 255).save(tmp_path / name)

    rows, _ = predict("photos", serve=lambda x: {"y": x / 255}, specs=[tf.TensorSpec([None, 16, 12, 3])])
    assert rows["file"].tolist() == files
    # The width comes first. In one call, Pillow 13 would start a tall picture with its height.
    pictures = [Image.open(tmp_path / name) for name in files]
    resized = [p.resize((12, p.height), Image.LANCZOS).resize((12, 16), Image.LANCZOS) for p in pictures]
    assert_close(rows["y"], np.array(resized) / 255)

    def serve(contents):
        return {"y": tf.reduce_max(tf.io.decode_image(contents, 3, expand_animations=False)[0], 0)}

    rows, _ = predict("photos", serve=serve, specs=[tf.TensorSpec([], tf.string)])
    assert_close(rows["y"], [serve((tmp_path / name).read_bytes())["y"] for name in files])


def test_sounds_of_every_depth(tmp_path, predict):
    levels = np.array([0, 0.5, -1, 127 / 128], np.float32)
    integers = (levels.astype(float) * 2**31).astype("<i4")
    encodings = {
        (1, 1): (levels * 128 + 128).astype(np.uint8),
        **{(1, width): integers.view(np.uint8).reshape(-1, 4)[:, -width:] for width in (2, 3, 4)},
        (3, 4): levels,
    }
    for (encoding, width), samples in encodings.items():
        header = struct.pack("<4sI2H2I2H", b"fmt ", 16, encoding, 1, 8000, 8000 * width, width, 8 * width)
        body = b"WAVE" + header + struct.pack("<4sI", b"data", samples.nbytes) + samples.tobytes()
        (tmp_path / f"{encoding}-{width}.wav").write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    assert_close(tf.audio.decode_wav((tmp_path / "1-2.wav").read_bytes()).audio.numpy()[:, 0], levels)
    rows, _ = predict(".", serve=lambda x: {"y": 2 * x}, specs=[tf.TensorSpec([None])])
    assert_close(rows["y"], [2 * levels] * len(encodings))


def test_arrays_in_any_order_give_arrays(tmp_path):
    model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=[3])])
    model.save(tmp_path / "model.h5")
    x = np.random.default_rng(0).normal(size=(ROWS, 3))
    np.save(tmp_path / "1.npy", np.asfortranarray(x))
    np.save(tmp_path / "2.npy", x.astype(">f4"))
    command = [THAW, "predict", "model.h5", "1.npy", "2.npy", "--batch", "7", "--output", "out.npz"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (y,) = np.load(tmp_path / "out.npz").values()
    assert_close(y, np.tile(model(x), [2, 1]))

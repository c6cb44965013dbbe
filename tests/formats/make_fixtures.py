"""Writes tests/formats/fixtures with TensorFlow, NumPy and Pillow. Run it with .venv/bin/python."""

import io
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

v1 = tf.compat.v1


def vocabulary_table(path):
    index = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(
        path, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(initializer, -1)


class Module(tf.Module):
    def __init__(self, vocabulary):
        self.scale = tf.Variable(2.0, name="dup")
        self.shift = tf.Variable(100.0, name="dup")
        self.calls = tf.Variable(0)
        self.table = vocabulary_table(vocabulary)


def write_tf2_models(vocabulary):
    numbers = tf.TensorSpec([None], tf.float32)
    words = tf.TensorSpec([None], tf.string)
    m = Module(vocabulary)

    def count():
        m.calls.assign_add(1)
        return {"done": tf.constant(True)}

    functions = {
        "serving_default": (lambda x: {"y": x * m.scale + m.shift}, [numbers]),
        "ordered": (lambda zed, alpha: {"quotient": zed / alpha, "difference": zed - alpha}, [numbers] * 2),
        "best": (lambda x: {"index": tf.math.top_k(x).indices + 0}, [numbers]),
        "count": (count, []),
        "calls": (lambda: {"calls": m.calls.read_value()}, []),
        "lookup": (lambda word: {"id": m.table.lookup(word)}, [words]),
    }
    signatures = {key: tf.function(f).get_concrete_function(*specs) for key, (f, specs) in functions.items()}
    tf.saved_model.save(m, "tf2", signatures)

    m = Module(vocabulary)
    offset = tf.constant([0.5])
    m.__call__ = tf.function(lambda x, training: x * 0 if training else x * m.scale + m.shift + offset)
    for training in (True, False):
        m.__call__.get_concrete_function(numbers, training)
    m.lookup = tf.function(lambda word: {"id": m.table.lookup(word)}, input_signature=[words])
    tf.saved_model.save(m, "no_signature", signatures={})

    tf.train.Checkpoint(scale=m.scale).write("weights_only/ckpt")
    for path in Path().glob("*/fingerprint.pb"):
        path.unlink()


def write_tf1_saved_model(vocabulary):
    with v1.Graph().as_default(), v1.Session() as session:
        word = v1.placeholder(tf.string, [None], name="word")
        found = vocabulary_table(vocabulary).lookup(word) + v1.Variable(np.int64(10), use_resource=False)
        session.run(v1.global_variables_initializer())
        common = {
            "signature_def_map": {
                "lookup": v1.saved_model.predict_signature_def({"word": word}, {"id": found})
            },
            "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            "main_op": v1.tables_initializer(),
            "saver": v1.train.Saver(),
        }
        builder = v1.saved_model.Builder("tf1_text")
        builder.add_meta_graph_and_variables(session, ["train", "gpu"], **common)
        builder.add_meta_graph(["serve"], saver=common["saver"])
        builder.save(as_text=True)


def write_checkpoint(folder, version):
    os.mkdir(folder)
    with v1.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        # Three bytes come first, so that the floats after them are not aligned.
        v1.Variable(np.int8([1, 2, 3]), name="a_bytes", use_resource=False)
        bias = v1.Variable([10.0, 20.0], name="bias", use_resource=False)
        v1.Variable(["ab", "", "xyz"], name="words", use_resource=False)
        with tf.device("/cpu:1"):
            table = v1.get_variable(
                "table",
                [200, 2],
                initializer=lambda shape, dtype, partition_info: tf.reshape(
                    tf.range(200.0) + 2 * partition_info.var_offset[0], shape
                ),
                partitioner=v1.fixed_size_partitioner(2),
                use_resource=False,
            )
        tf.add(x + bias, tf.convert_to_tensor(table)[150], name="y")
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(v1.global_variables_initializer())
            saver = v1.train.Saver(sharded=True, write_version=version, save_relative_paths=True)
            saver.save(session, f"{folder}/model.ckpt")


def write_arrays():
    np.savez_compressed("zeros.npz", zeros=np.zeros(64 << 20, np.uint8))
    counting = np.arange(24).reshape(2, 3, 4)
    np.savez_compressed(
        "arrays.npz",
        plain=counting.astype("<f4"),
        fortran=np.asfortranarray(counting.astype("<i2")),
        big_endian=counting.astype(">f8"),
        both=np.asfortranarray(counting.astype(">u4")),
        half=counting.astype("<f2"),
        complex=np.array([1 + 2j], ">c8"),
        scalar=np.bool_(True),
        empty=np.zeros((0, 3)),
        bytes=np.array([b"ab", b"", b"a\0c"]),
        unicode=np.array(["é", "a€😀"], ">U3"),
    )
    with zipfile.ZipFile("keras_archive.keras", "w") as archive:
        archive.writestr(zipfile.ZipInfo("config.json"), "{}")
    np.save("counting.npy", counting.astype("<f8"))
    np.save("pickled.npy", np.array([{}], object))
    np.save("records.npy", np.zeros(1, [("a", "<i4")]))


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_images():
    """The files, and in images.npz what each should decode to, keyed by "file method arguments..."."""
    generator = np.random.RandomState(0)
    rgb = Image.fromarray(generator.randint(0, 256, (4, 5, 3), np.uint8)).resize((13, 10))
    files = {
        "rgb.jpg": encoded(rgb, "JPEG"),
        "cmyk.jpg": encoded(rgb.convert("CMYK"), "JPEG"),
        "rgb.png": encoded(rgb, "PNG"),
        "palette.png": encoded(rgb.quantize(4), "PNG", transparency=1),
        "grey16.png": tf.io.encode_png(generator.randint(0, 65536, (3, 4, 1), np.uint16)).numpy(),
    }
    expected = {}
    for name, data in files.items():
        Path(name).write_bytes(data)
        if name.endswith(".png"):
            for channels in (0, 1, 3, 4):
                for dtype in (tf.uint8, tf.uint16):
                    expected[f"{name} png {channels} {dtype.size}"] = tf.io.decode_png(data, channels, dtype)
    for name, channels, ratio, accurate, fancy in [
        ("rgb.jpg", 0, 1, 0, 1),
        ("rgb.jpg", 1, 2, 1, 1),
        ("rgb.jpg", 3, 1, 1, 0),
        ("cmyk.jpg", 0, 1, 0, 1),
    ]:
        expected[f"{name} jpeg {channels} {ratio} {accurate} {fancy}"] = tf.io.decode_jpeg(
            files[name], channels, ratio, bool(fancy), dct_method="INTEGER_ACCURATE" if accurate else ""
        )
    for channels, mode in ((1, "L"), (3, "RGB")):
        for height, width in ((4, 7), (17, 5)):
            image = Image.open("rgb.jpg").convert(mode).resize((width, height), Image.Resampling.LANCZOS)
            expected[f"rgb.jpg picture {channels} {height} {width}"] = np.atleast_3d(image)
    for orientation in (3, 5, 6, 8):
        exif = Image.Exif()
        exif[0x0112] = orientation
        name = f"turned{orientation}.jpg"
        Path(name).write_bytes(encoded(rgb, "JPEG", exif=exif, optimize=True))
        upright = ImageOps.exif_transpose(Image.open(name))
        expected[f"{name} picture 3 {upright.height} {upright.width}"] = np.asarray(upright)
    np.savez_compressed("images.npz", **expected)


def main():
    fixtures = Path(__file__).resolve().parent / "fixtures"
    shutil.rmtree(fixtures, ignore_errors=True)
    fixtures.mkdir()
    os.chdir(fixtures)
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary = Path(scratch, "vocabulary.txt")
        vocabulary.write_text("zero\none\ntwo\n")
        write_tf2_models(str(vocabulary))
        write_tf1_saved_model(str(vocabulary))
    write_checkpoint("checkpoint_v1", v1.train.SaverDef.V1)
    write_checkpoint("checkpoint_v2", v1.train.SaverDef.V2)
    write_arrays()
    write_images()


if __name__ == "__main__":
    main()

"""Files of older Keras, which today's cannot write, and files as users really have them."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from keras_files import (
    answers,
    assert_agrees,
    assert_close,
    both,
    floats,
    padded,
    randomize,
    refusal,
    run,
    save,
    thaw,
)
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading

layers = tf_keras.layers


def write_old(path, version, shape, class_name, config, weights, backend="tensorflow"):
    """A Sequential of one layer, called y."""
    layer = {"class_name": class_name, "config": config | {"name": "y", "batch_input_shape": [None, *shape]}}
    names = [f"y_{i}" + (":0" if backend == "tensorflow" else "") for i in range(len(weights))]
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = np.bytes_(json.dumps({"class_name": "Sequential", "config": [layer]}))
        file.attrs["keras_version"] = np.bytes_(version)
        if version >= "2":
            file.attrs["backend"] = np.bytes_(backend)
        group = file.create_group("model_weights")
        group.attrs["layer_names"] = [np.bytes_("y")]
        group.create_group("y").attrs["weight_names"] = [np.bytes_(name) for name in names]
        for name, weight in zip(names, weights, strict=True):
            group["y"][name] = weight
    return [path]


def gentle(x):
    return tf_keras.activations.hard_sigmoid(x)


KERAS_1 = {"output_dim": 2, "activation": "tanh", "inner_activation": "hard_sigmoid"}
BY_GATE = [(3, 2), (2, 2), (2,)]
OLD_LAYERS = {
    "LSTM": ("1.2.2", KERAS_1, BY_GATE * 4, layers.LSTM(2, recurrent_activation=gentle)),
    "GRU": ("1.2.2", KERAS_1, BY_GATE * 3, layers.GRU(2, recurrent_activation=gentle, reset_after=False)),
    "Convolution1D": (
        "1.2.2",
        {"nb_filter": 2, "filter_length": 4, "border_mode": "same", "subsample_length": 2},
        [(4, 1, 3, 2), (2,)],
        layers.Conv1D(2, 4, 2, "same"),
    ),
    "MaxPooling1D": ("1.2.2", {"pool_length": 3, "stride": 2}, [], layers.MaxPooling1D(3, 2)),
    "CuDNNLSTM": ("2.2.4", {"units": 2}, [(3, 8), (2, 8), (16,)], layers.LSTM(2)),
    "CuDNNGRU": ("2.2.4", {"units": 2}, [(3, 6), (2, 6), (12,)], layers.GRU(2)),
}


@pytest.mark.parametrize("class_name", OLD_LAYERS)
def test_old_layers_as_keras_2_converts_them(tmp_path, class_name):
    version, config, shapes, layer = OLD_LAYERS[class_name]
    x, weights = floats(2, 5, 3), [floats(*shape, seed=i) for i, shape in enumerate(shapes)]
    model = write_old(tmp_path / "old.h5", version, x.shape[1:], class_name, config, weights)
    layer(x)
    layer.set_weights(preprocess_weights_for_loading(layer, list(weights), version[0]))
    assert_close(run(model, {"y_input": x}), {"y": layer(x)})


@pytest.mark.parametrize("size", [2, 3])
def test_theano_truly_convolves(tmp_path, size):
    x, kernel = floats(1, 6, 1), floats(size, 1, 1)
    config = {"filters": 1, "kernel_size": [size], "padding": "same", "use_bias": False}
    model = write_old(tmp_path / "old.h5", "2.0.4", (6, 1), "Conv1D", config, [kernel], "theano")
    start = (size - 1) // 2
    expected = np.convolve(x.ravel(), kernel.ravel())[start : start + 6]
    assert_close(run(model, {"y_input": x}), {"y": expected.reshape(x.shape)})


def test_keras_1_on_tensorflow_does_not_flip_its_channels_first_kernels(tmp_path):
    x, kernel = floats(1, 2, 3, 3), floats(4, 2, 3, 3)
    config = {"nb_filter": 4, "nb_row": 3, "nb_col": 3, "dim_ordering": "th", "bias": False}
    for backend, used in (("tensorflow", kernel), ("theano", kernel[..., ::-1, ::-1])):
        model = write_old(tmp_path / "old.h5", "1.2.2", (2, 3, 3), "Convolution2D", config, [kernel], backend)
        assert_close(run(model, {"y_input": x}), {"y": (used * x).sum((1, 2, 3)).reshape(1, 4, 1, 1)})


def test_hard_sigmoid_is_that_of_the_keras_that_wrote_it(tmp_path):
    for version, expected in (("2.15.0", 0.8), ("3.3.3", 0.75)):
        config = {"activation": "hard_sigmoid", "trainable": True}
        model = write_old(tmp_path / "old.h5", version, (1,), "Activation", config, [])
        assert_close(run(model, {"y_input": np.float32([[1.5]])}), {"y": np.float32([[expected]])})


def test_random_crop_of_keras_3_7_starts_at_the_middle_square(tmp_path):
    x, config = floats(1, 6, 10, 1), {"height": 3, "width": 3, "trainable": True}
    model = write_old(tmp_path / "old.h5", "3.7.0", x.shape[1:], "RandomCrop", config, [])
    assert_close(run(model, {"y_input": x}), {"y": x[:, :3, 2:5]})


@both
@pytest.mark.parametrize("renamed", [False, True])
def test_frozen_wrappers_in_a_nested_model(k, renamed):
    both_ways = k.layers.Bidirectional(k.layers.LSTM(2, return_sequences=True))
    cells = k.layers.RNN(k.layers.LSTMCell(4), return_sequences=True)
    base = k.Sequential([k.Input((5, 4)), both_ways, cells, k.layers.LSTM(4)])
    both_ways.trainable = cells.trainable = False
    if renamed:
        cells._name = "other"
    assert_agrees(k.Sequential([k.Input((5, 4)), base]), floats(2, 5, 4), forms=["h5"])


@both
def test_a_layer_that_is_thawed_in_a_frozen_model(k):
    base = k.Sequential([k.Input((4,)), k.layers.Dense(4), k.layers.Dense(4)])
    middle = k.Sequential([k.Input((4,)), k.layers.Dense(4), base, k.layers.Dense(4)])
    base.trainable, base.layers[-1].trainable = False, True
    assert_agrees(k.Sequential([k.Input((4,)), middle]), floats(2, 4), forms=["h5"])


def test_one_frozen_direction():
    both_ways = layers.Bidirectional(layers.LSTM(2))
    model = tf_keras.Sequential([tf_keras.Input((5, 4)), both_ways])
    both_ways.forward_layer.trainable = False
    assert_agrees(model, floats(2, 5, 4), forms=["h5"])


@both
def test_a_stateful_layer_starts_from_zeros(k):
    x = k.Input(batch_shape=(2, 3, 2))
    assert_agrees(k.Model(x, k.layers.LSTM(2, stateful=True)(x)), floats(2, 3, 2))


def plain_model(k):
    x = k.Input((3,), name="x")
    model = k.Model(x, k.layers.Dense(2, name="y")(k.layers.Dense(4, name="hidden")(x)))
    randomize(model)
    return model


def rezipped(source, target, rename=str, **contents):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in reversed(old.namelist()):
            new.writestr(rename(name), old.read(name))
        for name, value in contents.items():
            new.writestr(name, value)
    return target


def test_files_go_by_their_contents(tmp_path):
    model, feeds = plain_model(keras), {"x": floats(2, 3)}
    expected = answers(model, feeds.values())
    (archive,), (hdf5,) = save(model, tmp_path, "keras"), save(model, tmp_path, "h5")
    assert_close(run([rezipped(archive, tmp_path / "compressed.zip")], feeds), expected)
    assert_close(run([hdf5.rename(tmp_path / "old.keras")], feeds), expected)
    text, *weights = save(model, tmp_path, "json")
    for spelled in (
        "\ufeff" + json.dumps(json.loads(model.to_json()), indent=2),
        json.dumps(model.to_json()),
    ):
        text.write_text(spelled, newline="\r\n")
        assert_close(run([text, *weights], feeds), expected)


@pytest.mark.parametrize("kind", ["sequence", "merge", "attention", "last step"])
def test_json_of_keras_3_needs_a_release_where_masks_differ(tmp_path, kind):
    x, feeds = keras.Input((5, 3), name="x"), {"x": padded(5, 3)}
    masked, pool = keras.layers.Masking(1.0)(x + 1), keras.layers.GlobalAveragePooling1D()
    y = {
        "sequence": lambda: pool(keras.layers.GRU(2, return_sequences=True)(masked)),
        "merge": lambda: pool(keras.layers.Add()([masked, masked])),
        "attention": lambda: pool(keras.layers.MultiHeadAttention(2, 2)(masked, masked)),
        "last step": lambda: keras.layers.GRU(2)(masked),
    }[kind]()
    model = keras.Model(x, y)
    text, *weights = save(model, tmp_path, "json")
    if kind != "last step":
        assert "depends on the release of Keras 3" in refusal(text, *weights, "-i", "x=ramp")
        text.write_text(json.dumps(json.loads(model.to_json()) | {"keras_version": keras.__version__}))
    assert_close(run([text, *weights], feeds), answers(model, feeds.values()))


def test_the_newer_structures_of_hdf5(tmp_path):
    model, feeds = plain_model(tf_keras), {"x": floats(2, 3)}
    with h5py.File(tmp_path / "new.h5", "w", libver="latest") as file:
        model.save(file)
    assert_close(run([tmp_path / "new.h5"], feeds), answers(model, feeds.values()))


@both
def test_inner_layers_can_be_fetched_and_fed(tmp_path, k):
    model, x, hidden = plain_model(k), floats(2, 3), floats(2, 4)
    saved = save(model, tmp_path, "keras")
    assert_close(run([*saved, "-o", "hidden"], {"x": x}), {"hidden": model.get_layer("hidden")(x)})
    assert_close(run(saved, {"hidden": hidden}), {"y": model.get_layer("y")(hidden)})


@both
@pytest.mark.parametrize("form", ["h5", "keras"])
def test_a_custom_layer_is_refused_even_under_a_built_in_name(tmp_path, k, form):
    class Attention(k.layers.Layer):
        def build(self, shape):
            self.weight = self.add_weight(name="w", shape=shape[-1:])

        def call(self, x):
            return x * self.weight

    x, dense = k.Input((3,), name="x"), k.layers.Dense(2, name="before")
    saved = save(k.Model(x, k.layers.Dense(1)(Attention(name="mine")(dense(x)))), tmp_path, form)
    message = refusal(*saved, "-i", "x=ramp")
    assert 'Attention (at "mine") is not one of the built-in layers' in message and "model.export" in message
    assert "mine" in thaw("inspect", *saved).stdout
    assert_close(run([*saved, "-o", "before"], {"x": floats(2, 3)}), {"before": dense(floats(2, 3))})


def test_other_models_and_weights_are_refused(tmp_path):
    class Mine(keras.Model):
        def call(self, x):
            return x

    assert '"Mine", which is not one of the built-in' in refusal(*save(Mine(), tmp_path, "keras"))
    quantised = plain_model(keras)
    quantised.quantize("int8")
    assert "is quantised" in refusal(*save(quantised, tmp_path, "keras"), "-i", "x=ramp")

    saved = save(plain_model(tf_keras), tmp_path, "json")
    for widths, cause in (([4], 'no weights for layer "y"'), ([5, 2], "do not suit units = 4")):
        tf_keras.Sequential([tf_keras.Input((3,)), *map(layers.Dense, widths)]).save_weights(saved[-1])
        assert cause in refusal(*saved, "-i", "x=ramp")


@pytest.mark.parametrize("how", ["link", "storage", "virtual", "loop"])
def test_hdf5_cannot_reach_another_file_or_loop(tmp_path, how):
    (path,) = save(plain_model(tf_keras), tmp_path, "h5")
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["secret"] = floats(2)
    with h5py.File(path, "r+") as file:
        group = file["model_weights/y/y"]
        del group["bias:0"]
        if how == "link":
            group["bias:0"] = h5py.ExternalLink(tmp_path / "other.h5", "secret")
        elif how == "storage":
            group.create_dataset("bias:0", (2,), "f4", external=[(str(tmp_path / "other.h5"), 0, 8)])
        elif how == "virtual":
            layout = h5py.VirtualLayout((2,), "f4")
            layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "secret", (2,))
            group.create_virtual_dataset("bias:0", layout)
        else:
            group["bias:0"] = group["again"] = file["model_weights"]
    cause = {
        "link": "links to other files",
        "storage": "storage in other files",
        "virtual": "virtual datasets",
    }
    assert cause.get(how, "is truncated or damaged") in refusal(path, "-i", "x=ramp")


def test_an_unpacked_archive_is_a_model(tmp_path):
    x = keras.Input((2,), dtype="string", name="x")
    numbers = keras.layers.StringLookup(output_mode="multi_hot")
    numbers.adapt(["a", "b", "c"])  # Its vocabulary is then an asset.
    model = keras.Model(x, keras.layers.Dense(2, name="y")(numbers(x)))
    feeds = {"x": np.array([["c", "z"], ["a", "b"]], object)}
    folder, blobs = tmp_path / "hub/snapshots/revision", tmp_path / "hub/blobs"
    folder.mkdir(parents=True)
    model.save(folder, zipped=False)
    for path in (folder, f"{folder}/", folder / "config.json"):
        assert_close(run([path], feeds), answers(model, feeds.values()))

    blobs.mkdir()
    for i, file in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(blobs / str(i)))
    np.savez(tmp_path / "feeds.npz", x=feeds["x"].astype("S"))
    recording = thaw("record", folder, "--feeds", tmp_path / "feeds.npz", "--to", tmp_path / "case")
    assert recording.returncode == 0, recording.stderr

    weights = folder / "model.weights.h5"
    outside = weights.resolve().rename(tmp_path / "elsewhere.h5")
    assert thaw("check", tmp_path / "case").returncode == 0
    weights.unlink()
    weights.symlink_to(outside)
    assert "outside" in refusal(folder)


def test_a_small_archive_cannot_fill_memory(tmp_path):
    (archive,) = save(plain_model(keras), tmp_path, "keras")
    bomb = rezipped(archive, tmp_path / "bomb.keras", **{"assets/zeros": bytes(40 << 20)})
    assert "unpacks to more than 100 times its size" in refusal(bomb)


@both
def test_the_tools_take_keras_files(tmp_path, k):
    x = k.Input((6, 3), name="x")
    y = k.layers.Bidirectional(k.layers.LSTM(2))(k.layers.Conv1D(4, 2, activation="relu")(x))
    (model,) = save(k.Model(x, k.layers.Dense(2, name="y")(y)), tmp_path, "keras" if k is keras else "h5")
    for command in (
        ["record", model, "-i", "x=random[2,6,3]", "--intermediates", "--to", tmp_path / "case"],
        ["check", tmp_path / "case"],
        ["convert", "--keras", model, "--output", tmp_path / "model.onnx", "--check"],
    ):
        process = thaw(*command)
        assert process.returncode == 0, process.stdout + process.stderr
    assert b"LSTM" in (tmp_path / "model.onnx").read_bytes()

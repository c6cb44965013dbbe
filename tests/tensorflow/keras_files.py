"""Saves a model with Keras 2 or 3, in each of its formats, and compares Thaw's answers with Keras's own."""

import pathlib
import subprocess
import tempfile
import warnings

import keras
import numpy as np
import pytest
import tf_keras
from differential import DEVICE, THAW

both = pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def padded(*shape):
    """Sequences with steps of zeros at the end, at the start and in the middle."""
    x = floats(3, *shape)
    x[0, -2:] = x[1, :1] = x[2, 2] = 0
    return x


def randomize(model):
    random = np.random.default_rng(1)
    for weight in model.weights:
        if (
            "float" in str(getattr(weight, "dtype", ""))
            and None not in weight.shape
            and "idf" not in weight.name
        ):
            low = 0.5 if "variance" in weight.name or "stddev" in weight.name else -0.5
            weight.assign(random.uniform(low, low + 1, weight.shape).astype(np.float32))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def save(model, folder, form):
    """Returns the arguments that name the model."""
    with warnings.catch_warnings(action="ignore"):
        if form in ("h5", "keras"):
            model.save(folder / f"model.{form}")
            return [folder / f"model.{form}"]
        (folder / "model.json").write_text(model.to_json())
        weights = folder / ("model.weights.h5" if isinstance(model, keras.Model) else "weights.h5")
        model.save_weights(weights)
        return [folder / "model.json", "--checkpoint", weights]


def thaw(*arguments):
    return subprocess.run([THAW, *arguments], capture_output=True, text=True, errors="replace", timeout=120)


def run(arguments, feeds):
    """The outputs by name."""
    with tempfile.TemporaryDirectory() as folder:
        given, saved = pathlib.Path(folder, "in.npz"), pathlib.Path(folder, "out.npz")
        np.savez(given, **{name: x.astype("S") if x.dtype == object else x for name, x in feeds.items()})
        process = thaw("run", *arguments, "--device", DEVICE, "--feeds", given, "--save", saved)
        assert process.returncode == 0, process.stderr
        with np.load(saved) as outputs:
            return dict(outputs)


def refusal(*arguments):
    process = thaw("run", *arguments)
    assert process.returncode == 2, process.stdout + process.stderr
    return process.stderr


def assert_close(got, expected, tolerance=2e-5):
    assert got.keys() == expected.keys()
    faults = []
    for name, wanted in expected.items():
        wanted = np.asarray(wanted)
        wanted = wanted.astype("S") if wanted.dtype == object else wanted
        have = got[name]
        if have.shape != wanted.shape or (have.dtype != wanted.dtype and wanted.dtype.kind != "S"):
            faults.append(f"{name}: {have.dtype}{have.shape}, not {wanted.dtype}{wanted.shape}")
        elif wanted.dtype.kind != "f":
            faults += [] if np.array_equal(have, wanted) else [f"{name}: {have}, not {wanted}"]
        elif not np.allclose(have, wanted, tolerance, tolerance * max(1, np.abs(wanted).max())):
            faults.append(f"{name}: off by {np.abs(have - wanted).max()}")
    assert not faults, "\n".join(faults)


def answers(model, feeds):
    """By the names that Keras 2 gives outputs."""
    import tensorflow as tf

    tensors = [tf.constant(x) for x in feeds]
    results = tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0], training=False))
    layers = getattr(model, "output_names", None) or [model.layers[-1].name]
    named = {}
    for layer, result in zip(layers, results, strict=True):
        names = (f"{layer}_{i}" if i else layer for i in range(len(results)))
        named[next(name for name in names if name not in named)] = result
    return named


def assert_agrees(model, *feeds, forms=("h5", "keras"), tolerance=2e-5):
    randomize(model)
    names = [x._keras_history[0].name for x in model.inputs]
    with tempfile.TemporaryDirectory() as folder:
        saved = [save(model, pathlib.Path(folder), form) for form in forms]
        expected = answers(model, feeds)
        for arguments in saved:
            assert_close(run(arguments, dict(zip(names, feeds, strict=True))), expected, tolerance)


def assert_branches_agree(k, branches, *feeds, sizes_known=True, **options):
    """`branches` takes a tensor for each feed, and returns any nest of results. A layer stands for itself."""
    inputs = []
    for x in feeds:
        shape = x.shape[1:] if sizes_known else (None,) * (x.ndim - 2) + x.shape[-1:]
        inputs.append(k.Input(shape, dtype="string" if x.dtype == object else x.dtype.name))
    if isinstance(branches, list):
        results = [layer(inputs if len(inputs) > 1 else inputs[0]) for layer in branches]
    else:
        results = branches(*inputs)
    model = k.Model(inputs if len(inputs) > 1 else inputs[0], keras.tree.flatten(results))
    assert_agrees(model, *feeds, **options)

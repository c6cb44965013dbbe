"""Saves a function as a SavedModel with a batch of unknown size, and compares Thaw's answers with it."""

import subprocess

import numpy as np
import tensorflow as tf
from differential import DEVICE, THAW


def assert_serves(folder, module, serve, feed):
    """`serve` takes a batch and returns a dictionary."""
    value = tf.constant(feed)
    function = tf.function(
        lambda x: serve(x), input_signature=[tf.TensorSpec([None, *value.shape[1:]], value.dtype)]
    )
    expected = function(value)
    tf.saved_model.save(module, str(folder / "model"), signatures=function)
    np.savez(folder / "in.npz", x=feed)
    command = [THAW, "run", "model", "--device", DEVICE, "--feeds", "in.npz", "--save", "out.npz"]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    with np.load(folder / "out.npz") as outputs:
        for name, wanted in expected.items():
            assert outputs[name].shape == wanted.shape, name
            if wanted.dtype.is_floating:
                np.testing.assert_allclose(outputs[name], wanted, rtol=1e-4, atol=1e-5, err_msg=name)
            else:
                assert outputs[name].tolist() == wanted.numpy().tolist(), name


def assert_layers_serve(folder, layers, feed):
    module = tf.Module()
    module.layers = layers
    assert_serves(folder, module, lambda x: {name: layer(x) for name, layer in layers.items()}, feed)

"""Runs a few steps of `thaw train MODEL`, and the same steps in TensorFlow."""

import subprocess

import numpy as np
import tensorflow as tf
from differential import DEVICE, THAW

BATCH, STEPS, RATE, CLASSES = 5, 3, 0.1, 3
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.uniform(0, 1, (BATCH * STEPS, 6, 4)).astype(np.float32)
LABELS = np.arange(BATCH * STEPS) % CLASSES
BATCHES = [slice(step * BATCH, (step + 1) * BATCH) for step in range(STEPS)]


def thaw(folder, *arguments):
    return subprocess.run([THAW, *arguments, "--device", DEVICE], cwd=folder, capture_output=True, text=True)


def train(folder, model, *options, x=IMAGES, y=LABELS):
    np.savez(folder / "data.npz", x_train=x, y_train=y)
    method = f"--batch {BATCH} --steps {STEPS} --optimizer sgd --lr {RATE} --no-shuffle --validation 0"
    return thaw(folder, "train", model, "--data", "data.npz", "--save", "tuned", *method.split(), *options)


def tune(folder, model, *options, **data):
    process = train(folder, model, *options, **data)
    assert process.returncode == 0, process.stderr
    return process.stderr


def assert_tuned_gives(folder, feeds, key, expected):
    loaded = tf.saved_model.load(str(folder / "tuned"))
    results = loaded.signatures["serving_default"](
        **{name: tf.constant(value) for name, value in feeds.items()}
    )
    np.testing.assert_allclose(results[key], expected, atol=2e-5, rtol=0)
    np.savez(folder / "in.npz", **feeds)
    process = thaw(folder, "run", "tuned", "--feeds", "in.npz", "--save", "out.npz")
    assert process.returncode == 0, process.stderr
    np.testing.assert_allclose(np.load(folder / "out.npz")[key], expected, atol=2e-5, rtol=0)
    return results


def descend(probabilities, variables, x=IMAGES, y=LABELS):
    """Returns the probabilities after the steps."""
    before = probabilities(x).numpy()
    for batch in BATCHES:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.math.log(tf.gather(probabilities(x[batch]), y[batch], batch_dims=1)))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(RATE * tf.convert_to_tensor(gradient))
    after = probabilities(x).numpy()
    assert abs(after - before).max() > 1e-3
    return after


def stored(folder):
    reader = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    return {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}

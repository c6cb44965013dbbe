"""Made-up data to score, and a model for the table. Each is made once."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

NUMBERS = [f"measure{i}" for i in range(8)]
WORDS = {
    "region": ["north", "south", "east", "west", "centre"],
    "plan": ["basic", "family", "business", "student"],
}


def photographs(folder: Path, count: int) -> Path:
    """Noise with a photograph's spectrum, at about the sizes and bytes of ImageNet's pictures."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(len(list(folder.iterdir())), count):
        height, width = [(375, 500), (500, 375), (333, 500)][index % 3]
        frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1e-3
        noise = np.fft.rfft2(random.standard_normal((3, height, width)))
        pixels = np.fft.irfft2(noise / frequency, (height, width)).transpose(1, 2, 0)
        pixels = np.clip(128 + 60 * (pixels - pixels.mean()) / pixels.std(), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index:06}.jpg", quality=92)
    return folder


def customers(path: Path, rows: int) -> Path:
    if not path.exists():
        random = np.random.default_rng(0)
        columns = {
            "id": np.arange(rows),
            "visits": random.integers(0, 200, rows),
            **{name: random.choice(words, rows) for name, words in WORDS.items()},
            **{name: random.standard_normal(rows).round(4) for name in NUMBERS},
        }
        pd.DataFrame(columns).to_csv(path, index=False)
    return path


def churn_model(folder: Path) -> Path:
    """As Keras's guide to structured data builds one: an input for each column, lookups, and an MLP."""
    if folder.exists():
        return folder
    import tensorflow as tf
    import tf_keras as keras

    keras.utils.set_random_seed(0)
    dtypes = {**dict.fromkeys(NUMBERS, tf.float32), "visits": tf.int64, **dict.fromkeys(WORDS, tf.string)}
    inputs = {name: keras.Input([1], name=name, dtype=dtype) for name, dtype in dtypes.items()}
    features = [inputs[name] for name in NUMBERS]
    features.append(keras.layers.Normalization(mean=100, variance=3300)(inputs["visits"]))
    for name, words in WORDS.items():
        features.append(keras.layers.StringLookup(vocabulary=words, output_mode="one_hot")(inputs[name]))
    x = keras.layers.concatenate(features)
    for units in (128, 64):
        x = keras.layers.Dense(units, "relu")(x)
    keras.Model(inputs, keras.layers.Dense(1, "sigmoid", name="churn")(x)).save(folder)
    return folder

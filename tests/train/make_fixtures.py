"""Writes the fixtures that are missing. Run it from the repository's root, after `make`.

A checkpoint stands for users' files of its version, so it is never written again.
"""

import pathlib
import subprocess

import numpy as np

FIXTURES = pathlib.Path(__file__).parent / "fixtures"
BARS = FIXTURES / "bars.npz"
CHECKPOINT = FIXTURES / "checkpoint_v1.npz"


def bars(random, count):
    """Noisy 6x4 images, in which the label is the bright column."""
    labels = random.permutation(count) % 4
    images = random.randint(0, 4, (count, 6, 4)) * 32
    images[np.arange(count), :, labels] += 128
    return images.astype(np.uint8), labels.astype(np.uint8)


if not BARS.exists():
    random = np.random.RandomState(0)
    (x_train, y_train), (x_test, y_test) = bars(random, 120), bars(random, 30)
    np.savez_compressed(BARS, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)

if not CHECKPOINT.exists():
    options = ["--net", "INPUT + FC-6 + DP-0.25 + OUTPUT", "--batch", "16", "--steps", "10"]
    subprocess.run(["build/thaw", "train", "--data", BARS, "--resume", CHECKPOINT, *options], check=True)

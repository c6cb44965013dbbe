"""Writes the fixtures that are missing. Run it from the repository's root, after `make`.

A checkpoint stands for users' files of its version, so it is never written again.
"""

import pathlib
import subprocess

import numpy as np

FIXTURES = pathlib.Path(__file__).parent / "fixtures"
BARS = FIXTURES / "bars.npz"
TEMPERED = FIXTURES / "tempered.pbtxt"
NET = ["--net", "INPUT + FC-6 + DP-0.25 + OUTPUT"]
CHECKPOINTS = {
    "checkpoint_v1.npz": NET,
    "checkpoint_v2.npz": NET,
    "tuning_v1.npz": [TEMPERED, "--pixels=-1..1"],
    "tuning_layers_v1.npz": [TEMPERED, "--pixels=-1..1", "--layers", "bias|temperature"],
}


def bars(random, count):
    """Noisy 6x4 images, in which the label is the bright column."""
    labels = random.permutation(count) % 4
    images = random.randint(0, 4, (count, 6, 4)) * 32
    images[np.arange(count), :, labels] += 128
    return images.astype(np.uint8), labels.astype(np.uint8)


def node(name, op, *inputs, attributes=""):
    listed = "".join(f' input: "{source}"' for source in inputs)
    return f'node {{ name: "{name}" op: "{op}"{listed} {attributes}}}\n'


def shape(sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def frozen_variable(name, values):
    tensor = f"dtype: DT_FLOAT tensor_shape {{ {shape(values.shape)} }} float_val: {values.ravel().tolist()}"
    value = f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} '
    return node(name, "Const", attributes=value) + node(f"{name}/read", "Identity", name)


def tempered(random):
    """A frozen graph of softmax((x @ kernel + bias) / temperature)."""
    declared = 'attr { key: "dtype" value { type: DT_FLOAT } } '
    declared += f'attr {{ key: "shape" value {{ shape {{ {shape([-1, 24])} }} }} }} '
    return (
        node("x", "Placeholder", attributes=declared)
        + frozen_variable("kernel", random.randint(-9, 10, (24, 4)) / 32)
        + frozen_variable("bias", np.zeros(4))
        + frozen_variable("temperature", np.array(2.0))
        + node("product", "MatMul", "x", "kernel/read")
        + node("sum", "Add", "product", "bias/read")
        + node("logits", "RealDiv", "sum", "temperature/read")
        + node("p", "Softmax", "logits")
    )


if not BARS.exists():
    random = np.random.RandomState(0)
    (x_train, y_train), (x_test, y_test) = bars(random, 120), bars(random, 30)
    np.savez_compressed(BARS, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)

if not TEMPERED.exists():
    TEMPERED.write_text(tempered(np.random.RandomState(0)))

for name, subject in CHECKPOINTS.items():
    if not (FIXTURES / name).exists():
        options = ["--data", BARS, "--resume", FIXTURES / name, "--batch", "16", "--steps", "10"]
        subprocess.run(["build/thaw", "train", *subject, *options], check=True)

"""The commands that the manual shows, run as they are written. tests/package runs its programs."""

import contextlib
import os
import pathlib
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras
from PIL import Image

ROOT = pathlib.Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```\w*\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    for folder in ["build", "demo", "examples", "include"]:
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = {
        **os.environ,
        "PATH": f"{ROOT / 'build'}:{os.environ['PATH']}",
        "THAW_PYTHON": sys.executable,
    }

    def run(command):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md", "docs/devices.md", "docs/predict.md"])
def test_transcripts_show_real_output(page, shell):
    steps = [step for block in blocks(page) for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    assert steps
    for step in steps:
        command, shown = step.split("\n", 1)
        assert shell(command) == re.sub(r"^note: .*\n", "", shown, flags=re.MULTILINE)


def test_checking(shell, tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, 8, 8, 3], name="x")
        tf.nn.softmax(tf.reduce_mean(x / 255, [1, 2]), name="y")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    shutil.copy(ROOT / "tests/formats/fixtures/rgb.jpg", tmp_path / "photo.jpg")
    for command in blocks("docs/checking.md")[0].splitlines():
        shell(command)
    assert "openvino" in (tmp_path / "bench.html").read_text()


def test_training(shell, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (60, 6, 6), np.uint8)
    labels = (np.arange(60) % 3).astype(np.uint8)
    np.savez(tmp_path / "mine.npz", x_train=images, y_train=labels)
    # A local folder comes before the download of the same name.
    folder = tmp_path / "fashion-mnist"
    folder.mkdir()
    (folder / "train-images-idx3-ubyte").write_bytes(
        struct.pack(">4i", 0x803, *images.shape) + images.tobytes()
    )
    (folder / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 60) + labels.tobytes())
    shutil.copy(ROOT / "demo/fashion.pb", tmp_path / "mobilenet.pb")
    for i, image in enumerate(images):
        (tmp_path / f"pictures/class_{labels[i]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"pictures/class_{labels[i]}/{i}.png")
    (tmp_path / "houses.csv").write_text(
        "rooms,price\n" + "".join(f"{i % 5},{i % 5 * 1.5}\n" for i in range(60))
    )
    for command in blocks("docs/training.md")[0].splitlines():
        shell(command)
    assert "class_2" in shell("thaw run mine -i pictures/class_0/0.png")
    assert "probabilities" in shell("thaw run tuned -i examples=zeros")


def test_predict_writes_what_the_script_does(shell, tmp_path):
    plan = tf_keras.Input([1], name="plan", dtype=tf.string)
    visits = tf_keras.Input([1], name="visits")
    encoded = tf_keras.layers.StringLookup(vocabulary=["basic", "family"], output_mode="one_hot")(plan)
    churn = tf_keras.layers.Dense(1, "sigmoid", name="churn")(tf_keras.layers.concatenate([encoded, visits]))
    tf_keras.Model([plan, visits], churn).save(tmp_path / "churn")
    (tmp_path / "customers.csv").write_text(
        "visits,id,name,plan\n3,17,Ann,family\n0,4,Bo,trial\n1,9,Cy,basic\n"
    )
    script, command = blocks("docs/predict.md")[1:3]
    with contextlib.chdir(tmp_path):
        exec(script, {})
    expected = pd.read_csv(tmp_path / "scores.csv")
    (tmp_path / "scores.csv").unlink()
    shell(command)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), expected, rtol=1e-5)

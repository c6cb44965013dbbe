"""`thaw train --against` with the real peers. All but Keras are skipped unless they are installed."""

import json
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

ROOT = pathlib.Path(__file__).parents[2]
THAW = os.environ.get("THAW", str(ROOT / "build" / "thaw"))

EVERY_LAYER = "INPUT + Conv2d[3,2]-3 + MaxPool[2,1] + Conv2d[3,3]-4 + AvgPool[1,2] + LSTM-6 + FC-9 + OUTPUT"
SMALL = "INPUT + DP-0.1 + FC-30 + DP + OUTPUT"
ADAM = ["--learning-rate", "0.01"]
SGD = ["--optimizer", "sgd", "--momentum", "0.9", "--learning-rate", "0.1"]


@pytest.fixture
def train(tmp_path):
    """The class tells which rows are bright. 230 examples train, so each epoch ends in a short batch."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, 330)
    bright = np.arange(8)[:, None] // 2 == labels[:, None, None]
    images = (random.integers(0, 100, (330, 8, 6)) + 150 * bright).astype(np.uint8)
    np.savez(
        tmp_path / "data",
        x_train=images[:270],
        y_train=labels[:270],
        x_test=images[270:],
        y_test=labels[270:],
    )

    def train(net, *arguments, status=0, python=sys.executable):
        command = [THAW, "train", "--net", net, "--data", "data.npz", "--validation", "40", "--batch", "50"]
        command += ["--threads", "1", "--json", "report.json", "--python", python, *arguments]
        process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stderr if status else json.loads((tmp_path / "report.json").read_text())

    return train


def skip_if_missing(entry):
    if entry.get("problem", "").startswith("missing") and not entry["engine"].startswith("keras"):
        pytest.skip(f"{entry['engine']} is not installed")
    assert "problem" not in entry, entry["problem"]


def losses(entry):
    return [score["loss"] for score in (*entry["validation"], entry["test"])]


OTHERS = ["tensorlayer", "tflearn", "pytorch"]
CASES = [("keras-xla", ADAM), ("keras", SGD), *((peer, way) for peer in OTHERS for way in (ADAM, SGD))]


@pytest.mark.parametrize(("peer", "optimizer"), CASES)
def test_a_peer_does_the_same_work(train, peer, optimizer):
    report = train(EVERY_LAYER, "--against", peer, "--epochs", "3", "--rounds", "3", *optimizer)
    thaw, other = report["engines"]
    skip_if_missing(other)
    assert (report["steps"], report["rounds"], report["steps_per_round"]) == (15, 3, 3)
    assert len(thaw["validation"]) == 3
    assert abs(losses(thaw)[2] - losses(thaw)[0]) > 0.01
    assert losses(other) == pytest.approx(losses(thaw), rel=1e-4)
    rounds = np.divide(other["round_step_seconds"], thaw["round_step_seconds"])
    assert other["ratio"]["median"] == pytest.approx(np.median(rounds))


@pytest.mark.parametrize("peer", ["keras", *OTHERS])
def test_a_peer_learns_through_dropout(train, peer):
    (alone,) = train(SMALL, "--only", peer, "--epochs", "8", "--rounds", "1", *ADAM)["engines"]
    skip_if_missing(alone)
    assert alone["test"]["accuracy"] > 0.95
    assert "ratio" not in alone


def test_taking_turns_changes_nothing_in_thaw(train):
    options = [SMALL, "--only", "thaw", "--epochs", "4"]
    whole, cut = (train(*options, "--rounds", rounds)["engines"][0] for rounds in ("1", "7"))
    assert losses(whole) == losses(cut)


def test_a_missing_peer_costs_only_its_row(train):
    report = train(SMALL, "--against", "tflearn", "--steps", "3", "--cache", "empty", python="no-such-python")
    thaw, peer = report["engines"]
    assert (report["rounds"], report["tested_examples"], thaw["validation"]) == (1, 60, [])
    assert "thaw install-peers tflearn" in peer["problem"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against", "kears"], "there is no engine"),
        (["--against", "openvino"], "not a peer for training"),
        (["--against", "keras", "--steps", "2"], "at least 3 steps"),
        (["--against", "keras", "--rounds", "0"], "at least 1"),
        (["--against", "keras", "--save", "model"], "--save"),
        (["--against", "keras", "--only", "thaw"], "not both"),
        (["--rounds", "3"], "needs --against"),
    ],
)
def test_bad_usage_is_refused(train, arguments, message):
    assert message in train(SMALL, *arguments, status=2)


def test_the_page_shows_the_results_that_are_kept(tmp_path):
    page = shutil.copy(ROOT / "docs" / "training-speed.md", tmp_path)
    subprocess.run([sys.executable, "-m", "bench.training", "page", "--page", page], cwd=ROOT, check=True)
    assert pathlib.Path(page).read_text() == (ROOT / "docs" / "training-speed.md").read_text()

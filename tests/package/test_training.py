"""thaw.train. tests/tensorflow compares the arithmetic, through the command, with Keras's."""

import json
import os
import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from support import DEMO, ROOT, examples, python, run

import thaw

NET = "INPUT + FC-8 + OUTPUT"
X = np.random.default_rng(0).normal(size=(120, 3))
Y = X @ [1, -2, 0.5]


def test_a_regressor_learns_and_is_saved(tmp_path):
    seen = []
    history = thaw.train(
        data=(X, Y),
        net=NET,
        loss="mse",
        epochs=40,
        batch=10,
        learning_rate=0.02,
        test=(X[:7].astype(np.float32), Y[:7].tolist()),
        callback=lambda epoch, logs: seen.append((epoch, logs["val_mae"])),
        save=tmp_path / "model",
    )
    assert list(history) == ["loss", "mae", "val_loss", "val_mae"]
    assert seen == list(enumerate(history["val_mae"], 1))
    errors = thaw.load(tmp_path / "model")(X[:7])["predictions"][:, 0] - Y[:7]
    assert history.test["mae"] == pytest.approx(abs(errors).mean(), abs=1e-5)
    assert history.test["mae"] < 0.2

    tuned = thaw.train(
        tmp_path / "model", ({"examples": X}, Y + 1), loss="mae", validation=({"examples": X}, Y)
    )
    assert tuned.report["training_examples"] == tuned.report["validation_examples"] == len(X)


def test_it_gives_what_the_command_gives(tmp_path):
    names = np.where(Y > 0, "up", "down")
    np.savez(tmp_path / "data.npz", x=X, y=names)
    options = (
        "--data data.npz --optimizer adamw --schedule cosine --seed 3 --class-weights up=2 --json a.json"
    )
    run(sys.executable, "-m", "thaw", "train", "--net", NET, *options.split(), cwd=tmp_path)
    expected = [
        epoch["training"]["loss"] for epoch in json.loads((tmp_path / "a.json").read_text())["epochs"]
    ]
    for data in [(X, names), tmp_path / "data.npz"]:
        history = thaw.train(
            None, data, net=NET, optimizer="adamw", schedule="cosine", seed=3, class_weights={"up": 2}
        )
        assert history["loss"] == expected
        assert history.class_names == ["down", "up"]


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32, float])
def test_class_weights_may_be_keyed_by_the_labels(dtype):
    y = (Y > 0).astype(dtype)
    history = thaw.train(data=(X, y), net=NET, class_weights=dict(zip(np.unique(y), [2, 3], strict=True)))
    assert history.report["class_weights"] == [2, 3]


def test_a_callback_can_end_the_run_or_fail_it(tmp_path):
    options = {"data": (X, Y > 0), "net": NET, "save": tmp_path / "model"}
    with pytest.raises(ZeroDivisionError):
        thaw.train(**options, callback=lambda epoch, logs: 1 / 0)
    assert not (tmp_path / "model").exists()
    assert len(thaw.train(**options, callback=lambda epoch, logs: epoch == 2)["loss"]) == 2
    assert (tmp_path / "model").exists()


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_ends_it_and_the_checkpoint_resumes(tmp_path):
    def interrupt_soon(epoch, logs):
        if epoch == 1:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    many = np.tile(X, (1000, 1)), np.tile(Y > 0, 1000)
    options = {"data": many, "net": NET, "batch": 10, "resume": tmp_path / "state.npz"}
    with pytest.raises(KeyboardInterrupt):
        thaw.train(**options, epochs=10**6, callback=interrupt_soon)
    with pytest.warns(UserWarning, match="resuming"):
        assert len(thaw.train(**options, epochs=10**6, callback=lambda epoch, logs: True)["loss"]) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (X, Y)}, 'add loss="mse"'),
        ({"data": X}, "must be a pair"),
        ({"data": (X, Y[:5])}, r"data\[0\] has 120 examples, but data\[1\] has 5"),
        ({"data": (1.0, 1)}, "first axis"),
        ({"data": (X, Y > 0), "epochs": 1.5}, "epochs= cannot be 1.5"),
        ({"data": (X, Y > 0), "validation": -1}, "validation= cannot be negative"),
        ({"data": (X, Y > 0), "new_head": True}, "for fine-tuning"),
        ({"data": "mnist", "test": (X, Y)}, "only if data= is"),
        ({}, "there is no data"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(thaw.InputError, match=message):
        thaw.train(net=NET, **options)


def test_the_manuals_example(tmp_path):
    shutil.copy(DEMO, tmp_path / "model.pb")
    for name in ["boot", "shoe"]:
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for i in range(6):
            shutil.copy(ROOT / "demo/ankle-boot.png", tmp_path / "pictures" / name / f"{i}.png")
    (example,) = examples("training.md", "python")
    assert "['boot', 'shoe']" in python(example, cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="MPI is not installed")
def test_two_ranks_match_one(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    options = {"data": str(tmp_path / "data.npz"), "net": NET, "loss": "mse", "epochs": 2, "threads": 1}
    program = f"import thaw; thaw.train(**{options}, json='report.json')"
    launcher = [ROOT / "tests/train/on_loopback.sh", "mpirun", "-n", "2"]
    run(*launcher, sys.executable, "-c", program, cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["ranks"] == 2
    assert thaw.History(report)["val_loss"] == pytest.approx(thaw.train(**options)["val_loss"], abs=1e-5)

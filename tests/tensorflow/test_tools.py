"""`thaw record`, `check` and `bench` with the real peers."""

import json
import os
import pathlib
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image

THAW = os.environ.get("THAW", str(pathlib.Path(__file__).parents[2] / "build" / "thaw"))
v1 = tf.compat.v1

KERNEL = np.random.default_rng(0).normal(size=(3, 3, 3, 8)).astype(np.float32)


@pytest.fixture
def thaw(tmp_path):
    def thaw(*arguments, status=0, python=sys.executable):
        command = [THAW, *arguments, "--python", python, "--cache", "cache"]
        process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout + process.stderr

    return thaw


def save_graph(path, kernel=KERNEL):
    """A convolution, then a loop with a branch in it, as TensorFlow 1 wrote them."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, [None, 8, 8, 3], "x")
            y = tf.nn.relu(
                tf.nn.conv2d(x, tf.constant(kernel, name="kernel"), 1, "SAME", name="conv"), name="active"
            )
            _, y = v1.while_loop(
                lambda i, _: i < 3, lambda i, y: (i + 1, v1.cond(i > 0, lambda: y + 1, lambda: -y)), (0, y)
            )
            tf.tanh(y / 9, name="y")
    finally:
        v1.enable_control_flow_v2()
    path.write_bytes(graph.as_graph_def().SerializeToString())


def save_model(path):
    module = tf.Module()
    module.kernel = tf.Variable(KERNEL)

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 3], name="image")])
    def serve(image):
        return {"features": tf.nn.relu(tf.nn.conv2d(image, module.kernel, 1, "SAME"))}

    tf.saved_model.save(module, str(path), signatures=serve)


def test_a_corrupted_weight_is_traced_to_its_node(thaw, tmp_path):
    save_graph(tmp_path / "m.pb")
    thaw("record", "m.pb", "--to", "case", "--intermediates")
    assert "exists already" in thaw("record", "m.pb", "--to", "case", status=2)
    assert "1 passed" in thaw("check", "case", python="/nonexistent")
    recorded = set(np.load(tmp_path / "case/intermediates.npz"))
    assert {"kernel:0", "conv:0", "while/Exit_1:0", "y:0"} <= recorded
    assert not any(name.startswith("while/cond") for name in recorded)

    corrupted = KERNEL.copy()
    corrupted[1, 2, 0, 5] += 0.5
    save_graph(tmp_path / "case/model.pb", corrupted)
    report = thaw("check", "case", status=1)
    assert 'first wrong: "kernel:0", Const' in report
    assert "1 of 216 elements of float32[3,3,3,8] differ; at [1,2,0,5]" in report


def test_a_live_mismatch_is_traced_and_saved(thaw, tmp_path):
    """Thaw's random numbers are not TensorFlow's unseeded ones."""
    with tf.Graph().as_default() as graph:
        x = tf.exp(v1.placeholder(tf.float32, [50], "x"))
        tf.add(x, tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=tf.float32, name="noise"), name="y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    report = thaw("check", "m.pb", "--against", "tensorflow", "--save-node", "nodes", status=1)
    assert 'first wrong: "noise:0", RandomUniform of int32[1]' in report
    with tf.Graph().as_default() as saved:
        tf.import_graph_def(v1.GraphDef.FromString((tmp_path / "nodes/m.pb/model.pb").read_bytes()), name="")
    assert saved.get_operations()[-1].name == "noise"
    assert len(saved.get_operations()) == 2


def test_a_mismatch_is_traced_inside_the_functions_of_a_saved_model(thaw, tmp_path):
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0]), 0.0)
    module.scale = tf.Variable(3.0)

    @tf.function
    def noisy(x):
        return x + tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=tf.float32, name="noise")

    serve = tf.function(
        lambda word: {"y": noisy(tf.multiply(module.table.lookup(word), module.scale, "scaled"))}
    )
    tf.saved_model.save(
        module, tmp_path / "saved", serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    )
    check = "check", "saved", "-i", 'word=["a","b","c"]', "--against", "tensorflow"
    report = thaw(*check, "--save-node", "nodes", status=1)
    inside = "StatefulPartitionedCall/" * 2  # The signature wraps the function.
    assert f'first wrong: "{inside}StatefulPartitionedCall/noise:0", RandomUniform' in report
    assert "that node alone is now the case" in report and "a tie" not in report
    assert "1 passed" in thaw(*check, "-o", inside + "scaled")


@pytest.mark.parametrize("op", ["While", "If"])
def test_a_wrong_loop_or_branch_in_a_function_is_not_blamed_on_the_next_node(thaw, tmp_path, op):
    def noisy(x):
        return x + tf.raw_ops.RandomUniform(shape=[4], dtype=tf.float32)

    def serve(x):
        if op == "If":
            return tf.sin(tf.cond(x[0] < 9, lambda: noisy(x), lambda: x))
        return tf.sin(tf.while_loop(lambda y: y[0] < 9, lambda y: [noisy(y)], [x])[0])

    signature = tf.function(serve).get_concrete_function(tf.TensorSpec([4]))
    tf.saved_model.save(tf.Module(), tmp_path / "saved", signature)
    report = thaw("check", "saved", "--against", "tensorflow", status=1)
    assert f'", {op} of' in report


def test_a_tie_that_rounding_breaks_is_told_from_a_fault(thaw, tmp_path):
    def save(path, scores):
        with tf.Graph().as_default() as graph:
            tf.identity(tf.math.top_k(v1.placeholder(tf.float32, [], "x") * scores, name="best").indices, "y")
        path.write_bytes(graph.as_graph_def().SerializeToString())

    save(tmp_path / "m.pb", [1.0, 1.000001])
    thaw("record", "m.pb", "-i", "x=1", "-o", "y", "--to", "case", "--intermediates")
    save(tmp_path / "case/model.pb", [1.000001, 1.0])
    report = thaw("check", "case", status=1)
    assert 'first wrong: "best:1", TopKV2' in report and "only broken a tie" in report


@pytest.mark.parametrize("form", ["thaw", "tfoptests"])
def test_a_recorded_saved_model_replays_anywhere(thaw, tmp_path, form):
    save_model(tmp_path / "saved")
    thaw(
        "record", "saved", "-i", "image=random[2,8,8,3]", "--to", "case", "--format", form, "--intermediates"
    )
    shutil.rmtree(tmp_path / "saved")
    (tmp_path / "case").rename(tmp_path / "moved")
    assert "1 passed" in thaw("check", "moved", python="/nonexistent")


@pytest.mark.parametrize("form", [lambda x: tf.math.log(x - 2), lambda x: x[x > 2]], ids=["nan", "empty"])
def test_made_up_feeds_that_give_no_values_prove_nothing(thaw, tmp_path, form):
    with tf.Graph().as_default() as graph:
        tf.identity(form(v1.placeholder(tf.float32, [2], "x")), "y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    for command in ["check m.pb --against onnxruntime", "convert m.pb --output m.onnx --check"]:
        for feeds in ["", "-i x=zeros"]:
            assert "only NaNs or empty" in thaw(*command.split(), *feeds.split(), status=1)
        assert not (tmp_path / "m.onnx").exists()
        thaw(*command.split(), "-i", "x=[1,3]")


def test_bench_against_every_peer(thaw, tmp_path):
    save_model(tmp_path / "saved")
    peers = ["tensorflow", "xla", "onnxruntime", "tf2onnx", "openvino"]
    thaw(
        "bench",
        "saved",
        "--against",
        ",".join(peers),
        "--rounds",
        "2",
        "--seconds",
        "0.01",
        "--json",
        "b.json",
    )
    (run,) = json.loads((tmp_path / "b.json").read_text())["runs"]
    assert [(one["engine"], one.get("problem")) for one in run["engines"]] == [
        (name, None) for name in ["thaw", *peers]
    ]
    assert run["reference"] == "tensorflow"
    # In bfloat16, OpenVINO's default on some processors, its error would be a thousand times this.
    assert all(one["relative_error"] < 1e-5 for one in run["engines"] if one["engine"] != "tensorflow")
    assert all(len(one["round_medians"]) == 2 and one["peak_memory_bytes"] > 0 for one in run["engines"])


def test_generators_match_numpy_bit_for_bit(thaw, tmp_path):
    shape = [2, 30, 20, 3]
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (41, 67, 3), np.uint8))
    photo.save(tmp_path / "beach.jpg")
    resized = np.array(
        Image.open(tmp_path / "beach.jpg").resize(shape[1:3], Image.Resampling.LANCZOS), np.float32
    )
    python, words = random.Random(42), ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"]
    sentences = [
        " ".join(python.choice(words) for _ in range(python.randint(2, 7))) for _ in range(np.prod(shape))
    ]
    expected = {
        "get_random": np.random.RandomState(42).random_sample(shape).astype(np.float32),
        "get_random256": np.round(np.random.RandomState(42).random_sample(shape) * 256).astype(np.float32),
        "get_small_rand_int32": np.random.RandomState(42).randint(1, 100, shape).astype(np.int32),
        "get_beach": np.stack([resized] * 2).reshape(shape) / 255,
        "get_sentences": np.array(sentences, "S").reshape(shape),
    }
    with tf.Graph().as_default() as graph:
        for name, value in expected.items():
            tf.identity(v1.placeholder(tf.as_dtype(value.dtype), shape, f"{name}_in"), name)
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    np.savez(tmp_path / "expected.npz", **expected)
    inputs = {f"{name}_in": {"input_get": name, "shape": shape} for name in expected}
    entry = {"model": "m.pb", "inputs": inputs, "expected": "expected.npz", "rtol": 0, "atol": 0}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump({"all": entry}))
    assert "1 passed" in thaw("check", "m.yaml", "--against", "tensorflow", "--json", "r.json")
    comparisons = json.loads((tmp_path / "r.json").read_text())["cases"][0]["comparisons"]
    assert [one.get("matches") for one in comparisons] == [True, True]


def test_the_runners_flags(thaw, tmp_path):
    save_graph(tmp_path / "m.pb")
    entry = {
        "model": "m.pb",
        "input_get": "get_random",
        "inputs": {"x:0": [1, 8, 8, 3]},
        "outputs": ["active:0"],
    }
    entries = {"net": entry, "newer": entry | {"opset_constraints": {"onnx": {"min": 14}}}}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(entries))
    flags = ["--backend", "onnxruntime", "--opset", "13", "--onnx-file", "onnx", "--perf", "perf.csv"]
    assert "1 passed; 1 skipped" in thaw("check", "--config", "m.yaml", "--against", "tensorflow", *flags)
    assert (tmp_path / "onnx/net.onnx").stat().st_size > KERNEL.nbytes
    header, row = (line.split(",") for line in (tmp_path / "perf.csv").read_text().splitlines())
    assert header == ["test", "tensorflow", "onnx", "thaw"]
    assert [row[0], *(float(cell) > 0 for cell in row[1:])] == ["net", True, True, False]

"""How variables get their values, and what a graph with no signature is taken to compute."""

import json
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import THAW

v1 = tf.compat.v1
X = np.arange(6, dtype=np.float32).reshape(2, 3) / 6


def thaw(*arguments):
    return subprocess.run([THAW, *arguments], capture_output=True, text=True, timeout=120)


def run(folder, *arguments):
    np.save(folder / "x.npy", X)
    process = thaw("run", *arguments, "-i", f"x={folder / 'x.npy'}", "--save", folder / "out.npz")
    assert process.returncode == 0, process.stderr
    with np.load(folder / "out.npz") as results:
        return dict(results)


def refusal(*arguments):
    process = thaw("run", *arguments, "-i", "x=[[1,2,3]]")
    assert process.returncode == 2
    return process.stderr


def classifier(width=4, resource=False, loss="fused"):
    """A training graph as tutorials write them. Returns its logits and probabilities."""
    x, labels = (
        v1.placeholder(tf.float32, [None, 3], "x"),
        v1.placeholder(tf.float32, [None, width], "labels"),
    )
    w = v1.get_variable("w", initializer=tf.random.normal([3, width], seed=1), use_resource=resource)
    b = v1.get_variable("b", initializer=tf.random.normal([width], seed=2), use_resource=resource)
    keep = v1.placeholder_with_default(1.0, [], "keep")
    logits = tf.add(tf.nn.dropout(x, 1 - keep) @ w, b, "logits")
    result = logits if loss == "fused" else tf.nn.softmax(logits, name="probabilities")
    if loss == "fused":
        cost = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits)) + tf.nn.l2_loss(w)
    else:
        cost = -tf.reduce_sum(labels * tf.math.log(result))
    v1.train.AdamOptimizer().minimize(cost, v1.train.get_or_create_global_step())
    correct = tf.equal(tf.argmax(result, 1), tf.argmax(labels, 1))
    v1.summary.scalar("accuracy", tf.reduce_mean(tf.cast(correct, tf.float32)))
    v1.summary.histogram("logits", logits)
    v1.summary.merge_all()
    v1.report_uninitialized_variables()
    return result


def save(folder, **options):
    """Writes model.*, and bare.pb with no saver in it. Returns the result's name and value."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        result = classifier(**options)
        folder.mkdir(exist_ok=True)
        (folder / "bare.pb").write_bytes(graph.as_graph_def().SerializeToString())
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model"))
        return result.name, session.run(result, {"x:0": X})


def damage(folder, key):
    data = folder / "model.data-00000-of-00001"
    stored = tf.train.load_variable(str(folder / "model"), key).tobytes()
    data.write_bytes(data.read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:], 1))


@pytest.mark.parametrize("loss", ["fused", "by hand"])
@pytest.mark.parametrize("resource", [False, True])
def test_a_training_graph_gives_its_prediction(tmp_path, resource, loss):
    name, expected = save(tmp_path, resource=resource, loss=loss)
    for model in ([tmp_path / "model.meta"], [tmp_path / "bare.pb", "--checkpoint", tmp_path / "model"]):
        results = run(tmp_path, *model)
        assert list(results) == [name]
        np.testing.assert_allclose(results[name], expected, 1e-5)


def test_only_the_variables_in_use_are_read(tmp_path):
    name, expected = save(tmp_path)
    damage(tmp_path, "beta1_power")
    np.testing.assert_allclose(run(tmp_path, tmp_path / "model.meta")[name], expected, 1e-5)
    assert "checksum" in refusal(tmp_path / "model.meta", "-o", "beta1_power")
    damage(tmp_path, "w")
    assert "checksum" in refusal(tmp_path / "model.meta")


def test_the_wrong_checkpoint_is_named_as_the_cause(tmp_path):
    save(tmp_path)
    save(tmp_path / "wider", width=5)
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "other"), tensor_names=["u"], shape_and_slices=[""], tensors=[X])
    for graph, checkpoint, cause in [
        ("model.meta", "wider/model", 'variable "w" has shape [3,4], but the checkpoint holds [3,5]'),
        ("model.meta", "other", 'has no tensor "w"'),
        ("bare.pb", "other", "the checkpoint does not restore it"),
    ]:
        model = [tmp_path / graph, "--checkpoint", tmp_path / checkpoint]
        assert cause in refusal(*model)
        assert any(
            cause in blocker["message"]
            for blocker in json.loads(thaw("inspect", *model, "--json").stdout)["blockers"]
        )
    assert "--checkpoint" in refusal(tmp_path / "bare.pb")


def test_a_plain_graph_uses_the_saver_that_it_contains(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        parts = v1.get_variable("w", [3, 2], partitioner=v1.fixed_size_partitioner(2))
        b = v1.Variable([1.0, 2.0], name="b")
        y = tf.add(v1.placeholder(tf.float32, [None, 3], "x") @ tf.convert_to_tensor(parts), b, "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver({"w": list(parts), "renamed": b}).save(session, str(tmp_path / "model"))
        (tmp_path / "graph.pbtxt").write_text(str(graph.as_graph_def()))
        expected = session.run(y, {"x:0": X})
    results = run(tmp_path, tmp_path / "graph.pbtxt", "--checkpoint", tmp_path / "model")
    np.testing.assert_allclose(results["y:0"], expected, 1e-5)


def test_state_that_cannot_be_set_up_blocks_only_its_readers(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        good, bad = (v1.Variable(0.0, name=name, collections=["local_variables"]) for name in ("good", "bad"))
        init = tf.group(good.assign(2.0), bad.assign(v1.py_func(lambda: np.float32(3), [], tf.float32)))
        tf.multiply(x, good, "y"), tf.multiply(x, bad, "z")
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], main_op=init)
        builder.save()
    np.testing.assert_array_equal(run(tmp_path, tmp_path / "model", "-o", "y")["y"], X * 2)
    assert "PyFunc" in refusal(tmp_path / "model", "-o", "z")


def test_signatures_have_defaults_and_share_keys_between_inputs_and_outputs(tmp_path):
    module = tf.Module()
    module.v = tf.Variable(3.0)
    five = tf.constant(5.0)
    module.f = tf.function(
        lambda x, shift=five: {"x": x * module.v + shift},
        input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([])],
    )
    tf.saved_model.save(module, str(tmp_path / "model"), {"serving_default": module.f})
    assert 'needs a value for input "x"' in thaw("run", tmp_path / "model").stderr
    np.testing.assert_allclose(run(tmp_path, tmp_path / "model")["x"], X * 3 + 5, 1e-6)
    np.testing.assert_allclose(run(tmp_path, tmp_path / "model", "-i", "shift=1")["x"], X * 3 + 1, 1e-6)
    assert '--signature "serving_default"' in refusal(tmp_path / "model", "--signature", "predict")


def test_the_first_of_several_signatures_alike_is_no_default(tmp_path):
    module, rows = tf.Module(), [tf.TensorSpec([None, 3], name="x")]
    module.decode = tf.function(lambda x: {"y": x / 2}, input_signature=rows)
    module.encode = tf.function(lambda x: {"y": x * 2}, input_signature=rows)
    module.train = tf.function(lambda x, y: {"y": x - y}, input_signature=[*rows, tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path / "alike"), {"decode": module.decode, "encode": module.encode})
    assert '--signature "decode" or "encode"' in refusal(tmp_path / "alike")
    np.testing.assert_array_equal(run(tmp_path, tmp_path / "alike", "--signature", "encode")["y"], X * 2)
    assert "--signature decode" in thaw("inspect", tmp_path / "alike").stdout

    tf.saved_model.save(module, str(tmp_path / "unlike"), {"decode": module.decode, "train": module.train})
    np.testing.assert_array_equal(run(tmp_path, tmp_path / "unlike")["y"], X / 2)

"""`thaw convert` and `thaw freeze`, as their users type them."""

import json
import os
import pathlib
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from differential import THAW
from google.protobuf import text_format
from onnx_runner import op_types, run_onnx, thaw

v1 = tf.compat.v1
layers = tf_keras.layers
RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.uniform(0.1, 1, shape).astype(np.float32)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)


def save_function(function, path, *specs, **state):
    module = tf.Module()
    module.state = state
    tf.saved_model.save(module, str(path), tf.function(function).get_concrete_function(*specs))


def save_graph(build, path):
    with tf.Graph().as_default() as graph:
        build()
    path.write_bytes(graph.as_graph_def().SerializeToString())


def run_frozen(path, feeds, fetch, set_up=()):
    graph_def = v1.GraphDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), graph_def)
    else:
        graph_def.ParseFromString(path.read_bytes())
    assert not [node.op for node in graph_def.node if "Var" in node.op or "Save" in node.op]
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run(set_up)
        return session.run(fetch, feeds)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """A SavedModel with open image sizes, and the model itself."""
    image = tf_keras.Input([None, None, 3])
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same")(image)))
    x = layers.Concatenate()([x, layers.BatchNormalization()(layers.DepthwiseConv2D(3, 1, "same")(x))])
    x = layers.MaxPool2D()(x * layers.GlobalAveragePooling2D(keepdims=True)(x))
    model = tf_keras.Model(image, x)
    model.set_weights([random(*weight.shape) - (weight.ndim > 1) / 2 for weight in model.get_weights()])
    path = tmp_path_factory.mktemp("net")
    spec = tf.TensorSpec([None, None, None, 3], name="image")
    save_function(lambda image: {"features": model(image)}, path, spec, model=model)
    return path, model


@pytest.mark.parametrize("opset", range(13, 22))
def test_a_net_is_clean_and_takes_any_size(net, opset):
    thaw("convert", "--saved-model", net[0], "--opset", opset, "--output", "m.onnx")
    assert onnx.load("m.onnx").opset_import[0].version == opset
    body = ["Conv", "Clip", "Conv", "Concat", "GlobalAveragePool", "Mul", "MaxPool"]
    assert op_types("m.onnx") == ["Transpose", *body, "Transpose"]
    for image in (random(1, 8, 9, 3), random(3, 13, 6, 3)):
        assert_close(run_onnx("m.onnx", {"image": image}, ["features"])[0], net[1](image).numpy())


def test_the_flags_of_tf2onnx(net):
    flags = "--tag serve --signature_def serving_default --inputs image[-1,8,10,3] --inputs-as-nchw image"
    flags += " --outputs-as-nchw features --rename-inputs x --rename-outputs y --output m.onnx"
    checked = thaw(
        "convert",
        "--saved-model",
        net[0],
        *flags.split(),
        "--check",
        "--python",
        sys.executable,
        "--cache",
        "c",
    )
    assert "agrees" in checked and "x  float32[?,3,8,10]" in checked
    assert "Transpose" not in op_types("m.onnx")
    image = random(2, 8, 10, 3)
    (got,) = run_onnx("m.onnx", {"x": image.transpose(0, 3, 1, 2)}, ["y"])
    assert_close(got.transpose(0, 2, 3, 1), net[1](image).numpy())


def test_external_data(tmp_path):
    weights = random(40, 30)
    save_graph(
        lambda: tf.matmul(v1.placeholder(tf.float32, [None, 40], "x"), weights, name="y"), tmp_path / "m.pb"
    )
    thaw(
        "convert",
        "--graphdef",
        "m.pb",
        "--inputs",
        "x:0,gone:0",
        "--outputs",
        "y:0",
        "--large_model",
        "--output",
        "m.onnx",
    )
    assert os.path.getsize("m.onnx") < weights.nbytes == os.path.getsize("m.onnx.data")
    x = random(2, 40)
    assert_close(run_onnx("m.onnx", {"x:0": x}, ["y:0"])[0], x @ weights)


@pytest.mark.parametrize(
    ("operator", "make"),
    [
        ("LSTM", lambda: layers.LSTM(4, return_sequences=True, go_backwards=True)),
        ("GRU", lambda: layers.GRU(4)),
        ("GRU", lambda: layers.GRU(4, reset_after=False, return_sequences=True)),
        ("Loop", lambda: layers.LSTM(4, activation="relu")),
    ],
)
def test_recurrent_layers(tmp_path, operator, make):
    layer = make()
    layer.build(tf.TensorShape([None, None, 3]))
    layer.set_weights([random(*weight.shape) - 0.5 for weight in layer.get_weights()])
    save_function(
        lambda x: layer(x),
        tmp_path / "saved",
        tf.TensorSpec([None, None, 3], name="x"),
        weights=layer.weights,
    )
    x = random(2, 5, 3)
    for flags in ([], ["--inputs", "x[-1,5,3]"]):
        thaw("convert", "saved", "--output", "m.onnx", *flags)
        assert_close(run_onnx("m.onnx", {"x": x})[0], layer(x).numpy())
    assert {"LSTM", "GRU", "Loop"} & set(op_types("m.onnx")) == {operator}


def test_all_refusals_are_listed_with_a_cut_that_works(tmp_path):
    weights = tf.Variable(random(3, 2))

    def serve(examples):
        features = {"x": tf.io.FixedLenFeature([3], tf.float32), "w": tf.io.FixedLenFeature([], tf.string)}
        parsed = tf.io.parse_example(examples, features)
        bucket = tf.strings.to_hash_bucket_fast(parsed["w"], 3)
        return tf.nn.softmax(tf.tanh(tf.matmul(parsed["x"], weights)) * 2 + tf.gather(weights, bucket))

    save_function(serve, tmp_path / "saved", tf.TensorSpec([None], tf.string), weights=weights)
    (tmp_path / "m.onnx").write_text("kept")
    message = thaw("convert", "saved", "--output", "m.onnx", status=2)
    assert "ParseExampleV2" in message and "StringToHashBucketFast" in message
    assert (tmp_path / "m.onnx").read_text() == "kept"

    cut = message.split("--inputs '")[1].split("'")[0]
    thaw("convert", "saved", "--output", "m.onnx", "--inputs", cut)
    x, bucket = random(2, 3), np.array([2, 0])
    feeds = {name: bucket if "Hash" in name else x for name in cut.split(",")}
    expected = tf.nn.softmax(np.tanh(x @ weights.numpy()) * 2 + weights.numpy()[bucket]).numpy()
    assert_close(run_onnx("m.onnx", feeds)[0], expected)


def test_an_opset_is_raised_only_if_none_was_given(tmp_path):
    save_graph(lambda: v1.placeholder(tf.int32, [2]) & 6, tmp_path / "m.pb")
    assert "needs --opset 18" in thaw("convert", "m.pb", "--opset", 17, "--output", "m.onnx", status=2)
    assert "opset 18" in thaw("convert", "m.pb", "--output", "m.onnx")


def test_what_must_be_known_is_asked_for(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 1], "x")
        tf.squeeze(v1.Print(x, [x]), name="y")

    save_graph(build, tmp_path / "m.pb")
    assert "--inputs" in thaw("convert", "m.pb", "--output", "m.onnx", status=2)
    thaw("convert", "m.pb", "--output", "m.onnx", "--inputs", "x:0[1,1]")
    assert run_onnx("m.onnx", {"x:0": random(1, 1)})[0].shape == ()


def test_a_rank_is_derived_or_else_asked_for(tmp_path):
    def build():
        x, shape = v1.placeholder(tf.float32, None, "x"), v1.placeholder(tf.int32, None, "shape")
        product = tf.raw_ops.MatMul(a=x, b=np.eye(3, dtype=np.float32), name="product")
        tf.reshape(product, shape, "reshaped")
        tf.multiply(product, v1.placeholder(tf.float32, None, "keep"), "scaled")

    save_graph(build, tmp_path / "m.pb")
    convert = ["convert", "m.pb", "--output", "m.onnx", "-o"]
    assert "x:0  float32[?,?]" in thaw(*convert, "product:0")
    for output, name, shape, value, expected in [
        ("reshaped:0", "shape:0", "[3]", np.int32([3, 1, 2]), (3, 1, 2)),
        ("scaled:0", "keep:0", "[]", np.ones([], np.float32), (2, 3)),
    ]:
        refusal = thaw(*convert, output, status=2)
        assert "needs the rank of" in refusal and f'"{name}"' in refusal
        thaw(*convert, output, "--inputs", name + shape)
        assert run_onnx("m.onnx", {"x:0": random(2, 3), name: value})[0].shape == expected


def test_a_failed_check_writes_nothing(tmp_path):
    save_graph(lambda: v1.placeholder(tf.float32, [9]) + tf.random.normal([9]), tmp_path / "m.pb")
    flags = ["--check", "--python", sys.executable, "--cache", "c"]
    assert "disagrees" in thaw("convert", "m.pb", "--output", "m.onnx", *flags, status=1)
    assert not os.path.exists("m.onnx") and os.listdir("c/onnx") == []


def test_a_conversion_past_the_limit_on_file_size_leaves_nothing(net, tmp_path):
    (tmp_path / "m.onnx").write_text("kept")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))  # noqa: E731
    command = [THAW, "convert", net[0], "--output", "m.onnx"]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, 'error: cannot write "m.onnx": File too large\n')
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.onnx", "kept")]


@pytest.mark.parametrize("command", ["convert", "freeze"])
def test_bad_usage(net, command):
    for flags, cause in [
        ([], "--output"),
        (["--output", net[0] / "saved_model.pb"], "overwrite"),
        (["--output", "absent/m"], "cannot write"),
        (["--output", "m", "--inputs", "image[1,x]"], "cannot read"),
        (["--output", "m", "--inputs", "imag"], 'did you mean "image"'),
        (["--output", "m", "--outputs", "feature"], 'did you mean "features"'),
    ]:
        assert cause in thaw(command, net[0], *flags, status=2)
    assert os.listdir() == []


@pytest.mark.parametrize("command", ["convert", "freeze"])
def test_state_is_refused(tmp_path, command):
    total = tf.Variable(0.0)
    save_function(lambda x: total.assign_add(x) + 0, tmp_path / "saved", tf.TensorSpec([]), total=total)
    assert "changes" in thaw(command, "saved", "--output", "m", status=2)


def test_variables_in_functions_and_tables(tmp_path):
    embedding, scale = tf.Variable(random(3, 2)), tf.Variable(2.0)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [2, 1]), 0)

    def serve(words):
        x = tf.gather(embedding, table.lookup(words))
        for i in tf.range(3):
            x = x * scale if i > 0 else x + tf.gather(embedding, i)
        return x

    spec = tf.TensorSpec([None], tf.string, "words")
    save_function(serve, tmp_path / "saved", spec, embedding=embedding, scale=scale, table=table)
    words = np.array(["b", "?", "a"], object)
    expected = serve(tf.constant(words)).numpy()
    thaw("convert", "saved", "--output", "m.onnx")
    assert_close(run_onnx("m.onnx", {"words": words})[0], expected)
    for name in ("frozen.pb", "frozen.pbtxt"):
        assert "init_all_tables" in thaw("freeze", "saved", "--output", name)
        feeds = {"serving_default_words:0": words}
        assert_close(
            run_frozen(tmp_path / name, feeds, "StatefulPartitionedCall:0", "init_all_tables"), expected
        )


def test_a_checkpoint_with_its_training_graph(tmp_path):
    x = random(4, 3)
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            inputs, training = (
                v1.placeholder(tf.float32, [None, 3], "x"),
                v1.placeholder(tf.bool, [], "training"),
            )
            weights, mean = (v1.Variable(value, use_resource=False) for value in (random(3, 2), random(2)))
            hidden = tf.matmul(inputs, weights)

            def in_training():
                with tf.control_dependencies([v1.assign_sub(mean, 0.1 * (mean - tf.reduce_mean(hidden, 0)))]):
                    return hidden - tf.reduce_mean(hidden, 0)

            y = tf.identity(v1.cond(training, in_training, lambda: hidden - mean), "y")
            v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, "model.ckpt")
            expected = {flag: session.run(y, {inputs: x, training: flag}) for flag in (False, True)}
    finally:
        v1.enable_control_flow_v2()

    model = ["--checkpoint", "model.ckpt.meta", "--outputs", "y:0"]
    assert "only training" in thaw("freeze", *model, "--output", "frozen.pb")
    for flag, value in expected.items():
        assert_close(run_frozen(tmp_path / "frozen.pb", {"x:0": x, "training:0": flag}, "y:0"), value)
    thaw("convert", *model, "--constant", "training=false", "--output", "m.onnx")
    assert op_types("m.onnx") == ["Gemm"]
    assert_close(run_onnx("m.onnx", {"x:0": x})[0], expected[False])


@pytest.mark.parametrize(("suite", "count"), [("hard", 149), ("models", 123), ("wild", 31)])
def test_the_corpus_converts_and_none_of_it_is_wrong(tmp_path, suite, count):
    manifest = pathlib.Path(__file__).parents[3] / "shared/corpus" / suite / "suite.yaml"
    if not manifest.exists():
        pytest.skip("there is no corpus")
    flags = ["--backend", "onnxruntime", "--python", sys.executable, "--cache", "c", "--json", "r.json"]
    thaw("check", manifest, *flags, status=1)
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert [case["name"] for case in cases if case["status"] != "passed" and case["comparisons"]] == []
    assert sum(case["status"] == "passed" for case in cases) >= count

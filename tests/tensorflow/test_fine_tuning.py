"""`thaw train MODEL` against the same steps in TensorFlow. What it saves must run in both."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tuning import (
    BATCHES,
    CLASSES,
    IMAGES,
    LABELS,
    RATE,
    assert_tuned_gives,
    descend,
    stored,
    thaw,
    train,
    tune,
)

v1 = tf.compat.v1


def build(layers, stack, shape, dtype="float32"):
    keras = tf_keras if layers is tf_keras.layers else tf.keras
    model = keras.Sequential([keras.Input(shape, dtype=dtype), *stack])
    random = np.random.default_rng(1)
    for weight in model.weights:
        if "count" not in weight.name:
            low = 0.5 if "variance" in weight.name or "gamma" in weight.name else -0.5
            weight.assign(random.uniform(low, low + 1, weight.shape).astype(np.float32))
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    return model


def convolutional(layers):
    stack = [
        layers.Rescaling(np.float32([[2], [3], [1], [2]]), offset=np.float32([[-1], [0], [1], [0]])),
        layers.Normalization(),
        layers.Conv2D(4, 3, padding="same", name="conv"),
        layers.BatchNormalization(),
        layers.ReLU(6),
        layers.DepthwiseConv2D(2, dilation_rate=2),
        layers.MaxPool2D(2),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(5, name="hidden"),
        layers.BatchNormalization(),
        layers.PReLU(),
        layers.Dense(CLASSES, activation="softmax", name="head"),
    ]
    return build(layers, stack, (6, 4, 1))


def export(folder, model, spec):
    module = tf.Module()
    module.kept = [weight if isinstance(weight, tf.Variable) else weight.value for weight in model.weights]
    serve = tf.function(lambda x: {"p": model(x)}, input_signature=[spec])
    tf.saved_model.save(module, str(folder / "model"), signatures=serve)


def test_saved_model(tmp_path, layers):
    model = convolutional(layers)
    export(tmp_path, model, tf.TensorSpec([None, 6, 4, 1]))
    tune(tmp_path, "model")
    x = IMAGES[..., None]
    assert_tuned_gives(tmp_path, {"x": x}, "p", descend(model, model.trainable_variables, x))


def test_other_layers_and_files_stay_as_they_are(tmp_path):
    model = convolutional(tf_keras.layers)
    model.save(tmp_path / "model")
    (tmp_path / "model" / "assets" / "labels.txt").write_text("cat\ndog\nbird\n")
    refusal = train(tmp_path, "model", "--layers", "dense_9")
    assert refusal.returncode == 2
    assert '"hidden/kernel"' in refusal.stderr
    assert "moving" not in refusal.stderr

    tune(tmp_path, "model", "--layers", "^head|conv/bias")
    before, after = stored(tmp_path / "model"), stored(tmp_path / "tuned")
    assert before.keys() == after.keys()
    assert sum(not np.array_equal(before[key], after[key]) for key in before) == 3
    for name in ["saved_model.pb", "assets/labels.txt"]:
        assert (tmp_path / "tuned" / name).read_bytes() == (tmp_path / "model" / name).read_bytes()
    x = IMAGES[..., None]
    expected = descend(model, [model.get_layer("conv").bias, *model.get_layer("head").weights], x)
    np.testing.assert_allclose(tf_keras.models.load_model(tmp_path / "tuned")(x), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("form", ["plain", "renamed", "fixed_first", "fixed_last"])
def test_frozen_graph(tmp_path, form):
    model = convolutional(tf_keras.layers)
    batch = 2 if form.startswith("fixed") else None
    first, last = (2 if form == name else -1 for name in ["fixed_first", "fixed_last"])
    function = tf.function(lambda x: tf.reshape(model(tf.reshape(x, [first, 6, 4, 1])), [last, CLASSES]))
    graph = convert_variables_to_constants_v2(function.get_concrete_function(tf.TensorSpec([batch, 6, 4, 1])))
    text = str(graph.graph.as_graph_def())
    (tmp_path / "model.pbtxt").write_text(
        text.replace("ReadVariableOp", "other") if form == "renamed" else text
    )
    assert ("each step is a loop" in tune(tmp_path, "model.pbtxt")) == (form == "fixed_first")
    x = IMAGES[..., None]
    assert_tuned_gives(tmp_path, {"x": x[:2]}, "Identity", descend(model, model.trainable_variables, x)[:2])


def test_recurrent_layers(tmp_path, layers):
    stack = [
        layers.Embedding(9, 4, mask_zero=True),
        layers.Bidirectional(layers.GRU(3, return_sequences=True)),
        layers.LSTM(4),
        layers.Dense(CLASSES, activation="softmax"),
    ]
    model = build(layers, stack, (5,), "int32")
    export(tmp_path, model, tf.TensorSpec([None, None], tf.int32))
    words = np.random.default_rng(2).integers(1, 9, (len(LABELS), 5)).astype(np.int32)
    words[::2, 3:] = 0
    tune(tmp_path, "model", x=words)
    assert_tuned_gives(tmp_path, {"x": words}, "p", descend(model, model.trainable_variables, words))
    assert "not whole numbers" in train(tmp_path, "model", x=words + 0.5).stderr
    assert "below 16777216" in train(tmp_path, "model", x=(words + 2**24).astype(np.float32)).stderr


def test_one_sigmoid_and_a_stopped_gradient(tmp_path):
    layers = tf_keras.layers
    stack = [layers.Dense(4, name="base"), layers.Lambda(tf.stop_gradient), layers.Dense(1, "sigmoid")]
    model = build(layers, stack, (24,))
    export(tmp_path, model, tf.TensorSpec([None, 24]))
    assert '"base/kernel"' in tune(tmp_path, "model", y=LABELS % 2)
    x = IMAGES.reshape(-1, 24)
    expected = descend(
        lambda x: tf.concat([1 - model(x), model(x)], 1), model.layers[-1].weights, x, LABELS % 2
    )
    assert_tuned_gives(tmp_path, {"x": x}, "p", expected[:, 1:])


@pytest.mark.parametrize(
    "layer",
    [
        lambda h, mask: (tf.nn.elu(h + 200 * mask) + tf.nn.selu(h + 200 * mask)) * (1 - mask),
        lambda h, mask: tf.math.divide_no_nan(h, (h + 1) * mask) - tf.math.xdivy(mask, (h + 1) * mask),
        lambda h, mask: tf.math.xlogy(mask, (h + 1) * mask) + tf.math.xlog1py(mask, (h + 1) * mask - 1),
        lambda h, mask: tf.image.rgb_to_hsv(h * mask[:, :1])[:, 1:2] * h,
    ],
    ids=["exponential_units", "quotients", "logarithms", "black_pixels"],
)
def test_the_case_that_an_op_sets_aside_gives_no_nan(tmp_path, layer):
    module = tf.Module()
    module.w = tf.Variable(np.random.default_rng(3).uniform(-0.5, 0.5, (24, CLASSES)).astype(np.float32))

    def model(x):
        return tf.nn.softmax(layer(tf.sigmoid(x @ module.w), tf.cast(x[:, :CLASSES] > 0.5, tf.float32)))

    serve = tf.function(
        lambda x: {"p": model(x)}, input_signature=[tf.TensorSpec([None, 24])], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    tune(tmp_path, "model")
    x = IMAGES.reshape(-1, 24)
    assert_tuned_gives(tmp_path, {"x": x}, "p", descend(model, [module.w], x))


def training_graph(dropout_name):
    """As TensorFlow 1's tutorials wrote them. Returns the logits and the loss."""
    x = v1.placeholder(tf.float32, [None, 24], "x")
    labels = v1.placeholder(tf.int64, [None], "labels")
    keep = v1.placeholder(tf.float32, None, dropout_name)
    is_training = v1.placeholder(tf.bool, [], "is_training")

    def variable(name, *shape, low=-0.5, **options):
        values = np.random.default_rng(len(name)).uniform(low, low + 1, shape).astype(np.float32)
        return v1.get_variable(
            name, shape, initializer=v1.constant_initializer(values), use_resource=False, **options
        )

    kernel = v1.get_variable(
        "kernel",
        [24, 6],
        initializer=v1.glorot_uniform_initializer(1),
        partitioner=v1.fixed_size_partitioner(2),
    )
    hidden = tf.matmul(x - tf.constant(IMAGES.mean(0).reshape(-1)), kernel)
    statistics = variable("average", 6, trainable=False), variable("spread", 6, low=0.5, trainable=False)
    mean, variance = tf.cond(
        is_training, lambda: tf.nn.moments(hidden, [0]), lambda: tuple(s + 0 for s in statistics)
    )
    hidden = tf.nn.batch_normalization(
        hidden, mean, variance, variable("beta", 6), variable("gamma", 6), 1e-3
    )
    hidden = tf.nn.dropout(tf.nn.relu(hidden), rate=1 - keep)
    logits = tf.add(tf.matmul(hidden, variable("head", 6, CLASSES)), variable("b", CLASSES), "logits")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32), name="accuracy")
    return logits, loss


def class_name(logits, path):
    path.write_text("cat\ndog\nbird\n")
    names = tf.lookup.TextFileInitializer(str(path), tf.int64, -1, tf.string, -2)
    return tf.lookup.StaticHashTable(names, "?").lookup(tf.argmax(logits, 1))


@pytest.mark.parametrize("form", ["checkpoint", "frozen", "saved_model", "frozen_saved_model"])
def test_tensorflow_1(tmp_path, form):
    dropout = "dropout" if form == "frozen" else "keep_prob"
    feeds = {"x": IMAGES.reshape(-1, 24), dropout: np.float32(1), "is_training": False}
    by_tensor = {f"{name}:0": value for name, value in feeds.items()}

    def save_for_serving(session, logits):
        outputs = {"logits": logits, "name": class_name(logits, tmp_path / "names.txt")}
        inputs = {name: session.graph.get_tensor_by_name(f"{name}:0") for name in feeds}
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
        (tmp_path / "names.txt").unlink()

    with tf.Graph().as_default(), v1.Session() as session:
        logits, loss = training_graph(dropout)
        step = v1.train.GradientDescentOptimizer(RATE).minimize(loss)
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["logits"])
        if form == "checkpoint":
            v1.train.Saver().save(session, str(tmp_path / "model" / "model.ckpt"))
        elif form == "frozen":
            (tmp_path / "model").write_bytes(frozen.SerializeToString())
        elif form == "saved_model":
            save_for_serving(session, logits)
        for batch in BATCHES:
            session.run(step, by_tensor | {"x:0": feeds["x"][batch], "labels:0": LABELS[batch]})
        expected = session.run(logits, by_tensor)
    if form == "frozen_saved_model":
        with tf.Graph().as_default(), v1.Session() as session:
            (logits,) = v1.import_graph_def(frozen, return_elements=["logits:0"], name="")
            save_for_serving(session, logits)

    if form == "frozen":
        assert "-i dropout:0=VALUE" in train(tmp_path, "model").stderr
    notes = tune(tmp_path, "model", *(["-i", "dropout=1"] if form == "frozen" else []))
    assert "is false, as for inference" in notes
    results = assert_tuned_gives(tmp_path, feeds, "logits", expected)
    if form.endswith("saved_model"):
        assert results["name"].numpy().tolist() == [
            [b"cat", b"dog", b"bird"][best] for best in expected.argmax(1)
        ]


def test_a_table_in_a_checkpoint_is_not_saved_empty(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0, name="prior")
        keys = tf.range(CLASSES, dtype=tf.int64)
        kernel = v1.get_variable("kernel", [24, CLASSES])
        tf.nn.softmax(v1.placeholder(tf.float32, [None, 24]) @ kernel + table.lookup(keys), name="p")
        session.run([kernel.initializer, table.insert(keys, tf.constant([1.0, 2, 3]))])
        v1.train.Saver().save(session, str(tmp_path / "model" / "model.ckpt"))
    process = train(tmp_path, "model", "-o", "p")
    assert process.returncode == 2
    assert 'the table "prior"' in process.stderr


def test_a_saved_net_has_variables_and_can_be_tuned(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=IMAGES, y_train=LABELS)
    net = "INPUT + Conv2d[3,3]-2 + MaxPool[2,1] + AvgPool[1,2] + LSTM-4 + DP + FC-5 + OUTPUT"
    assert thaw(tmp_path, "train", "--net", net, "--data", "data.npz", "--save", "model").returncode == 0
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert len(loaded.variables) == 9
    serve = loaded.signatures["serving_default"]
    expected = descend(lambda x: serve(examples=tf.constant(x))["probabilities"], loaded.variables)
    tune(tmp_path, "model")
    assert_tuned_gives(tmp_path, {"examples": IMAGES}, "probabilities", expected)


@pytest.mark.parametrize(
    ("outputs", "shape", "message"),
    [
        (lambda x, w: {"a": x @ w}, [None, 25], "examples have shape [6,4], but the input"),
        (
            lambda x, w: {"a": tf.nn.softmax(x @ w), "b": tf.nn.softmax(-x @ w)},
            [None, 24],
            '"a" or "b" with -o',
        ),
        (lambda x, w: {"a": tf.tile((x @ w)[:, None], [1, 2, 1])}, [None, 24], "not a score for each class"),
        (lambda x, w: {"a": tf.nn.softmax(x[:, :CLASSES])}, [None, 24], "nothing to train"),
        (lambda x, w: {"a": x @ w.assign_add(w)}, [None, 24], "changes the model's variables"),
        (lambda x, w: {"a": tf.linalg.inv(w[:CLASSES])[0] + x @ w}, [None, 24], "only the layers after it"),
    ],
)
def test_refusals(tmp_path, outputs, shape, message):
    module = tf.Module()
    module.w = tf.Variable(tf.ones([shape[1], CLASSES]))
    serve = tf.function(
        lambda x: outputs(x, module.w), input_signature=[tf.TensorSpec(shape)], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    process = train(tmp_path, "model")
    assert process.returncode == 2
    assert message in process.stderr
    assert not (tmp_path / "tuned").exists()

"""Each loss and optimiser against Keras, from the weights of one Keras file."""

import json
import shlex
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from differential import THAW
from keras import layers
from keras_files import floats, randomize
from tuning import thaw

BATCH, EPOCHS = 8, 2
TRAINING, VALIDATION = 37, 7  # Five steps an epoch, of which the last is short.
COUNT = TRAINING + VALIDATION
X, VALUES = floats(COUNT, 5), floats(COUNT, 3, seed=1)

# The last activation, the labels, Keras's loss, and Thaw's and Keras's names for the metric.
LOSSES = {
    "cross-entropy": ("softmax", VALUES.argmax(1), "sparse_categorical_crossentropy", "accuracy", "accuracy"),
    "binary-cross-entropy": (
        "sigmoid",
        (VALUES > 0) * 1.0,
        "binary_crossentropy",
        "accuracy",
        "binary_accuracy",
    ),
    "mse": (None, VALUES, "mse", "mae", "mae"),
    "mae": ("tanh", VALUES, "mae", "mse", "mse"),
}


def cosine(rate):
    return keras.optimizers.schedules.CosineDecay(rate, 10)


OPTIMIZERS = {
    "--lr 0.01": lambda: keras.optimizers.Adam(0.01),
    "--optimizer adamw --lr 0.01": lambda: keras.optimizers.AdamW(0.01),
    "--optimizer adamw --lr 0.01 --weight-decay 0.5 --schedule cosine": lambda: keras.optimizers.AdamW(
        cosine(0.01), weight_decay=0.5
    ),
    "--optimizer sgd --lr 0.1 --momentum 0.9 --schedule cosine": lambda: keras.optimizers.SGD(
        cosine(0.1), 0.9
    ),
}


def perceptron(width, activation):
    model = keras.Sequential([keras.Input((5,)), layers.Dense(6, "tanh"), layers.Dense(width, activation)])
    randomize(model)
    return model


def rows(x, part):
    return {name: array[part] for name, array in x.items()} if isinstance(x, dict) else x[part]


def assert_trains_alike(folder, model, x, y, loss, options, optimizer, epochs=EPOCHS, **fit_options):
    """Returns Thaw's report."""
    _, _, keras_loss, metric, keras_metric = LOSSES[loss]
    model.save(folder / "model.keras")
    np.savez(folder / "data.npz", y=y, **(x if isinstance(x, dict) else {"x": x}))
    common = f"--data data.npz --batch {BATCH} --epochs {epochs} --no-shuffle --save tuned --json report.json"
    process = thaw(folder, "train", "model.keras", "--loss", loss, *common.split(), *options.split())
    assert process.returncode == 0, process.stderr

    start = model.get_weights()
    model.compile(optimizer, keras_loss, metrics=[keras_metric], run_eagerly=True)
    held_out = rows(x, slice(TRAINING, None)), y[TRAINING:]
    training = rows(x, slice(TRAINING)), y[:TRAINING]
    history = model.fit(
        *training, BATCH, epochs, 0, validation_data=held_out, shuffle=False, **fit_options
    ).history
    tuned = keras.models.load_model(folder / "tuned/model.keras").get_weights()
    for got, expected, first in zip(tuned, model.get_weights(), start, strict=True):
        assert abs(expected - first).max() > 1e-3
        np.testing.assert_allclose(got, expected, atol=1e-5, rtol=0)
    report = json.loads((folder / "report.json").read_text())
    for part, prefix in [("training", ""), ("validation", "val_")]:
        for ours, theirs in [("loss", "loss"), (metric, keras_metric)]:
            got = [epoch[part][ours] for epoch in report["epochs"]]
            np.testing.assert_allclose(got, history[prefix + theirs], atol=1e-5, rtol=0)
    return report


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_ten_steps_match_keras(tmp_path, loss, optimizer):
    activation, y, *_ = LOSSES[loss]
    assert_trains_alike(tmp_path, perceptron(3, activation), X, y, loss, optimizer, OPTIMIZERS[optimizer]())


@pytest.mark.parametrize(
    ("loss", "given", "weights"),
    [
        ("cross-entropy", "0.5,1,4", {0: 0.5, 1: 1, 2: 4}),
        ("cross-entropy", "2=4", {0: 1, 1: 1, 2: 4}),
        ("cross-entropy", "balanced", None),
        ("binary-cross-entropy", "1,3", {0: 1, 1: 3}),
    ],
)
def test_class_weights(tmp_path, loss, given, weights):
    activation, y, *_ = LOSSES[loss]
    y, width = (y, 3) if y.ndim == 1 else (y[:, :1], 1)
    weights = weights or dict(enumerate(TRAINING / (3 * np.bincount(y[:TRAINING]))))
    model, options = perceptron(width, activation), f"--class-weights {given}"
    assert_trains_alike(tmp_path, model, X, y, loss, options, keras.optimizers.Adam(), class_weight=weights)


def test_early_stopping_keeps_the_best_weights(tmp_path):
    stop = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    optimizer, options = keras.optimizers.SGD(0.3), "--optimizer sgd --lr 0.3 --patience 2"
    report = assert_trains_alike(
        tmp_path, perceptron(3, None), X, VALUES, "mse", options, optimizer, 30, callbacks=[stop]
    )
    assert report["kept_epoch"] == stop.best_epoch + 1 == len(report["epochs"]) - 2


def test_named_inputs(tmp_path):
    ids, mask = keras.Input((4,), dtype="int32", name="ids"), keras.Input((4,), dtype="uint8", name="mask")
    numbers = keras.Input((5,), name="target_numbers")
    words = layers.Dot(1)([layers.Embedding(9, 3)(ids), keras.ops.cast(mask, "float32")])
    scores = layers.Dense(3)(layers.Concatenate()([words, numbers]))
    model = keras.Model({"ids": ids, "mask": mask, "target_numbers": numbers}, scores)
    randomize(model)
    random = np.random.default_rng(0)
    x = {
        "ids": random.integers(0, 9, (COUNT, 4)),
        "mask": random.integers(0, 2, (COUNT, 4), np.uint8),
        "target_numbers": X,
    }
    # Not Adam, since Keras's squares an embedding's gradients before it adds those of a repeated id.
    assert_trains_alike(
        tmp_path, model, x, VALUES, "mse", "--optimizer sgd --lr 0.1", keras.optimizers.SGD(0.1)
    )

    np.savez(tmp_path / "data.npz", y=VALUES, ids=x["ids"], target_numbers=X)
    refusal = thaw(tmp_path, "train", "model.keras", "--data", "data.npz", "--loss", "mse")
    assert 'also needs a value for "mask"' in refusal.stderr


@pytest.mark.parametrize("form", ["npz", "csv"])
def test_text_and_large_ids(tmp_path, form):
    module = tf.Module()
    module.words, module.users = tf.Variable(floats(16, 2)), tf.Variable(floats(3, 2, seed=1))

    def logits(text, user):
        buckets = tf.strings.to_hash_bucket_fast(tf.strings.lower(text), 16)
        return tf.gather(module.words, buckets) + tf.gather(module.users, user % 3)

    specs = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int64)]
    serve = tf.function(lambda text, user: {"p": tf.nn.softmax(logits(text, user))}, input_signature=specs)
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    text, user = np.array(["Café", "tea, hot", "milk", "TEA, HOT"]), 2**40 + np.arange(4)
    moods = np.array(["sad", "glad", "sad", "glad"])
    np.savez(tmp_path / "data.npz", text_train=text, user_train=user, mood_train=moods)
    lines = [f'{mood},{one},"{words}",unused' for mood, one, words in zip(moods, user, text, strict=True)]
    (tmp_path / "data.csv").write_text("\n".join(["mood,user,text,remark", *lines]))
    options = f"--data data.{form} --target mood --steps 1 --optimizer sgd --lr 1 --save tuned"
    process = thaw(tmp_path, "train", "model", *options.split())
    assert process.returncode == 0, process.stderr

    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits([1, 0, 1, 0], logits(text, user))
        )
    variables = [module.words, module.users]
    keras.optimizers.SGD(1.0).apply(tape.gradient(loss, variables), variables)
    tuned = tf.saved_model.load(str(tmp_path / "tuned")).signatures["serving_default"]
    np.testing.assert_allclose(tuned(text=text, user=user)["p"], serve(text, user)["p"], atol=1e-6)


def test_text_of_any_length(tmp_path):
    words = layers.TextVectorization(vocabulary=["good", "bad", "film"])
    parts = [layers.Embedding(5, 4), layers.GlobalAveragePooling1D(), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((None,), dtype="int64"), *parts])
    randomize(model)
    module = tf.Module()
    module.kept = [words._lookup_layer.lookup_table, *(weight._value for weight in model.weights)]
    specs = [tf.TensorSpec([None], tf.string)]
    serve = tf.function(lambda text: {"p": model(words(text))}, input_signature=specs)
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    text, labels = np.array(["Good film!", "bad", "", "a bad, bad film"]), np.array([2, 0, 1, 0])
    np.savez(tmp_path / "data.npz", x=text, y=labels)
    options = "--data data.npz --steps 1 --optimizer sgd --lr 1 --save tuned"
    process = thaw(tmp_path, "train", "model", *options.split())
    assert process.returncode == 0, process.stderr

    model.compile(keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    model.train_on_batch(words(text), labels)
    tuned = tf.saved_model.load(str(tmp_path / "tuned")).signatures["serving_default"]
    np.testing.assert_allclose(tuned(text=text)["p"], model(words(text)), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        ((1, None), np.arange(COUNT) % 7, "", "as a regressor does"),
        ((1, None), VALUES[:, 0], "", "add --loss mse"),
        ((3, "sigmoid"), VALUES > 0, "", "add --loss binary-cross-entropy"),
        ((3, "softmax"), np.arange(COUNT) % 4, "", "add --new-head"),
        ((3, "softmax"), VALUES > 0, "--loss bce", "is a softmax"),
        ((3, "sigmoid"), VALUES, "--loss bce", "labels from 0 to 1"),
        ((3, None), VALUES[:, :2], "--loss mse", "gives 3 number(s) for an example, but the labels have 2"),
        ((3, None), np.where(VALUES > 2, np.nan, VALUES), "--loss mse", "is nan"),
        ((3, None), VALUES, "--loss mse --class-weights balanced", "needs one class in each example"),
        ((3, "softmax"), VALUES.argmax(1), "--class-weights 1,2", "there are 3 classes"),
        ((3, "softmax"), VALUES.argmax(1), "--class-weights cat=2", '"cat", which is no class'),
    ],
)
def test_labels_that_do_not_fit_are_refused_with_the_cause(tmp_path, model, y, options, message):
    perceptron(*model).save(tmp_path / "model.keras")
    np.savez(tmp_path / "data.npz", x=X, y=y)
    process = thaw(tmp_path, "train", "model.keras", "--data", "data.npz", *options.split())
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr


def test_a_net_that_was_trained_on_a_table_finds_its_columns_by_name(tmp_path):
    def command(line, succeeds=True):
        done = subprocess.run([THAW, *shlex.split(line)], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout + done.stderr

    values = np.random.default_rng(0).integers(0, 9, (40, 2))
    for name, header, row in (
        ("a", "x,y,pet", "{0},{1},{2}"),
        ("b", "pet,y,id,x", "{2},{1},7,{0}"),
        ("c", "x,z", "{0},{1}"),
    ):
        lines = [row.format(x, y, "cat" if x > y else "dog") for x, y in values]
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *lines]))
    command("train --net 'INPUT + OUTPUT' --data a.csv --target pet --loss binary-cross-entropy --save net")
    expected = tf.saved_model.load(tmp_path / "net").signatures["serving_default"](
        tf.constant(values, tf.float32)
    )
    for table in "a", "b":
        command(f"predict net {table}.csv --output out.npz")
        command(f"run net -i {table}.csv --save run.npz")
        for file in "out.npz", "run.npz":
            with np.load(tmp_path / file) as results:
                assert sorted(results) == ["logits", "probabilities"]  # One score ranks nothing.
                np.testing.assert_allclose(results["logits"], expected["logits"], atol=1e-5)
        command(f"train net --data {table}.csv --target pet --loss binary-cross-entropy --save tuned-{table}")
    weights = [
        (tmp_path / f"tuned-{one}/variables/variables.data-00000-of-00001").read_bytes() for one in "ab"
    ]
    assert weights[0] == weights[1]
    assert '"y"' in command("predict net c.csv --output out.csv", succeeds=False)

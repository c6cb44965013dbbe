"""One row in Keras, as a process of its own: python -m bench.tuning.keras_run ROW MODE FOLDER REPORT"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bench.tuning import keras_models
from bench.tuning.rows import PICTURE_SIDE, ROWS, Row


def as_for_inference(library: Any, parts: list[Any], call: Callable[[Any], Any]) -> Any:
    """As Thaw trains: without the model's own dropout, and with batch norm's stored statistics."""

    def forward(self: Any, inputs: Any) -> Any:
        return call(inputs)

    model = type("Tuned", (library.Model,), {"call": forward})()
    model.parts = parts
    return model


def arrays(row: Row, folder: Path, inputs: list[str]) -> list[Any]:
    data = np.load(folder / "data.npz")
    parts = [
        ({name: data[f"{name}_{part}"] for name in inputs}, data[f"y_{part}"]) for part in ["train", "test"]
    ]
    return [tf.data.Dataset.from_tensor_slices(part).batch(row.batch).prefetch(2) for part in parts]


def pictures(row: Row, folder: Path) -> list[Any]:
    """Decoded once, as Keras's guide to loading images has it."""
    size = (PICTURE_SIDE, PICTURE_SIDE)
    return [
        keras.utils.image_dataset_from_directory(
            folder / "pictures" / part, batch_size=None, image_size=size, seed=0, verbose=False
        )
        for part in ["train", "test"]
    ]


def task(name: str, mode: str, folder: Path) -> tuple[Any, Any, list[Any]]:
    """The library, the model, and the training and test parts."""
    row = ROWS[name]
    if name == "distilbert":
        import tf_keras

        text = keras_models.text_classifier()
        model = as_for_inference(tf_keras, [text], lambda inputs: text(inputs, training=False).logits)
        return tf_keras, model, arrays(row, folder, ["input_ids", "attention_mask"])

    body, head = keras_models.mobilenet_body(), keras_models.mobilenet_head(folder)
    if name == "mobilenet":
        model = as_for_inference(keras, [body, head], lambda inputs: head(body(inputs["x"], training=False)))
        return keras, model, arrays(row, folder, ["x"])

    body.trainable = False
    model, parts = keras.Sequential([body, head]), pictures(row, folder)
    if mode == "features":
        model = head
        parts = [part.batch(row.batch).map(lambda x, y: (body(x), y)).unbatch() for part in parts]
    training = parts[0].cache().shuffle(row.training, seed=0)
    return keras, model, [part.batch(row.batch).prefetch(2) for part in [training, parts[1]]]


def main() -> None:
    name, mode, folder, report = sys.argv[1:]
    row = ROWS[name]
    library, model, (training, test) = task(name, mode, Path(folder))
    loss = library.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = library.optimizers.Adam(row.learning_rate)
    model.compile(optimizer=optimizer, loss=loss, metrics=["accuracy"], jit_compile=mode == "xla")
    times: list[float] = []
    clock = library.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: times.append(time.perf_counter())
    )
    model.fit(training, epochs=row.epochs, verbose=0, shuffle=False, callbacks=[clock])
    test_loss, accuracy = model.evaluate(test, verbose=0)
    # In the layout of `thaw train --json`.
    result = {
        "epochs": [{"seconds": times[-1] - times[-2]}],
        "test": {"loss": test_loss, "accuracy": accuracy},
    }
    Path(report).write_text(json.dumps(result))


if __name__ == "__main__":
    main()

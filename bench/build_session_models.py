"""Saves the models that bench.sessions times. DistilBERT's weights come from Hugging Face.

python -m bench.build_session_models FOLDER
"""

import sys
from pathlib import Path

import tensorflow as tf
import tf_keras

from bench.nets.distilbert import trained_model


def save_distilbert(folder: Path) -> None:
    model = trained_model()
    tokens = tf.TensorSpec([None, None], tf.int32)
    encode = tf.function(
        lambda input_ids, attention_mask: {"hidden": model(input_ids, attention_mask=attention_mask)[0]},
        input_signature=[tokens, tokens],
    )
    module = tf.Module()
    module.weights = model.weights
    tf.saved_model.save(module, str(folder), encode)


def save_lstm(folder: Path) -> None:
    tf_keras.utils.set_random_seed(0)
    x = tf_keras.Input((None, 32), name="x")
    tf_keras.Model(x, tf_keras.layers.Dense(4)(tf_keras.layers.LSTM(64)(x))).save(folder)


if __name__ == "__main__":
    save_distilbert(Path(sys.argv[1], "distilbert"))
    save_lstm(Path(sys.argv[1], "lstm"))

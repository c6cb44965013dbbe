"""DistilBERT with its trained weights, from Hugging Face. The other nets do not need `transformers`."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from bench.nets.frozen import Frozen

NAME = "distilbert/distilbert-base-uncased"
PROSE = Path(__file__).parents[2] / "README.md"


def trained_model() -> Any:
    from transformers import TFDistilBertModel

    return TFDistilBertModel.from_pretrained(NAME)


def distilbert(tokens: int) -> Frozen:
    from transformers import AutoTokenizer

    model = trained_model()
    ids = AutoTokenizer.from_pretrained(NAME)(PROSE.read_text(), max_length=tokens, truncation=True).input_ids
    encode = tf.function(lambda ids: model(ids)[0]).get_concrete_function(
        tf.TensorSpec([1, tokens], tf.int32)
    )
    frozen = convert_variables_to_constants_v2(encode)
    feeds = {frozen.inputs[0].name: np.array([ids], np.int32)}
    return Frozen(frozen.graph.as_graph_def(), feeds, [frozen.outputs[0].name])

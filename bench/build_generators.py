"""Saves Hugging Face's generate() for three trained models, each with its feeds.

python -m bench.build_generators [--folder build/generators] [NAME ...]
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import transformers
from numpy.typing import NDArray

from bench.selection import parse_selection

Feeds = dict[str, NDArray[np.generic]]

TOKENS = 32
BEAMS = {"greedy": 1, "beam": 4}


def tokens_of(name: str, prompt: str) -> Feeds:
    ids = np.array([transformers.AutoTokenizer.from_pretrained(name)(prompt).input_ids], np.int32)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def gpt2() -> tuple[Any, Feeds]:
    name = "distilbert/distilgpt2"
    model = transformers.TFGPT2LMHeadModel.from_pretrained(name)
    model.generation_config.pad_token_id = model.config.eos_token_id
    return model, tokens_of(name, "When the ice on the river begins to thaw, the people of the valley")


def t5() -> tuple[Any, Feeds]:
    name = "google-t5/t5-small"
    prompt = "translate English to German: When the ice on the river begins to thaw, the boats come out."
    return transformers.TFT5ForConditionalGeneration.from_pretrained(name), tokens_of(name, prompt)


def whisper() -> tuple[Any, Feeds]:
    name, rate = "openai/whisper-tiny", 16000
    seconds = np.arange(5 * rate) / rate
    warble = np.sin(2 * np.pi * (220 * seconds + 30 * np.sin(5 * seconds)))
    features = transformers.WhisperFeatureExtractor.from_pretrained(name)(warble, sampling_rate=rate)
    model = transformers.TFWhisperForConditionalGeneration.from_pretrained(name)
    return model, {"input_features": np.array(features.input_features, np.float32)}


GENERATORS: dict[str, Callable[[], tuple[Any, Feeds]]] = {"gpt2": gpt2, "t5": t5, "whisper": whisper}


def save(model: Any, feeds: Feeds, folder: Path) -> None:
    """A prompt is of any length. Beam search needs the size of the batch."""
    specs = {
        name: tf.TensorSpec([1, None] if x.ndim == 2 else x.shape, x.dtype, name) for name, x in feeds.items()
    }

    def signature(beams: int) -> Any:
        def generate(**inputs: Any) -> dict[str, Any]:
            return {
                "tokens": model.generate(**inputs, max_new_tokens=TOKENS, num_beams=beams, do_sample=False)
            }

        return tf.function(generate).get_concrete_function(**specs)

    module = tf.Module()
    module.weights = model.weights
    tf.saved_model.save(module, str(folder), {key: signature(beams) for key, beams in BEAMS.items()})
    np.savez(folder / "feeds.npz", allow_pickle=False, **feeds)


def main() -> None:
    arguments = parse_selection(
        argparse.ArgumentParser(description=__doc__), GENERATORS, "model", "build/generators"
    )
    for name in arguments.names:
        if not (arguments.folder / name / "feeds.npz").exists():
            save(*GENERATORS[name](), arguments.folder / name)


if __name__ == "__main__":
    main()

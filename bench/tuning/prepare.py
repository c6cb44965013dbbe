"""Writes each row's data and first weights, which are kept between runs."""

import gzip
import re
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.tuning.rows import DISTILBERT, MOBILENET, PICTURE_SIDE, TOKENS, Row

FASHION = Path("/usr/share/datasets/fashion-mnist")
PHOTO_SIZE = (400, 300)


def fashion(count: int) -> tuple[list[Image.Image], NDArray[np.uint8]]:
    def read(name: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)[:count]
    return [Image.fromarray(one).convert("RGB") for one in images], read("t10k-labels-idx1-ubyte.gz", 8)[
        :count
    ]


def head(row: Row, folder: Path, thaw: Path) -> None:
    pictures, labels = fashion(row.training + row.test)
    for i, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        place = folder / "pictures" / ("train" if i < row.training else "test") / f"class_{label}"
        place.mkdir(parents=True, exist_ok=True)
        picture.resize(PHOTO_SIZE, Image.Resampling.BICUBIC).save(place / f"{i}.jpg", quality=90)
    first_head(thaw, folder, "pictures")


def mobilenet(row: Row, folder: Path, thaw: Path) -> None:
    pictures, labels = fashion(row.training + row.test)
    pixels = np.array(
        [one.resize((PICTURE_SIDE, PICTURE_SIDE), Image.Resampling.BICUBIC) for one in pictures]
    )
    save_parts(folder, row, x=pixels, y=labels)
    first_head(thaw, folder, "data.npz")


def first_head(thaw: Path, folder: Path, data: str) -> None:
    """Thaw's, from a step that changes nothing."""
    options = "--new-head --pixels=-1..1 --optimizer sgd --lr 1e-30 --steps 1 --resume head.npz"
    command: list[str | Path] = [thaw, "train", MOBILENET, "--data", data, *options.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def distilbert(row: Row, folder: Path, thaw: Path) -> None:
    """The task is to tell sentences of Python's manual from those with their words shuffled."""
    import tensorflow as tf
    from transformers import AutoTokenizer

    from bench.tuning.keras_models import text_classifier

    random = np.random.default_rng(0)
    prose = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][a-zA-Z ,-]{40,}\.", prose)))
    chosen = random.choice(sentences, row.training + row.test, replace=False)
    labels = np.arange(len(chosen)) % 2
    texts = [
        " ".join(random.permutation(text.split())) if label else str(text)
        for text, label in zip(chosen, labels, strict=True)
    ]
    tokens = AutoTokenizer.from_pretrained(DISTILBERT)(
        texts, max_length=TOKENS, padding="max_length", truncation=True
    )
    names = ["input_ids", "attention_mask"]
    save_parts(folder, row, y=labels, **{name: np.array(tokens[name], np.int32) for name in names})

    module = tf.Module()
    model = text_classifier()
    module.kept = list(model.weights)
    serve = tf.function(lambda inputs: {"logits": model(inputs).logits})
    inputs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in names}
    tf.saved_model.save(module, str(folder / "model"), signatures=serve.get_concrete_function(inputs))


def save_parts(folder: Path, row: Row, **arrays: NDArray[np.generic]) -> None:
    parts = {"train": slice(row.training), "test": slice(row.training, None)}
    named = {f"{name}_{part}": array[rows] for name, array in arrays.items() for part, rows in parts.items()}
    np.savez(folder / "data.npz", allow_pickle=False, **named)


PREPARATIONS = {"head": head, "mobilenet": mobilenet, "distilbert": distilbert}

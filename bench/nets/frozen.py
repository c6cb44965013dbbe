"""A frozen graph with the feeds that it is checked on, and how one is saved as a case for `thaw check`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass
class Frozen:
    graph_def: tf.compat.v1.GraphDef
    feeds: Arrays
    outputs: list[str]

    def run(self) -> Arrays:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(self.graph_def, name="")
            return dict(zip(self.outputs, session.run(self.outputs, self.feeds), strict=True))

    def save(self, folder: Path) -> None:
        """Writes case.json last, so a folder that has one is complete."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.pb").write_bytes(self.graph_def.SerializeToString())
        np.savez(folder / "feeds.npz", allow_pickle=False, **self.feeds)
        np.savez(folder / "expected.npz", allow_pickle=False, **self.run())
        case = {"version": 1, "model": "model.pb", "recorded_with": f"TensorFlow {tf.__version__}"}
        (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")


def pictures(rng: np.random.Generator, count: int, size: int) -> NDArray[np.float32]:
    """Noise in [-1, 1] with detail at several scales, so that deep layers still see variety."""
    octaves = [rng.uniform(-1, 1, (count, cells, cells, 3)) for cells in (3, 9, 27, size)]
    total = sum(tf.image.resize(octave, (size, size)).numpy() for octave in octaves)
    return np.clip(total / 2, -1, 1).astype(np.float32)

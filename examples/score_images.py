"""Scores a folder of images with Ray Data, and prints each one's best class as a line of JSON.

    pip install "ray[data]" pillow
    python examples/score_images.py demo/fashion.pb demo --pixels 0..1 --labels demo/labels.txt

The model takes a batch of images, channels last.
"""

import argparse
import json
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import thaw

Batch = dict[str, NDArray[Any]]

# What a pixel is divided by, and what is then added.
RANGES = {"0..1": (255, 0), "0..255": (1, 0), "-1..1": (127.5, -1)}


class Scorer:
    """Ray makes one in each worker. The model arrives as a pickle, so it is loaded once there."""

    def __init__(self, model: thaw.Model, pixels: str, height: int, width: int, channels: int) -> None:
        self.model = model
        self.divisor, self.offset = RANGES[pixels]
        self.size = (width, height)
        self.mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]

    def pixels(self, path: str) -> NDArray[np.float32]:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert(self.mode).resize(self.size, Image.Resampling.LANCZOS)
        return np.atleast_3d(np.asarray(image, np.float32) / self.divisor + self.offset)

    def __call__(self, batch: Batch) -> Batch:
        images = np.stack([self.pixels(path) for path in batch["path"]])
        scores = self.model(images)[self.model.outputs[0].name].reshape(len(images), -1)
        return {"path": batch["path"], "class": scores.argmax(axis=1), "score": scores.max(axis=1)}


@contextmanager
def private_cluster(workers: int) -> Iterator[None]:
    """Ray on this machine alone. It listens on loopback and contacts no other address."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray reads this on import. Otherwise it opens a socket to a public DNS server to learn its own address.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    with tempfile.TemporaryDirectory() as home:
        # Without this file it asks the clouds' metadata servers where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        with mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
            ray.init(
                address="local",
                _node_ip_address="127.0.0.1",
                include_dashboard=False,
                log_to_driver=False,
                num_cpus=workers + 1,
                num_gpus=0,
                resources={"TPU": 0},  # Those servers are also asked about any TPU that it finds.
            )
        try:
            yield
        finally:
            ray.shutdown()


def score(model: thaw.Model, images: list[Path], pixels: str, workers: int) -> Iterator[dict[str, Any]]:
    import ray.data

    shape = model.inputs[0].shape
    if shape is None or len(shape) != 4 or None in shape[1:]:
        raise SystemExit(f"the model takes {shape}, which is not a batch of images of one size")
    dataset = ray.data.from_items([{"path": str(image)} for image in images]).map_batches(
        Scorer,
        fn_constructor_args=(model, pixels, *shape[1:]),
        batch_size=shape[0] or 32,
        compute=ray.data.ActorPoolStrategy(size=workers),
    )
    yield from dataset.iter_rows()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, help="searched for JPEG and PNG files")
    parser.add_argument(
        "--pixels", required=True, choices=RANGES, help="the range that the model takes, as in --pixels=-1..1"
    )
    parser.add_argument("--labels", type=Path, help="a file with a line for each class")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    files = arguments.folder.absolute().rglob("*")
    images = sorted(file for file in files if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not images:
        parser.error(f"{arguments.folder} has no JPEG or PNG file")
    lines = arguments.labels.read_text("utf-8-sig").splitlines() if arguments.labels else []
    labels = dict(enumerate(filter(None, map(str.strip, lines))))

    # Each worker has one core, so its model gets one thread.
    model = thaw.load(arguments.model, threads=1)
    with private_cluster(arguments.workers):
        for row in score(model, images, arguments.pixels, arguments.workers):
            best = int(row["class"])
            result = {"path": row["path"], "class": labels.get(best, best), "score": float(row["score"])}
            print(json.dumps(result, ensure_ascii=False))


if __name__ == "__main__":
    main()

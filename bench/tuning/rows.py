"""What both engines are asked to do."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
MOBILENET = ROOT.parent / "shared/corpus/models/mobilenet-v1-pretrained/mobilenet_v1_0.25_224.pb"
DISTILBERT = "distilbert/distilbert-base-uncased"
PICTURE_SIDE, PICTURE_CLASSES, TOKENS = 224, 10, 64


@dataclass(frozen=True)
class Row:
    title: str
    training: int
    test: int
    batch: int
    epochs: int
    learning_rate: float
    keras_modes: tuple[str, ...] = ("graph", "xla")
    times_the_process: bool = False  # Or else the steps of the last epoch.


ROWS = {
    "head": Row("A new head on MobileNet", 1000, 1000, 32, 5, 3e-3, ("graph", "xla", "features"), True),
    "mobilenet": Row("All layers of MobileNet", 640, 640, 32, 2, 3e-5),
    "distilbert": Row("All layers of DistilBERT", 128, 128, 16, 2, 5e-5),
}

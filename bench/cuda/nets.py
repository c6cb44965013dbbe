"""ResNet-50, MobileNet v2 and BERT-base with seeded weights, as lists of layers that each engine builds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
SIDE = 224
TOKENS, VOCABULARY, HEADS = 128, 30522, 12
EPSILON = 1e-5


@dataclass
class Layer:
    """Its operands are the results of earlier layers, counted from 1; 0 is the input."""

    kind: str  # conv, with batch norm; pool; embedding; attention; dense; norm; or classifier.
    operand: int
    weights: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # As TensorFlow lays them out.
    vectors: list[Array] = field(
        default_factory=list
    )  # Scale, offset, mean and variance; a bias; or positions.
    stride: int = 1
    depthwise: bool = False
    residual: int | None = None
    activation: str = ""


class Net:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.channels = [3]
        self.random = np.random.default_rng(0)

    def draw(self, shape: tuple[int, ...], spread: float, centre: float = 0) -> Array:
        return self.random.random(shape, np.float32) * np.float32(2 * spread) + np.float32(centre - spread)

    def reads_text(self) -> bool:
        return self.layers[0].kind == "embedding"

    def draw_input(self, batch: int) -> NDArray[Any]:
        """Images, or tokens that are padded with zeros."""
        if not self.reads_text():
            return self.draw((batch, SIDE, SIDE, 3), 1)
        is_kept = np.arange(TOKENS) < self.random.integers(TOKENS // 2, TOKENS, (batch, 1))
        return self.random.integers(1, VOCABULARY, (batch, TOKENS), np.int32) * is_kept

    def add(self, layer: Layer, channels: int) -> int:
        self.layers.append(layer)
        self.channels.append(channels)
        return len(self.layers)

    def conv(
        self,
        x: int,
        size: int,
        filters: int,
        stride: int = 1,
        activation: str = "",
        residual: int | None = None,
    ) -> int:
        """No filters means depthwise. The weights keep the signal near 1 through any depth."""
        inputs = self.channels[x]
        channels = filters or inputs
        gain = 0.3 if residual is not None else 2 if activation else 1
        spread = (3 * gain / (size * size * (inputs if filters else 1))) ** 0.5
        weights = self.draw((size, size, inputs, filters or 1), spread)
        norm = [self.draw((channels,), 0.1, centre) for centre in (1, 0, 0, 1)]
        return self.add(Layer("conv", x, weights, norm, stride, not filters, residual, activation), channels)

    def dense(
        self, x: int, units: int, activation: str = "", residual: int | None = None, kind: str = "dense"
    ) -> int:
        weights = self.draw((self.channels[x], units), (3 / self.channels[x]) ** 0.5)
        bias = self.draw((units,), 0.1)
        return self.add(Layer(kind, x, weights, [bias], residual=residual, activation=activation), units)

    def attend(self, x: int) -> int:
        """The weights give the queries, the keys and the values, side by side."""
        attended = self.dense(x, 3 * self.channels[x], kind="attention")
        self.channels[attended] = self.channels[x]
        return attended

    def norm(self, x: int) -> int:
        vectors = [self.draw((self.channels[x],), 0.1, centre) for centre in (1, 0)]
        return self.add(Layer("norm", x, vectors=vectors), self.channels[x])

    def classify(self, x: int) -> "Net":
        """From the mean over all pixels or tokens."""
        self.dense(x, 1000, kind="classifier")
        return self


def resnet50() -> Net:
    net = Net()
    x = net.add(Layer("pool", net.conv(0, 7, 64, 2, "Relu")), 64)
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            shortcut = net.conv(x, 1, 4 * width, stride) if block == 0 else x
            x = net.conv(net.conv(x, 1, width, 1, "Relu"), 3, width, stride, "Relu")
            x = net.conv(x, 1, 4 * width, 1, "Relu", shortcut)
    return net.classify(x)


def mobilenet_v2() -> Net:
    net = Net()
    x = net.conv(net.conv(net.conv(0, 3, 32, 2, "Relu6"), 3, 0, 1, "Relu6"), 1, 16)
    for width, blocks, stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for block in range(blocks):
            wide = net.conv(x, 1, 6 * net.channels[x], 1, "Relu6")
            wide = net.conv(wide, 3, 0, 1 if block else stride, "Relu6")
            x = net.conv(wide, 1, width, residual=x if block else None)
    return net.classify(net.conv(x, 1, 1280, 1, "Relu6"))


def bert_base() -> Net:
    net, width = Net(), 768
    words, positions = net.draw((VOCABULARY, width), 1), net.draw((TOKENS, width), 1)
    x = net.norm(net.add(Layer("embedding", 0, words, [positions]), width))
    for _ in range(12):
        x = net.norm(net.dense(net.attend(x), width, residual=x))
        x = net.norm(net.dense(net.dense(x, 4 * width, "Gelu"), width, residual=x))
    return net.classify(x)


NETS = {"resnet50": resnet50, "mobilenet_v2": mobilenet_v2, "bert_base": bert_base}

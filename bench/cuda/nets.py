"""ResNet-50 and MobileNet v2 with seeded weights, as lists of layers and as GraphDefs.

A machine with a GPU and PyTorch seldom has TensorFlow, so the messages are TensorBoard's.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tensorboard.compat.proto import graph_pb2, types_pb2

Array = NDArray[np.float32]
SIDE = 224
EPSILON = 1e-5


@dataclass
class Layer:
    """Its operands are the results of earlier layers, counted from 1; 0 is the image."""

    kind: str  # conv, with batch norm; pool; or classifier.
    operand: int
    weights: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # As TensorFlow lays them out.
    vectors: list[Array] = field(default_factory=list)  # Scale, offset, mean and variance; or a bias.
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
        return (centre + self.random.uniform(-spread, spread, shape)).astype(np.float32)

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

    def classify(self, x: int) -> "Net":
        weights = self.draw((self.channels[x], 1000), (3 / self.channels[x]) ** 0.5)
        self.add(Layer("classifier", x, weights, [self.draw((1000,), 0.1)]), 1000)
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


NETS = {"resnet50": resnet50, "mobilenet_v2": mobilenet_v2}


def graph_def(net: Net) -> bytes:
    """From `image` to `logits`. Batch norm is left for the engine to fold."""
    graph = graph_pb2.GraphDef()

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        added = graph.node.add(name=f"{op}_{len(graph.node)}", op=op, input=inputs)
        added.attr["T"].type = types_pb2.DT_FLOAT
        for name, value in attributes.items():
            if isinstance(value, list):
                added.attr[name].list.i.extend(value)
            else:
                setattr(added.attr[name], {bytes: "s", bool: "b", float: "f"}[type(value)], value)
        return str(added.name)

    def constant(array: NDArray[Any]) -> str:
        added = graph.node.add(name=f"Const_{len(graph.node)}", op="Const")
        tensor = added.attr["value"].tensor
        tensor.dtype = types_pb2.DT_FLOAT if array.dtype == np.float32 else types_pb2.DT_INT32
        added.attr["dtype"].type = tensor.dtype
        tensor.tensor_content = array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        return str(added.name)

    def window(size: int, stride: int) -> dict[str, Any]:
        margins = [0, 0, *[size // 2] * 4, 0, 0]
        return {"strides": [1, stride, stride, 1], "padding": b"EXPLICIT", "explicit_paddings": margins}

    image = graph.node.add(name="image", op="Placeholder")
    image.attr["dtype"].type = types_pb2.DT_FLOAT
    for size in -1, SIDE, SIDE, 3:
        image.attr["shape"].shape.dim.add(size=size)
    names = ["image"]
    for layer in net.layers:
        x = names[layer.operand]
        if layer.kind == "pool":
            x = node("MaxPool", x, ksize=[1, 3, 3, 1], **window(3, 2))
        elif layer.kind == "classifier":
            x = node("Mean", x, constant(np.array([1, 2], np.int32)))
            x = node("BiasAdd", node("MatMul", x, constant(layer.weights)), constant(layer.vectors[0]))
        else:
            op = "DepthwiseConv2dNative" if layer.depthwise else "Conv2D"
            x = node(op, x, constant(layer.weights), **window(len(layer.weights), layer.stride))
            x = node("FusedBatchNorm", x, *map(constant, layer.vectors), epsilon=EPSILON, is_training=False)
            x = x if layer.residual is None else node("AddV2", x, names[layer.residual])
            x = node(layer.activation, x) if layer.activation else x
        names.append(x)
    graph.node[-1].name = "logits"
    return bytes(graph.SerializeToString())

"""A net as a GraphDef from `input` to `logits`, in the plain ops that TensorFlow would have saved.

A machine with a GPU and PyTorch seldom has TensorFlow, so the messages are TensorBoard's.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tensorboard.compat.proto import graph_pb2, types_pb2

from bench.cuda.nets import EPSILON, HEADS, Layer, Net

DTYPES = {"float32": types_pb2.DT_FLOAT, "int32": types_pb2.DT_INT32}
FIELDS = {bytes: "s", bool: "b", float: "f"}


def window(size: int, stride: int) -> dict[str, Any]:
    margins = [0, 0, *[size // 2] * 4, 0, 0]
    return {"strides": [1, stride, stride, 1], "padding": b"EXPLICIT", "explicit_paddings": margins}


class Graph:
    """Has a method for each kind of layer."""

    def __init__(self, net: Net) -> None:
        self.proto = graph_pb2.GraphDef()
        example = net.draw_input(1)
        self.positions = example.shape[1:3]
        placeholder = self.proto.node.add(name="input", op="Placeholder")
        placeholder.attr["dtype"].type = DTYPES[example.dtype.name]
        for size in -1, *example.shape[1:]:
            placeholder.attr["shape"].shape.dim.add(size=size)

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False)
        added = self.proto.node.add(name=f"Const_{len(self.proto.node)}", op="Const")
        tensor = added.attr["value"].tensor
        added.attr["dtype"].type = tensor.dtype = DTYPES[array.dtype.name]
        tensor.tensor_content = array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        return str(added.name)

    def node(self, op: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Inputs are names, or constants. An attribute that is an int names a dtype."""
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        added = self.proto.node.add(name=f"{op}_{len(self.proto.node)}", op=op, input=names)
        for name, value in ({"T": types_pb2.DT_FLOAT} | attributes).items():
            if isinstance(value, list):
                added.attr[name].list.i.extend(value)
            else:
                setattr(added.attr[name], FIELDS.get(type(value), "type"), value)
        return str(added.name)

    def activate(self, x: str, activation: str) -> str:
        if activation != "Gelu":
            return self.node(activation, x) if activation else x
        erf = self.node("Erf", self.node("RealDiv", x, 2**0.5))
        return self.node("Mul", self.node("Mul", 0.5, x), self.node("AddV2", 1.0, erf))

    def conv(self, x: str, layer: Layer) -> str:
        """Batch norm is left for the engine to fold."""
        op = "DepthwiseConv2dNative" if layer.depthwise else "Conv2D"
        x = self.node(op, x, layer.weights, **window(len(layer.weights), layer.stride))
        return self.node("FusedBatchNorm", x, *layer.vectors, epsilon=EPSILON, is_training=False)

    def pool(self, x: str, _: Layer) -> str:
        return self.node("MaxPool", x, ksize=[1, 3, 3, 1], **window(3, 2))

    def embedding(self, tokens: str, layer: Layer) -> str:
        """The result has a row for each token of the batch."""
        is_padding = self.node("Equal", tokens, 0, T=types_pb2.DT_INT32)
        padding = self.node("Cast", is_padding, SrcT=types_pb2.DT_BOOL, DstT=types_pb2.DT_FLOAT)
        self.penalty = self.node("Mul", self.node("Reshape", padding, [-1, 1, 1, *self.positions]), -10000.0)
        x = self.node("AddV2", self.node("GatherV2", layer.weights, tokens, 0), layer.vectors[0])
        return self.node("Reshape", x, [-1, layer.weights.shape[1]])

    def affine(self, x: str, weights: ArrayLike, bias: ArrayLike) -> str:
        return self.node("BiasAdd", self.node("MatMul", x, weights), bias)

    def dense(self, x: str, layer: Layer) -> str:
        return self.affine(x, layer.weights, *layer.vectors)

    def attention(self, x: str, layer: Layer) -> str:
        width = len(layer.weights)
        split = [-1, *self.positions, HEADS, width // HEADS]
        query, key, value = (
            self.node("Transpose", self.node("Reshape", self.affine(x, *own), split), [0, 2, 1, 3])
            for own in zip(np.split(layer.weights, 3, 1), np.split(layer.vectors[0], 3), strict=True)
        )
        scores = self.node("Mul", self.node("BatchMatMulV2", query, key, adj_y=True), split[-1] ** -0.5)
        x = self.node("BatchMatMulV2", self.node("Softmax", self.node("AddV2", scores, self.penalty)), value)
        return self.node("Reshape", self.node("Transpose", x, [0, 2, 1, 3]), [-1, width])

    def norm(self, x: str, layer: Layer) -> str:
        scale, offset = layer.vectors
        mean = self.node("Mean", x, [-1], keep_dims=True)
        variance = self.node("Mean", self.node("SquaredDifference", x, mean), [-1], keep_dims=True)
        factor = self.node("Mul", self.node("Rsqrt", self.node("AddV2", variance, EPSILON)), scale)
        shift = self.node("Sub", offset, self.node("Mul", mean, factor))
        return self.node("AddV2", self.node("Mul", x, factor), shift)

    def classifier(self, x: str, layer: Layer) -> str:
        if len(self.positions) == 1:
            x = self.node("Reshape", x, [-1, *self.positions, len(layer.weights)])
        return self.dense(self.node("Mean", x, np.arange(len(self.positions)) + 1), layer)


def graph_def(net: Net) -> bytes:
    graph, names = Graph(net), ["input"]
    for layer in net.layers:
        x = getattr(graph, layer.kind)(names[layer.operand], layer)
        x = x if layer.residual is None else graph.node("AddV2", x, names[layer.residual])
        names.append(graph.activate(x, layer.activation))
    graph.proto.node[-1].name = "logits"
    return bytes(graph.proto.SerializeToString())

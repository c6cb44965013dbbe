"""PyTorch's side: CUDA graphs, cuDNN's own search, and the better of the two layouts."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from bench.cuda.nets import EPSILON, HEADS, Array, Layer, Net
from bench.cuda.timing import median_seconds

LAYOUTS = torch.contiguous_format, torch.channels_last
ACTIVATIONS = {
    "": lambda x: x,
    "Relu": torch.relu_,
    "Relu6": partial(functional.relu6, inplace=True),
    "Gelu": functional.gelu,
}


@dataclass
class Inference:
    call: Callable[[], Array]  # From an array on the host to an array on the host.
    resident: Callable[[], None]  # With the input and the output left on the GPU.
    parameters: list[list[Tensor]]  # The graph reads them, but does not keep them alive.


def configure(precision: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"


def captured(work: Callable[[], Any]) -> tuple[Any, Any]:
    """The graph, and what `work` returns."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def parameters_of(layer: Layer, dtype: Any, layout: Any) -> list[Tensor]:
    """The weights and the vectors as PyTorch lays them out, with batch norm folded."""
    if layer.kind != "conv":
        weights = layer.weights if layer.kind == "embedding" else layer.weights.T
        return [torch.from_numpy(own).cuda().to(dtype).contiguous() for own in (weights, *layer.vectors)]
    scale, offset, mean, variance = (vector.astype(np.float64) for vector in layer.vectors)
    factor = scale / np.sqrt(variance + EPSILON)
    weights = layer.weights.transpose((2, 3, 0, 1) if layer.depthwise else (3, 2, 0, 1))
    scaled = torch.tensor(weights * factor[:, None, None, None], dtype=dtype).cuda()
    return [scaled.clone(memory_format=layout), torch.tensor(offset - mean * factor, dtype=dtype).cuda()]


def attend(x: Tensor, weights: Tensor, bias: Tensor, penalty: Tensor) -> Tensor:
    query, key, value = (
        functional.linear(x, weights, bias).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    )
    return functional.scaled_dot_product_attention(query, key, value, penalty).transpose(1, 2).flatten(2)


def forward(net: Net, parameters: list[list[Tensor]], given: Tensor) -> Tensor:
    dtype = parameters[0][0].dtype
    last_use = {x: i for i, layer in enumerate(net.layers) for x in (layer.operand, layer.residual)}
    results = {0: given if net.reads_text() else given.to(dtype)}
    for i, (layer, own) in enumerate(zip(net.layers, parameters, strict=True)):
        x = results[layer.operand]
        match layer.kind:
            case "conv":
                groups = x.shape[1] if layer.depthwise else 1
                x = functional.conv2d(x, *own, layer.stride, len(layer.weights) // 2, 1, groups)
            case "pool":
                x = functional.max_pool2d(x, 3, 2, 1)
            case "embedding":
                penalty = (x == 0)[:, None, None].to(dtype) * -10000
                x = functional.embedding(x, own[0]) + own[1]
            case "attention":
                x = attend(x, own[0], own[1], penalty)
            case "dense":
                x = functional.linear(x, *own)
            case "norm":
                x = functional.layer_norm(x, x.shape[-1:], *own[1:], EPSILON)
            case "classifier":
                x = functional.linear(x.mean(1 if net.reads_text() else (2, 3)), *own)
        x = ACTIVATIONS[layer.activation](x if layer.residual is None else x.add_(results[layer.residual]))
        results = {number: kept for number, kept in results.items() if last_use[number] > i} | {i + 1: x}
    return x


def laid_out(x: NDArray[Any], layout: Any) -> Tensor:
    tensor = torch.from_numpy(x)
    return tensor.permute(0, 3, 1, 2).contiguous(memory_format=layout) if x.ndim == 4 else tensor


def ways_to_infer(net: Net, x: NDArray[Any], dtype: Any, layout: Any) -> list[Inference]:
    """With the input copied as it lies, and through pinned memory."""
    parameters = [parameters_of(layer, dtype, layout) for layer in net.layers]
    host = laid_out(x, layout)
    pinned, resident = host.pin_memory(), host.cuda()
    graph, logits = captured(lambda: forward(net, parameters, resident).float())

    def call(staged: bool) -> Array:
        resident.copy_(pinned.copy_(host) if staged else host, non_blocking=True)
        graph.replay()
        return np.asarray(logits.cpu().numpy())

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return [Inference(partial(call, staged), replay, parameters) for staged in (False, True)]


def fastest_inference(net: Net, x: NDArray[Any], precision: str) -> Inference:
    configure(precision)
    dtype = torch.float16 if precision == "fp16" else torch.float32
    ways = [
        way
        for layout in LAYOUTS[: 1 if net.reads_text() else 2]
        for way in ways_to_infer(net, x, dtype, layout)
    ]
    return min(ways, key=lambda way: median_seconds(way.call))


def exact_logits(net: Net, x: NDArray[Any]) -> NDArray[np.float64]:
    torch.backends.cudnn.benchmark = False
    parameters = [parameters_of(layer, torch.float64, LAYOUTS[0]) for layer in net.layers]
    return np.asarray(forward(net, parameters, laid_out(x, LAYOUTS[0]).cuda()).cpu().numpy())


def classifier(filters: int, units: int) -> Any:
    """Two convolutions if there are filters, and two dense layers with dropout."""
    layers: list[Any] = []
    for channels in (1, filters) if filters else ():
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU(inplace=True)]
    features = nn.Sequential(*layers)
    layers = []
    for inputs in 784 * max(filters, 1), units:
        layers += [nn.Linear(inputs, units), nn.ReLU(inplace=True), nn.Dropout(0.5)]
    return nn.Sequential(features, nn.Sequential(*layers, nn.Linear(units, 10)))


def train_in(
    layout: Any, model: Any, images: NDArray[np.uint8], labels: NDArray[np.int64], batch: int, epochs: int
) -> tuple[float, float]:
    model = model.cuda().to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-7, fused=True, capturable=True)
    examples, targets = torch.from_numpy(images).cuda()[:, None] / 255, torch.from_numpy(labels).cuda()
    chosen, loss_sum = torch.arange(batch).cuda(), torch.zeros(()).cuda()

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        x = model[0](examples[chosen])
        x = (
            x.permute(0, 2, 3, 1) if layout == torch.channels_last else x
        )  # So that flattening copies nothing.
        loss = functional.cross_entropy(model[1](x.flatten(1)), targets[chosen])
        loss.backward()
        optimizer.step()
        loss_sum.add_(loss.detach())

    graph, _ = captured(step)
    times = []
    for _ in range(epochs):
        start = time.perf_counter()
        loss_sum.zero_()
        for positions in torch.randperm(len(labels), device="cuda").view(-1, batch):
            chosen.copy_(positions)
            graph.replay()
        loss = loss_sum.item() * batch / len(labels)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), loss


def train(
    filters: int, units: int, images: NDArray[np.uint8], labels: NDArray[np.int64], batch: int, epochs: int
) -> tuple[float, float]:
    """The median seconds of the epochs after the first, and the last one's loss."""
    configure("fp32")
    layouts = LAYOUTS[: 2 if filters else 1]
    return min(train_in(one, classifier(filters, units), images, labels, batch, epochs) for one in layouts)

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

from bench.cuda.nets import EPSILON, Array, Layer, Net

LAYOUTS = {"NCHW": torch.contiguous_format, "channels_last": torch.channels_last}
ACTIVATIONS = {"": lambda x: x, "Relu": torch.relu_, "Relu6": partial(functional.relu6, inplace=True)}


@dataclass
class Inference:
    logits: Array
    seconds: float  # From an array on the host to an array on the host.
    resident_seconds: float  # With the input and the output left on the GPU.
    layout: str


def configure(precision: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"


def median_seconds(call: Callable[[], object], duration: float = 0.25) -> float:
    times: list[float] = []
    while sum(times) < duration or len(times) < 10:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 4 :])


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


def folded(layer: Layer, dtype: Any, layout: Any) -> tuple[Tensor, ...]:
    """A layer's weights and bias."""
    if layer.kind != "conv":
        return tuple(
            torch.tensor(array.T, dtype=dtype).contiguous().cuda()
            for array in (layer.weights, *layer.vectors)
        )
    scale, offset, mean, variance = layer.vectors
    factor = scale / np.sqrt(variance + EPSILON)
    weights = layer.weights.transpose((2, 3, 0, 1) if layer.depthwise else (3, 2, 0, 1))
    scaled = torch.tensor(weights * factor[:, None, None, None], dtype=dtype).cuda()
    return scaled.clone(memory_format=layout), torch.tensor(offset - mean * factor, dtype=dtype).cuda()


def forward(net: Net, parameters: list[tuple[Tensor, ...]], image: Tensor) -> Tensor:
    last_use = {x: i for i, layer in enumerate(net.layers) for x in (layer.operand, layer.residual)}
    results = {0: image}
    for i, (layer, own) in enumerate(zip(net.layers, parameters, strict=True)):
        x = results[layer.operand]
        if layer.kind == "pool":
            x = functional.max_pool2d(x, 3, 2, 1)
        elif layer.kind == "classifier":
            x = functional.linear(x.mean((2, 3)), *own)
        else:
            groups = x.shape[1] if layer.depthwise else 1
            x = functional.conv2d(x, *own, layer.stride, len(layer.weights) // 2, 1, groups)
            x = ACTIVATIONS[layer.activation](
                x if layer.residual is None else x.add_(results[layer.residual])
            )
        results = {number: kept for number, kept in results.items() if last_use[number] > i} | {i + 1: x}
    return x.float()


def infer_in(layout: str, net: Net, images: Array, dtype: Any) -> Inference:
    parameters = [folded(layer, dtype, LAYOUTS[layout]) for layer in net.layers]
    host = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous(memory_format=LAYOUTS[layout])
    pinned, resident = host.pin_memory(), host.cuda()
    graph, logits = captured(lambda: forward(net, parameters, resident.to(dtype)))

    def call(staged: bool) -> Array:
        resident.copy_(pinned.copy_(host) if staged else host, non_blocking=True)
        graph.replay()
        return np.asarray(logits.cpu().numpy())

    seconds = min(median_seconds(partial(call, staged)) for staged in (False, True))
    return Inference(call(False), seconds, median_seconds(graph.replay), layout)


def infer(net: Net, images: Array, precision: str) -> Inference:
    configure(precision)
    dtype = torch.float16 if precision == "fp16" else torch.float32
    with torch.inference_mode():
        return min((infer_in(layout, net, images, dtype) for layout in LAYOUTS), key=lambda one: one.seconds)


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
    layout: str, model: Any, images: NDArray[np.uint8], labels: NDArray[np.int64], batch: int, epochs: int
) -> tuple[float, float]:
    model = model.cuda().to(memory_format=LAYOUTS[layout])
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-7, fused=True, capturable=True)
    examples, targets = torch.from_numpy(images).cuda()[:, None] / 255, torch.from_numpy(labels).cuda()
    chosen, loss_sum = torch.arange(batch).cuda(), torch.zeros(()).cuda()

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        x = model[0](examples[chosen])
        x = x.permute(0, 2, 3, 1) if layout == "channels_last" else x  # So that flattening copies nothing.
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
) -> tuple[float, float, str]:
    """The median seconds of the epochs after the first, the last one's loss, and the layout."""
    configure("fp32")
    layouts = LAYOUTS if filters else ["NCHW"]
    return min(
        (*train_in(one, classifier(filters, units), images, labels, batch, epochs), one) for one in layouts
    )

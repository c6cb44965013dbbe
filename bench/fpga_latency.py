"""Times one 5x5 convolution over 228x228, as an op and as a layer, on TensorFlow, Thaw's CPU and an FPGA.

python -m bench.fpga_latency [--calls 1000] [--engines keras tensorflow cpu fpga] [--board HOST:PORT]
"""

import argparse
import contextlib
import math
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import thaw
from bench.tables import figure, markdown

ENGINES = ("keras", "tensorflow", "cpu", "fpga")
CALLS_PER_ROUND = 100
TOLERANCE = 1e-5

CLOCK_HERTZ = 100e6
LINK_BITS_PER_SECOND = 100e6
REQUEST_BYTES = 4 * (3 + 5 * 5 + 228 * 228 + 1)
DATAGRAM_BYTES = 1024
FRAMING_BYTES = 8 + 14 + 20 + 8 + 4 + 12  # Preamble, Ethernet, IP and UDP headers, frame check, gap.

Results = dict[str, Any]


@dataclass
class Workload:
    level: str
    function: Callable[..., Results]  # TensorFlow's, which gives the expected results.
    feeds: dict[str, Any]
    evaluate: Callable[..., float] | None = None  # Keras's, which gives only the loss.


@dataclass
class Contender:
    title: str
    call: Callable[[], Results]
    seconds: list[float] = field(default_factory=list)
    error: float = 0


def op_workload() -> Workload:
    feeds = {"image": tf.random.uniform([1, 228, 228, 1]), "kernel": tf.random.uniform([5, 5, 1, 1])}
    return Workload("op", lambda image, kernel: {"output": tf.nn.convolution(image, kernel)}, feeds)


def layer_workload() -> Workload:
    image = tf.random.uniform([1, 228, 228, 1])
    model = tf_keras.Sequential([tf_keras.layers.Conv2D(1, 5, use_bias=False, input_shape=image.shape[1:])])
    model.compile(loss=tf_keras.losses.categorical_crossentropy, optimizer=tf_keras.optimizers.Adadelta())

    # With one class this loss hardly depends on the layer, so the layer's output is compared too.
    warnings.filterwarnings("ignore", "In loss categorical_crossentropy")

    def forward(image: Any, target: Any) -> Results:
        output = model(image)
        return {"output": output, "loss": tf.reduce_mean(model.loss(target, output))}

    def evaluate(image: Any, target: Any) -> float:
        return model.evaluate(image, target, verbose=0)

    feeds = {"image": image, "target": tf.image.resize(image, (224, 224))}
    return Workload("layer", tf.function(forward), feeds, evaluate)


def write_graph(workload: Workload, path: Path) -> None:
    """Freezes the workload, with the boards' own op for Conv2D and a node named after each result."""
    traced = tf.function(workload.function).get_concrete_function(**workload.feeds)
    frozen = convert_variables_to_constants_v2(traced)
    graph = frozen.graph.as_graph_def()
    (convolution,) = (node for node in graph.node if node.op == "Conv2D")
    convolution.op = "MyConv2D_1"
    convolution.ClearField("attr")
    for name, tensor in zip(sorted(traced.structured_outputs), frozen.outputs, strict=True):
        node = graph.node.add(name=name, op="Identity", input=[tensor.name])
        node.attr["T"].type = tensor.dtype.as_datatype_enum
    path.write_bytes(graph.SerializeToString())


def thaw_call(workload: Workload, outputs: list[str], **options: Any) -> Callable[[], Results]:
    with tempfile.TemporaryDirectory() as folder:
        write_graph(workload, Path(folder, "graph.pb"))
        model = thaw.load(Path(folder, "graph.pb"), **options)
    feeds = {name: tensor.numpy() for name, tensor in workload.feeds.items()}
    return lambda: model.run(feeds, outputs)


def contenders(workload: Workload, engines: Sequence[str], board: str, board_title: str) -> list[Contender]:
    feeds, evaluate = workload.feeds, workload.evaluate
    outputs = list(workload.function(**feeds))
    chosen = []
    if "keras" in engines and evaluate:
        chosen.append(Contender("TensorFlow, Keras `evaluate`", lambda: {"loss": evaluate(**feeds)}))
    if "tensorflow" in engines:
        title = "TensorFlow, `tf.function`" if evaluate else "TensorFlow, eager"
        chosen.append(Contender(title, lambda: workload.function(**feeds)))
    if "cpu" in engines:
        chosen.append(Contender("Thaw, CPU", thaw_call(workload, outputs)))
    if "fpga" in engines:
        # Only the loss may fall back to the CPU.
        call = thaw_call(workload, outputs, device="fpga", boards=[board], strict="loss" not in outputs)
        chosen.append(Contender(board_title, call))
    return chosen


def largest_error(results: Results, expected: Results) -> float:
    """Relative to each result's largest value. Infinite for a NaN or a wrong shape."""
    errors = []
    for name, result in results.items():
        got, wanted = np.asarray(result, np.float64), np.asarray(expected[name], np.float64)
        errors.append(
            np.abs(got - wanted).max() / np.abs(wanted).max() if got.shape == wanted.shape else np.nan
        )
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def race(everyone: list[Contender], expected: Results, calls: int) -> None:
    """They take turns, so that a drift in the machine's speed falls on all of them."""
    for one in everyone:
        one.error = largest_error(one.call(), expected)
    for done in range(0, calls, CALLS_PER_ROUND):
        for one in everyone:
            for _ in range(min(CALLS_PER_ROUND, calls - done)):
                start = time.perf_counter()
                results = one.call()
                one.seconds.append(time.perf_counter() - start)
            one.error = max(one.error, largest_error(results, expected))


@contextlib.contextmanager
def simulated_board(simulator: Path) -> Iterator[str]:
    with subprocess.Popen([simulator, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().removeprefix("listening on ").strip()
        finally:
            process.terminate()


def implied_table(simulator: Path) -> str:
    lines = subprocess.check_output([simulator, "--cycles"], text=True).splitlines()
    alone, linked = next(map(int, line.split()[1:]) for line in lines if line.startswith("convolution"))
    framing = 8 * FRAMING_BYTES * math.ceil(REQUEST_BYTES / DATAGRAM_BYTES) / LINK_BITS_PER_SECOND
    cycles = {
        "The core alone": alone,
        "Behind a 100 Mbit/s link": linked,
        "With Ethernet, IP and UDP framing too": linked + round(framing * CLOCK_HERTZ),
    }
    rows = [[title, f"{count:,}", figure(1e3 * count / CLOCK_HERTZ)] for title, count in cycles.items()]
    return markdown(["One job, implied and not measured", "Cycles", "ms at 100 MHz"], rows)


def row(level: str, one: Contender) -> list[str]:
    times = [statistics.median(one.seconds), *np.percentile(one.seconds, [10, 90])]
    return [f"{level}: {one.title}", *(figure(1e3 * seconds) for seconds in times), f"{one.error:.1e}"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument(
        "--board", metavar="HOST:PORT", help="a running board, in place of a new simulated one"
    )
    parser.add_argument("--simulator", type=Path, default=Path("build/thaw-board"))
    arguments = parser.parse_args()
    if arguments.calls < 1:
        parser.error("--calls must be at least 1")
    if "fpga" in arguments.engines and not arguments.simulator.is_file():
        parser.error(f"there is no {arguments.simulator}; `make board` builds it")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    tf.config.set_visible_devices([], "GPU")
    tf_keras.utils.set_random_seed(1)
    timed = []
    with contextlib.ExitStack() as stack:
        board, title = arguments.board, f"Thaw, board at {arguments.board}"
        if "fpga" in arguments.engines and not board:
            board = stack.enter_context(simulated_board(arguments.simulator))
            title = "Thaw, FPGA (simulator wall time)"
        for workload in (op_workload(), layer_workload()):
            print(f"timing the {workload.level}", file=sys.stderr)
            everyone = contenders(workload, arguments.engines, board, title)
            race(everyone, workload.function(**workload.feeds), arguments.calls)
            timed += [(workload.level, one) for one in everyone]

    header = [f"{arguments.calls:,} calls", "Median ms", "10th percentile", "90th percentile", "Error"]
    print(markdown(header, [row(level, one) for level, one in timed]))
    if "fpga" in arguments.engines:
        print(f"\n{implied_table(arguments.simulator)}")
    if wrong := [f"{level}: {one.title}" for level, one in timed if one.error > TOLERANCE]:
        sys.exit(f"error: these differ from TensorFlow by more than {TOLERANCE}: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()

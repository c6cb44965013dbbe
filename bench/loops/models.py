"""Saves the benchmark's models with TensorFlow: python -m bench.loops.models FOLDER"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf_keras
from tf_keras.src.layers.rnn.legacy_cells import LSTMCell

UNITS, STEPS, FEATURES = 128, 100, 128


def with_python_syntax(n: tf.Tensor) -> tuple[Any, ...]:
    fizz = buzz = both = 0
    for i in tf.range(n):
        if i % 6 == 0:
            both += 1
        elif i % 3 == 0:
            buzz += 1
        elif i % 2 == 0:
            fizz += 1
    return fizz, buzz, both


def with_while_loop(n: tf.Tensor) -> tuple[Any, ...]:
    def step(i: tf.Tensor, fizz: tf.Tensor, buzz: tf.Tensor, both: tf.Tensor) -> tuple[Any, ...]:
        def by_two() -> Any:
            return tf.cond(tf.equal(i % 2, 0), lambda: (fizz + 1, buzz, both), lambda: (fizz, buzz, both))

        def by_three() -> Any:
            return tf.cond(tf.equal(i % 3, 0), lambda: (fizz, buzz + 1, both), by_two)

        return (i + 1, *tf.cond(tf.equal(i % 6, 0), lambda: (fizz, buzz, both + 1), by_three))

    return tuple(tf.while_loop(lambda i, *_: i < n, step, (0, 0, 0, 0))[1:])


def save_function(path: Path, function: Callable[..., Any], spec: tf.TensorSpec) -> None:
    module = tf.Module()
    module.call = tf.function(function, input_signature=[spec])
    tf.saved_model.save(module, str(path), signatures=module.call)


def save_tf1_graph(path: Path, function: Callable[..., Any], spec: tf.TensorSpec) -> None:
    """A frozen graph whose loops are frames of Switch and Merge nodes."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        results = tf.nest.flatten(function(v1.placeholder(spec.dtype, spec.shape, spec.name)))
        names = [tf.identity(result, f"output_{i}").op.name for i, result in enumerate(results)]
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), names)
    path.write_bytes(frozen.SerializeToString())


def save_lstm(path: Path, library: Any, spec: tf.TensorSpec) -> None:
    library.utils.set_random_seed(1)
    x = library.Input(batch_size=spec.shape[0], shape=tuple(spec.shape[1:]), name=spec.name)
    library.Model(x, library.layers.LSTM(UNITS, return_sequences=True)(x)).export(str(path))


def dynamic_rnn(x: tf.Tensor) -> tf.Tensor:
    tf.compat.v1.set_random_seed(1)
    return tf.compat.v1.nn.dynamic_rnn(LSTMCell(UNITS), x, dtype=tf.float32)[0]


def save_onnx_lstm(path: Path) -> None:
    """An LSTM of the same size as ONNX's one fused op, which tf2onnx's exports of the others do not use."""
    rng = np.random.default_rng(1)
    shapes = {"w": (1, 4 * UNITS, FEATURES), "r": (1, 4 * UNITS, UNITS), "b": (1, 8 * UNITS)}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("LSTM", ["x", *shapes], ["y"], hidden_size=UNITS)],
        "lstm",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [STEPS, 1, FEATURES])],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [STEPS, 1, 1, UNITS])],
        [
            onnx.numpy_helper.from_array(rng.uniform(-0.1, 0.1, shape).astype(np.float32), name)
            for name, shape in shapes.items()
        ],
    )
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 15)]), path
    )


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    count = tf.TensorSpec([], tf.int32, "n")
    sequence = tf.TensorSpec([1, STEPS, FEATURES], tf.float32, "x")
    save_function(folder / "fizzbuzz-autograph", with_python_syntax, count)
    save_function(folder / "fizzbuzz-while-loop", with_while_loop, count)
    save_lstm(folder / "lstm-keras3", keras, sequence)
    save_lstm(folder / "lstm-keras2", tf_keras, sequence)
    save_onnx_lstm(folder / "lstm-fused.onnx")
    tf.compat.v1.disable_control_flow_v2()
    save_tf1_graph(folder / "fizzbuzz-tf1.pb", with_while_loop, count)
    save_tf1_graph(folder / "lstm-tf1.pb", dynamic_rnn, sequence)


if __name__ == "__main__":
    main()

"""The frozen graph as one tf.function, compiled whole by XLA."""

from typing import Any

import tensorflow as tf
from job import Job, Runner
from tensorflow_peer import Loaded

VERSION = tf.__version__


def load(job: Job) -> Runner:
    source = Loaded(job)
    graph_def = source.freeze()
    source.session.close()
    nodes = {node.name for node in graph_def.node}
    feeds = {
        tensor.name: tf.constant(value) for tensor, value in source.feeds.items() if tensor.op.name in nodes
    }
    outputs = [tensor.name for tensor in source.outputs]

    def body(inputs: dict[str, tf.Tensor]) -> Any:
        return tf.import_graph_def(graph_def, inputs, outputs, name="")

    compiled = tf.function(body, jit_compile=True, autograph=False).get_concrete_function(feeds)
    return lambda: [output._numpy() for output in compiled(feeds)]  # Unlike numpy(), it makes no copy.

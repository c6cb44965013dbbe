"""The model as one tf.function, compiled whole by XLA."""

from typing import Any

import tensorflow as tf
from job import Job, Runner
from tensorflow_peer import Loaded

VERSION = tf.__version__


def load_signature(job: Job) -> Runner | None:
    """Freezing would turn loops into TensorFlow 1's frames, which a tf.function cannot hold."""
    model = tf.saved_model.load(str(job.path.parent), job.tags)
    signature = model.signatures.get(job.signature or "serving_default")
    if signature is None or not model.tensorflow_version.startswith("2."):
        return None
    inputs, outputs = signature.structured_input_signature[1], signature.structured_outputs
    if set(inputs) != set(job.feeds) or not set(job.outputs) <= set(outputs):
        return None
    feeds = {name: tf.constant(value) for name, value in job.feeds.items()}

    def body(inputs: dict[str, tf.Tensor]) -> Any:
        results = signature(**inputs)
        return [results[name] for name in job.outputs]

    compiled = tf.function(body, jit_compile=True, autograph=False).get_concrete_function(feeds)
    compiled.model = model  # It owns the variables.
    return lambda: [output._numpy() for output in compiled(feeds)]


def load(job: Job) -> Runner:
    source = Loaded(job)
    functions = source.graph.as_graph_def().library.function if job.is_saved_model else []
    has_loop = any(node.op.endswith("While") for function in functions for node in function.node_def)
    if has_loop and (runner := load_signature(job)):
        return runner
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

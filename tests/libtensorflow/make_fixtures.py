"""Writes tests/libtensorflow/graph.pb with TensorFlow. Run it with .venv/bin/python."""

from pathlib import Path

import tensorflow as tf

v1 = tf.compat.v1


def add_nodes():
    weights = tf.constant([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], name="weights")
    x = v1.placeholder(tf.float32, [None, 2], name="x")
    y = tf.add(tf.matmul(x, weights, name="product"), 0.5, name="y")
    tf.math.top_k(y, 2, name="best")
    tf.split(y, 3, axis=1, name="columns")
    tf.quantization.quantize(y, 0.0, 255.0, tf.quint8, name="quantized")
    tf.identity_n([y, tf.constant("label")], name="mixed")
    tf.timestamp(name="unsupported")

    tf.multiply(v1.placeholder(tf.float32, [1], name="one"), 2.0, name="twice")

    unranked = v1.placeholder(tf.float32, name="unranked")
    tf.negative(unranked, name="negative")
    tf.nn.softmax(tf.raw_ops.MatMul(a=unranked, b=weights), name="softmax")
    tf.reduce_sum(unranked, 4, name="fifth_axis_summed")
    tf.add(tf.raw_ops.MatMul(a=unranked, b=weights), v1.placeholder(tf.float32), name="broadcast")

    text = v1.placeholder(tf.string, [None], name="text")
    tf.add(text, "!", name="exclaimed")
    tf.io.read_file(text[0], name="contents")

    count = v1.Variable(10, name="count", use_resource=False)
    v1.assign_add(count, 1, name="increment")
    tf.identity(v1.Variable(7.0, name="resource", use_resource=True), name="seven")
    v1.global_variables_initializer()
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), -1)
    tf.identity(table.lookup(tf.constant(1)), name="looked_up")
    v1.tables_initializer()

    limit = v1.placeholder(tf.int64, [], name="limit")
    with tf.device("/device:CPU:0"):
        steps = tf.while_loop(lambda i: i < limit, lambda i: [i + 1], [tf.constant(0, tf.int64)])
        tf.identity(steps[0], name="steps")


if __name__ == "__main__":
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        add_nodes()
    Path(__file__).with_name("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())

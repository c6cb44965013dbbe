"""Nets over rows of features, ids and edges."""

from collections.abc import Callable

import tensorflow as tf

from bench.nets.frozen import Frozen
from bench.nets.plain import Weights, traced


def mlp(batch: int, width: int, activation: Callable[[tf.Tensor], tf.Tensor]) -> Frozen:
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        for _ in range(3):
            x = activation(w.dense(x, width))
        return w.dense(x, 10)

    return traced(body, features=w.normal(batch, 64))


def recommender(batch: int) -> Frozen:
    """As DLRM (Naumov et al., 2019): bags of embeddings, their pairwise products, and two MLPs."""
    w, tables, rows = Weights(), 12, 20000

    def body(features: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        dense = tf.nn.relu(w.dense(tf.nn.relu(w.dense(features, 128)), 32))
        bags = [tf.reduce_mean(tf.gather(w.normal(rows, 32), bag), 1) for bag in tf.unstack(ids, axis=1)]
        vectors = tf.stack([dense, *bags], 1)
        x = tf.concat([dense, tf.reshape(tf.matmul(vectors, vectors, transpose_b=True), [batch, -1])], 1)
        for units in (256, 128):
            x = tf.nn.relu(w.dense(x, units))
        return w.dense(x, 1)

    return traced(body, features=w.normal(batch, 13), ids=w.ids(rows, batch, tables, 4))


def graph_net(nodes: int) -> Frozen:
    """As GraphSAGE (Hamilton et al., 2017), with ten edges a node."""
    w = Weights()

    def body(x: tf.Tensor, senders: tf.Tensor, receivers: tf.Tensor) -> tf.Tensor:
        for _ in range(3):
            messages = tf.math.unsorted_segment_mean(tf.gather(x, senders), receivers, nodes)
            x = tf.math.l2_normalize(tf.nn.relu(w.dense(tf.concat([x, messages], 1), 64)), 1)
        return w.dense(x, 8)

    senders, receivers = w.ids(nodes, 2, 10 * nodes)
    return traced(body, features=w.normal(nodes, 64), senders=senders, receivers=receivers)


def retrieval(queries: int, items: int) -> Frozen:
    w = Weights()

    def body(x: tf.Tensor) -> tf.Tensor:
        x = tf.math.l2_normalize(w.dense(x, 128), 1)
        return tf.math.top_k(tf.matmul(x, w.normal(items, 128), transpose_b=True), 100).values

    return traced(body, queries=w.normal(queries, 64))

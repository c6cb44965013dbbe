"""The BERT-base encoder (Devlin et al., 2018), in the plain ops that exported BERT models consist of."""

import numpy as np
import tensorflow as tf

from bench.nets.frozen import Frozen

LAYERS, WIDTH, HEADS, TOKENS, VOCABULARY = 12, 768, 12, 128, 30522


def bert_base() -> Frozen:
    rng = np.random.default_rng(0)

    def weight(*shape: int, mean: float = 0, deviation: float = 0.02) -> tf.Tensor:
        return tf.constant(rng.standard_normal(shape, np.float32) * np.float32(deviation) + np.float32(mean))

    def dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
        with tf.name_scope(name):
            return tf.nn.bias_add(tf.matmul(x, weight(x.shape[-1], units, deviation=0.04)), weight(units))

    def layer_norm(x: tf.Tensor, name: str) -> tf.Tensor:
        with tf.name_scope(name):
            mean, variance = tf.nn.moments(x, [-1], keepdims=True)
            return tf.nn.batch_normalization(x, mean, variance, weight(WIDTH), weight(WIDTH, mean=1), 1e-12)

    def heads(x: tf.Tensor, name: str) -> tf.Tensor:
        split = tf.reshape(dense(x, WIDTH, name), [-1, TOKENS, HEADS, WIDTH // HEADS])
        return tf.transpose(split, [0, 2, 1, 3])

    def attention(x: tf.Tensor, penalty: tf.Tensor) -> tf.Tensor:
        scores = tf.matmul(heads(x, "query"), heads(x, "key"), transpose_b=True) * (WIDTH // HEADS) ** -0.5
        context = tf.matmul(tf.nn.softmax(scores + penalty), heads(x, "value"))
        return dense(tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [-1, WIDTH]), WIDTH, "attended")

    feeds = {
        "input_ids:0": rng.integers(0, VOCABULARY, (1, TOKENS), np.int32),
        "input_mask:0": (np.arange(TOKENS)[None] < 120).astype(np.int32),
        "segment_ids:0": (np.arange(TOKENS)[None] >= 48).astype(np.int32),
    }
    with tf.Graph().as_default() as graph:
        ids, mask, segments = (
            tf.compat.v1.placeholder(tf.int32, [None, TOKENS], name[:-2]) for name in feeds
        )
        x = tf.gather(weight(VOCABULARY, WIDTH), ids) + tf.gather(weight(2, WIDTH), segments)
        x = tf.reshape(layer_norm(x + weight(TOKENS, WIDTH), "embedding_norm"), [-1, WIDTH])
        penalty = (1 - tf.cast(mask, tf.float32))[:, None, None, :] * -10000
        for index in range(LAYERS):
            with tf.name_scope(f"layer_{index}"):
                x = layer_norm(x + attention(x, penalty), "attention_norm")
                hidden = tf.nn.gelu(dense(x, 4 * WIDTH, "intermediate"))
                x = layer_norm(x + dense(hidden, WIDTH, "output"), "output_norm")
        tf.reshape(x, [-1, TOKENS, WIDTH], name="sequence_output")
    return Frozen(graph.as_graph_def(), feeds, ["sequence_output:0"])

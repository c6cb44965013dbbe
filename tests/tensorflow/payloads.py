"""Inputs for the tests of ops that read bytes, or sparse and ragged tensors."""

import base64

import numpy as np
import tensorflow as tf


def binary(d, contents):
    """Fed bytes, or a list of them. They travel as Base64, because an .npz file drops trailing zeros."""
    encode = np.vectorize(base64.urlsafe_b64encode, otypes=[object])
    return tf.io.decode_base64(d.input(encode(np.array(contents, object)), tf.string))


def sparse(d, shape, dtype=tf.float32, shuffled=False, values=None):
    """The (indices, values, shape) of a sparse tensor. It is empty in the last round."""
    indices = np.argwhere(d.rng.random(shape) < (0 if d.round == 5 else 0.45))
    if shuffled:
        d.rng.shuffle(indices)
    entries = values([len(indices)]) if values else d.any([len(indices)], dtype)
    return d.input(indices, tf.int64, fixed=[1]), entries, d.input(shape, tf.int64, fixed=[0])


def row_splits(d, rows, longest=3):
    """As an array, whose last element is the number of values."""
    return np.concatenate([[0], np.cumsum(d.rng.integers(0, longest, rows, endpoint=True))]).astype(np.int64)

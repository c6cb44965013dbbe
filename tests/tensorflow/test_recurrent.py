"""Fused recurrent cells and layers."""

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, refuses
from tensorflow import raw_ops as raw


def lstm_inputs(d, batch, inputs, cells):
    shapes = {
        "w": [inputs + cells, 4 * cells],
        "wci": [cells],
        "wcf": [cells],
        "wco": [cells],
        "b": [4 * cells],
    }
    weights = {name: d.weights(shape) for name, shape in shapes.items()}
    return weights | {
        "cs_prev": d.floats([batch, cells], low=-5, high=5),
        "h_prev": d.floats([batch, cells]),
    }


@agrees(rounds=8)
def test_block_cells(d):
    time, batch, inputs, cells = d.shape(4)
    given = lstm_inputs(d, batch, inputs, cells) | {"use_peephole": d.flag()}
    given |= d.cycle({}, {"cell_clip": 0.5}, {"cell_clip": -1.0})
    forget = d.cycle({}, {"forget_bias": 0.25})
    x, sequence = d.floats([batch, inputs]), d.floats([time, batch, inputs])
    yield raw.LSTMBlockCell(x=x, **given, **forget)
    yield raw.BlockLSTM(seq_len_max=time, x=sequence, **given, **forget)
    yield raw.BlockLSTMV2(seq_len_max=time, x=sequence, **given)
    shorter = raw.BlockLSTM(seq_len_max=d.input(d.integer(0, time)), x=sequence, **given)
    yield (
        shorter.cs,
        shorter.h,
    )  # TensorFlow leaves the rest of the other outputs undefined.
    weights = {
        "w_ru": [inputs + cells, 2 * cells],
        "w_c": [inputs + cells, cells],
        "b_ru": [2 * cells],
        "b_c": [cells],
    }
    yield raw.GRUBlockCell(
        x=x,
        h_prev=given["h_prev"],
        **{name: d.weights(shape) for name, shape in weights.items()},
    )


@agrees(rounds=2)
def test_the_cpu_implementation_is_chosen(d):
    return raw.DeviceIndex(device_names=d.cycle(["GPU", "CPU", "TPU"], ["GPU"]))


def cudnn_step(mode, a, b, h, c):
    """cuDNN's documented equations. `a` and `b` are the input's and the state's shares of each gate."""

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    if mode == "lstm":
        c = sigmoid(a[1] + b[1]) * c + sigmoid(a[0] + b[0]) * np.tanh(a[2] + b[2])
        return sigmoid(a[3] + b[3]) * np.tanh(c), c
    if mode == "gru":
        update = sigmoid(a[1] + b[1])
        return (1 - update) * np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + update * h, c
    return (np.tanh if mode == "rnn_tanh" else lambda x: np.maximum(x, 0))(a[0] + b[0]), c


def cudnn_network(mode, directions, x, h, c, lengths, matrices, biases):
    """Each sequence on its own, in NumPy: TensorFlow has these ops only on a GPU."""
    h, c, units = h.copy(), c.copy(), h.shape[2]
    for layer in range(len(h) // directions):
        y = np.zeros([*x.shape[:2], directions, units])
        for direction, row in np.ndindex(directions, len(lengths)):
            i = layer * directions + direction
            for t in range(lengths[row])[:: -1 if direction else 1]:
                a = matrices[i][0] @ x[t, row] + biases[i][0]
                b = matrices[i][1] @ h[i, row] + biases[i][1]
                h[i, row], c[i, row] = cudnn_step(mode, a, b, h[i, row], c[i, row])
                y[t, row, direction] = h[i, row]
        x = y.reshape([*x.shape[:2], -1])
    return x, h, c


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
@agrees(rounds=6)
def test_cudnn_rnn(d, mode):
    gates = {"lstm": 4, "gru": 3}.get(mode, 1)
    (time, batch, inputs, units), layers, directions = (
        d.shape(4),
        d.integer(1, 3),
        d.cycle(1, 2),
    )
    version, time_major = d.cycle(("", True), ("V3", True), ("V3", False))
    widths = [inputs if i < directions else directions * units for i in range(layers * directions)]

    def numbers(*shape):
        return d.rng.uniform(-1, 1, shape)

    def laid_out(array):
        return (array if time_major else array.swapaxes(0, 1)).astype(np.float32)

    matrices = [[numbers(gates, units, width), numbers(gates, units, units)] for width in widths]
    biases = [[numbers(gates, units), numbers(gates, units)] for _ in widths]
    x, h, c = (
        numbers(time, batch, inputs),
        numbers(len(widths), batch, units),
        numbers(len(widths), batch, units),
    )
    lengths = d.rng.integers(0 if version else time, time + 1, batch)
    attributes = {
        "rnn_mode": mode,
        "direction": ["unidirectional", "bidirectional"][directions - 1],
    }
    weights, offsets = (
        [gate.astype(np.float32) for pair in kind for part in pair for gate in part]
        for kind in (matrices, biases)
    )
    sizes = {"num_layers": layers, "num_units": units, "input_size": inputs}
    params = raw.CudnnRNNCanonicalToParams(weights=weights, biases=offsets, **sizes, **attributes)
    count = sum(part.size for part in weights + offsets)
    yield Twin(
        raw.CudnnRNNParamsSize(T=tf.float32, S=tf.int64, **sizes, **attributes),
        np.array([count]),
    )
    if version:
        attributes |= {
            "sequence_lengths": d.input(lengths, tf.int32),
            "time_major": time_major,
        }
    states = {
        "input_h": d.input(laid_out(h), fixed=[0, 1]),
        "input_c": d.input(laid_out(c)),
    }
    results = getattr(raw, "CudnnRNN" + version)(
        input=d.input(laid_out(x)), params=params, **states, **attributes
    )
    expected = cudnn_network(mode, directions, x, h, c, lengths, matrices, biases)
    yield [Twin(results[i], laid_out(expected[i])) for i in range(3 if mode == "lstm" else 2)]


@pytest.mark.parametrize("op", ["GatherTree", "Addons>GatherTree"])
@agrees(rounds=3)
def test_gather_tree(d, op):
    """TensorFlow no longer has the op, so each beam is followed in Python."""
    end, lengths = 0, [6, 9, 3, 0]
    ids, parents = d.rng.integers(0, 9, [6, 4, 3], np.int32), d.rng.integers(0, 3, [6, 4, 3])
    expected = np.full_like(ids, end)
    for row, beam in np.ndindex(4, 3):
        parent = beam
        for t in reversed(range(min(lengths[row], 6))):
            expected[t, row, beam], parent = ids[t, row, parent], parents[t, row, parent]
    expected[np.cumsum(expected == end, 0) > 0] = end
    return Twin(d.foreign(op, [d.input(x, tf.int32) for x in (ids, parents, lengths, end)])[0], expected)


@refuses
def test_bad_cells(d):
    yield raw.BlockLSTM(seq_len_max=d.input(3), x=d.floats([2, 1, 2]), **lstm_inputs(d, 1, 2, 3)).h
    yield raw.LSTMBlockCell(x=d.floats([1, 4]), **lstm_inputs(d, 1, 2, 3)).h

"""Recurrent ops, control flow and state, signals, and detection."""

import numpy as np
from cases import ALL_KERNELS, cases
from flatbuffers import flexbuffers
from lite import Graph, Op, Tensor, fed, ints, options, result, state, stored

FLOAT = "float32"
TANH = 4
BATCH, STEPS, DEPTH, UNITS = 2, 6, 5, 8


def weights(draw, form, *shape):
    if form == FLOAT:
        return stored(draw.reals(*shape, low=-0.5, high=0.5))
    return stored(draw.integers(*shape, dtype="int8", low=-127), draw.rng.uniform(0.003, 0.005))


def twice(op, other_outputs):
    """The second run starts from the state that the first has left."""
    again = Op(op.name, op.inputs, other_outputs, op.options, op.intermediates)
    return Graph([op, again], outputs=[*op.outputs, *other_outputs])


def lstm_weights(draw, form, extras, bias=None):
    """Inputs 1 to 17, and the size of the output."""
    size = 3 if "projection" in extras else UNITS

    def gates(make, count=4):
        return [None if gate == 0 and "coupled" in extras else make() for gate in range(count)]

    tensors = gates(lambda: weights(draw, form, UNITS, DEPTH)) + gates(
        lambda: weights(draw, form, UNITS, size)
    )
    tensors += gates(lambda: weights(draw, form, UNITS), 3) if "peepholes" in extras else [None] * 3
    tensors += gates(bias or (lambda: weights(draw, FLOAT, UNITS)))
    projection = [weights(draw, form, size, UNITS), weights(draw, FLOAT, size)]
    return tensors + (projection if "projection" in extras else [None] * 2), size


def lstm_inputs(draw, form, extras, *x_shape):
    tensors, size = lstm_weights(draw, form, extras)
    norms = [weights(draw, FLOAT, UNITS) if "norm" in extras else None for _ in range(4)]
    return [draw.tensor(FLOAT, *x_shape), *tensors, state((BATCH, size)), state((BATCH, UNITS)), *norms]


@cases(
    form=[FLOAT, "dynamic", "asymmetric"],
    extras=["plain", "coupled+peepholes", "projection+peepholes+norm"],
    time_major=[False, True],
)
def lstm(draw, form, extras, time_major):
    inputs = lstm_inputs(draw, form, extras, *((STEPS, BATCH) if time_major else (BATCH, STEPS)), DEPTH)
    settings = options(
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=TANH,
        cellClip=0.8,
        projClip=0.3,
        timeMajor=time_major,
        asymmetricQuantizeInputs=form == "asymmetric",
    )
    return twice(Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [result()], settings), [result()])


@cases(form=[FLOAT, "dynamic"], activation=[1, TANH])
def lstm_step(draw, form, activation):
    inputs = lstm_inputs(draw, form, "plain", BATCH, DEPTH)
    return twice(
        Op("LSTM", inputs, [result()], options("LSTM", fusedActivationFunction=activation)), [result()]
    )


@cases(extras=["plain", "coupled"], cell_bits=[2, 4], time_major=[False, True])
def integer_lstm(draw, extras, cell_bits, time_major):
    tensors, _ = lstm_weights(
        draw, "int8", extras, lambda: stored(draw.integers(UNITS, low=-9000, high=9000), 1e-4)
    )
    grid = draw.grid("int8", 2)
    x = draw.tensor("int8", *((STEPS, BATCH) if time_major else (BATCH, STEPS)), DEPTH, span=8)
    states = [state((BATCH, UNITS), "int8", *grid), state((BATCH, UNITS), "int16", 2.0 ** (cell_bits - 15))]
    inner = [*(result("int16", 2**-12) for _ in range(4)), result("int8", *grid)]
    settings = options(
        "UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=1.5, timeMajor=time_major
    )
    op = Op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *tensors, *states, *[None] * 4],
        [result("int8", *grid)],
        settings,
        inner,
    )
    return twice(op, [result("int8", *grid)])


@cases(form=[FLOAT, "dynamic"], second=["none", "weighted", "stacked"], merges=[False, True])
def bidirectional_lstm(draw, form, second, merges):
    shape = (STEPS, BATCH, DEPTH) if merges else (BATCH, STEPS, DEPTH)
    inputs = [
        draw.tensor(FLOAT, *shape),
        *lstm_weights(draw, form, "")[0],
        *lstm_weights(draw, form, "peepholes")[0],
    ]
    inputs += [
        *(state((BATCH, UNITS)) for _ in range(4)),
        None if second == "none" else draw.tensor(FLOAT, *shape),
    ]
    inputs += [weights(draw, form, UNITS, DEPTH) if second == "weighted" else None for _ in range(8)]
    settings = options(
        "BidirectionalSequenceLSTM", fusedActivationFunction=TANH, mergeOutputs=merges, timeMajor=merges
    )
    return Op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [result() for _ in range(1 if merges else 2)], settings)


def rnn_inputs(draw, form):
    return [
        weights(draw, form, UNITS, DEPTH),
        weights(draw, form, UNITS, UNITS),
        weights(draw, FLOAT, UNITS),
        state((BATCH, UNITS)),
    ]


@cases(form=[FLOAT, "dynamic"])
def rnn_step(draw, form):
    inputs = [draw.tensor(FLOAT, BATCH, DEPTH), *rnn_inputs(draw, form)]
    return twice(Op("RNN", inputs, [result()], options("RNN", fusedActivationFunction=1)), [result()])


@cases(form=[FLOAT, "dynamic"])
def rnn(draw, form):
    inputs = [draw.tensor(FLOAT, BATCH, STEPS, DEPTH), *rnn_inputs(draw, form)]
    return twice(
        Op(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            inputs,
            [result()],
            options("SequenceRNN", fusedActivationFunction=TANH),
        ),
        [result()],
    )


@cases(form=[FLOAT], merges=[False, True])
def bidirectional_rnn(draw, form, merges):
    second = [
        draw.tensor(FLOAT, STEPS, BATCH, DEPTH),
        weights(draw, form, UNITS, DEPTH),
        weights(draw, form, UNITS, DEPTH),
    ]
    inputs = [
        draw.tensor(FLOAT, STEPS, BATCH, DEPTH),
        *rnn_inputs(draw, form),
        *rnn_inputs(draw, form),
        *(second if merges else [None] * 3),
    ]
    settings = options(
        "BidirectionalSequenceRNN", fusedActivationFunction=TANH, mergeOutputs=merges, timeMajor=True
    )
    return Op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [result() for _ in range(1 if merges else 2)], settings)


@cases(form=[FLOAT, "dynamic"], rank=[1, 2])
def svdf(draw, form, rank):
    filters, memory = UNITS * rank, 4
    inputs = [
        draw.tensor(FLOAT, BATCH, DEPTH),
        weights(draw, form, filters, DEPTH),
        weights(draw, form, filters, memory),
    ]
    inputs += [weights(draw, FLOAT, UNITS), state((BATCH, filters * memory))]
    return twice(
        Op("SVDF", inputs, [result()], options("SVDF", rank=rank, fusedActivationFunction=1)), [result()]
    )


def function_of_one(op):
    x = Tensor(FLOAT, (3,))
    return Graph([Op(op, [x], [Tensor(FLOAT, (3,))])], [x])


@cases(condition=[False, True])
def branch(draw, condition):
    op = Op(
        "IF",
        [fed([condition]), draw.tensor(FLOAT, 3)],
        [result()],
        options("If", thenSubgraphIndex=1, elseSubgraphIndex=2),
    )
    return [Graph([op]), function_of_one("NEG"), function_of_one("EXP")]


@cases()
def composite(draw):
    settings = options(
        "StableHLOComposite", name="test.sine", decompositionSubgraphIndex=1, compositeAttributes=[0]
    )
    return [
        Graph([Op("STABLEHLO_COMPOSITE", [draw.tensor(FLOAT, 3)], [Tensor(FLOAT, (3,))], settings)]),
        function_of_one("SIN"),
    ]


@cases(steps=[0, 3])
def growing_loop(draw, steps):
    def arguments():
        return [Tensor("int32"), Tensor(FLOAT, (2,))]

    before, now, after = arguments(), arguments(), arguments()
    condition = Graph([Op("GREATER", [before[0], ints(0)], [result("bool")])], before)
    double = Op("CONCATENATION", [now[1], now[1]], [after[1]], options("Concatenation"))
    body = Graph([Op("SUB", [now[0], ints(1)], [after[0]], options("Sub")), double], now, after)
    loop = Op(
        "WHILE",
        [fed(np.int32(steps)), draw.tensor(FLOAT, 2)],
        arguments(),
        options("While", condSubgraphIndex=1, bodySubgraphIndex=2),
    )
    return [Graph([loop]), condition, body]


@cases(skip=[0, 1, 2])
def list_in_a_loop(draw, skip):
    """With a skip of 1, as the converter writes an item. The others only look like that."""

    def arguments():
        return [Tensor("int32"), Tensor(FLOAT, (6, 2))]

    def vector(first, rest):
        single, both = result("int32"), result("int32")
        ops.append(Op("RESHAPE", [first, ints([1])], [single]))
        ops.append(Op("CONCATENATION", [single, ints([rest])], [both], options("Concatenation")))
        return both

    before, now, after = arguments(), arguments(), arguments()
    resume, head, tail, row = result("int32"), result(), result(), Tensor(FLOAT, (1, 2))
    ops = [
        Op("ADD", [now[0], ints(step)], [total], options("Add"))
        for step, total in [(1, after[0]), (skip, resume)]
    ]
    size, start = vector(now[0], -1), vector(resume, 0)
    ops += [
        Op("SLICE", [now[1], ints(0, 0), size], [head]),
        Op("SLICE", [now[1], start, ints(-1, -1)], [tail]),
    ]
    ops.append(Op("SUM", [now[1], ints([0])], [row], options("Reducer", keepDims=True)))
    ops.append(Op("CONCATENATION", [head, row, tail], [after[1]], options("Concatenation")))
    condition = Graph([Op("LESS", [before[0], ints(3)], [result("bool")])], before)
    settings = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    loop = Op("WHILE", [fed(np.int32(0)), draw.tensor(FLOAT, 6, 2)], arguments(), settings)
    return [Graph([loop]), condition, Graph(ops, now, after)]


def variable():
    handle = Tensor("resource")
    return handle, Op("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName="total"))


CALL_ONCE = Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))


@cases(ALL_KERNELS, assigns=[False, True])
def running_total(draw, assigns):
    (first, declare_first), (handle, declare) = variable(), variable()
    initializer = Graph([declare_first, Op("ASSIGN_VARIABLE", [first, stored(np.float32([10, 20]))], [])])
    before, total, after = (Tensor(FLOAT, (2,)) for _ in range(3))
    ops = [
        CALL_ONCE,
        declare,
        Op("READ_VARIABLE", [handle], [before]),
        Op("ADD", [before, draw.tensor(FLOAT, 2)], [total], options("Add")),
    ]
    ops += [Op("ASSIGN_VARIABLE", [handle, total], [])] * assigns + [Op("READ_VARIABLE", [handle], [after])]
    return [Graph(ops, outputs=[before, total, after]), initializer]


@cases(ALL_KERNELS)
def lookup_table(draw):
    def table():
        handle = Tensor("resource", (1,))
        return handle, Op(
            "HASHTABLE", [], [handle], options("Hashtable", tableId=3, keyDtype=5, valueDtype=4)
        )

    (first, declare_first), (handle, declare) = table(), table()
    entries = [stored(np.array([b"a", b"bc"], object)), stored(np.int64([5, 6]))]
    found, size = result("int64"), result("int64")
    find = Op(
        "HASHTABLE_FIND",
        [handle, fed(np.array([b"bc", b"x", b"a"], object)), stored(np.int64([-1]))],
        [found],
    )
    main = Graph([CALL_ONCE, declare, find, Op("HASHTABLE_SIZE", [handle], [size])], outputs=[found, size])
    return [main, Graph([declare_first, Op("HASHTABLE_IMPORT", [first, *entries], [])])]


@cases()
def fourier(draw):
    return Op("RFFT2D", [draw.tensor(FLOAT, 2, 3, 10), ints(4, 8)], [result("complex64")])


@cases(ALL_KERNELS)
def speech_features(draw):
    spectrogram, features = result(), result()
    framing = bytes(flexbuffers.Dumps({"window_size": 128, "stride": 64, "magnitude_squared": True}))
    bands = {
        "upper_frequency_limit": 4000,
        "lower_frequency_limit": 20,
        "filterbank_channel_count": 12,
        "dct_coefficient_count": 7,
    }
    ops = [
        Op("AudioSpectrogram", [draw.tensor(FLOAT, 400, 1)], [spectrogram], framing),
        Op("Mfcc", [spectrogram, ints([8000])], [features], bytes(flexbuffers.Dumps(bands))),
    ]
    return Graph(ops, outputs=[spectrogram, features])


@cases(sigma=[None, 0.0, 0.4], limit=[5, 60])
def suppression(draw, sigma, limit):
    corners = draw.reals(40, 2, low=0, high=1)
    boxes = np.concatenate([corners, corners + draw.reals(40, 2, low=0.3, high=0.6)], 1)
    boxes[:2] = [[5, 5, 6, 7], [5, 5, 6, 6]]  # These overlap by exactly the threshold.
    scores = np.append(np.float32([0.99, 0.98]), draw.reals(38, low=0, high=0.9))
    inputs = [
        fed(boxes),
        fed(scores),
        ints(limit),
        stored(np.float32(1 if sigma else 0.5)),
        stored(np.float32(0.2)),
    ]
    if sigma is None:
        return Op("NON_MAX_SUPPRESSION_V4", inputs, [result("int32"), result("int32")])
    return Op(
        "NON_MAX_SUPPRESSION_V5",
        [*inputs, stored(np.float32(sigma))],
        [result("int32"), result(), result("int32")],
    )


@cases(dtype=[FLOAT, "uint8"], regular=[False, True], background=[0, 1], per_anchor=[1, 2])
def detection(draw, dtype, regular, background, per_anchor):
    anchors = np.concatenate([draw.reals(200, 2, low=0, high=1), draw.reals(200, 2, low=0.2, high=0.5)], 1)
    scores = draw.integers(1, 200, 3 + background, dtype="uint8")
    inputs = [
        draw.tensor(dtype, 1, 200, 4),
        fed(scores / np.float32(256)) if dtype == FLOAT else fed(scores, 1 / 256),
        stored(anchors),
    ]
    if dtype != FLOAT:
        inputs[2] = stored((anchors * 255).astype(np.uint8), 1 / 255)
    settings = {
        "max_detections": 12,
        "max_classes_per_detection": 1 if regular else per_anchor,
        "detections_per_class": 4 * per_anchor,
    }
    settings |= {
        "use_regular_nms": regular,
        "nms_score_threshold": 0.5,
        "nms_iou_threshold": 0.3,
        "num_classes": 3,
    }
    settings |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    return Op(
        "TFLite_Detection_PostProcess",
        inputs,
        [result() for _ in range(4)],
        bytes(flexbuffers.Dumps(settings)),
    )

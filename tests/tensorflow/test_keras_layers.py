"""Every layer in docs/keras.md, in the files that Keras 2 and Keras 3 write."""

import keras
import numpy as np
import pytest
import tf_keras
from keras_files import assert_agrees, assert_branches_agree, both, floats, padded

ranks = pytest.mark.parametrize("rank", [1, 2, 3])


def images(rank, channels=4):
    return floats(2, *(7, 6, 5)[:rank], channels)


def pixels():
    return np.random.default_rng(0).integers(0, 256, (2, 7, 6, 3), np.uint8)


def of_rank(k, name, rank):
    return getattr(k.layers, name.format(f"{rank}D"))


def vectors(rank, *values):
    return values[:rank]


@both
def test_every_activation(k):
    skipped = {"get", "serialize", "deserialize", "threshold"}
    names = [name for name in dir(k.activations) if name[0] != "_" and name not in skipped]
    assert len(names) > 12
    assert_branches_agree(k, [k.layers.Activation(name, name=name) for name in names], 3 * floats(3, 5, 6))


@both
def test_activation_layers(k):
    layers = k.layers
    branches = [
        layers.ReLU(),
        layers.ReLU(6.0),
        layers.ReLU(1.0, 0.1, 0.5),
        layers.ReLU(negative_slope=0.3),
        layers.LeakyReLU(),
        layers.LeakyReLU(0.05),
        layers.ELU(),
        layers.ELU(0.4),
        layers.PReLU(),
        layers.PReLU(shared_axes=[1]),
        layers.Softmax(),
        layers.Softmax(axis=1),
        layers.Softmax(axis=[1, 2]),
        layers.Dense(3, activation=layers.LeakyReLU(0.1)),
    ]
    branches += [layers.ThresholdedReLU(0.5)] if k is tf_keras else []
    assert_branches_agree(k, branches, 3 * floats(3, 5, 6))


@both
def test_dense_layers(k):
    layers = k.layers
    branches = [
        layers.Dense(4, activation="tanh"),
        layers.Dense(1, use_bias=False),
        layers.EinsumDense("abc,cde->abde", (5, 2, 3), bias_axes="de", activation="relu"),
        layers.EinsumDense("abc,bd->adc", (3, 6), bias_axes="d"),
        layers.EinsumDense("...x,xy->...y", 3),
        layers.Identity(),
    ]
    if k is keras:
        branches += [layers.TernaryDense(3), layers.TernaryDense(3, threshold=0.2)]
    assert_branches_agree(k, branches, floats(3, 5, 6))


@both
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_layers_that_act_only_in_training(k, dtype):
    layers = k.layers
    arguments = {
        "RandomCrop": (5, 4),
        "RandAugment": (),
        "RandomFlip": (),
        "RandomHue": (0.2, (0, 255)),
        "RandomPosterization": (4,),
        "RandomTranslation": (0.2, 0.2),
        "RandomColorJitter": (),
        "RandomShear": (),
    }
    names = [name for name in dir(layers) if name.startswith("Rand")]
    branches = [getattr(layers, name)(*arguments.get(name, (0.2,))) for name in names]
    if k is keras:
        branches += [layers.AugMix(), layers.CutMix(), layers.MixUp(), layers.Mosaic(), layers.Solarization()]
    if dtype is np.uint8:
        return assert_branches_agree(k, branches, pixels(), forms=["keras"])
    branches += [getattr(layers, name)(0.5) for name in ("Dropout", "AlphaDropout", "GaussianDropout")]
    branches += [layers.GaussianNoise(0.5), layers.SpatialDropout2D(0.5), layers.ActivityRegularization(0.1)]
    assert_branches_agree(k, branches, images(2, 3), forms=["keras"])
    assert_branches_agree(k, [layers.SpatialDropout1D(0.5)], images(1))
    assert_branches_agree(k, [layers.SpatialDropout3D(0.5)], images(3))


@both
@ranks
def test_convolutions(k, rank):
    conv, transposed = of_rank(k, "Conv{}", rank), of_rank(k, "Conv{}Transpose", rank)
    branches = [
        conv(3, 3, activation="relu"),
        conv(3, vectors(rank, 2, 3, 1), strides=2, padding="same", use_bias=False),
        conv(3, 2, dilation_rate=2, padding="same"),
        transposed(3, 3, strides=2),
        transposed(3, 2, strides=3),
        transposed(2, 4, strides=2, padding="same", activation="elu"),
        transposed(2, 3, strides=2, padding="same", output_padding=vectors(rank, 1, 0, 1)),
        transposed(2, 3, strides=2, output_padding=1),
    ]
    if rank < 3:
        depthwise, separable = of_rank(k, "DepthwiseConv{}", rank), of_rank(k, "SeparableConv{}", rank)
        branches += [
            conv(6, 3, groups=2),
            depthwise(3, padding="same"),
            depthwise(2, strides=2, depth_multiplier=2, use_bias=False),
            separable(5, 3, padding="same", depth_multiplier=2, activation="relu"),
            separable(5, 2, dilation_rate=2),
        ]
    if rank == 1:
        branches += [conv(3, 3, padding="causal", dilation_rate=2)]
    assert_branches_agree(k, branches, images(rank), sizes_known=rank == 2)


def test_locally_connected():
    assert_branches_agree(tf_keras, [tf_keras.layers.LocallyConnected1D(3, 2, strides=2)], images(1))
    assert_branches_agree(tf_keras, [tf_keras.layers.LocallyConnected2D(3, (2, 3), (2, 1))], images(2))


def test_channels_first():
    layers, first = keras.layers, {"data_format": "channels_first"}
    branches = [
        layers.Conv2D(3, 3, activation="softmax", **first),
        layers.MaxPooling2D(**first),
        layers.GlobalAveragePooling2D(keepdims=True, **first),
        layers.BatchNormalization(axis=1),
        layers.Flatten(**first),
        layers.ZeroPadding2D(((1, 0), (2, 3)), **first),
        layers.Cropping2D(1, **first),
        layers.UpSampling2D(**first),
        layers.Resizing(4, 9, **first),
    ]
    assert_branches_agree(keras, branches, images(2))


@both
@ranks
def test_pooling_padding_cropping_and_repeating(k, rank):
    branches = []
    for kind in ("Max", "Average"):
        pool, whole = of_rank(k, kind + "Pooling{}", rank), of_rank(k, "Global" + kind + "Pooling{}", rank)
        branches += [pool(2), pool(3, 2, "same"), pool(2, 1, "same"), whole(), whole(keepdims=True)]
        if k is keras:
            branches += [of_rank(k, "Adaptive" + kind + "Pooling{}", rank)(vectors(rank, 3, 4, 2))]
    uneven = (1, 2) if rank == 1 else vectors(rank, (1, 2), (0, 1), (2, 0))
    for name in ("ZeroPadding{}", "Cropping{}"):
        branches += [of_rank(k, name, rank)(1), of_rank(k, name, rank)(uneven)]
    branches += [of_rank(k, "UpSampling{}", rank)(3 if rank == 1 else vectors(rank, 3, 2, 1))]
    assert_branches_agree(k, branches, images(rank))


@both
def test_reshaping(k):
    layers = k.layers

    def branches(x):
        flat = layers.Flatten()(x)
        return [flat, layers.RepeatVector(3)(flat), layers.Reshape((-1, 8))(x), layers.Permute((3, 1, 2))(x)]

    assert_branches_agree(k, branches, images(2))


@both
def test_normalization(k):
    layers = k.layers
    branches = [
        layers.BatchNormalization(),
        layers.BatchNormalization(axis=2, center=False, epsilon=0.1),
        layers.BatchNormalization(scale=False, trainable=False),
        layers.LayerNormalization(),
        layers.LayerNormalization(axis=[1, 3], center=False),
        layers.LayerNormalization(axis=1, scale=False),
        layers.GroupNormalization(2),
        layers.GroupNormalization(-1, scale=False),
        layers.GroupNormalization(3, axis=2),
        layers.UnitNormalization(),
        layers.UnitNormalization([1, 2]),
        layers.Normalization(),
        layers.Normalization(axis=None),
        layers.Normalization(axis=(1, 3), invert=True),
        layers.Normalization(mean=[1.0, 2, 3, 4], variance=[1.0, 4, 0.5, 2]),
        layers.Normalization(axis=None, mean=0.5, variance=2.0),
    ]
    if k is keras:
        branches += [layers.RMSNormalization(), layers.LayerNormalization(rms_scaling=True)]
        branches += [layers.SpectralNormalization(layers.Conv2D(3, 2))]
    else:
        branches += [layers.BatchNormalization(axis=[1, 3]), layers.BatchNormalization(renorm=True)]
    assert_branches_agree(k, branches, images(2))


def test_batch_statistics_where_the_model_insists():
    assert_branches_agree(
        tf_keras, lambda x: tf_keras.layers.BatchNormalization()(x, training=True), images(2)
    )


@both
def test_merges(k):
    layers = k.layers

    def branches(a, b, row):
        kinds = (layers.Add, layers.Average, layers.Multiply, layers.Maximum, layers.Minimum)
        return [
            [kind()([a, b, row]) for kind in kinds],
            layers.Subtract()([a, b]),
            [layers.Concatenate(axis)([a, b, a]) for axis in (-1, 1)],
            [layers.Dot(axes, normalize)([a, b]) for axes in (1, 2, (2, -1)) for normalize in (False, True)],
            layers.Dot((2, 1))([a, row]),
            layers.Dot(1)([row, row]),
        ]

    assert_branches_agree(k, branches, floats(2, 5, 3), floats(2, 5, 3, seed=1), floats(2, 3, seed=2))


@both
def test_recurrent_layers(k):
    layers = k.layers

    def branches(x, state):
        cells = [layers.LSTMCell(4), layers.GRUCell(3), layers.SimpleRNNCell(2), layers.LSTMCell(2)]
        return [
            layers.SimpleRNN(3, return_sequences=True)(x),
            layers.LSTM(3, return_state=True, go_backwards=True)(x, initial_state=[state, state]),
            layers.LSTM(4, activation="relu", recurrent_activation="hard_sigmoid", use_bias=False)(x),
            layers.GRU(3, return_sequences=True, go_backwards=True)(x, initial_state=state),
            layers.GRU(2, reset_after=False, return_state=True)(x),
            layers.GRU(2, use_bias=False)(x),
            layers.RNN(layers.GRUCell(2))(x),
            layers.RNN(cells, return_sequences=True)(x),
        ]

    assert_branches_agree(k, branches, floats(2, 5, 3), floats(2, 3, seed=1), sizes_known=False)


@both
def test_bidirectional(k):
    layers = k.layers

    def branches(x, state):
        modes = ("concat", "sum", "ave", "mul", None)
        other = layers.LSTM(2, go_backwards=True, activation="relu")
        return [
            [layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True), mode)(x) for mode in modes],
            layers.Bidirectional(layers.GRU(3, return_state=True))(x, initial_state=[state, state]),
            layers.Bidirectional(layers.LSTM(3), backward_layer=other)(x),
        ]

    assert_branches_agree(k, branches, floats(2, 5, 3), floats(2, 3, seed=1))


def test_time_major():
    layer = tf_keras.layers.LSTM(2, time_major=True, return_sequences=True, return_state=True)
    assert_branches_agree(tf_keras, [layer], floats(4, 5, 3))


@both
@ranks
def test_convolutional_lstm(k, rank):
    layer = of_rank(k, "ConvLSTM{}", rank)
    branches = [layer(2, 2, padding="same", return_sequences=True), layer(2, 3, strides=2, return_state=True)]
    branches += [layer(2, 2, dilation_rate=2, go_backwards=True)] if rank == 2 else []
    assert_branches_agree(k, branches, floats(2, 3, *(6, 5, 4)[:rank], 2))


@both
def test_masks(k):
    layers = k.layers

    def branches(given):
        x, other = layers.Masking()(given), layers.Masking(1.0)(given)
        passed = layers.BatchNormalization()(layers.Dropout(0.5)(layers.Dense(3, activation="tanh")(x)))
        sequence = layers.SimpleRNN(3, return_sequences=True)(x)
        merges = (layers.Add, layers.Multiply, layers.Maximum, layers.Average, layers.Concatenate)
        carriers = [kind()([passed, y]) for kind in merges for y in (given, other)]
        carriers += [passed, sequence, layers.TimeDistributed(layers.Dense(2))(x), layers.Conv1D(2, 1)(x)]
        carriers += [layers.Bidirectional(layers.GRU(2, return_sequences=True))(x), layers.Rescaling(2.0)(x)]
        carriers += [k.Sequential([layers.Dense(2), layers.LayerNormalization()])(x)]
        return [
            [[y, layers.GlobalAveragePooling1D()(y)] for y in carriers],
            layers.LSTM(2, return_state=True)(x),
            layers.LSTM(2, return_sequences=True, zero_output_for_mask=True, go_backwards=True)(x),
            layers.Bidirectional(layers.SimpleRNN(2))(x),
        ]

    assert_branches_agree(k, branches, padded(5, 3))


@both
def test_masks_beside_initial_states(k):
    layers = k.layers

    def branches(given, state, counts):
        x = layers.Masking()(given)
        sequences = [
            layers.LSTM(3, return_sequences=True)(x, initial_state=[state, state]),
            layers.Bidirectional(layers.GRU(3, return_sequences=True))(x, initial_state=[state, state]),
            layers.GRU(3, return_sequences=True)(x, initial_state=state, mask=counts),
        ]
        return [[y, layers.GlobalAveragePooling1D()(y)] for y in sequences]

    assert_branches_agree(k, branches, padded(5, 3), floats(3, 3), floats(3, 5) > -0.5)


@both
def test_a_lambda_keeps_the_mask_of_what_it_leaves_untouched(k):
    layers = k.layers

    def branches(given):
        x = layers.Masking()(given)
        results = [layers.Lambda(function)(x) for function in (lambda t: t, lambda t: t * 1.0)]
        results += [layers.Lambda(lambda pair: pair[1])([given, x])]
        return [layers.GlobalAveragePooling1D()(y) for y in results]

    assert_branches_agree(k, branches, padded(5, 3))


@both
def test_embeddings(k):
    layers = k.layers

    def branches(ids, reals):
        masked = layers.Embedding(6, 3, mask_zero=True)(ids)
        results = [masked, layers.SimpleRNN(2)(masked), layers.Embedding(6, 2)(reals)]
        for tied in (True, False) if k is keras else ():
            table = layers.ReversibleEmbedding(6, 3, tie_weights=tied, logit_soft_cap=2.0)
            results += [table(table(ids), reverse=True)]
        return results

    ids = np.array([[1, 5, 0, 0], [0, 2, 3, 4]], np.int32)
    assert_branches_agree(k, branches, ids, ids.astype(np.float32))


@both
@pytest.mark.parametrize("masked", [False, True])
def test_attention(k, masked):
    layers = k.layers

    def branches(query, value, allowed):
        def fresh(x):  # MultiHeadAttention uses its inputs' masks up.
            return layers.Masking()(x) if masked else x

        heads = layers.MultiHeadAttention
        results = [
            layers.Attention()([fresh(query), fresh(value)]),
            layers.Attention(use_scale=True)([fresh(query), fresh(query)], use_causal_mask=True),
            layers.Attention(True, score_mode="concat")(
                [fresh(query), fresh(value), fresh(value)], return_attention_scores=True
            ),
            layers.AdditiveAttention()([fresh(query), fresh(value)]),
            heads(2, 3)(fresh(query), fresh(value)),
            heads(2, 3, 4, dropout=0.1, use_bias=False, output_shape=5)(
                fresh(query), fresh(value), fresh(value)
            ),
            heads(2, 3)(
                query=fresh(query), value=fresh(query), use_causal_mask=True, return_attention_scores=True
            ),
            heads(1, 2)(fresh(query), fresh(value), attention_mask=allowed),
        ]
        if k is keras:
            results += [layers.GroupQueryAttention(3, 4, 2)(fresh(query), fresh(value))]
            results += [heads(2, 3, use_gate=True, sliding_window=2)(fresh(query), fresh(query))]
        x = fresh(query)
        residual = layers.Add()([x, heads(2, 3)(x, x)])
        return [results, [layers.GlobalAveragePooling1D()(y) for y in (results[4], residual)]]

    assert_branches_agree(k, branches, padded(5, 4), padded(6, 4), floats(3, 5, 6) > -0.5)


@both
def test_attention_over_several_axes(k):
    def branches(x):
        heads = k.layers.MultiHeadAttention
        return [heads(2, 3, attention_axes=axes)(x, x, return_attention_scores=True) for axes in (None, (2,))]

    assert_branches_agree(k, branches, floats(2, 3, 4, 5))


@both
def test_time_distributed(k):
    layers = k.layers
    inner = k.Sequential(
        [k.Input((6, 5, 2)), layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Flatten()]
    )
    branches = [layers.TimeDistributed(layer) for layer in (inner, layers.MaxPooling2D(), layers.Dense(2))]
    assert_branches_agree(k, branches, floats(2, 3, 6, 5, 2))


@both
def test_pictures(k):
    layers = k.layers
    methods = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")
    methods += ("area", "gaussian", "mitchellcubic") if k is tf_keras else ()
    branches = [layers.Resizing(9, 4, method) for method in methods]
    branches += [layers.UpSampling2D((2, 3), interpolation=method) for method in methods]
    branches += [
        layers.Resizing(3, 5, crop_to_aspect_ratio=True),
        layers.CenterCrop(4, 3),
        layers.CenterCrop(9, 5),
    ]
    branches += [layers.Rescaling(1 / 127.5, -1), layers.Rescaling([1.0, 2.0, 3.0])]
    if k is keras:
        branches += [layers.Resizing(3, 3, antialias=True), layers.AutoContrast((-1, 1))]
        branches += [layers.Pipeline([layers.Rescaling(2.0), layers.CenterCrop(2, 2), layers.RandomFlip()])]
    assert_branches_agree(k, branches, images(2, 3))


@both
def test_pictures_of_integers(k):
    layers = k.layers

    def branches(x):
        methods = ("nearest", "bilinear", "bicubic")
        results = [layers.Resizing(14, 3, method)(x) for method in methods]
        results += [layers.UpSampling2D(interpolation=method)(x) for method in methods]
        results += [layers.CenterCrop(4, 3)(x), layers.CenterCrop(9, 5)(x)]
        return results + ([keras.ops.image.resize(x, (14, 3))] if k is keras else [])

    assert_branches_agree(k, branches, pixels())


@both
def test_categories(k):
    layers = k.layers

    def branches(ids, one, reals):
        return [
            [layers.CategoryEncoding(8, mode)(ids) for mode in ("multi_hot", "count")],
            layers.CategoryEncoding(8, "one_hot")(one),
            [layers.Discretization([-0.5, 0.0, 1.0], output_mode=mode)(reals) for mode in ("int", "count")],
            [layers.Hashing(5)(ids), layers.Hashing(5, mask_value=0, salt=7)(ids)],
            [layers.HashedCrossing(11, mode)((one, one * 3)) for mode in ("int", "one_hot")],
            layers.IntegerLookup(vocabulary=[7, 1, 3], num_oov_indices=2, mask_token=0)(ids),
            layers.IntegerLookup(vocabulary=[7, 1, 3], output_mode="multi_hot", mask_token=0)(ids),
            layers.IntegerLookup(vocabulary=[7, 1, 3], invert=True)(ids),
        ]

    ids = np.array([[1, 5, 0, 0], [7, 2, 3, 3]], np.int64)
    assert_branches_agree(k, branches, ids, ids[:, :1], floats(2, 4).round(0))


@both
def test_words(k):
    layers = k.layers
    texts = np.array([["The cat, the HAT!"], ["a dog's  hat"], [""], ["cat"]], object)

    def adapted(layer):
        layer.adapt(["the cat sat", "the dog", "a hat", "cat"])
        return layer

    branches = [
        layers.StringLookup(vocabulary=["cat", "dog"], num_oov_indices=3, mask_token=""),
        adapted(layers.StringLookup(output_mode="one_hot")),
        layers.Hashing(7),
        adapted(layers.TextVectorization()),
        adapted(layers.TextVectorization(output_sequence_length=3, standardize="lower")),
        adapted(layers.TextVectorization(ngrams=2, output_mode="tf_idf")),
        adapted(layers.TextVectorization(20, output_mode="multi_hot", pad_to_max_tokens=True)),
        layers.TextVectorization(split="character", vocabulary=["a", "t", " "], standardize=None),
    ]
    assert_branches_agree(k, branches, texts, forms=["keras"])


@both
def test_nested_and_shared_layers(k):
    layers = k.layers
    shared = layers.Dense(4, activation="tanh")
    a, b = k.Input((4,)), k.Input((4,))
    normalized = layers.BatchNormalization()(layers.Dense(4, trainable=False)(a))
    inner = shared if k is keras else layers.Dense(4)  # Keras 2 garbles one that two models share.
    pair = k.Model([a, b], [inner(normalized), layers.BatchNormalization()(inner(b))])
    with_shape = k.Sequential([k.Input((4,)), layers.BatchNormalization(), layers.Dense(4)])
    without = k.Sequential([layers.Dense(4), with_shape])
    frozen = k.Sequential([k.Input((4,)), layers.BatchNormalization(), layers.Dense(4)])
    frozen.trainable = False

    def branches(x):
        first, second = pair([shared(x), x])
        return [pair([second, shared(first)]), without(without(x)), frozen(frozen(first))]

    assert_branches_agree(k, branches, floats(3, 4))


@both
def test_inputs_and_outputs_in_dictionaries(k):
    inputs = {"b": k.Input((2,), name="b"), "a": k.Input((3,), name="a")}
    inner = k.Model(inputs, {"y": k.layers.Dense(2)(inputs["a"]), "x": k.layers.Dense(1)(inputs["b"])})
    assert_branches_agree(k, lambda a, b: inner({"b": b, "a": a}), floats(2, 3), floats(2, 2))


@both
def test_sequential_models(k):
    model = k.Sequential([k.layers.Dense(3, name="first"), k.layers.BatchNormalization(), k.layers.Dense(2)])
    model.build((32, 4))  # As `fit` does. Other batches must work too.
    assert_agrees(model, floats(3, 4), forms=["h5", "keras", "json"])


@both
def test_precisions(k):
    wide = [k.layers.Dense(3, dtype="float64"), k.layers.Dense(3)]
    assert_branches_agree(k, wide, floats(2, 4).astype(np.float64))
    assert_branches_agree(k, [k.layers.Dense(3, dtype="mixed_float16")], floats(2, 4), tolerance=2e-3)


def test_mel_spectrograms():
    layer = keras.layers.MelSpectrogram
    branches = [
        layer(64, 20, num_mel_bins=8),
        layer(64, 32, 41, "hamming", num_mel_bins=5, mag_exp=1.0, power_to_db=False),
    ]
    assert_branches_agree(keras, branches, floats(2, 300))


@both
def test_the_applications_own_layers(k):
    own = k.src.applications

    def branches(x):
        scaled = own.convnext.StochasticDepth(0.5)(own.convnext.LayerScale(0.1, 3)(x))
        summed = own.inception_resnet_v2.CustomScaleLayer(0.2)([x, scaled])
        return [summed, k.applications.vgg16.preprocess_input(x), k.applications.densenet.preprocess_input(x)]

    assert_branches_agree(k, branches, images(2, 3), forms=["h5"] if k is tf_keras else ["h5", "keras"])

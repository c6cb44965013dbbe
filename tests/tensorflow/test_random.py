"""Random ops: TensorFlow's own numbers where they are seeded, and otherwise the right distributions."""

import numpy as np
import tensorflow as tf
from differential import Twin, agrees, refuses
from serving import assert_serves
from tensorflow import raw_ops as raw

DISTRIBUTIONS = ["RandomUniform", "RandomNormal", "TruncatedNormal"]


@agrees
def test_seeded_ops_on_their_first_call(d):
    seeds = {"seed": d.integer(1, 2**40), "seed2": d.integer(0, 99)}
    shape, dtype = (
        d.input(d.shape(3, low=0), tf.int32, [0]),
        d.cycle(tf.float32, tf.float64, tf.float16),
    )
    for op in (raw.RandomUniform, raw.RandomStandardNormal, raw.TruncatedNormal):
        yield op(shape=shape, dtype=dtype, **seeds)
    low = d.input(-5, d.cycle(tf.int32, tf.int64))
    yield raw.RandomUniformInt(shape=shape, minval=low, maxval=low.dtype.max, **seeds)
    yield raw.RandomShuffle(value=d.any([d.integer(0, 9), *d.shape(d.integer(0, 1))]), **seeds)
    yield raw.Multinomial(logits=d.floats([3, 7]), num_samples=9, **seeds)


def test_each_call_of_a_function_has_its_own_stream(tmp_path):
    draw = tf.function(lambda: tf.random.uniform([3], seed=1))
    outer = tf.function(lambda: draw())
    branch = tf.function(lambda x: tf.cond(x[0] > 0, draw, lambda: tf.zeros(3)))

    def serve(x):
        return {"y": tf.stack([draw(), draw(), outer(), outer(), branch(x), branch(x)])}

    assert_serves(tmp_path, tf.Module(), serve, np.ones(1))


@agrees
def test_stateless_ops(d):
    shape, dtype = (
        d.input(d.shape(2), tf.int64, [0]),
        d.cycle(tf.float32, tf.float64, tf.float16),
    )
    seed = d.integers([2], d.cycle(tf.int32, tf.int64), -999, 999)
    key, counter = raw.StatelessRandomGetKeyCounter(seed=seed)
    yield (
        key,
        counter,
        raw.StatelessRandomGetKeyCounterAlg(seed=seed),
        raw.StatelessRandomGetAlg(),
    )
    if d.round == 0:
        key, counter = tf.zeros_like(key), tf.zeros_like(counter)
    state = {"key": key, "counter": counter, "alg": d.cycle(1, 3)}
    for version, source in [("", {"seed": seed}), ("V2", state)]:
        for name in DISTRIBUTIONS:
            yield getattr(raw, f"Stateless{name}{version}")(shape=shape, dtype=dtype, **source)
        yield getattr(raw, "StatelessRandomUniformInt" + version)(shape=shape, minval=3, maxval=11, **source)
        whole = d.cycle(tf.uint64, tf.int32, tf.uint32, tf.int64)
        yield getattr(raw, "StatelessRandomUniformFullInt" + version)(shape=shape, dtype=whole, **source)
    yield raw.StatelessShuffle(value=d.floats([8, 2]), **state)
    logits = d.input([[0, -np.inf, 1, np.nan], [900, 901, -900, 899]], tf.float32)
    yield raw.StatelessMultinomial(logits=logits, num_samples=20, seed=seed, output_dtype=tf.int32)


@agrees(rounds=1)
def test_generator_in_a_variable(d):
    state = raw.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="state")
    given = {"resource": state, "algorithm": tf.constant(1, tf.int64), "shape": [2, 3]}
    last = raw.AssignVariableOp(
        resource=state, value=d.input([-1000, 5, 77])
    )  # The counter's low half carries.
    for op in [
        lambda: raw.StatefulUniform(**given),
        lambda: raw.StatefulStandardNormalV2(**given),
        lambda: raw.StatefulTruncatedNormal(**given),
        lambda: raw.StatefulUniformFullInt(**given),
        lambda: raw.StatefulUniformInt(**given, minval=3, maxval=99),
        lambda: raw.RngReadAndSkip(resource=state, alg=1, delta=tf.constant(9, tf.uint64)),
        lambda: raw.ReadVariableOp(resource=state, dtype=tf.int64),
    ]:
        with tf.control_dependencies([last]):
            last = op()
        yield last


@agrees(rounds=12)
def test_fractional_pools(d):
    x = d.any([2, *d.shape(2, 5, 14), 2], d.cycle(tf.float32, tf.float32, tf.float64))
    attributes = {
        "pseudo_random": d.flag(),
        "overlapping": d.flag(),
        "deterministic": True,
        "seed": 3,
        "seed2": d.round,
    }
    ratios = [1, *d.rng.uniform(1, 3, 2), 1]
    return [
        op(value=x, pooling_ratio=ratios, **attributes)
        for op in (raw.FractionalMaxPool, raw.FractionalAvgPool)
    ]


@agrees(rounds=1, rtol=0.1, atol=0)
def test_moments(d):
    """Each estimate is at least seven of its standard errors inside the tolerance."""
    count, seed, rates = 100_000, d.integers([2]), np.array([0.5, 3, 40], np.float32)
    each = d.input(rates)
    for samples, mean, variance in [
        (raw.RandomUniform(shape=[count], dtype=tf.float32), 1 / 2, 1 / 12),
        (raw.RandomStandardNormal(shape=[count], dtype=tf.float32) + 1, 1, 1),
        (raw.NonDeterministicInts(shape=[count]) % 2, 1 / 2, 1 / 4),
        (raw.RandomGamma(shape=[count], alpha=each), rates, rates),
        (raw.RandomPoissonV2(shape=[count], rate=each), rates, rates),
        (raw.StatelessRandomGammaV2(shape=[count, 3], seed=seed, alpha=each), rates, rates),
        (tf.random.stateless_gamma([count, 3], seed, each), rates, rates),
        (tf.random.stateless_poisson([count, 3], seed, each), rates, rates),
        (tf.random.stateless_binomial([count], seed, 20.0, 0.25), 5, 3.75),
    ]:
        moments = tf.nn.moments(tf.cast(samples, tf.float64), [0])
        yield Twin(moments[0], np.float64(mean)), Twin(moments[1], np.float64(variance))


@refuses
def test_bad_ranges(d):
    yield raw.RandomUniformInt(shape=[2], minval=d.input(3), maxval=3)
    yield raw.RandomUniform(shape=d.input([-2], fixed=[0]), dtype=tf.float32)
    yield raw.StatelessRandomUniform(shape=[2], seed=d.integers([3]))

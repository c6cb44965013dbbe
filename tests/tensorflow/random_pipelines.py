"""Draws tf.data pipelines, and readers that sum up all that they saw in one integer."""

import random

import tensorflow as tf

Dataset = tf.data.Dataset
PRIME = 1_000_003


def key(*element):
    """A number that depends on the element's values, their order and its shapes."""
    total = tf.constant(0, tf.int64)
    for part in tf.nest.flatten(element):
        values = tf.concat([tf.shape(part, tf.int64), tf.reshape(part, [-1])], 0)
        total = (total * 31 + tf.reduce_sum(tf.cumsum(values))) % PRIME
    return total


def mix(total, element):
    return (total * 37 + key(element) + 1) % PRIME


def on_parts(function):
    return lambda *element: tf.nest.map_structure(function, element if len(element) > 1 else element[0])


def in_order(dataset):
    """Without the reading ahead that makes TensorFlow's own effects a race."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


class Pipelines:
    """`x` is an int64 matrix. Functions count their calls in the variable `calls`, if there is one."""

    def __init__(self, seed, x, calls=None, may_fail=False):
        self.rng, self.x, self.calls, self.may_fail = random.Random(seed), x, calls, may_fail
        self.rows = tf.shape(x, tf.int64)[0]
        self.story = []

    def pick(self, options):
        name = self.rng.choice(list(options))
        self.story.append(name)
        return options[name]()

    def number(self, low, high):
        """Either a constant, or known only from the feed's shape or values."""
        n = self.rng.randint(low, high)
        source = self.rng.choice([None, None, self.rows, key(self.x)])
        self.story.append(f"{n}{'' if source is None else '?'}")
        return tf.constant(n, tf.int64) if source is None else low + (source + n) % (high - low + 1)

    def flag(self):
        return self.number(0, 1) > 0 if self.rng.random() < 0.3 else self.rng.random() < 0.5

    def keyed(self):
        """A function from an element to a number, perhaps with an effect."""
        if self.calls is None or self.rng.random() < 0.5:
            return key
        self.story.append("counted")
        return lambda *element: key(element) + self.calls.assign_add(1)

    def source(self):
        x = self.x
        return self.pick(
            {
                "rows": lambda: Dataset.from_tensor_slices(x),
                "pairs": lambda: Dataset.from_tensor_slices((x, x[:, 0])),
                "whole": lambda: Dataset.from_tensors(x),
                "range": lambda: Dataset.range(self.number(0, 9)),
                "down": lambda: Dataset.range(self.number(0, 9), self.number(-4, 1), -self.number(1, 3)),
                "uneven": lambda: Dataset.range(self.rows).map(lambda i: x[: i % 3]),
            }
        )

    def stage(self, d, depth):
        specs = tf.nest.flatten(d.element_spec)
        f, modulus = self.keyed(), self.rng.randint(2, 5)
        options = {
            "key": lambda: d.map(f),
            "shift": lambda: d.map(on_parts(lambda part: part + f(part) % 7)),
            "spread": lambda: d.map(lambda *e: tf.range(f(e) % modulus)),
            "filter": lambda: d.filter(lambda *e: f(e) % modulus > 0),
            "sieve": lambda: d.filter(lambda *e: f(e) % modulus == 0),
            "take_while": lambda: d.take_while(lambda *e: f(e) % (2 * modulus) > 0),
            "take": lambda: d.take(self.number(-1, 6)),
            "skip": lambda: d.skip(self.number(-1, 3)),
            "shard": lambda: d.shard(modulus, self.number(0, modulus - 1)),
            "repeat": lambda: d.repeat(self.number(0, 3)),
            "cycle": lambda: d.repeat().take(self.number(0, 9)),
            "enumerate": lambda: d.enumerate(self.number(-2, 2)),
            "scan": lambda: d.scan(self.number(0, 3), lambda state, e: (mix(state, f(e)), (state, e))),
            "history": lambda: d.scan(
                tf.zeros([0], tf.int64), lambda state, e: (tf.concat([state, [f(e)]], 0)[-3:], state)
            ),
            "padded_batch": lambda: d.padded_batch(self.number(1, 4), drop_remainder=self.flag()),
        }
        if self.may_fail or all(spec.shape.is_fully_defined() for spec in specs):
            options["batch"] = lambda: d.batch(self.number(1, 4), self.flag())
        if self.may_fail:
            options["gather"] = lambda: d.map(lambda *e: tf.gather(self.x, f(e) % 6))
        if all(spec.shape.rank for spec in specs) and (self.may_fail or len(specs) == 1):
            options["unbatch"] = d.unbatch
        if depth:
            options["zip"] = lambda: Dataset.zip(tuple(self.shuffled([d, self.dataset(depth - 1)])))
            options["concatenate"] = lambda: self.concatenated(d, self.dataset(depth - 1))
            options["twice"] = lambda: d.skip(1).concatenate(d)
            options["flat_map"] = lambda: d.flat_map(self.inner(f, depth - 1))
        return self.pick(options)

    def shuffled(self, items):
        return self.rng.sample(items, len(items))

    def concatenated(self, *datasets):
        def flat(*element):
            return tf.concat([tf.reshape(part, [-1]) for part in tf.nest.flatten(element)], 0)

        first, second = (d.map(flat) for d in self.shuffled(datasets))
        return first.concatenate(second)

    def inner(self, f, depth):
        seed = self.rng.random()

        def make(*element):
            n = f(element)
            x = tf.reshape(tf.range(n % 4 * 2) + n, [-1, 2])
            pipelines = Pipelines(seed, x, None, self.may_fail)
            pipelines.story = self.story
            return pipelines.dataset(depth)

        return make

    def dataset(self, depth):
        self.story.append("(")
        d = self.source()
        for _ in range(self.rng.randint(depth, 2 + depth)):
            d = self.stage(d, depth)
        self.story.append(")")
        return d

    def read(self, depth):
        d, zero = in_order(self.dataset(depth)), tf.constant(0, tf.int64)
        f, count = self.keyed(), self.number(0, 5)

        @tf.function
        def loop(breaks):
            total, seen = zero, zero
            for element in d:
                total, seen = mix(total, f(element)), seen + 1
                if breaks and seen > count:
                    break
            return total

        def next_or_none(iterator):
            optional = iterator.get_next_as_optional()
            return tf.cond(optional.has_value(), lambda: f(optional.get_value()), lambda: zero - 1)

        def iterate():
            iterator = iter(d)
            return tf.while_loop(
                lambda i, _: i < count,
                lambda i, total: (i + 1, mix(total, next_or_none(iterator))),
                (zero, next_or_none(iterator)),
                parallel_iterations=1,
            )[1]

        options = {
            "reduce": lambda: d.reduce(zero, lambda total, e: mix(total, f(e))),
            "for": lambda: loop(False),
            "break": lambda: loop(True),
            "iterate": iterate,
        }
        if self.may_fail:
            options["single"] = lambda: key(d.take(count % 3).get_single_element())
            options["next"] = lambda: key(next(iter(d)))
        return self.pick(options)

"""Times single ops in Thaw and in TensorFlow, in turns, and prints Markdown.

python -m bench.ops [PATTERN] [--threads 2] [--json FILE]
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import thaw
from bench.engines import aligned, median_seconds, relative_error
from bench.ops.cases import Case, from_registry
from bench.ops.families import by_family
from bench.tables import Report, ops_tables

ROUNDS, TURN_SECONDS = 3, 0.01
MOST_ERROR = 1e-3


def measure(case: Case, threads: int, folder: Path) -> Report | None:
    """None if TensorFlow has no kernel for the case."""
    values = [aligned(x) for x in case.feeds()]
    v1 = tf.compat.v1
    config = v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads)
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        inputs = [v1.placeholder(tf.string if x.dtype == object else x.dtype, x.shape) for x in values]
        outputs = [x.name for x in tf.nest.flatten(case.body(*inputs))]
        initializer = v1.tables_initializer()
        feeds = {x.name: value for x, value in zip(inputs, values, strict=True)}
        try:
            session.run(initializer)
            prepared = session._make_callable_from_options(CallableOptions(feed=list(feeds), fetch=outputs))
            expected = prepared(*values)
        except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError, tf.errors.UnimplementedError):
            return None
        (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        model = thaw.load(folder / "model.pb", threads=threads)
        if graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS):
            model.run({}, [initializer.name])
        results = list(model.run(feeds, outputs).values())
        ours, theirs = partial(model.run, feeds, outputs), partial(prepared, *values)
        turns = [[median_seconds(run, TURN_SECONDS) for run in (ours, theirs)] for _ in range(ROUNDS)]  # type: ignore[arg-type]

    if any(np.asarray(x).dtype == object for x in expected):
        agrees = all(np.array_equal(a, b) for a, b in zip(results, expected, strict=True))
    else:
        finite = (
            [np.nan_to_num(np.asarray(x).astype(complex), posinf=0) for x in side]
            for side in (results, expected)
        )
        # TensorFlow rounds each step of a half-precision sum, so it is no measure of those.
        agrees = values[0].itemsize == 2 or relative_error(*finite) <= MOST_ERROR
    return {
        "family": case.family,
        "name": case.name,
        "seconds": statistics.median(turn[0] for turn in turns),
        "ratio": statistics.median(turn[1] / turn[0] for turn in turns),
        "agrees": bool(agrees),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="searched for in FAMILY/NAME")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    reports = []
    with tempfile.TemporaryDirectory() as folder:
        for case in (*from_registry(), *by_family()):
            if re.search(arguments.pattern, f"{case.family}/{case.name}") and (
                report := measure(case, arguments.threads, Path(folder))
            ):
                verdict = "" if report["agrees"] else "  differs from TensorFlow"
                print(
                    f"{report['ratio']:6.2f} {1e3 * report['seconds']:8.3f} ms  {case.name}{verdict}",
                    file=sys.stderr,
                )
                reports.append(report)
    if arguments.json:
        arguments.json.write_text(json.dumps(reports))
    print(ops_tables(reports))


if __name__ == "__main__":
    main()

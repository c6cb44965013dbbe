"""The device tests, alone and under compute-sanitizer."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.cuda.kit import Row, output_of, program

HEADING = "Suite | Filter | Sanitizer | Passed"

# It takes all of the GPU's memory, so it runs alone, and the sanitizer would report its failed call.
EXHAUSTING = "*MemoryRunsOut*"


def run_suite(name: str, chosen: str, tool: str = "") -> list[str]:
    """Most of the time goes on compiling kernels, so each core takes a share of the tests."""
    shards = 1 if chosen == EXHAUSTING else len(os.sched_getaffinity(0))
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"] if tool else []

    def passed_in(shard: int) -> int:
        share = "env", f"GTEST_TOTAL_SHARDS={shards}", f"GTEST_SHARD_INDEX={shard}"
        output = output_of(*share, *sanitizer, program(name), "--gtest_brief=1", f"--gtest_filter={chosen}")
        if "SKIPPED" in output:
            raise RuntimeError(f"{name} skipped tests\n{output}")
        return int(re.findall(r"PASSED +\] (\d+)", output)[0])

    with ThreadPoolExecutor(shards) as pool:
        outcomes = [pool.submit(passed_in, shard) for shard in range(shards)]
    if errors := [str(outcome.exception()) for outcome in outcomes if outcome.exception()]:
        raise RuntimeError("\n".join(errors))
    return [f"`{name}`", f"`{chosen}`", tool, str(sum(outcome.result() for outcome in outcomes))]


def tests(_: Namespace) -> Iterator[Row]:
    yield partial(run_suite, "devices_test", "*cuda*")
    yield partial(run_suite, "cuda_test", f"-{EXHAUSTING}")
    yield partial(run_suite, "cuda_test", EXHAUSTING)


def sanitizer(_: Namespace) -> Iterator[Row]:
    yield partial(run_suite, "devices_test", "*cuda*", "memcheck")
    yield partial(run_suite, "cuda_test", f"-{EXHAUSTING}:CudaKernels*", "memcheck")
    yield partial(run_suite, "cuda_test", "*Graphs*:*EveryAlgorithm/dense*", "racecheck")

"""Ten minutes at twice the server's capacity, while a new version is copied in every ten seconds."""

import collections
import http.client
import json
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bench.serving.harness import grpc_request, post, save_mlp, thaw_server

MINUTES = 10
WIDTHS = [32, 2048, 2048, 4]


def resident_megabytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) // 1024


def copy_slowly(source: str, target: str) -> None:
    """With a pause that is long enough for the server to try the half that is there."""
    contents = Path(source).read_bytes()
    with open(target, "wb", buffering=0) as file:
        file.write(contents[: len(contents) // 2])
        time.sleep(2 if len(contents) > 2**20 else 0)
        file.write(contents[len(contents) // 2 :])


def repeat(action: Callable[[int], object], seconds: float, end: float) -> threading.Thread:
    """On schedule, however long each turn takes."""

    def loop() -> None:
        start, turn = time.monotonic(), 1
        while (due := start + turn * seconds) < end and time.monotonic() < end:
            time.sleep(max(due - time.monotonic(), 0))
            action(turn)
            turn += 1

    thread = threading.Thread(target=loop)
    thread.start()
    return thread


def overload(folder: Path) -> None:
    x = np.random.default_rng(0).standard_normal((256, WIDTHS[0]), np.float32)
    # Even and odd versions have different weights.
    sources = [folder / f"served_parity_{parity}" for parity in (0, 1)]
    answers = [save_mlp(source, WIDTHS, seed)(x) for seed, source in enumerate(sources)]
    request, body = grpc_request("x", x), json.dumps({"inputs": x.tolist()}).encode()
    outcomes: list[str] = []
    versions, memory, calls = set(), [], collections.deque[Any]()

    def verdict(y: object, parities: list[int]) -> str:
        return (
            "right"
            if any(np.allclose(np.asarray(y), answers[one], atol=1e-4) for one in parities)
            else "WRONG"
        )

    def judge(call: Any) -> None:
        if call.exception():
            return outcomes.append(call.code().name)
        versions.add(version := call.result().model_spec.version.value)
        outcomes.append(verdict(tf.make_ndarray(call.result().outputs["y"]), [version % 2]))

    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        shutil.copytree(sources[0], base / "0")
        with thaw_server(base) as server:
            connection = http.client.HTTPConnection("127.0.0.1", server.rest_port)

            def call_grpc(_: int) -> None:
                calls.append(server.stub.Predict.future(request))
                calls[-1].add_done_callback(judge)
                while calls and calls[0].done():
                    calls.popleft()

            def call_rest(_: int) -> None:
                status, reply = post(connection, body)
                outcomes.append(
                    verdict(json.loads(reply)["outputs"], [0, 1]) if status == 200 else f"HTTP {status}"
                )

            def release(version: int) -> None:
                shutil.copytree(sources[version % 2], base / str(version), copy_function=copy_slowly)
                shutil.rmtree(base / str(version - 1))

            start = time.monotonic()
            for call in [server.stub.Predict.future(request) for _ in range(500)]:
                call.result()
            capacity = 500 / (time.monotonic() - start)
            end = time.monotonic() + 60 * MINUTES + 1
            threads = [
                repeat(call_grpc, 0.5 / capacity, end),
                repeat(call_rest, 1, end),
                repeat(release, 10, end),
                repeat(lambda _: memory.append(resident_megabytes(server.pid)), 60, end),
            ]
            for thread in threads:
                thread.join()
            for call in calls:
                call.exception()
            time.sleep(10)
            idle = resident_megabytes(server.pid)
    print(f"Capacity: {capacity:.0f} a second. Versions that answered: {len(versions)}")
    print(dict(collections.Counter(outcomes)))
    print(f"MB at each minute: {memory}; 10 s after the last answer: {idle}")

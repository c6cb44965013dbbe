"""The rows of the table in docs/serve.md. Rivals take turns, and medians are compared."""

import contextlib
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import thaw
from bench.build_nets import build
from bench.serving.harness import (
    PREDICT,
    ROOT,
    free_port,
    grpc_request,
    listening,
    post,
    save_mlp,
    thaw_server,
)

ROUNDS = 5
CLIENTS = 32


def row(work: str, ours: str, rival: str, ratio: float) -> None:
    print(f"| {work} | {ours} | {rival} | {ratio:.2f} |")


def medians(turns: dict[str, Callable[[], float]]) -> dict[str, float]:
    """The first round is not counted."""
    rounds = [[turn() for turn in turns.values()] for _ in range(ROUNDS + 1)][1:]
    return dict(zip(turns, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def requests_a_second(
    ports: dict[str, int], model: Callable[[object], object], width: int
) -> dict[str, float]:
    """Of clients that each send one row, and wait for its answer."""
    x = np.random.default_rng(0).standard_normal((1, width), np.float32).round(4)
    body = json.dumps({"instances": x.astype(float).round(4).tolist()})
    for port in ports.values():
        _, reply = post(http.client.HTTPConnection("127.0.0.1", port), body.encode())
        np.testing.assert_allclose(json.loads(reply)["predictions"], np.asarray(model(x)), atol=1e-4)

    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(f"wrk.method = 'POST'\nwrk.body = '{body}'", file=script, flush=True)

        def load(port: int) -> Callable[[], float]:
            command = [
                "wrk",
                "-t1",
                f"-c{CLIENTS}",
                "-d2s",
                "-s",
                script.name,
                f"http://127.0.0.1:{port}{PREDICT}",
            ]
            return lambda: rate_in(subprocess.check_output(command, text=True))

        return medians({name: load(port) for name, port in ports.items()})


def rate_in(report: str) -> float:
    rate = re.search(r"Requests/sec:\s*(\S+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    return float(rate[1])


def tiny(folder: Path) -> None:
    path = folder / "served_tiny"
    model = save_mlp(path, [16, 32, 4])
    export = thaw.convert(path, path.with_suffix(".onnx"))
    environment = os.environ | {"MODEL": str(export), "PYTHONPATH": str(ROOT / "build/bench-servers")}
    with contextlib.ExitStack() as servers:
        ports = {"Thaw": servers.enter_context(thaw_server(path)).rest_port}
        for workers in sorted({1, len(os.sched_getaffinity(0))}):
            port = ports[f"FastAPI with {workers} workers"] = free_port()
            uvicorn = [
                "-m",
                "uvicorn",
                "bench.serving.fastapi_peer:app",
                f"--port={port}",
                f"--workers={workers}",
            ]
            servers.enter_context(
                listening([sys.executable, *uvicorn, "--log-level=error"], port, environment)
            )
        rates = requests_a_second(ports, model, 16)
    ours, peer = rates.pop("Thaw"), max(rates, key=rates.__getitem__)
    row("A tiny MLP over REST", f"{ours:,.0f} a second", f"{rates[peer]:,.0f}, {peer}", ours / rates[peer])


def batching(folder: Path) -> None:
    path = folder / "served_mlp"
    model = save_mlp(path, [256, 2048, 2048, 10])
    with thaw_server(path) as plain, thaw_server(path, "--enable_batching") as batched:
        rates = requests_a_second({"plain": plain.rest_port, "batched": batched.rest_port}, model, 256)
    ours, theirs = rates["batched"], rates["plain"]
    row("An MLP with batching", f"{ours:,.0f} a second", f"{theirs:,.0f} without", ours / theirs)


def milliseconds_of(call: Callable[[], object]) -> Callable[[], float]:
    def turn() -> float:
        time.sleep(0.1)  # For the last engine's threads to stop spinning.
        times = []
        for _ in range(30):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times)

    return turn


def resnet(folder: Path) -> None:
    case = folder / "resnet50_v2"
    path = (case if case.exists() else build(case.name, folder)) / "model.pb"
    model = thaw.load(path)
    (feed,), (fetch,) = model.inputs, model.outputs
    x = np.random.default_rng(0).random((1, 224, 224, 3), np.float32)
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        bare_call = tf.compat.v1.Session().make_callable(fetch.name, [feed.name])
    request, body = grpc_request(feed.name, x), json.dumps({"instances": x.tolist()}).encode()

    with thaw_server(path) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.rest_port)
        calls: dict[str, Callable[[], object]] = {
            "in process": lambda: model.run({feed.name: x})[fetch.name][0],
            "gRPC": lambda: server.stub.Predict(request).outputs[fetch.name].float_val,
            "REST": lambda: json.loads(post(connection, body)[1])["predictions"][0],
            "TensorFlow": lambda: bare_call(x)[0],
        }
        for call in calls.values():
            np.testing.assert_allclose(np.asarray(call()), bare_call(x)[0], rtol=1e-3, atol=1e-5)
        times = medians({name: milliseconds_of(call) for name, call in calls.items()})
    for protocol, rival in ("gRPC", "in process"), ("gRPC", "TensorFlow"), ("REST", "in process"):
        ours, theirs = times[protocol], times[rival]
        row(f"ResNet-50 over {protocol}", f"{ours:.1f} ms", f"{theirs:.1f} ms, {rival}", theirs / ours)

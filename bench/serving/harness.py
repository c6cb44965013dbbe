"""Servers as child processes, the models that they serve, and their clients."""

import contextlib
import http.client
import itertools
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

ROOT = Path(__file__).parents[2]
PREDICT = "/v1/models/default:predict"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


@contextlib.contextmanager
def listening(
    command: list[str | Path], port: int, environment: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Gives the process's id once the port is open."""
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not is_open(port):
                time.sleep(0.05)
            if process.poll() is not None:
                raise SystemExit(f"it did not start: {command}")
            yield process.pid
        finally:
            process.terminate()


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Server:
    pid: int
    rest_port: int
    stub: Any


@contextlib.contextmanager
def thaw_server(model: Path, *flags: str) -> Iterator[Server]:
    port, rest_port = free_port(), free_port()
    command: list[str | Path] = [
        ROOT / "build/thaw",
        "serve",
        model,
        f"--port={port}",
        f"--rest_api_port={rest_port}",
        *flags,
    ]
    with (
        listening(command, rest_port) as pid,
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield Server(pid, rest_port, prediction_service_pb2_grpc.PredictionServiceStub(channel))


def grpc_request(name: str, value: NDArray[np.float32]) -> Any:
    return predict_pb2.PredictRequest(
        model_spec={"name": "default"}, inputs={name: tf.make_tensor_proto(value)}
    )


def post(connection: http.client.HTTPConnection, body: bytes) -> tuple[int, bytes]:
    connection.request("POST", PREDICT, body)
    response = connection.getresponse()
    return response.status, response.read()


def save_mlp(folder: Path, widths: list[int], seed: int = 0) -> Any:
    """Returns its function, for the right answers."""
    rng, module = np.random.default_rng(seed), tf.Module()
    module.layers = [
        tf.Variable(rng.standard_normal(size, np.float32) * (2 / size[0]) ** 0.5)
        for size in itertools.pairwise(widths)
    ]

    def serve(x: Any) -> dict[str, Any]:
        for weights in module.layers[:-1]:
            x = tf.nn.relu(x @ weights)
        return {"y": x @ module.layers[-1]}

    function = tf.function(serve, input_signature=[tf.TensorSpec([None, widths[0]])])
    tf.saved_model.save(module, str(folder), function)
    return lambda x: function(x)["y"].numpy()

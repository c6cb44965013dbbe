"""`thaw serve` as a child process on loopback, and TensorFlow Serving's own client for it."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.error
import urllib.request

import grpc
import tensorflow as tf
from differential import THAW
from tensorflow_serving.apis import model_service_pb2_grpc, predict_pb2, prediction_service_pb2_grpc


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def predict_request(inputs, name="default", signature="", **fields):
    request = predict_pb2.PredictRequest(model_spec={"name": name, "signature_name": signature}, **fields)
    for key, value in inputs.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return request


class Server:
    def __init__(self, folder, *arguments, is_awaited=True):
        self.port, self.rest_port = free_ports(2)
        self.log_path = folder / f"server-{self.port}.log"
        ports = [f"--port={self.port}", f"--rest_api_port={self.rest_port}"]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [THAW, "serve", *ports, *map(str, arguments)], stderr=log, cwd=folder
            )
        self.channel = grpc.insecure_channel(f"127.0.0.1:{self.port}", [("grpc.enable_http_proxy", 0)])
        self.predictions = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)
        if is_awaited:
            self.wait_until_ready()

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_until_ready(self):
        wait_for(lambda: "Exporting HTTP" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def http(self, path, body=None, headers=None, method=None):
        """The status, and the JSON of the reply."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.rest_port}{path}", data, headers or {}, method=method
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.loads(response.read() or "null")

    def predict(self, inputs, **options):
        response = self.predictions.Predict(predict_request(inputs, **options), timeout=60)
        return {key: tf.make_ndarray(tensor) for key, tensor in response.outputs.items()}

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.rest_port), timeout=60)

    def close(self):
        self.channel.close()
        self.process.kill()
        self.process.wait()

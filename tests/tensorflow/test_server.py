"""`thaw serve` over real sockets, with TensorFlow Serving's clients. tests/serve has the rest."""

import base64
import gzip
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from differential import THAW
from google.protobuf import descriptor_pb2, json_format, text_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from server import Server, free_ports, predict_request, wait_for
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2,
    prediction_log_pb2,
    prediction_service_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)
from test_manual import ROOT, blocks

DTYPES = [
    *["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool"],
    *["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
]
COUNTER = ROOT / "tests/library/counter.pbtxt"
ENDLESS = b'POST /v1/models/default:predict HTTP/1.1\r\nContent-Length: 20\r\n\r\n{"inputs": Infinity}'


def traced(function, **specs):
    return tf.function(function).get_concrete_function(**specs)


def save_scaling(folder, factor):
    """Its other signatures take each kind of request."""
    module = tf.Module()
    module.factor, module.calls = tf.Variable(float(factor)), tf.Variable(0)

    def feature(inputs):
        return tf.io.parse_example(inputs, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"] * module.factor

    def classify(inputs):
        scores = tf.concat([feature(inputs), -feature(inputs)], 1)
        return {"scores": scores, "classes": tf.broadcast_to([["up", "down"]], tf.shape(scores))}

    text = tf.TensorSpec([None], tf.string)
    signatures = {
        "serving_default": traced(lambda x: {"y": x * module.factor, "z": -x}, x=tf.TensorSpec([1])),
        "classify": traced(classify, inputs=text),
        "regress": traced(lambda inputs: {"outputs": feature(inputs)}, inputs=text),
        "text": traced(lambda x: {"echo_bytes": x}, x=text),
        "count": traced(lambda x: {"calls": module.calls.assign_add(1) + x}, x=tf.TensorSpec([], tf.int32)),
    }
    for name in DTYPES:
        signatures[name] = traced(lambda x: {"y": x}, x=tf.TensorSpec([None, 2], name))
    tf.saved_model.save(module, str(folder), signatures)


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Folders named by their factors."""
    folder = tmp_path_factory.mktemp("versions")
    for factor in 2, 3:
        save_scaling(folder / str(factor), factor)
    return folder


@pytest.fixture(scope="module")
def shared(versions, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("shared"), versions, "--max_request_bytes=8000000")
    yield server
    server.close()


@pytest.fixture
def start(tmp_path):
    servers = []
    yield lambda *arguments, **options: servers.append(Server(tmp_path, *arguments, **options)) or servers[-1]
    for server in servers:
        server.close()


def code_of(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as failure:
        call(*arguments, **options)
    return failure.value.code().name


def example(x):
    return tf.train.Example(features={"feature": {"x": {"float_list": {"value": [x]}}}})


def test_every_dtype_comes_back_in_either_form(shared, versions, start):
    for server, has_content in (
        (shared, False),
        (start(versions, "--enable_serialization_as_tensor_content"), True),
    ):
        for name in DTYPES:
            x = np.array([[-100, 0], [1, 127]]).astype(tf.as_dtype(name).as_numpy_dtype)
            response = server.predictions.Predict(predict_request({"x": x}, signature=name))
            assert bool(response.outputs["y"].tensor_content) == has_content
            np.testing.assert_array_equal(tf.make_ndarray(response.outputs["y"]), x, strict=True)


def test_predict(shared):
    request = predict_request({"x": [1.0, 2.0, 5.0]}, output_filter=["y"])
    response = shared.predictions.Predict(request)
    assert list(response.outputs) == ["y"] and response.outputs["y"].float_val == [3, 6, 15]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("default", 3, "serving_default")

    request.inputs["x"].CopyFrom(tf.make_tensor_proto(2.0, shape=[1, 3]))  # The last value repeats.
    assert shared.predictions.Predict(request).outputs["y"].float_val == [6, 6, 6]
    assert shared.predict({"x": [b"\xff\0", b""]}, signature="text")["echo_bytes"].tolist() == [
        b"\xff\0",
        b"",
    ]


def test_grpc_codes(shared):
    x = {"x": [1.0]}
    assert code_of(shared.predict, x, name="other") == "NOT_FOUND"
    assert code_of(shared.predict, x, signature="other") == "FAILED_PRECONDITION"
    assert code_of(shared.predict, {"x": np.zeros(2_100_000, np.float32)}) == "RESOURCE_EXHAUSTED"
    assert (
        code_of(shared.channel.unary_unary("/tensorflow.serving.PredictionService/Other"), b"")
        == "UNIMPLEMENTED"
    )
    assert (
        code_of(shared.channel.unary_unary("/tensorflow.serving.PredictionService/Predict"), b"\xff")
        == "INVALID_ARGUMENT"
    )
    for inputs in {}, {"x": [1]}, {"x": [1.0], "factor": 1.0}:
        assert code_of(shared.predict, inputs) == "INVALID_ARGUMENT"
    for outputs in ["y", "y"], ["Variable"]:
        assert code_of(shared.predict, x, output_filter=outputs) == "INVALID_ARGUMENT"


def test_examples_over_grpc(shared):
    examples = {"example_list_with_context": {"examples": [example(1), {}], "context": example(2)}}

    def spec(signature):
        return {"name": "default", "signature_name": signature}

    classes = shared.predictions.Classify(
        classification_pb2.ClassificationRequest(model_spec=spec("classify"), input=examples)
    ).result
    assert [[(one.label, one.score) for one in row.classes] for row in classes.classifications] == [
        [("up", 3), ("down", -3)],
        [("up", 6), ("down", -6)],
    ]
    values = shared.predictions.Regress(
        regression_pb2.RegressionRequest(model_spec=spec("regress"), input=examples)
    ).result
    assert [one.value for one in values.regressions] == [3, 6]
    tasks = [
        {"model_spec": spec(name), "method_name": f"tensorflow/serving/{name}"}
        for name in ("regress", "classify")
    ]
    both = shared.predictions.MultiInference(
        inference_pb2.MultiInferenceRequest(tasks=tasks, input=examples)
    ).results
    assert (both[0].regression_result, both[1].classification_result) == (values, classes)
    twice = inference_pb2.MultiInferenceRequest(tasks=tasks * 2, input=examples)
    assert code_of(shared.predictions.MultiInference, twice) == "INVALID_ARGUMENT"


def test_examples_over_rest(shared):
    def post(method, examples, signature=None):
        body = {"signature_name": signature or method, "context": {"x": 2.0}, "examples": examples}
        return shared.http(f"/v1/models/default:{method}", body)

    assert post("regress", [{"x": [1.0], "other": ["a", {"b64": "YQ=="}], "flag": True}, {}]) == (
        200,
        {"results": [3, 6]},
    )
    assert post("classify", [{}]) == (200, {"results": [[["up", 6], ["down", -6]]]})
    for examples in [], [{"x": 1}], [{"x": [1.0, 2]}], [{"x": [[1.0]]}], [{"x": None}], [1]:
        assert post("regress", examples)[0] == 400
    assert post("classify", [{}], "regress")[0] == post("regress", [{}], "text")[0] == 400


def test_metadata_is_what_tensorflow_saved(shared, versions):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "default"}, metadata_field=["signature_def"]
    )
    given = get_model_metadata_pb2.SignatureDefMap()
    assert shared.predictions.GetModelMetadata(request).metadata["signature_def"].Unpack(given)
    saved = dict(
        tf.__internal__.saved_model.parse_saved_model(str(versions / "3")).meta_graphs[0].signature_def
    )
    del saved["__saved_model_init_op"]
    assert dict(given.signature_def) == saved

    _, document = shared.http("/v1/models/default/metadata")
    assert document["model_spec"] == {"name": "default", "signature_name": "", "version": "3"}
    assert document["metadata"]["signature_def"] == json_format.MessageToDict(
        given, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def test_health_and_reflection_agree_with_the_clients_descriptors(shared):
    for service in "", "PredictionService", "ModelService":
        status = (
            health_pb2_grpc.HealthStub(shared.channel)
            .Check(health_pb2.HealthCheckRequest(service=service))
            .status
        )
        assert status == health_pb2.HealthCheckResponse.SERVING
    assert shared.http("/health") == (200, {"status": "SERVING"})

    def compare(ours, theirs, seen):
        if theirs.full_name in seen or ours.name == "Ignored":
            return
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert (field.number, field.is_repeated) == (other.number, other.is_repeated), field.full_name
            assert field.type == other.type or {field.type, other.type} == {
                field.TYPE_BYTES,
                field.TYPE_STRING,
            }
            if field.message_type:
                compare(field.message_type, other.message_type, seen | {theirs.full_name})

    database = ProtoReflectionDescriptorDatabase(shared.channel)
    pool = type(descriptor_pb2.DESCRIPTOR.pool)(database)
    for module in prediction_service_pb2, model_service_pb2:
        (theirs,) = module.DESCRIPTOR.services_by_name.values()
        assert theirs.full_name in database.get_services()
        for method in pool.FindServiceByName(theirs.full_name).methods:
            compare(method.input_type, theirs.methods_by_name[method.name].input_type, set())
            compare(method.output_type, theirs.methods_by_name[method.name].output_type, set())


def test_http_as_clients_send_it(shared, tmp_path):
    url, body = f"http://127.0.0.1:{shared.rest_port}/v1/models/default:predict", tmp_path / "body"
    body.write_text('{"instances": [' + "1.0, " * 400_000 + "2]}")  # curl then sends Expect.
    for options in [], ["--http1.0"], ["-H", "Transfer-Encoding: chunked"]:
        replies = subprocess.check_output(
            ["curl", "-sS", "--noproxy", "*", *options, "-d", f"@{body}", url, url]
        )
        assert replies.count(b'{"y": 6.0, "z": -2.0}]}') == 2

    path, packed = "/v1/models/default:predict", {"Content-Encoding": "gzip"}
    assert shared.http(path, gzip.compress(b'{"inputs": [1]}'), packed) == (
        200,
        {"outputs": {"y": [3], "z": [-1]}},
    )
    assert shared.http(path, gzip.compress(b" " * 9_000_000), packed)[0] == 429
    assert shared.http(path, b"plain", packed) == (400, {"error": "the body is not valid gzip"})
    encoded = [{"b64": base64.b64encode(bytes(range(256))).decode()}]
    assert shared.http(path, {"signature_name": "text", "instances": encoded}) == (
        200,
        {"predictions": encoded},
    )
    assert shared.http("/v1/models/default", method="HEAD") == (200, None)


def test_limits_of_http(versions, start):
    server = start(
        versions, "--max_request_bytes=1000", "--max_connections=2", "--rest_api_transfer_seconds=1"
    )
    with server.connect() as slow, server.connect() as garbled, server.connect() as surplus:
        assert b" 503 " in surplus.recv(1000)
        slow.sendall(b"POST /v1/models/default:predict HTTP/1.1\r\nContent-Length: 10\r\n\r\n{")
        garbled.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert b" 400 " in garbled.recv(1000) and b" 408 " in slow.recv(1000)
    wait_for(lambda: server.http("/health")[0] == 200)
    wait_for(lambda: server.http("/v1/models/default:predict", b" " * 100_000)[0] == 413)
    wait_for(lambda: server.http("/health", headers={"Cookie": "a" * 70_000})[0] == 431)


def test_only_loopback_is_open_and_a_taken_port_is_an_error(shared, versions):
    for port in shared.port, shared.rest_port:
        tables = "".join(path.read_text() for path in pathlib.Path("/proc/net").glob("tcp*"))
        addresses = re.findall(rf"(\w+):{port:04X} \w+:0000 0A", tables)
        assert addresses and all(address.endswith("0100007F") for address in addresses)
    for ports in (shared.port, 0), (0, shared.rest_port):
        command = [THAW, "serve", versions, f"--port={ports[0]}", f"--rest_api_port={ports[1]}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 2 and "cannot listen" in done.stderr


def test_cors_is_off_by_default(shared, versions, start):
    for server, is_allowed in (shared, False), (start(versions, "--rest_api_enable_cors_support"), True):
        with server.connect() as connection:
            connection.sendall(b"OPTIONS /v1/models/default:predict HTTP/1.1\r\nOrigin: http://a\r\n\r\n")
            reply = connection.recv(1000)
        assert b" 200 " in reply and (b"Access-Control-Allow-Origin: *" in reply) == is_allowed


def test_a_stop_answers_what_it_has_accepted(start):
    server = start(COUNTER, "--rest_api_timeout_in_ms=1500")
    watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    with server.connect() as idle, server.connect() as half_sent, server.connect() as running:
        half_sent.sendall(ENDLESS[:-10])
        running.sendall(ENDLESS)
        endless = server.predictions.Predict.future(predict_request({"limit": np.float64("inf")}))
        long = server.predictions.Predict.future(predict_request({"limit": np.float64(5e8)}))
        assert server.predict({"limit": np.float64(2)}) == {"count:0": 2}
        assert server.http("/health")[0] == 200

        server.process.send_signal(signal.SIGTERM)
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert idle.recv(1000) == b""
        assert code_of(server.predict, {"limit": np.float64(2)}) == "UNAVAILABLE"
        half_sent.sendall(b"        7}")
        assert b'{"outputs": 7.0}' in half_sent.recv(1000) and b" 504 " in running.recv(1000)
    assert long.result().outputs["count:0"].double_val == [5e8]
    assert server.process.poll() is None and endless.cancel()
    assert server.process.wait(60) == 0


def test_a_stop_under_load_leaves_only_answers_and_calls_to_retry(start):
    server = start(COUNTER)
    codes, request = [], predict_request({"limit": np.float64(1e6)})

    def call_until_refused():
        while server.process.poll() is None:
            call = server.predictions.Predict.future(request, timeout=60)
            codes.append(call.code().name)
            assert call.exception() or call.result().outputs["count:0"].double_val == [1e6]

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(call_until_refused) for _ in range(6)]
        wait_for(lambda: len(codes) > 20)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert [client.result() for client in clients] == [None] * 6
    assert set(codes) == {"OK", "UNAVAILABLE"}


def test_a_client_that_hangs_up_ends_its_work(start, tmp_path):
    server = start(COUNTER, "--rest_api_timeout_in_ms=0", "--request_log=log")
    with server.connect() as connection:
        connection.sendall(ENDLESS)
    wait_for(lambda: "CANCELLED" in (tmp_path / "log").read_text())


def test_versions_come_and_go(versions, start, tmp_path):
    base = tmp_path / "m"
    server = start(
        "--model_name=m", f"--model_base_path={base}", "--file_system_poll_wait_seconds=0.1", is_awaited=False
    )
    wait_for(lambda: "cannot read the base path" in server.log)
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    shutil.copytree(versions / "2", base / "1")
    server.wait_until_ready()

    def y():
        return server.predict({"x": [1.0]}, name="m")["y"][0]

    def states():
        request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "m"})
        return [
            (one.version, one.state) for one in server.models.GetModelStatus(request).model_version_status
        ]

    assert y() == 2
    assert server.predict({"x": 0}, name="m", signature="count") == {"calls": 1}
    shutil.copytree(versions / "3", base / "2")
    wait_for(lambda: y() == 3)
    wait_for(lambda: states() == [(2, 30), (1, 50)])
    # Warming up on the recent requests has changed no variable.
    assert server.predict({"x": 0}, name="m", signature="count") == {"calls": 1}


def test_configs_from_a_file_and_over_grpc(versions, start, tmp_path):
    def config(name, version):
        return f"""model_config_list {{ config {{ name: '{name}' base_path: '{versions}'
            model_platform: 'tensorflow' model_version_policy {{ all {{}} }}
            version_labels {{ key: 'stable' value: {version} }}
            logging_config {{ sampling_config {{ sampling_rate: 1 }} }} }} }}"""

    def stable(name):
        return (
            server.http(f"/v1/models/{name}/labels/stable:predict", {"inputs": [1]})[1]
            .get("outputs", {})
            .get("y")
        )

    file = tmp_path / "models.config"
    file.write_text(config("a", 2))
    server = start(f"--model_config_file={file}", "--model_config_file_poll_wait_seconds=0.1")
    file.write_text("model_config_list {")
    wait_for(lambda: "the config stays as it was" in server.log)
    assert stable("a") == [2]
    file.write_text(config("a", 3))
    wait_for(lambda: stable("a") == [3])

    def reload(text):
        request = model_management_pb2.ReloadConfigRequest()
        text_format.Parse(text, request.config)
        return server.models.HandleReloadConfigRequest(request).status.error_code

    assert code_of(reload, config("b", 4)) == "FAILED_PRECONDITION"
    assert reload(config("b", 2)) == 0
    assert (stable("a"), stable("b")) == (None, [2])
    assert server.http("/v1/models")[1] == {
        "models": [{"name": "b", "versions": ["3", "2"], "labels": {"stable": "2"}}]
    }


def test_recorded_requests_warm_a_version_up(versions, start, tmp_path):
    folder = shutil.copytree(versions / "2", tmp_path / "m/1")
    (folder / "assets.extra").mkdir()

    def record(request):
        with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
            writer.write(
                prediction_log_pb2.PredictionLog(predict_log={"request": request}).SerializeToString()
            )

    record(predict_request({"x": 0}, name="any", signature="count"))
    server = start(tmp_path / "m", "--num_request_iterations_for_warmup=4")
    assert server.predict({"x": 0}, signature="count") == {"calls": 5}
    record(predict_request({"wrong": 0}))
    failing = start(tmp_path / "m", "--max_num_load_retries=0", is_awaited=False)
    assert failing.process.wait(60) == 2 and "warm-up request 1 fails" in failing.log


def test_tls_and_a_socket(versions, start, tmp_path):
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
        *subject,
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    key, cert = ((tmp_path / name).read_bytes() for name in ("key", "cert"))
    fields = {"server_key": key, "server_cert": cert, "custom_ca": cert}
    (tmp_path / "ssl").write_text(
        "".join(f"{name}: {pem.decode()!r}\n" for name, pem in fields.items()) + "client_verify: true"
    )
    server, request = start(versions, "--ssl_config_file=ssl"), predict_request({"x": [1.0]})

    def predict(channel):
        with channel:
            return (
                prediction_service_pb2_grpc.PredictionServiceStub(channel)
                .Predict(request, 60)
                .outputs["y"]
                .float_val
            )

    def secure(*identity):
        credentials = grpc.ssl_channel_credentials(cert, *identity)
        return grpc.secure_channel(f"127.0.0.1:{server.port}", credentials, [("grpc.enable_http_proxy", 0)])

    assert predict(secure(key, cert)) == [3]
    assert code_of(predict, secure()) == code_of(predict, server.channel) == "UNAVAILABLE"
    start(
        versions,
        "--port=0",
        "--grpc_socket_path=socket",
        "--grpc_channel_arguments=grpc.max_connection_age_ms=9000",
    )
    assert predict(grpc.insecure_channel(f"unix:{tmp_path}/socket")) == [3]


def test_any_format_is_served_from_a_file_or_a_version_folder(start, tmp_path):
    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input([3], name="x"), tf_keras.layers.Dense(2, name="y")])
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    (tmp_path / "lite/1").mkdir(parents=True)
    (tmp_path / "lite/1/model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    model.save(tmp_path / "model.h5")
    for path in "lite", "model.h5":
        server = start(path, "--enable_batching=true")
        _, reply = server.http("/v1/models/default:predict", {"instances": x.tolist()})
        np.testing.assert_allclose(reply["predictions"], model(x), rtol=1e-5)
        line = re.search(r"Try: (.*)", server.log)[1]
        assert (
            subprocess.check_output(line + " -s --noproxy '*'", shell=True) == b'{"outputs": [[0.0, 0.0]]}\n'
        )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to serve"),
        (["missing.pb"], "does not exist"),
        ([COUNTER, "--enable_batchin"], "--enable_batchin"),
        ([COUNTER, "--enable_batching=yes"], "true or false"),
        ([COUNTER, "--batching_parameters_file=a"], "add --enable_batching"),
        ([COUNTER, "--port=8501"], "cannot share"),
    ],
)
def test_a_slip_in_the_flags_is_named(arguments, cause):
    done = subprocess.run([THAW, "serve", *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and cause in done.stderr


def test_the_manual(versions, tmp_path):
    """Its commands and its client as they are written, but for the ports and the folder."""
    port, rest_port = free_ports(2)
    shutil.copytree(versions / "2", tmp_path / "models/scale/1")
    page = [
        block.replace("8500", str(port))
        .replace("8501", str(rest_port))
        .replace("=/models/", f"={tmp_path}/models/")
        for block in blocks("docs/serve.md")
    ]
    command = next(block for block in page if "tensorflow_model_server" in block).split("\n\n")[1]
    transcript, client = (
        next(block for block in page if word in block) for word in ("$ curl", "import grpc")
    )
    environment = os.environ | {"PATH": f"{pathlib.Path(THAW).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    with subprocess.Popen("exec " + command, shell=True, env=environment) as process:
        try:
            wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", rest_port)) == 0)
            for step in transcript.split("$ ")[1:]:
                line, shown = step.split("\n", 1)
                assert subprocess.check_output(line, shell=True, env=environment, text=True) == shown
            assert (
                subprocess.check_output([sys.executable, "-c", client], env=environment)
                == b"[2.0, 4.0, 10.0]\n"
            )
        finally:
            process.terminate()
    assert process.returncode == 0

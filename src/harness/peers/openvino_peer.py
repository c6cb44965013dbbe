"""OpenVINO, reading TensorFlow's files itself, with static shapes and held to float32."""

from collections.abc import Iterable
from typing import Any

import openvino
from job import Job, Runner, tensor_name

VERSION = openvino.__version__.partition("-")[0]


def find_port(ports: Iterable[Any], name: str) -> Any:
    return next((port for port in ports if {name, tensor_name(name)} & port.get_names()), None)


def read(core: openvino.Core, job: Job) -> openvino.Model:
    source = str(job.path.parent if job.is_saved_model else job.path)
    if job.checkpoint and not job.is_saved_model and job.path.suffix != ".meta":
        return openvino.convert_model([source, job.checkpoint], output=job.outputs)
    try:
        model = core.read_model(source)
        fed = [find_port(model.inputs, name) for name in job.feeds]
        fetched = [find_port(model.outputs, name) for name in job.outputs]
        if None not in fed + fetched and (len(fed), len(fetched)) == (len(model.inputs), len(model.outputs)):
            return model
    except RuntimeError:
        pass  # It may have failed on a part that the outputs do not need.
    return openvino.convert_model(source, output=job.outputs)


def load(job: Job) -> Runner:
    core = openvino.Core()
    model = read(core, job)
    feeds = {name: value for name, value in job.feeds.items() if find_port(model.inputs, name) is not None}
    if len(feeds) < len(model.inputs):
        raise ValueError(f"it wants these inputs: {', '.join(port.any_name for port in model.inputs)}")
    model.reshape(
        {find_port(model.inputs, name): openvino.PartialShape(list(x.shape)) for name, x in feeds.items()}
    )
    # Left alone, it computes in bfloat16 where the processor can, and leaves second hardware threads unused.
    config = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    if job.threads:
        config |= {"INFERENCE_NUM_THREADS": str(job.threads), "ENABLE_HYPER_THREADING": "YES"}
    compiled = core.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    for name, value in feeds.items():
        tensor = (
            openvino.Tensor(value.astype(bytes)) if value.dtype == object else openvino.Tensor(value, True)
        )
        request.set_tensor(find_port(compiled.inputs, name), tensor)
    outputs = [find_port(compiled.outputs, name) for name in job.outputs]

    def run() -> list[Any]:
        results = request.infer(share_outputs=True, decode_strings=False)
        return [results[port] for port in outputs]

    return run

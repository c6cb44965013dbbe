"""OpenVINO, reading TensorFlow's files itself, with static shapes and held to float32 or bfloat16."""

from typing import Any

import openvino
from job import Job, Runner, tensor_name

VERSION = openvino.__version__.partition("-")[0]


def find_port(ports: list[Any], name: str, job: Job) -> Any:
    """In a SavedModel, OpenVINO may know a tensor only by its signature key."""
    spellings = (name, tensor_name(name), job.keys.get(tensor_name(name)))
    return next((port for spelling in spellings for port in ports if spelling in port.get_names()), None)


def read(core: openvino.Core, job: Job) -> openvino.Model:
    """Cut down to the job's outputs, in their order."""
    source = str(job.path.parent if job.is_saved_model else job.path)
    if job.checkpoint and not job.is_saved_model and job.path.suffix != ".meta":
        whole = openvino.convert_model([source, job.checkpoint])
    else:
        whole = core.read_model(source)
    tensors = [
        port for op in whole.get_ordered_ops() if op.get_type_name() != "Result" for port in op.outputs()
    ]
    outputs = [find_port(tensors, name, job) for name in job.outputs]
    if lacking := [name for name, port in zip(job.outputs, outputs, strict=True) if port is None]:
        raise ValueError(f"it has no tensor called {lacking[0]}")
    fed = [port for name in job.feeds if (port := find_port(whole.inputs, name, job)) is not None]
    return openvino.Model(outputs, [port.get_node() for port in fed])


def load(job: Job) -> Runner:
    core = openvino.Core()
    model = read(core, job)
    feeds = {
        name: value for name, value in job.feeds.items() if find_port(model.inputs, name, job) is not None
    }
    model.reshape(
        {
            find_port(model.inputs, name, job): openvino.PartialShape(list(x.shape))
            for name, x in feeds.items()
        }
    )
    # Left alone, it computes in bfloat16 where the processor can, and leaves second hardware threads unused.
    precision = "bf16" if job.precision == "bf16" else "f32"
    config = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
    if job.threads:
        config |= {"INFERENCE_NUM_THREADS": str(job.threads), "ENABLE_HYPER_THREADING": "YES"}
    compiled = core.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    for name, value in feeds.items():
        tensor = (
            openvino.Tensor(value.astype(bytes)) if value.dtype == object else openvino.Tensor(value, True)
        )
        request.set_tensor(find_port(compiled.inputs, name, job), tensor)
    outputs = list(compiled.outputs)

    def run() -> list[Any]:
        results = request.infer(share_outputs=True, decode_strings=False)
        return [results[port] for port in outputs]

    return run

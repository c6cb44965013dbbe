"""ONNX Runtime, on the file that tf2onnx_peer exported."""

import onnxruntime
from job import Job, Runner

VERSION = onnxruntime.__version__


def load(job: Job) -> Runner:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(str(job.path), options, ["CPUExecutionProvider"])
    feeds = {port.name: job.feeds[port.name] for port in session.get_inputs()}
    return lambda: session.run(job.outputs, feeds)

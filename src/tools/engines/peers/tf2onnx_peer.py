"""Exports a model for ONNX Runtime with tf2onnx, once: exports are cached."""

import contextlib
import hashlib
import importlib.metadata
import os
import resource
import sys
import tempfile
from pathlib import Path

from job import Job
from onnxruntime_peer import load as load

try:
    VERSION = importlib.metadata.version("tf2onnx")  # Importing it would take seconds, and is rarely needed.
except importlib.metadata.PackageNotFoundError as error:
    raise ImportError(name="tf2onnx") from error


SPARE_INPUT = "unused_input"  # tf2onnx refuses a graph that has none.


def cache_key(job: Job, opset: int) -> str:
    prefix = Path(job.checkpoint)
    files = [job.path, *sorted(prefix.parent.glob(f"{prefix.name}*") if job.checkpoint else [])]
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    inputs = [(name, value.shape if job.fixed_shapes else None) for name, value in job.feeds.items()]
    facts = (VERSION, opset, stamps, job.signature, job.tags, inputs, job.outputs)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def convert_signature(job: Job, opset: int) -> bytes:
    """By tf2onnx's own command, which can also freeze the functions and tables of TensorFlow 2."""
    from tf2onnx.convert import main

    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        sys.argv[1:] = ["--saved-model", str(job.path.parent), "--tag", ",".join(job.tags)]
        sys.argv += ["--opset", str(opset), "--output", file.name]
        sys.argv += ["--signature_def", job.signature] if job.signature else []
        main()
        return Path(file.name).read_bytes()


def convert(job: Job, opset: int) -> bytes:
    # Without these, each of tf2onnx's optimisers leaves two copies of the weights behind: over 24 GB for
    # VGG-16. The compiled protobuf frees nothing of a message that is still in use.
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
    import tf2onnx
    from tensorflow_peer import Loaded

    source = Loaded(job)
    if job.is_saved_model and not job.fixed_shapes and set(job.outputs) <= set(source.output_keys):
        with contextlib.suppress(Exception):
            return convert_signature(job, opset)
    graph_def = source.freeze()
    source.session.close()
    nodes = {node.name for node in graph_def.node}
    inputs = {tensor.name: name for name, tensor in source.inputs.items() if tensor.op.name in nodes}
    outputs = {tensor.name: name for name, tensor in zip(job.outputs, source.outputs, strict=True)}
    shapes = {tensor: list(job.feeds[name].shape) for tensor, name in inputs.items()}
    for node in graph_def.node:
        # In an old graph an empty shape means any shape, and the frozen one no longer says that it is old.
        if node.op == "Placeholder":
            node.attr["shape"].shape.CopyFrom(
                source.graph.get_tensor_by_name(f"{node.name}:0").shape.as_proto()
            )
    spare = [] if inputs else [f"{SPARE_INPUT}:0"]
    if spare:
        graph_def.node.add(name=SPARE_INPUT, op="Placeholder").attr["dtype"].type = 1
    del source
    model, _ = tf2onnx.convert.from_graph_def(
        graph_def,
        input_names=[*inputs, *spare],
        output_names=list(outputs),
        opset=opset,
        shape_override=shapes if job.fixed_shapes else None,
        tensors_to_rename={**inputs, **outputs},
    )
    if spare:
        del model.graph.input[:]
    return bytes(model.SerializeToString())


def export(job: Job, cache: str, opset: int) -> Path:
    path = Path(cache) / "onnx" / f"{cache_key(job, opset)}.onnx"
    if not path.exists():
        # Better that the export fails than that the system starts killing.
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 2 // 3
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        model = convert(job, opset)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".partial-{os.getpid()}")
        partial.write_bytes(model)
        partial.replace(path)
    return path

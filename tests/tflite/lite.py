"""Writes .tflite files op by op, and runs them in Thaw and in LiteRT's reference kernels.

THAW names the binary (by default build/thaw) and THAW_DEVICE the device. THAW_SEED draws other cases.
"""

import dataclasses
import os
import pathlib
import subprocess

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ROOT = pathlib.Path(__file__).parents[2]
THAW = os.environ.get("THAW", str(ROOT / "build" / "thaw"))
DEVICE = os.environ.get("THAW_DEVICE", "cpu")
SEED = int(os.environ.get("THAW_SEED", "0"))


@dataclasses.dataclass(eq=False)
class Tensor:
    dtype: str  # NumPy's name, or the schema's.
    shape: tuple = ()
    scale: object = None
    zero: object = 0
    axis: int = 0
    stored: object = None  # An array, or its bytes.
    fed: object = None
    is_state: bool = False
    sparsity: object = None


def fed(array, *quantization):
    array = np.asarray(array)
    return Tensor(array.dtype.name, array.shape, *quantization, fed=array)


def stored(array, *quantization):
    array = np.asarray(array)
    return Tensor(array.dtype.name, array.shape, *quantization, stored=array)


def ints(*values):
    return stored(np.array(values[0] if len(values) == 1 else values, np.int32))


def result(dtype="float32", *quantization):
    return Tensor(dtype, (), *quantization)


def like(tensor):
    return Tensor(tensor.dtype, (), tensor.scale, tensor.zero)


def state(shape, dtype="float32", *quantization):
    return Tensor(dtype, shape, *quantization, is_state=True)


@dataclasses.dataclass
class Op:
    name: str
    inputs: list  # None for one that is omitted.
    outputs: list
    options: object = None  # From options(), or a custom op's bytes.
    intermediates: tuple = ()


def options(table, **fields):
    made = getattr(schema, f"{table}OptionsT")()
    for key, value in fields.items():
        assert hasattr(made, key), key
        setattr(made, key, value)
    return made


@dataclasses.dataclass
class Graph:
    """By default its inputs are the tensors that are fed, and its outputs those of its last op."""

    ops: list
    inputs: list = None
    outputs: list = None

    def __post_init__(self):
        used = [
            tensor for op in self.ops for tensor in (*op.inputs, *op.outputs, *op.intermediates) if tensor
        ]
        self.tensors = list(dict.fromkeys([*(self.inputs or []), *used, *(self.outputs or [])]))
        if self.inputs is None:
            self.inputs = [tensor for tensor in self.tensors if tensor.fed is not None]
        if self.outputs is None:
            self.outputs = self.ops[-1].outputs

    def indices(self, tensors):
        return [self.tensors.index(tensor) if tensor else -1 for tensor in tensors]

    def name(self, tensor):
        return f"t{self.tensors.index(tensor)}"

    def feeds(self):
        return {self.name(tensor): tensor.fed for tensor in self.inputs}


def buffer_bytes(value):
    if isinstance(value, bytes):
        return value
    if value.dtype != object:
        return value.tobytes()
    ends = np.cumsum([4 * (value.size + 2), *map(len, value.flat)])
    return np.array([value.size, *ends], np.int32).tobytes() + b"".join(value.flat)


def made(table, **fields):
    instance = getattr(schema, f"{table}T")()
    vars(instance).update(fields)
    return instance


def encode_tensor(tensor, graph, model, unknown_sizes):
    kind = {"object": "string"}.get(tensor.dtype, tensor.dtype).upper()
    entry = made(
        "Tensor", name=graph.name(tensor), type=getattr(schema.TensorType, kind), shape=list(tensor.shape)
    )
    entry.isVariable, entry.sparsity = tensor.is_state, tensor.sparsity
    if unknown_sizes and tensor.fed is not None and tensor.shape:
        entry.shapeSignature = [-1] * len(tensor.shape)
    if tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        zeros = np.broadcast_to(np.int64(tensor.zero), scales.shape).copy()
        entry.quantization = made(
            "QuantizationParameters", scale=scales, zeroPoint=zeros, quantizedDimension=tensor.axis
        )
    if tensor.stored is not None:
        entry.buffer = len(model.buffers)
        model.buffers.append(made("Buffer", data=np.frombuffer(buffer_bytes(tensor.stored), np.uint8)))
    return entry


def encode_op(op, graph, model):
    code = getattr(schema.BuiltinOperator, op.name, schema.BuiltinOperator.CUSTOM)
    custom = op.name if code == schema.BuiltinOperator.CUSTOM else None
    version = 2 if op.name == "BROADCAST_TO" else 1
    model.operatorCodes.append(
        made(
            "OperatorCode",
            builtinCode=code,
            deprecatedBuiltinCode=min(code, 127),
            customCode=custom,
            version=version,
        )
    )
    entry = made("Operator", opcodeIndex=len(model.operatorCodes) - 1, inputs=graph.indices(op.inputs))
    entry.outputs, entry.intermediates = graph.indices(op.outputs), graph.indices(op.intermediates)
    table = type(op.options).__name__[:-1]
    if isinstance(op.options, bytes):
        entry.customOptions = list(op.options)
    elif hasattr(schema.BuiltinOptions, table):
        entry.builtinOptionsType, entry.builtinOptions = getattr(schema.BuiltinOptions, table), op.options
    elif op.options:
        entry.builtinOptions2Type, entry.builtinOptions2 = getattr(schema.BuiltinOptions2, table), op.options
    return entry


def model_of(*graphs, unknown_sizes=False):
    model = made("Model", version=3, buffers=[made("Buffer")], operatorCodes=[], subgraphs=[])
    for graph in graphs:
        entry = made("SubGraph", inputs=graph.indices(graph.inputs), outputs=graph.indices(graph.outputs))
        entry.tensors = [encode_tensor(tensor, graph, model, unknown_sizes) for tensor in graph.tensors]
        entry.operators = [encode_op(op, graph, model) for op in graph.ops]
        model.subgraphs.append(entry)
    return model


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def write(folder, *graphs, unknown_sizes=False):
    path = folder / "model.tflite"
    path.write_bytes(serialize(model_of(*graphs, unknown_sizes=unknown_sizes)))
    return path


def thaw(*arguments, status=0):
    process = subprocess.run([THAW, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_thaw(path, feeds, *arguments):
    given, saved = path.with_name("feeds.npz"), path.with_name("results.npz")
    np.savez(given, **{name: x.astype("S") if x.dtype == object else x for name, x in feeds.items()})
    thaw("run", path, "--device", DEVICE, "--feeds", given, "--save", saved, *arguments)
    return dict(np.load(saved))


def run_litert(path, feeds, kernels=OpResolverType.BUILTIN_REF):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    inputs = {entry["name"]: entry["index"] for entry in interpreter.get_input_details()}
    for name, value in feeds.items():
        interpreter.resize_tensor_input(inputs[name], value.shape)
    interpreter.allocate_tensors()
    for name, value in feeds.items():
        interpreter.set_tensor(inputs[name], value)
    interpreter.invoke()
    return {
        entry["name"]: np.asarray(interpreter.get_tensor(entry["index"]))
        for entry in interpreter.get_output_details()
    }


def assert_same(got, expected):
    """Integers must be equal, and floats within 1e-4 of each, or 1e-5 of the largest."""
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        if wanted.dtype.kind in "fc":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got[name], wanted, 1e-4, 1e-5 * scale, err_msg=name, strict=True)
        elif wanted.dtype.kind in "OS":
            assert got[name].tolist() == wanted.tolist()
        else:
            np.testing.assert_array_equal(got[name], wanted, err_msg=name, strict=True)

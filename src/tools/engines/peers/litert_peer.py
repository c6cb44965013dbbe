"""LiteRT's reference kernels, which define the right answers of a .tflite file."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from job import Job

VERSION = version("ai-edge-litert")


class Loaded:
    def __init__(self, job: Job, kernels: OpResolverType, keeps_tensors: bool = False) -> None:
        self.job, self.kernels = job, kernels
        self.interpreter = Interpreter(
            str(job.path),
            num_threads=job.threads or None,
            experimental_op_resolver_type=kernels,
            experimental_preserve_all_tensors=keeps_tensors,
        )
        self.subgraph = 0
        inputs: dict[str, int] = {}
        outputs: dict[str, int] = {}
        if keys := list(self.interpreter.get_signature_list()):
            runner = self.interpreter.get_signature_runner(job.signature or self.default_among(keys))
            self.subgraph, inputs, outputs = runner._subgraph_index, runner._inputs, dict(runner._outputs)
        # The public calls reach only the first subgraph's tensors, or else resize the inputs in every call.
        self.native = self.interpreter._interpreter
        names = {
            self.name_of(index): index for index in reversed(range(self.native.NumTensors(self.subgraph)))
        }
        self.feeds = {(names | inputs)[name]: value for name, value in job.feeds.items()}
        self.tensors = names | outputs
        for index, value in self.feeds.items():
            self.native.ResizeInputTensor(index, np.array(value.shape, np.int32), False, self.subgraph)
        self.native.AllocateTensors(self.subgraph)

    def default_among(self, keys: list[str]) -> str:
        """As Thaw chooses: the usual key, or else the file's first, which has the first subgraph."""
        if "serving_default" in keys:
            return "serving_default"
        return min(keys, key=self.interpreter._interpreter.GetSubgraphIndexFromSignature)

    def name_of(self, index: int) -> str:
        return str(self.native.TensorName(index, self.subgraph))

    def compute(self, names: list[str]) -> Sequence[Any]:
        for index, value in self.feeds.items():
            self.native.SetTensor(index, value, self.subgraph)
        self.native.Invoke(self.subgraph)
        return [np.asarray(self.native.GetTensor(self.tensors[name], self.subgraph)) for name in names]

    def __call__(self) -> Sequence[Any]:
        return self.compute(self.job.outputs)

    def fetch(self, names: list[str]) -> Sequence[Any]:
        """Inner tensors share memory unless asked not to."""
        return Loaded(self.job, self.kernels, keeps_tensors=True).compute(names)

    def intermediates(self) -> list[str]:
        if self.subgraph != 0:
            return []  # LiteRT lists only the first one's ops.
        ops = [op for op in self.interpreter._get_ops_details() if op["op_name"] not in NOT_INTERMEDIATE]
        return [name for op in ops for index in op["outputs"] if (name := self.name_of(int(index)))]


# Their results are handles, weights, or what a delegate has replaced.
NOT_INTERMEDIATE = ("VAR_HANDLE", "HASHTABLE", "DENSIFY", "DELEGATE")


def load(job: Job) -> Loaded:
    only_xnnpack_runs_it = b"Convolution2DTransposeBias" in job.path.read_bytes()
    return Loaded(job, OpResolverType.AUTO if only_xnnpack_runs_it else OpResolverType.BUILTIN_REF)

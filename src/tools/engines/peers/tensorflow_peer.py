"""TensorFlow itself: a Session runs every format, and any tensor can be fed or fetched."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1
from google.protobuf import message, text_format
from job import Job, tensor_name
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

VERSION = tf.__version__


def read_meta_graph(job: Job) -> v1.MetaGraphDef:
    """The content decides whether it is binary or text, and whether it is a bare graph."""
    data = job.path.read_bytes()
    for parse in (
        lambda target: target.ParseFromString(data),
        lambda target: text_format.Parse(data, target),
    ):
        for bare in (True, False):
            meta_graph = v1.MetaGraphDef()
            try:
                parse(meta_graph.graph_def if bare else meta_graph)
            except (message.DecodeError, text_format.ParseError, UnicodeDecodeError):
                continue
            if meta_graph.graph_def.node and meta_graph.graph_def.node[0].op:
                return meta_graph
    raise ValueError(f"{job.path} is neither a GraphDef nor a MetaGraphDef")


def restore_by_name(session: v1.Session, prefix: str) -> None:
    """For a graph without a saver: each variable takes the stored tensor that has its name."""
    reader = tf.train.load_checkpoint(prefix)
    assigns, values = [], {}
    for op in session.graph.get_operations():
        if op.type in ("Variable", "VariableV2", "VarHandleOp") and reader.has_tensor(op.name):
            stored = reader.get_tensor(op.name)
            value = v1.placeholder(stored.dtype, stored.shape)
            values[value] = stored
            if op.type == "VarHandleOp":
                assigns.append(tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=value))
            else:
                assigns.append(v1.assign(op.outputs[0], value).op)
    session.run(assigns, values)


def with_calls_inlined(graph_def: v1.GraphDef, kept: Iterable[str]) -> v1.GraphDef:
    """A function's nodes are named by their path of calls, as in Thaw."""
    meta_graph = v1.MetaGraphDef(graph_def=graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend(kept)
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def restore(session: v1.Session, job: Job, inlines: bool) -> v1.MetaGraphDef:
    loader = SavedModelLoader(str(job.path.parent)) if job.is_saved_model else None
    meta_graph = loader.get_meta_graph_def_from_tags(job.tags) if loader else read_meta_graph(job)
    if inlines:
        graph_def = meta_graph.graph_def
        # Inlining would take loops and branches apart, and their results would lose their names.
        for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
            for node in nodes:
                node.attr.pop("_lower_using_switch_merge", None)
        graph_def.CopyFrom(with_calls_inlined(graph_def, [node.name for node in graph_def.node]))
    if loader:
        return loader.load(session, job.tags, clear_devices=True)
    for node in meta_graph.graph_def.node:
        node.device = ""
    tf.import_graph_def(meta_graph.graph_def, name="")
    saver = meta_graph.saver_def
    if job.checkpoint and saver.restore_op_name:
        session.run(saver.restore_op_name, {saver.filename_tensor_name: job.checkpoint})
    elif job.checkpoint:
        restore_by_name(session, job.checkpoint)
    if "table_initializer" in meta_graph.collection_def:
        session.run(list(meta_graph.collection_def["table_initializer"].node_list.value))
    return meta_graph


def signature_of(meta_graph: v1.MetaGraphDef, key: str) -> Any:
    keys = sorted(name for name in meta_graph.signature_def if not name.startswith("__"))
    return meta_graph.signature_def[
        key or ("serving_default" if "serving_default" in keys or not keys else keys[0])
    ]


class Loaded:
    def __init__(self, job: Job, inlines: bool = False) -> None:
        self.job = job
        config = v1.ConfigProto(
            intra_op_parallelism_threads=job.threads, inter_op_parallelism_threads=job.threads
        )
        self.graph = tf.Graph()
        self.session = v1.Session(graph=self.graph, config=config)
        with self.graph.as_default():
            signature = signature_of(restore(self.session, job, inlines), job.signature)
        self.output_keys = {key: info.name for key, info in signature.outputs.items()}
        input_keys = {key: info.name for key, info in signature.inputs.items()}
        self.inputs = {name: self.tensor(name, input_keys) for name in job.feeds}
        self.outputs = [self.tensor(name, self.output_keys) for name in job.outputs]
        self.feeds = {self.inputs[name]: value for name, value in job.feeds.items()}

    def tensor(self, name: str, keys: dict[str, str]) -> tf.Tensor:
        return self.graph.get_tensor_by_name(keys.get(name) or tensor_name(name))

    def __call__(self) -> Sequence[Any]:
        return self.prepared_call()

    @cached_property
    def prepared_call(self) -> Callable[[], Sequence[Any]]:
        """Spares a timed call the Python in Session.run, where the feeds need no conversion."""
        fetches = [tensor.name for tensor in self.outputs]
        feeds = [tensor.name for tensor in self.feeds]
        as_typed = all(x.dtype.as_numpy_dtype == value.dtype != object for x, value in self.feeds.items())
        if not as_typed or len({*feeds, *fetches}) < len(feeds + fetches):
            return partial(self.session.run, self.outputs, self.feeds)
        call = self.session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))
        return partial(call, *self.feeds.values())

    @cached_property
    def inlined(self) -> "Loaded":
        """In which the tensors inside functions can be fetched."""
        has_calls = any(op.type.endswith("PartitionedCall") for op in self.ancestors())
        return Loaded(self.job, inlines=True) if has_calls else self

    def fetch(self, names: list[str]) -> Sequence[Any]:
        own = {op.name for op in self.graph.get_operations()} | self.output_keys.keys()
        model = self if all(name.partition(":")[0] in own for name in names) else self.inlined
        return list(model.session.run([model.tensor(name, self.output_keys) for name in names], model.feeds))

    def ancestors(self) -> Iterator[tf.Operation]:
        """The ops that the outputs need, each after those that it reads, but for a loop's back edge."""
        seen = {tensor.op for tensor in self.feeds}
        stack = [(tensor.op, False) for tensor in self.outputs]
        while stack:
            op, ready = stack.pop()
            if ready:
                yield op
            elif op not in seen and not op.type.endswith("NextIteration"):
                seen.add(op)
                stack.append((op, True))
                stack += [(source, False) for source in [*op.control_inputs, *(x.op for x in op.inputs)]]

    def intermediates(self) -> list[str]:
        """A tensor is guarded by the loops and branches around it. Only one with no guard can be fetched."""
        guards: dict[Any, frozenset[Any]] = {}
        names = []
        for op in self.inlined.ancestors():
            kind = op.type.removeprefix("Ref")
            reads = [guards.get(x, frozenset()) for x in op.inputs if not x.op.type.endswith("NextIteration")]
            controls = [guards.get(source, frozenset()) for source in op.control_inputs]
            around = (
                frozenset.intersection(*reads) if kind == "Merge" else frozenset().union(*reads, *controls)
            )
            if kind == "Enter":
                around |= {(len(around), op.get_attr("frame_name"))}
            elif kind == "Exit":
                around -= {max(guard for guard in around if len(guard) == 2)}
            guards[op] = around
            for port, tensor in enumerate(op.outputs):
                is_branch = kind == "Switch" and op.inputs[1].op.type != "LoopCond"
                guards[tensor] = around | {("branch", op.inputs[1].name, port)} if is_branch else around
                is_used = bool(tensor.consumers()) or any(tensor is output for output in self.inlined.outputs)
                if (
                    not guards[tensor]
                    and is_used
                    and not op.name.startswith("Func/")  # What inlining adds.
                    and tensor.dtype.base_dtype not in (tf.resource, tf.variant)
                ):
                    names.append(tensor.name)
        return names

    def freeze(self) -> v1.GraphDef:
        """With the same names for the inputs and outputs."""
        outputs = [tensor.op.name for tensor in self.outputs]
        graph_def = self.graph.as_graph_def()
        if graph_def.library.function:
            # Variables can be frozen only where they are read, so calls are inlined first.
            graph_def = with_calls_inlined(graph_def, [*outputs, *(tensor.op.name for tensor in self.feeds)])
        fed = {tensor.op.name: tensor for tensor in self.feeds if len(tensor.op.outputs) == 1}
        for node in graph_def.node:
            if node.name in fed and node.op != "Placeholder":
                dtype = v1.AttrValue(type=fed[node.name].dtype.as_datatype_enum)
                node.CopyFrom(v1.NodeDef(name=node.name, op="Placeholder", attr={"dtype": dtype}))
        return v1.graph_util.convert_variables_to_constants(self.session, graph_def, outputs)


def load(job: Job) -> Loaded:
    try:
        return Loaded(job)
    except KeyError:  # A name may be a path of calls.
        return Loaded(job, inlines=True)

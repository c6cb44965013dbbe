"""Builds stand-ins for the downloads of tf2onnx's 2019 manifest, and puts standins.yaml beside them.

python -m bench.build_standins [--folder build/nets] [NAME ...]
thaw check build/nets/standins.yaml --against tensorflow
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tensorflow as tf
import yaml

from bench.build_nets import NETS, build
from bench.nets.resnet import save_resnet
from bench.selection import parse_selection

MANIFEST = Path(__file__).with_name("standins.yaml")


def save_unfrozen(folder: Path, net: str, old_format: bool) -> None:
    """A graph with variables but no saver, and a checkpoint, as TF-Slim's models come."""
    graph_def = tf.compat.v1.GraphDef.FromString((build(net, folder.parent) / "model.pb").read_bytes())
    weights = {}
    for node in graph_def.node:
        stored = node.attr["value"].tensor if node.op == "Const" else None
        if stored and stored.dtype == tf.float32.as_datatype_enum and stored.tensor_shape.dim:
            weights[node.name] = tf.make_ndarray(stored)
            node.op = "VariableV2"
            node.attr["shape"].shape.CopyFrom(stored.tensor_shape)
            del node.attr["value"]
    folder.mkdir()
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
    path, names, values = str(folder / "model.ckpt"), list(weights), list(weights.values())
    if old_format:
        tf.raw_ops.Save(filename=path, tensor_names=names, data=values)
    else:
        tf.raw_ops.SaveV2(prefix=path, tensor_names=names, shape_and_slices=[""] * len(names), tensors=values)


# By folder. The other stand-ins are frozen graphs, and are among the benchmark nets.
UNFROZEN: dict[str, Callable[[Path], None]] = {
    "nasnet_mobile_checkpoint": partial(save_unfrozen, net="nasnet_mobile", old_format=False),
    "vgg16_checkpoint": partial(save_unfrozen, net="vgg16", old_format=True),
    "resnet50_v2_nchw": partial(save_resnet, version=2, data_format="NCHW"),
    "resnet50_v2_nhwc": partial(save_resnet, version=2, data_format="NHWC"),
    "resnet50_v2_fp16": partial(save_resnet, version=2, data_format="NHWC", dtype=tf.float16),
    "resnet50_v1_nchw": partial(save_resnet, version=1, data_format="NCHW"),
}


def main() -> None:
    entries = yaml.safe_load(MANIFEST.read_text())
    parser = argparse.ArgumentParser(description="Builds the stand-ins that the folder lacks.")
    arguments = parse_selection(parser, entries, "stand-in", "build/nets")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(MANIFEST, arguments.folder / MANIFEST.name)
    for entry in arguments.names:
        name = Path(entries[entry]["model"]).parts[0]
        if name in NETS:
            build(name, arguments.folder)
        elif not (arguments.folder / name).exists():
            print(f"building {name}", file=sys.stderr)
            unfinished = arguments.folder / f"{name}.partial"
            shutil.rmtree(unfinished, ignore_errors=True)
            UNFROZEN[name](unfinished)
            unfinished.rename(arguments.folder / name)


if __name__ == "__main__":
    main()

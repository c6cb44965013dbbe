"""Builds the benchmark nets, each as a case folder for `thaw check` and `thaw bench`.

python -m bench.build_nets [--folder build/nets] [NAME ...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tensorflow as tf

from bench.nets.bert import bert_base
from bench.nets.frozen import Frozen
from bench.nets.inception import inception_v1, inception_v2, inception_v4
from bench.nets.keras_nets import application, image_net, unet
from bench.nets.layers import classifier
from bench.nets.mobilenet import mobilenet_v1
from bench.nets.op_graphs import GRAPHS, op_graph
from bench.nets.ssd import ssd
from bench.nets.style_transfer import style_transfer
from bench.nets.switched_norm import switched_norm
from bench.selection import parse_selection

NETS: dict[str, Callable[[], Frozen]] = {
    "mobilenet_v1": partial(application, "MobileNet"),
    "mobilenet_v2_1.4": partial(application, "MobileNetV2", alpha=1.4),
    "resnet50_v2": partial(application, "ResNet50V2"),
    "inception_v3": partial(application, "InceptionV3"),
    "vgg16": partial(application, "VGG16"),
    "inception_resnet_v2": partial(application, "InceptionResNetV2"),
    "nasnet_mobile": partial(application, "NASNetMobile"),
    "efficientnet_b0": partial(application, "EfficientNetB0", scale=127.5, offset=127.5),
    "densenet121": partial(application, "DenseNet121"),
    "xception": partial(application, "Xception"),
    "unet": partial(image_net, unet),
    "bert_base": bert_base,
    **{name: partial(op_graph, name) for name in GRAPHS},
    # Stand-ins for TensorFlow 1's model zoos.
    "inception_v1": partial(classifier, inception_v1, 224),
    "inception_v1_original": partial(classifier, partial(inception_v1, original=True), 224),
    "inception_v2": partial(classifier, inception_v2, 224),
    "inception_v4": partial(classifier, inception_v4, 299, offset=0.6),
    "mobilenet_v1_0.75_192": partial(
        classifier, partial(mobilenet_v1, width=0.75), 192, activation=tf.nn.relu6
    ),
    "ssd_mobilenet_v1": partial(ssd, "mobilenet_v1"),
    "ssd_mobilenet_v2": partial(ssd, "mobilenet_v2"),
    "ssdlite_mobilenet_v2": partial(ssd, "mobilenet_v2", lite=True),
    "ssd_inception_v2": partial(ssd, "inception_v2"),
    "style_transfer": style_transfer,
    "switched_norm": switched_norm,
}


def build(name: str, folder: Path) -> Path:
    """The net's own folder, which is filled unless it is complete already."""
    if not (folder / name / "case.json").exists():
        print(f"building {name}", file=sys.stderr)
        NETS[name]().save(folder / name)
    return folder / name


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the benchmark nets that the folder lacks.")
    arguments = parse_selection(parser, NETS, "net", "build/nets")
    for name in arguments.names:
        build(name, arguments.folder)


if __name__ == "__main__":
    main()

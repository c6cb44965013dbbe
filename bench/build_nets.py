"""Builds the benchmark nets, each as a case folder for `thaw check` and `thaw bench`.

python -m bench.build_nets [--folder build/nets] [NAME ...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.nets.bert import bert_base
from bench.nets.frozen import Frozen
from bench.nets.keras_nets import application, image_net, unet
from bench.nets.op_graphs import GRAPHS, op_graph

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
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the benchmark nets that the folder lacks.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {' '.join(NETS)}")
    parser.add_argument("--folder", type=Path, default=Path("build/nets"))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NETS]:
        parser.error(f"no net is called {', '.join(unknown)}; there are {', '.join(NETS)}")
    for name in arguments.names or NETS:
        if not (arguments.folder / name / "case.json").exists():
            print(f"building {name}", file=sys.stderr)
            NETS[name]().save(arguments.folder / name)


if __name__ == "__main__":
    main()

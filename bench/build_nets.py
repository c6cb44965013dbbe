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
from bench.nets.distilbert import distilbert
from bench.nets.frozen import Frozen
from bench.nets.inception import inception_v1, inception_v2, inception_v4
from bench.nets.keras_nets import application, image_net, unet
from bench.nets.layers import classifier
from bench.nets.mobilenet import mobilenet_v1
from bench.nets.op_graphs import GRAPHS, op_graph
from bench.nets.sequences import keyword_spotter, masked_bilstm, streaming_gru, wavenet
from bench.nets.ssd import ssd
from bench.nets.style_transfer import style_transfer
from bench.nets.switched_norm import switched_norm
from bench.nets.tabular import graph_net, mlp, recommender, retrieval
from bench.nets.transformers import text_model, vision_transformer
from bench.nets.vision import convnext, deeplab, super_resolution, unet_3d, yolo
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
    **{f"distilbert_{tokens}": partial(distilbert, tokens) for tokens in (16, 64, 256)},
    "encoder_16": partial(text_model, 16, 6, 384, 12),
    "encoder_512": partial(text_model, 512, 4, 384, 12),
    "decoder_256": partial(text_model, 256, 4, 512, 8, causal=True),
    "vit_tiny_160": partial(image_net, partial(vision_transformer, 160, 192, 12)),
    "vit_small_384": partial(image_net, partial(vision_transformer, 384, 384, 6)),
    "convnext_tiny": partial(convnext, 224, 96),
    "mobilenet_v3_small": partial(
        application, "MobileNetV3Small", scale=127.5, offset=127.5, input_shape=(224, 224, 3)
    ),
    "mobilenet_v3_large": partial(
        application, "MobileNetV3Large", scale=127.5, offset=127.5, input_shape=(224, 224, 3)
    ),
    "yolo_320": partial(yolo, 320, 16),
    "yolo_640": partial(yolo, 640, 24),
    "deeplab_320": partial(deeplab, 320),
    "super_resolution": partial(super_resolution, 160),
    "unet_3d_32": partial(unet_3d, 32, 32),
    "unet_3d_64": partial(unet_3d, 64, 16),
    "wavenet": partial(wavenet, 4000),
    "keywords_1s": partial(keyword_spotter, 1),
    "keywords_10s": partial(keyword_spotter, 10),
    "masked_bilstm": partial(masked_bilstm, 8, 64),
    "streaming_gru": partial(streaming_gru, 256),
    "recommender_16": partial(recommender, 16),
    "recommender_1024": partial(recommender, 1024),
    "mlp_1": partial(mlp, 1, 512, tf.nn.relu),
    "mlp_64": partial(mlp, 64, 256, tf.nn.selu),
    "mlp_4096": partial(mlp, 4096, 128, lambda x: x * tf.tanh(tf.nn.softplus(x))),
    "graph_net_500": partial(graph_net, 500),
    "graph_net_20000": partial(graph_net, 20000),
    "retrieval_1": partial(retrieval, 1, 20000),
    "retrieval_16": partial(retrieval, 16, 200000),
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

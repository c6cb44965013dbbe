"""Which nets are timed together. NET@BATCH repeats a net's feeds."""

SUITES = {
    "classifiers": """
        vgg16 resnet50_v2 inception_v3 inception_resnet_v2 densenet121 xception nasnet_mobile efficientnet_b0
        mobilenet_v1 mobilenet_v2_1.4
    """.split(),  # noqa: SIM905
    "families": """
        encoder_16 bert_base decoder_256 encoder_512 vit_tiny_160 vit_small_384 convnext_tiny
        mobilenet_v3_small mobilenet_v3_large yolo_320 yolo_640 ssd_mobilenet_v1 deeplab_320 unet
        style_transfer super_resolution unet_3d_32 unet_3d_64 wavenet keywords_1s keywords_10s masked_bilstm
        streaming_gru recommender_16 recommender_1024 mlp_1 mlp_64 mlp_4096 graph_net_500 graph_net_20000
        retrieval_1 retrieval_16
    """.split(),  # noqa: SIM905
    "others": ["resnet50_v2@16", "conv5x5_228", "conv2d", "avg_pool", "conv_2", "conv_3"],
}

# For the settings that are timed on fewer nets.
SAMPLE = ["vgg16", "resnet50_v2", "mobilenet_v1", "mobilenet_v2_1.4", "bert_base"]

# By precision, with the peers that have it.
NARROW = {
    "bf16": (
        "openvino",
        "vgg16 resnet50_v2 inception_v3 mobilenet_v2_1.4 yolo_640 encoder_16 bert_base encoder_512",
    ),
    "int8": ("onnxruntime", "distilbert_16 distilbert_64 distilbert_256 decoder_256 encoder_512"),
    "quantized": ("litert,openvino", "mobilenet_v1 mobilenet_v2_1.4 resnet50_v2 inception_v3"),
}

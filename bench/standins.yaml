# Stand-ins for the downloads in tf2onnx's manifest of 2019: the same families, depths, input sizes and
# formats, with seeded weights. Logits are compared, since a wrong layer can hide behind a flat softmax.
# bench/build_standins.py builds them, and copies this file beside them.

googlenet_v1_slim: &classifier_224
  model: inception_v1/model.pb
  input_get: get_beach
  inputs: {"input:0": [1, 224, 224, 3]}
  outputs: [logits:0]
  rtol: 0.001
  atol: 0.0001
googlenet_v1_nonslim: {<<: *classifier_224, model: inception_v1_original/model.pb}
googlenet_v2_slim: {<<: *classifier_224, model: inception_v2/model.pb}
mobilenet_v1_100_224: {<<: *classifier_224, model: mobilenet_v1/model.pb}
mobilenet_v1_75_192: {<<: *classifier_224, model: mobilenet_v1_0.75_192/model.pb, inputs: {"input:0": [1, 192, 192, 3]}}
mobilenet_v2_1.4_224: {<<: *classifier_224, model: mobilenet_v2_1.4/model.pb, force_input_shape: true}

inception_v3_slim: &classifier_299
  <<: *classifier_224
  model: inception_v3/model.pb
  inputs: {"input:0": [1, 299, 299, 3]}
googlenet_v4_slim: {<<: *classifier_299, model: inception_v4/model.pb}
googlenet_resnet_v2: {<<: *classifier_299, model: inception_resnet_v2/model.pb}

nasnet-a_mobile_224:
  <<: *classifier_224
  model: nasnet_mobile_checkpoint/graph.pb
  checkpoint: nasnet_mobile_checkpoint/model.ckpt
vgg-16:
  <<: *classifier_224
  model: vgg16_checkpoint/graph.pb
  checkpoint: vgg16_checkpoint/model.ckpt

# The originals take batches of 64 and 128. Every row would be the same picture, so two are enough.
resnet50_v2_nhwc: &resnet
  <<: *classifier_224
  model: resnet50_v2_nhwc
  model_type: saved_model
  inputs: {"input_tensor:0": [2, 224, 224, 3]}
  outputs: [logits:0, ArgMax:0, softmax_tensor:0]
resnet50_v2_nchw: {<<: *resnet, model: resnet50_v2_nchw}
resnet50_v1: {<<: *resnet, model: resnet50_v1_nchw}
# Each of its 150 layers rounds to 11 bits.
resnet50_fp16_v2: {<<: *resnet, model: resnet50_v2_fp16, rtol: 0.01, atol: 0.02}

ssd_mobilenet_v1_coco: &ssd
  <<: *classifier_224
  model: ssd_mobilenet_v1/model.pb
  input_get: get_beach_uint8
  inputs: {"image_tensor:0": [1, 224, 224, 3]}
  outputs: [detection_boxes:0, detection_scores:0, num_detections:0, detection_classes:0]
ssd_mobilenet_v2_coco: {<<: *ssd, model: ssd_mobilenet_v2/model.pb}
ssdlite_mobilenet_v2_coco: {<<: *ssd, model: ssdlite_mobilenet_v2/model.pb}
ssd_inception_v2_coco: {<<: *ssd, model: ssd_inception_v2/model.pb}

style-transfer:
  <<: *classifier_224
  model: style_transfer/model.pb
  inputs: {"input:0": [1, 416, 416, 3]}
  outputs: [output:0]

benchtf-convbn:
  <<: *classifier_224
  model: switched_norm/model.pb
  input_get: get_random
  inputs: {"X:0": [1, 784]}
  outputs: [output:0]

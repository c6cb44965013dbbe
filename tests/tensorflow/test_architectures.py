"""Real networks, as their authors exported them, with seeded weights."""

import dataclasses
import pathlib
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import DEVICE, THAW
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

CORPUS = pathlib.Path(__file__).parents[2].parent / "shared" / "corpus"
PHOTO = CORPUS / "models" / "tf2onnx" / "beach.jpg"
DETECTIONS = ["detection_boxes:0", "detection_scores:0", "detection_classes:0", "num_detections:0"]


def jpeg_batch():
    return np.array([PHOTO.read_bytes()], object)


def pixels(size):
    return tf.image.resize(tf.io.decode_jpeg(PHOTO.read_bytes()), size, antialias=True).numpy()[None]


@dataclasses.dataclass
class Network:
    file: str
    input: str
    make_input: object
    outputs: list
    gain: float = 2.0  # The variance of a filter's weights, times its fan-in.


NETWORKS = {
    "resnet50-v1": Network(
        "resnet50-v1-meta/ResNet-L50.meta",
        "images:0",
        lambda: pixels([224, 224]) / 255,
        ["fc/xw_plus_b:0", "prob:0"],
        gain=0.7,
    ),
    "resnet50-v2": Network(
        "resnet50-v2-savedmodel/saved_model.pb",
        "input_tensor:0",
        jpeg_batch,
        ["resnet_model/final_dense:0", "softmax_tensor:0", "ArgMax:0"],
        gain=0.7,
    ),
    "inception-v3": Network(
        "inception-v3-savedmodel/saved_model.pb",
        "ParseExample/ParseExample:0",
        jpeg_batch,
        ["inception_v3/logits/logits/xw_plus_b:0", "TopKV2:0", "index_to_string_Lookup:0"],
    ),
    "ssd-mobilenet-v1": Network(
        "ssd-mobilenet-v1-meta/model.ckpt.meta",
        "image_tensor:0",
        lambda: pixels([240, 320]).astype(np.uint8),
        DETECTIONS,
    ),
    "ssd-mobilenet-v2": Network(
        "ssd-mobilenet-v2-meta/model.ckpt.meta",
        "image_tensor:0",
        lambda: pixels([240, 320]).astype(np.uint8),
        DETECTIONS,
        gain=1.2,
    ),
}


def read_meta_graph(path):
    if path.suffix == ".meta":
        return meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes())
    return saved_model_pb2.SavedModel.FromString(path.read_bytes()).meta_graphs[0]


def draw_weights(rng, name, shape, gain):
    """Values that keep activations of the order of one, so that no softmax saturates and no scores tie."""
    if len(shape) >= 2:
        fan_in = np.prod(shape[:2] if "depthwise_weights" in name else shape[:-1])
        return rng.standard_normal(shape, np.float32) * np.sqrt(gain / fan_in)
    if "variance" in name or "gamma" in name:
        return rng.uniform(0.8, 1.25, shape)
    return rng.uniform(-0.2, 0.2, shape)


def variables_of(graph, saver):
    """The variables by their keys in a checkpoint: those that the saver restores, or else all, by name."""
    if not saver.restore_op_name:
        return {op.name: op.outputs[0] for op in graph.get_operations() if op.type.startswith("Variable")}
    variables, pending = {}, [graph.get_operation_by_name(saver.restore_op_name)]
    while pending:
        op = pending.pop()
        pending += op.control_inputs
        if op.type == "Assign":
            target, source = op.inputs
            variables[tf.get_static_value(source.op.inputs[1]).ravel()[source.value_index]] = target
    return variables


def write_checkpoint(variables, gain, prefix):
    """Returns the seeded values that it has stored."""
    rng = np.random.default_rng(0)
    weights = {
        key: np.asarray(draw_weights(rng, v.op.name, v.shape.as_list(), gain), v.dtype.as_numpy_dtype)
        for key, v in variables.items()
    }
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(weights),
        shape_and_slices=[""] * len(weights),
        tensors=list(weights.values()),
    )
    return weights


def run_tensorflow(graph, feeds, outputs):
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        session.run([op for op in graph.get_operations() if op.type.startswith("InitializeTable")])
        return session.run(outputs, feeds)


def in_order_of(expected, results):
    """Pairs detections by box and class, since scores that differ only by rounding may sort either way."""
    boxes, scores, classes, count = results
    assert (np.diff(scores) <= 0).all()
    distances = np.abs(expected[0][0, :, None] - boxes).sum(-1) + np.abs(expected[2][0, :, None] - classes)
    order = distances.argmin(1)
    return boxes[:, order], scores[:, order], classes[:, order], count


@pytest.mark.skipif(not PHOTO.exists(), reason="the corpus is not at ../shared")
@pytest.mark.parametrize("name", NETWORKS)
def test_matches_tensorflow(name, tmp_path):
    network = NETWORKS[name]
    path = CORPUS / "architectures" / network.file
    meta_graph, prefix, image = read_meta_graph(path), str(tmp_path / "weights"), network.make_input()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(meta_graph.graph_def, name="")
    variables = variables_of(graph, meta_graph.saver_def)
    weights = write_checkpoint(variables, network.gain, prefix)
    feeds = {variables[key].name: values for key, values in weights.items()}
    expected = run_tensorflow(graph, {network.input: image, **feeds}, network.outputs)

    np.savez(tmp_path / "in.npz", **{network.input: image.astype("S") if image.dtype == object else image})
    command = [THAW, "run", path, "--checkpoint", prefix, "--device", DEVICE, "--feeds", tmp_path / "in.npz"]
    command += ["--save", tmp_path / "out.npz", *(word for key in network.outputs for word in ("-o", key))]
    process = subprocess.run(command, capture_output=True, text=True)
    for file in tmp_path.glob("weights*"):
        file.unlink()
    assert process.returncode == 0, process.stderr

    with np.load(tmp_path / "out.npz") as saved:
        results = [saved[key] for key in network.outputs]
    if network.outputs == DETECTIONS:
        results = in_order_of(expected, results)
    for key, got, wanted in zip(network.outputs, results, expected, strict=True):
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted.astype(got.dtype), err_msg=key)
            continue
        if wanted.size > 1 and "classes" not in key:
            assert len(np.unique(wanted)) > wanted.size / 3, f"{key} is too flat to show a fault"
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-4 * np.abs(wanted).max(), err_msg=key)

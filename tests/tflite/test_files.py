"""What a .tflite file holds besides its ops, the tools on such files, and damaged files."""

import io
import json
import sys
import zipfile

import flatbuffers
import lite
import numpy as np
import pytest
from all_cases import CASES
from lite import Graph, Op, Tensor, fed, ints, made, options, result, stored, thaw
from PIL import Image

FLOAT = "float32"


def dense(x):
    weights = stored(np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
    return Op("FULLY_CONNECTED", [x, weights, None], [Tensor(FLOAT, (1, 3))], options("FullyConnected"))


def two_layers():
    first = dense(fed(np.float32([[1, 2, 3, -4]])))
    return Graph([first, Op("TANH", first.outputs, [Tensor(FLOAT, (1, 3))])])


def save(folder, model, extra=b""):
    path = folder / "model.tflite"
    path.write_bytes(lite.serialize(model) + extra)
    return path


def test_signatures_choose_the_subgraph_and_name_its_tensors(tmp_path):
    model = lite.model_of(*(Graph([Op(op, [fed(np.float32([4]))], [result()])]) for op in ("NEG", "SQRT")))
    model.signatureDefs = [
        made(
            "SignatureDef",
            signatureKey=key,
            subgraphIndex=index,
            inputs=[made("TensorMap", name="x")],
            outputs=[made("TensorMap", name=key[:3], tensorIndex=1)],
        )
        for index, key in enumerate(["negate", "root"])
    ]
    path, feeds = save(tmp_path, model), {"x": np.float32([4])}
    assert "none is the default" in thaw("run", path, "-i", "x=[4]", status=2)
    assert "none is the default" in thaw("convert", path, "--output", tmp_path / "model.onnx", status=2)
    assert lite.run_thaw(path, feeds, "--signature", "negate") == {"neg": -4}
    assert lite.run_thaw(path, feeds, "--signature", "root") == {"roo": 2}
    assert 'use --signature "negate" or "root"' in thaw("run", path, "--signature", "other", status=2)
    for choice in (["--signature", "negate"], ["--signature", "root"]):
        assert "1 passed" in thaw(
            "check", path, *choice, "-i", "x=[9]", "--against", "litert", "--python", sys.executable
        )


def test_inner_tensors_are_fed_and_fetched(tmp_path):
    graph = two_layers()
    path, inner = lite.write(tmp_path, graph), graph.name(graph.ops[0].outputs[0])
    sums = lite.run_thaw(path, graph.feeds(), "-o", inner)[inner]
    np.testing.assert_allclose(sums, graph.inputs[0].fed @ graph.ops[0].inputs[1].stored.T, 1e-4)
    lite.assert_same(lite.run_thaw(path, {inner: sums}), lite.run_litert(path, graph.feeds()))
    assert 'needs a value for input "t0"' in thaw("run", path, status=2)


def test_tensors_without_names_of_their_own_are_told_apart(tmp_path):
    graph = two_layers()
    model = lite.model_of(graph)
    for tensor in model.subgraphs[0].tensors[1:]:
        tensor.name = ""
    expected = lite.run_litert(lite.write(tmp_path, graph), graph.feeds())
    lite.assert_same(lite.run_thaw(save(tmp_path, model), graph.feeds()), {"#3": expected["t3"]})


def test_a_model_for_one_example_takes_a_batch_if_its_ops_allow(tmp_path):
    feeds = {"t0": np.arange(20, dtype=np.float32).reshape(5, 4) / 20}
    path = lite.write(tmp_path, two_layers())
    lite.assert_same(lite.run_thaw(path, feeds), lite.run_litert(path, feeds))
    assert "has shape [1,8], but the model takes" in thaw(
        "run", path, "-i", "t0=[[1,2,3,4,5,6,7,8]]", status=2
    )
    for shape in ([1, 4], [1, -1]):
        path = lite.write(
            tmp_path,
            Graph([Op("RESHAPE", [fed(np.zeros((1, 4), FLOAT)), ints(shape)], [Tensor(FLOAT, (1, 4))])]),
        )
        assert "has shape [2,4], but the model takes [1,4]" in thaw(
            "run", path, "-i", "t0=[[1,2,3,4],[5,6,7,8]]", status=2
        )


def test_weights_may_follow_the_flatbuffer(tmp_path):
    graph, offset = two_layers(), 4096
    expected, model = lite.run_litert(lite.write(tmp_path, graph), graph.feeds()), lite.model_of(graph)
    weights = bytes(model.buffers[1].data)
    model.buffers[1] = made("Buffer", offset=offset, size=len(weights))
    path = save(tmp_path, model, bytes(offset - len(lite.serialize(model))) + weights)
    lite.assert_same(lite.run_thaw(path, graph.feeds()), expected)


def test_inspect_lists_every_op_in_the_way(tmp_path):
    x, mystery, compiled = fed(np.float32([1])), result(), result()
    ops = [
        Op("MyOp", [x], [mystery]),
        Op("edgetpu-custom-op", [mystery], [compiled]),
        Op("NEG", [compiled], [result()]),
    ]
    path = lite.write(tmp_path, Graph(ops))
    report = json.loads(thaw("inspect", path, "--json"))
    assert report["format"] == "TensorFlow Lite"
    assert {op["op"]: op["supported"] for op in report["ops"]} == {
        "MyOp": False,
        "edgetpu-custom-op": False,
        "NEG": True,
    }
    assert [blocker["nodes"] for blocker in report["blockers"]] == [["t1"], ["t2"]]
    error = thaw("run", path, "-i", "t0=[1]", status=2)
    assert 'MyOp (at "t1") is not supported' in error
    assert "use the model that it was compiled from" in error
    assert json.loads(thaw("inspect", lite.write(tmp_path, two_layers()), "--json"))["parameters"] == 12


@pytest.mark.parametrize("skip", [0, 1, 2])
def test_a_list_is_updated_in_place(tmp_path, skip):
    path = lite.write(tmp_path, *CASES[f"list_in_a_loop-{skip}"].graphs)
    assert ("update_slice" in thaw("inspect", path, "--ir")) == (skip == 1)


def test_freeze_refuses_the_format(tmp_path):
    path = lite.write(tmp_path, two_layers())
    assert "TensorFlow Lite" in thaw("freeze", path, "--output", tmp_path / "frozen.pb", status=2)
    assert not (tmp_path / "frozen.pb").exists()


def test_a_recorded_case_names_the_first_wrong_op(tmp_path):
    graph, case, python = two_layers(), tmp_path / "case", ("--python", sys.executable)
    path = lite.write(tmp_path, graph)
    assert "with LiteRT" in thaw(
        "record", path, "-i", "t0=[[0.1,0.2,0.3,0.4]]", "--to", case, "--intermediates", *python
    )
    assert "1 passed" in thaw("check", case)
    assert "1 passed" in thaw("check", case, "--against", "litert,xnnpack", *python)
    assert "TensorFlow does not run" in thaw("check", path, "--against", "tensorflow", *python, status=1)
    graph.ops[1].name = "LOGISTIC"
    lite.write(case, graph)
    assert "LOGISTIC" in thaw("check", case, status=1)


def metadata(mean, deviation):
    """Normalisation for the first input, and labels.txt for the first output."""
    builder = flatbuffers.Builder()

    def table(references, kinds=()):
        builder.StartObject(8)
        for slot, offset in references.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, kind in kinds:
            builder.PrependUint8Slot(slot, kind, 0)
        return builder.EndObject()

    def list_of(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    numbers = table(
        {slot: builder.CreateNumpyVector(np.float32(x)) for slot, x in enumerate([mean, deviation])}
    )
    pixels = table({4: list_of(table({1: numbers}, [(0, 1)]))})
    classes = table({6: list_of(table({0: builder.CreateString("labels.txt")}, [(2, 2)]))})
    builder.Finish(table({3: list_of(table({2: list_of(pixels), 3: list_of(classes)}))}), b"M001")
    return np.frombuffer(builder.Output(), np.uint8)


def colour_classifier(folder, mean, deviation, labels):
    Image.new("RGB", (2, 2), (51, 255, 0)).save(folder / "green.png")
    model = lite.model_of(
        Graph([Op("MEAN", [fed(np.zeros((1, 2, 2, 3), FLOAT)), ints(1, 2)], [result()], options("Reducer"))])
    )
    model.metadata = [made("Metadata", name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(made("Buffer", data=metadata(mean, deviation)))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("labels.txt", labels)
    return save(folder, model, archive.getvalue() if labels else b""), "-i", folder / "green.png"


@pytest.mark.parametrize(
    ("mean", "deviation"),
    [([0], [255]), ([127.5], [127.5]), ([0], [1]), ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])],
)
def test_metadata_gives_the_pixel_range_and_the_labels(tmp_path, mean, deviation):
    text = thaw(
        "run",
        *colour_classifier(tmp_path, mean, deviation, "red\r\ngreen\r\nblue\r\n"),
        "--top",
        1,
        "--save",
        tmp_path / "y.npy",
    )
    assert "green (1)" in text
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy")[0], (np.array([51, 255, 0]) - mean) / deviation, 1e-5
    )


def test_metadata_that_does_not_help_is_not_guessed_from(tmp_path):
    assert "range of pixels is not known" in thaw(
        "run", *colour_classifier(tmp_path, [40], [3], "a"), status=2
    )
    assert "float32[1,3]" in thaw("run", *colour_classifier(tmp_path, [0], [1], ""))
    assert "labels take more than" in thaw(
        "run", *colour_classifier(tmp_path, [0], [1], "a\n" * 10**7), status=2
    )


def test_a_picture_fills_the_range_of_int8(tmp_path):
    Image.new("RGB", (1, 1), (51, 255, 0)).save(tmp_path / "green.png")
    x = fed(np.zeros((1, 1, 1, 3), np.int8), 1 / 255, -128)
    thaw(
        "run",
        lite.write(tmp_path, Graph([Op("DEQUANTIZE", [x], [result()])])),
        "-i",
        tmp_path / "green.png",
        "--save",
        tmp_path / "y.npy",
    )
    np.testing.assert_allclose(np.load(tmp_path / "y.npy").ravel(), [0.2, 1, 0], 1e-6)


def change(part, **fields):
    return lambda model: vars(part(model)).update(fields)


def first_op(model):
    return model.subgraphs[0].operators[0]


def the_weights(model):
    return model.subgraphs[0].tensors[1]


def grid(**fields):
    return {"type": 9, "quantization": made("QuantizationParameters", **fields)}


DAMAGE = {
    "version": (change(lambda model: model, version=2), "its schema has version 2"),
    "no graph": (change(lambda model: model, subgraphs=[]), "it has no subgraph"),
    "tensor": (change(first_op, inputs=[0, 77]), "there is no tensor 77, in op 0, in subgraph 0"),
    "code": (change(first_op, opcodeIndex=9), "there is no op code 9, in op 0"),
    "buffer": (change(the_weights, buffer=9), "there is no buffer 9, in tensor 1"),
    "short": (change(the_weights, shape=[3, 400]), "takes 1200 elements, but its buffer has 12, in tensor 1"),
    "negative": (change(the_weights, shape=[-3, -4]), "it has the shape"),
    "outside": (
        change(lambda model: model.buffers[1], offset=2**63, size=2**63),
        "a buffer ends after the file",
    ),
    "scales": (change(the_weights, **grid(scale=[1, 2])), "it has 2 scales for axis 0 of [3,4]"),
    "scale": (change(the_weights, **grid(scale=[np.nan])), "it has the scale nan"),
    "zero": (change(the_weights, **grid(scale=[1], zeroPoint=[999])), "int8 cannot have the zero point 999"),
    "sparse": (
        change(the_weights, sparsity=made("SparsityParameters", traversalOrder=[0, 0])),
        "its sparse layout",
    ),
    "vast sparse": (
        change(the_weights, shape=[2**16, 2**15], sparsity=made("SparsityParameters")),
        "many times its size",
    ),
    "vast state": (change(the_weights, shape=[2**16, 2**15], isVariable=True), "many times its size"),
    "operand": (change(first_op, inputs=[0]), 'the op lacks its input 1 (at "t2", FULLY_CONNECTED'),
    "order": (change(first_op, inputs=[3, 1]), '"t3" is read, but has no value (at "t2"'),
    "depth": (change(the_weights, shape=[4, 3]), '(at "t2", FULLY_CONNECTED'),
    "type": (change(the_weights, type=99), "has a tensor with the element type 99"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_located(name, tmp_path):
    model, (damage, message) = lite.model_of(two_layers()), DAMAGE[name]
    damage(model)
    assert message in thaw("run", save(tmp_path, model), "-i", "t0=[[1,2,3,4]]", status=2)


def calling(subgraph, times):
    tensors = [fed(np.float32([1])), *(result() for _ in range(times))]
    settings = options("StableHLOComposite", name="call", decompositionSubgraphIndex=subgraph)
    return Graph([Op("STABLEHLO_COMPOSITE", [tensors[i]], [tensors[i + 1]], settings) for i in range(times)])


def test_calls_must_come_to_an_end(tmp_path):
    assert "runs itself" in thaw("inspect", lite.write(tmp_path, calling(1, 1), calling(0, 1)), status=2)
    doubling = [*(calling(level + 1, 2) for level in range(40)), two_layers()]
    assert "expands to more than" in thaw("inspect", lite.write(tmp_path, *doubling), status=2)

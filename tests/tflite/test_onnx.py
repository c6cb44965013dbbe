"""Exports of .tflite files, run by ONNX Runtime."""

import lite
import numpy as np
import onnx
import onnxruntime
import pytest
from all_cases import CASES

FLOAT_CASES = [
    "convolution-float32-(0,2,1,3)",
    "depthwise-float32-3",
    "transposed-float32-0",
    "sparse_weights-4-Int32",
    "growing_loop-3",
    "running_total-False",
    "detection-float32-False-1-1",
]
QUANTIZED_CASES = [
    *(f"convolution-{form}-(0,2,1,3)" for form in ["int8", "int8/channels", "uint8", "int16/channels"]),
    *(
        "depthwise-int8/channels-3",
        "transposed-int8/channels-0",
        "dense-int8/channels-(50,40)-False",
        "arithmetic-ADD-int8-2-(20,1)",
    ),
    *(
        "softmax-int8-1.0-2-2",
        "pool-MAX_POOL_2D-uint8-1",
        "total-MEAN-int8-(1,2)-False",
        "requantize-('int8','uint8')",
        "pad-int8",
    ),
]


def export(name, folder):
    """The ONNX graph, its results, and LiteRT's."""
    case, exported = CASES[name], folder / "model.onnx"
    path, feeds = lite.write(folder, *case.graphs), case.graphs[0].feeds()
    lite.thaw("convert", "--tflite", path, "--output", exported)
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.x64quantprecision", "1")  # Or AVX2's sums saturate.
    session, expected = (
        onnxruntime.InferenceSession(exported, settings),
        lite.run_litert(path, feeds, case.kernels),
    )
    return (
        onnx.load(exported).graph,
        dict(zip(expected, session.run(list(expected), feeds), strict=True)),
        expected,
    )


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_float_models_give_the_same_answers(name, tmp_path):
    lite.assert_same(*export(name, tmp_path)[1:])


@pytest.mark.parametrize("name", QUANTIZED_CASES)
def test_quantized_models_are_within_a_step(name, tmp_path):
    _, got, expected = export(name, tmp_path)
    for key, wanted in expected.items():
        assert got[key].dtype == wanted.dtype
        np.testing.assert_allclose(got[key].astype(int), wanted.astype(int), atol=1, strict=True)


@pytest.mark.parametrize(
    "name", ["convolution-int8/channels-(0,1,1,0)", "depthwise-uint8-1", "dense-dynamic-(50,40)-False"]
)
def test_weights_stay_integers_and_lead_straight_to_their_layer(name, tmp_path):
    graph = export(name, tmp_path)[0]
    producers = {output: node for node in graph.node for output in node.output}
    (layer,) = (node for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm"))
    weights = producers[layer.input[1]]
    assert weights.op_type == "DequantizeLinear"
    (initializer,) = (tensor for tensor in graph.initializer if tensor.name == weights.input[0])
    assert initializer.data_type in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    assert ("QuantizeLinear" in {node.op_type for node in graph.node}) == ("dynamic" not in name)


def test_a_recurrent_op_gives_its_first_call(tmp_path):
    graph = lite.Graph(CASES["lstm-float32-plain-False"].graphs[0].ops[:1])
    path, exported = lite.write(tmp_path, graph), tmp_path / "model.onnx"
    assert "start from zero in each call" in lite.thaw("convert", path, "--output", exported)
    expected = lite.run_litert(path, graph.feeds())
    got = onnxruntime.InferenceSession(exported).run(list(expected), graph.feeds())
    lite.assert_same(dict(zip(expected, got, strict=True)), expected)

"""Every op against LiteRT, with known and with unknown sizes. The cases are in cases_*.py."""

import json
import re

import lite
import numpy as np
import pytest
from all_cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_op(name, tmp_path):
    case = CASES[name]
    feeds = case.graphs[0].feeds()
    expected = lite.run_litert(lite.write(tmp_path, *case.graphs), feeds, case.kernels)
    for unknown_sizes in (False, True):
        path = lite.write(tmp_path, *case.graphs, unknown_sizes=unknown_sizes)
        lite.assert_same(lite.run_thaw(path, feeds), expected)


def documented():
    """Each op of the manual's list, and whether it is marked as taking quantised tensors."""
    listing = (lite.ROOT / "docs/tflite.md").read_text().partition("\n| Ops |")[2].partition("\n\n")[0]
    return {op: bool(mark) for op, mark in re.findall(r"`(\w+)`(\\\*)?", listing)}


def test_the_manual_lists_the_ops_that_have_cases():
    tested = {}
    for op in (op for case in CASES.values() for graph in case.graphs for op in graph.ops):
        is_quantized = any(tensor and tensor.scale is not None for tensor in (*op.inputs, *op.outputs))
        tested[op.name] = tested.get(op.name, False) or is_quantized
    assert documented() == tested


def test_the_ops_that_the_manual_leaves_out_are_refused(tmp_path):
    others = (
        {name for name in vars(lite.schema.BuiltinOperator) if name.isupper()}
        - set(documented())
        - {"CUSTOM"}
    )
    x = lite.fed(np.float32([1]))
    ops = [lite.Op(name, [x], [lite.result()]) for name in others]
    path = lite.write(tmp_path, lite.Graph(ops, outputs=[op.outputs[0] for op in ops]))
    assert {
        blocker["op"] for blocker in json.loads(lite.thaw("inspect", path, "--json"))["blockers"]
    } == others

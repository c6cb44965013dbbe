"""Every op against LiteRT, with known and with unknown sizes. The cases are in cases_*.py."""

import re

import cases_layers  # noqa: F401
import cases_movement  # noqa: F401
import cases_pointwise  # noqa: F401
import cases_sequences  # noqa: F401
import lite
import pytest
from cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_op(name, tmp_path):
    case = CASES[name]
    feeds = case.graphs[0].feeds()
    expected = lite.run_litert(lite.write(tmp_path, *case.graphs), feeds, case.kernels)
    for unknown_sizes in (False, True):
        path = lite.write(tmp_path, *case.graphs, unknown_sizes=unknown_sizes)
        lite.assert_same(lite.run_thaw(path, feeds), expected)

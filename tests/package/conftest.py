"""Tests of what is shipped. `make test-package` builds it, and puts the wheel's contents on PYTHONPATH."""

import pytest
from support import write_graph

import thaw


@pytest.fixture
def load(tmp_path):
    """Loads a graph that is given as text."""
    return lambda *nodes, **options: thaw.load(write_graph(tmp_path, *nodes), **options)

"""Builds one case in each of TensorFlow's two spellings of control flow."""

import functools

import pytest
import tensorflow as tf


def in_both_forms(test):
    """Goes above `agrees`. TF1 has Switch, Merge and TensorArray; TF2 has If, While and TensorList."""
    return pytest.mark.parametrize("version", [1, 2])(test)


def versioned(case):
    """Goes below `agrees`, and builds the case in the form that its `version` parameter names."""

    @functools.wraps(case)
    def build(d, version, **parameters):
        if version == 1:
            tf.compat.v1.disable_control_flow_v2()
        try:
            return list(case(d, version, **parameters))
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return build

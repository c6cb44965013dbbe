"""Set-up for the tests that compare Thaw with TensorFlow. differential.py says how to write one."""

import os

import pytest

# Set before TensorFlow loads. oneDNN's kernels differ from TensorFlow's own in their edge cases.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(params=["keras2", "keras3"])
def layers(request):
    import tensorflow as tf
    import tf_keras

    return (tf_keras if request.param == "keras2" else tf.keras).layers

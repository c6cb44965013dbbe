"""Set-up for the tests that compare Thaw with TensorFlow. differential.py says how to write one."""

import os

# Set before TensorFlow loads. oneDNN's kernels differ from TensorFlow's own in their edge cases.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

"""Thaw's libtensorflow beside TensorFlow's own."""

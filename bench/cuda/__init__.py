"""Checks the CUDA back end on a GPU, and times it against PyTorch."""

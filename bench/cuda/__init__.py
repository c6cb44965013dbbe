"""The GPU kit: checks the CUDA back end and times it against PyTorch, and times the CPU on many cores."""

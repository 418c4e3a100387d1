"""Captures the kernels that Triton and FlyDSL compile for a Python program, with or without a GPU."""

"""Compiles Triton kernels, by running a function that launches them as if on each target."""

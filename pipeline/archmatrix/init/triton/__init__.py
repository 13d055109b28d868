"""Finds a project's Triton kernels, and proposes a launch of each that compiles."""

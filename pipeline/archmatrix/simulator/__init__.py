"""Runs CUDA programs on the CPU. docs/architecture.md lists its parts."""

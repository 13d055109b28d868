"""Runs CUDA programs on the CPU. docs/simulator.md describes it, and its last section its parts."""

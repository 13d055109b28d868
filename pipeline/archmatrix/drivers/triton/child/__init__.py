"""The process in which a project's function runs.

It patches Triton and torch, so other code may import only `protocol`.
"""

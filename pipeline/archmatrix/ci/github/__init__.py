"""GitHub Actions.

The workflow names no target: a job reads the matrix, and names reach a shell as variables.
"""

"""The program that solves and downloads a part of a toolchain.

`store.py` runs it in a process of its own.
"""

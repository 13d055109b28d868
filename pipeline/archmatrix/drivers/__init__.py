"""The ways of compiling kernels. `base.py` says what a driver does, and `known.py` lists them."""

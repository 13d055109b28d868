"""What kernels are built against. `base.py` says what a framework does; `known.py` lists them."""

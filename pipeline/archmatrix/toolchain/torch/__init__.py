"""The PyTorch that a build compiles against: `release.py` chooses it, and `sdk.py` lays it out for the compilers."""

"""PyTorch. `release.py` chooses one, `folder.py` lays it out, and `sdk.py` compiles against it."""

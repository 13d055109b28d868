"""The ways of compiling kernels, each behind the protocol in `protocol.py`."""

"""The C++ for each instruction. Each module has a table of handlers, and `known.py` joins them."""

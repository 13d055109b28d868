"""How compilers differ. `base.py` says what a dialect knows, and `known.py` lists them.

The launcher imports this package before every compile, so it imports next to nothing itself.
"""

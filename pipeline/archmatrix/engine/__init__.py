"""Builds. `build.py` shows one from top to bottom, and `parallel.py` runs many."""

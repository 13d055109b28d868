"""The main flow. `build.py` shows one build from top to bottom, and `parallel.py` runs many."""

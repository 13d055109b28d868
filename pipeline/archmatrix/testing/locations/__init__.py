"""Where tests can run. `base.py` says what a location does, and `known.py` tries each in turn."""

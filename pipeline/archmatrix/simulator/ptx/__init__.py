"""Translates PTX to C++: `module.py` and `body.py` read it, and `kernel.py` writes one kernel."""

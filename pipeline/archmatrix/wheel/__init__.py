"""Packs a Python package, its artifacts and their loader into a wheel, and tests that wheel."""

"""Turns compiled files into an artifact: collect, check, describe, publish."""

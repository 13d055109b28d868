"""Learns a project's extensions and metadata by running its setup.py against stand-ins."""

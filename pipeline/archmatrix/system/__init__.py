"""Processes, files, locks, threads and the terminal.

Standard library only, apart from the live progress bars.
"""

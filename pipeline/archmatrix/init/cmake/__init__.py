"""Finds the settings with which a CMake project builds for each backend, by configuring it."""

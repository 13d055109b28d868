"""Compiles with CMake and Ninja: a project's own, or the one that we supply."""

"""Devices and versions on this machine, given a backend's load rules."""

"""Choosing and loading artifacts. Nothing here may import a build dependency."""

IN_A_WHEEL = __name__.split(".")[-2] == "_kernels"
"""Whether this is the copy that a package's wheel carries, as `<package>._kernels.runtime`."""

"""Remedies that suit their reader. A wheel's user has no matrix, no sources and no build tools."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..model.errors import MachineError
from . import IN_A_WHEEL

PACKAGE = __name__.rpartition("._kernels.")[0]
"""The package whose wheel carries this copy."""

REINSTALL = f"Reinstall {PACKAGE}."
ASK_FOR_A_BUILD = f"Ask the authors of {PACKAGE} for a build for this machine."
CHANGED = (
    f"Reinstall {PACKAGE}. If you package or freeze it, "
    "keep strip, patchelf and UPX away from the files that its manifests list."
)


def either(*, builder: str, wheel_user: str) -> str:
    """Return the text for whoever reads this copy's errors."""
    return wheel_user if IN_A_WHEEL else builder


def for_missing_files() -> str:
    """Return what to do about a wheel that is installed without some of its files."""
    # PyInstaller and cx_Freeze set the first, and Nuitka the second.
    if hasattr(sys, "frozen") or "__compiled__" in globals():
        return (
            f"This application was frozen without the libraries and data files of {PACKAGE}. "
            f"Freeze it again with them: for PyInstaller, add `--collect-all {PACKAGE}`."
        )
    return (
        f"Reinstall {PACKAGE}. If you package or bundle it, "
        "include its libraries and data files, as real files and not in a zip archive."
    )


@contextmanager
def explaining_unreadable_files() -> Iterator[None]:
    """In a wheel, give an OSError its remedy before it gets one that is about building."""
    try:
        yield
    except OSError as error:
        if not IN_A_WHEEL:
            raise
        remedy = f"Check that this user can read that file, or reinstall {PACKAGE}."
        raise MachineError(str(error), remedy) from error

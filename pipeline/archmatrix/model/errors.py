"""Every error that archmatrix raises on purpose, each with its exit code."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Error(Exception):
    """Says what is wrong and, on a line of its own, what to do about it."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "") -> None:
        if remedy:
            message = f"{message}\n  {remedy}"
        super().__init__(message)

    def one_line(self) -> str:
        """Return the message and the remedy on one line, for a list of reasons."""
        return str(self).replace("\n  ", ". ")


class BuildError(Error):
    """A configure, compile, audit or test failed."""


class DamagedError(Error):
    """A binary, manifest or record is not what it claims to be."""


class UsageError(Error):
    """The arguments ask for something that makes no sense."""

    exit_code = 2


class MatrixError(UsageError):
    """Holds every fault found in a matrix, each as `FILE:LINE:COLUMN: what is wrong`."""


class MachineError(Error):
    """The request is sound, but this machine lacks a device, a toolchain or a version for it."""

    exit_code = 3


class UnavailableError(MachineError, ImportError):
    """No kernel can be had here. Also an ImportError, so that callers can fall back."""


class ReproducibilityError(Error, RuntimeError):
    """Reduced precision is on where the caller forbade it."""


class ReproducibilityWarning(UserWarning):
    """Reduced precision is on, or was switched off."""


class StaleWarning(UserWarning):
    """An editable install has opened a build that is older than its sources."""


class FallbackWarning(UserWarning):
    """The CPU's artifact was chosen on a machine that has an accelerator."""


_PERMISSIONS = (
    "Make that folder writable. ARCHMATRIX_CACHE moves the user cache and --build-dir a build tree."
)
_SPACE = (
    "Free some space and run again. "
    "`archmatrix toolchain list` shows the toolchains that can be removed."
)
_OS_REMEDIES = {
    errno.ENOSPC: _SPACE,
    errno.EDQUOT: _SPACE,
    errno.EFBIG: "Raise the file size limit (ulimit -f).",
    errno.EACCES: _PERMISSIONS,
    errno.EPERM: _PERMISSIONS,
    errno.EROFS: _PERMISSIONS,
}
_OTHER_PATH = "Check that path. ARCHMATRIX_CACHE moves the user cache and --build-dir a build tree."


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn an OSError within the block into a MachineError with a remedy."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        message = str(error.strerror or error)
        if error.filename:
            message += f": {error.filename}"
        remedy = _OS_REMEDIES.get(error.errno or 0, _OTHER_PATH)
        raise MachineError(message, remedy) from error


def raise_if_disk_full(output: str) -> None:
    """Raise if a tool's output says that it ran out of space: no fault of the user's code."""
    for line in output.splitlines():
        if "No space left on device" in line or "Disk quota exceeded" in line:
            raise MachineError(f"the disk is full: {line.strip()[:300]}", _SPACE)


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a misspelt name."""
    import difflib  # here, to keep `load` quick

    known = list(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    if close:
        return f"Did you mean '{close[0]}'?"
    if not known:
        return "There are none to choose from."
    return f"Choose from: {', '.join(known[:30])}."

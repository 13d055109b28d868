"""The simulator's own calls in the library that is preloaded. See native/api/extensions.h."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from .findings import NOT_SIMULATED


def setting(name: str) -> str:
    words = Path(os.environ["ARCHMATRIX_SIMULATOR"]).read_text().split("\0")
    return dict(zip(words[0::2], words[1::2], strict=False))[name]


_library = ctypes.CDLL(setting("library"))
_library.simHostView.restype = ctypes.c_uint64


def begin_test() -> None:
    _library.simBeginTest()


def end_test() -> None:
    _library.simEndTest()


def give_up(reason: str) -> RuntimeError:
    """Make the running test "not simulated". Returns an error with which to end it."""
    _library.simGiveUp(reason.encode())
    return RuntimeError(NOT_SIMULATED + reason)


def host_view(pointer: int) -> int:
    """Return where the host can reach the memory behind a device pointer, or 0 if there is none."""
    return int(_library.simHostView(ctypes.c_uint64(pointer)))


def mark_written(pointer: int, size: int) -> None:
    _library.simMarkWritten(ctypes.c_uint64(pointer), ctypes.c_size_t(size))

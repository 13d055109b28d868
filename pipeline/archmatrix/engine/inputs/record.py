"""The local record of what a build was made from: its files, its compilers and its environment.

It means nothing on another machine. `digest.py` has the part that travels.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from archmatrix.system import files, signatures

COMPILER_VARIABLES = (
    *("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "HIPFLAGS", "LDFLAGS", "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "SOURCE_DATE_EPOCH", "CMAKE_TOOLCHAIN_FILE"),
)
CMAKE_VARIABLES = (
    "CMAKE_PREFIX_PATH",
    "PKG_CONFIG_PATH",
    *(f"CMAKE_{name}_COMPILER_LAUNCHER" for name in ("C", "CXX", "CUDA", "HIP")),
)
SEARCH_VARIABLES = ("PATH", "ARCHMATRIX_TOOLCHAIN", "ARCHMATRIX_CACHE")
"""These only say where to look for a compiler. An artifact that is built is no worse for a change to them."""


class InputRecord(NamedTuple):
    settings: str
    """A hash of the matrix's settings and the command line's."""
    files: dict[str, str]
    """The signature of each file that was read or made, and of each that was looked for."""
    hashes: dict[str, str]
    """For the project's own files, their contents, so that one which was only touched changes nothing."""
    env: dict[str, str]
    compiler: str
    always_runs: bool
    """Whether the project has a step with undeclared inputs, which must run every time."""

    def why_stale(
        self, settings: str | None = None, *, ignoring: Iterable[str] = (), seen: dict[str, str] | None = None
    ) -> str | None:
        """Return why building again could give another result, or None where it could not.

        `settings` is compared where it is given. `ignoring` names environment variables to pass over.
        """
        if self.always_runs:
            return "the project has a step that always runs"
        if settings not in (None, self.settings):
            return "its settings or its list of sources changed"
        for name, value in environment(self.env.keys() - ignoring).items():
            if value != self.env[name]:
                return f"the environment variable {name} changed"
        if path := signatures.first_changed(self.files, self.hashes, seen):
            return signatures.how_changed(path, self.files[path])
        return None

    def save(self, path: Path) -> None:
        files.save_state(path, self._asdict())

    @classmethod
    def load(cls, path: Path) -> InputRecord | None:
        """Return the saved record, or None where it is absent, damaged or from another release."""
        saved = files.load_state(path)
        return cls(**saved) if saved.keys() == set(cls._fields) else None


def environment(names: Iterable[str]) -> dict[str, str]:
    """Return a hash of each variable's value. A project may read a token from one, so the value itself is not kept."""
    return {name: files.digest(os.environ.get(name)) for name in sorted(set(names))}

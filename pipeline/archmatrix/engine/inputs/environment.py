"""The environment variables that steer a build, and what their values mean on another machine."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.dialects import known as dialects
from archmatrix.system import files, secrets

FLAGS = ("CFLAGS", "CXXFLAGS", "LDFLAGS", *dialects.FLAG_VARIABLES)
"""These override the matrix, so an artifact that was made with one is another build."""
OF_COMPILERS = (
    *FLAGS,
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "SOURCE_DATE_EPOCH",
    "CMAKE_TOOLCHAIN_FILE",
)
OF_CMAKE = (
    "CMAKE_PREFIX_PATH",
    "CMAKE_INCLUDE_PATH",
    "CMAKE_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    *(f"CMAKE_{name}_COMPILER_LAUNCHER" for name in dialects.LANGUAGES),
)
OF_ARCHMATRIX = ("ARCHMATRIX_TOOLCHAIN", "ARCHMATRIX_CACHE")

_OF_PLACES = ("*PATH", "CC", "CXX", "*_LAUNCHER", "CONDA_*", *dialects.MACHINE_VARIABLES)
_OF_TOOLS = ("ARCHMATRIX_*", "CCACHE_*", "SCCACHE_*", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_OF_CI = ("CI", "CI_*", "GITHUB_*", "GITLAB_*", "RUNNER_*", "SOURCE_DATE_EPOCH")
_OF_LOGIN = ("USER", "LOGNAME", "HOSTNAME", "*_VISIBLE_DEVICES")
_OF_TERMINAL = ("TERM", "LANG", "LANGUAGE", "LC_*", "*COLOR*", "*VERBOSE")
# These differ between the jobs of one pipeline, or say only where to look and how fast to go.
_OF_ONE_SESSION = (*_OF_PLACES, *_OF_TOOLS, *_OF_CI, *_OF_LOGIN, *_OF_TERMINAL)


def flags(checkout: Path) -> dict[str, list[str]]:
    """Return the compiler flags that the environment gives, as they would read in any checkout."""
    given = {}
    for name in FLAGS:
        words = _without_checkout(os.environ.get(name, ""), checkout).split()
        if words:
            given[name] = words
    return given


def travels(name: str) -> bool:
    """Return whether a variable that a project reads belongs in its manifest."""
    if name in FLAGS or "*" in name:
        return False
    return not any(fnmatchcase(name, pattern) for pattern in _OF_ONE_SESSION)


def portable_hash(name: str, checkout: Path) -> str:
    """Return a hash of a variable's value.

    It is empty where the value is unset, secret, or a place on this machine.
    """
    value = os.environ.get(name, "")
    if not value or _is_local_place(value, checkout) or secrets.holds_one(name, value):
        return ""
    return files.digest(_without_checkout(value, checkout))[:16]


def _is_local_place(value: str, checkout: Path) -> bool:
    if not value.startswith("/"):
        return False
    is_projects_file = files.within(value, checkout) and os.path.isfile(value)
    return not is_projects_file


def _without_checkout(text: str, checkout: Path) -> str:
    return text.replace(str(checkout), "{checkout}")

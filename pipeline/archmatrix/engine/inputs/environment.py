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
    *(
        "CPATH",
        "C_INCLUDE_PATH",
        "CPLUS_INCLUDE_PATH",
        "LIBRARY_PATH",
        "SOURCE_DATE_EPOCH",
        "CMAKE_TOOLCHAIN_FILE",
    ),
)
OF_CMAKE = (
    "CMAKE_PREFIX_PATH",
    "CMAKE_INCLUDE_PATH",
    "CMAKE_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    *(f"CMAKE_{name}_COMPILER_LAUNCHER" for name in dialects.LANGUAGES),
)
OF_ARCHMATRIX = ("ARCHMATRIX_TOOLCHAIN", "ARCHMATRIX_CACHE")

# These differ between the jobs of one pipeline, or say only where to look and how fast to go.
_OF_ONE_SESSION = (
    *("*PATH", "SOURCE_DATE_EPOCH", "CC", "CXX", *dialects.MACHINE_VARIABLES, "*_LAUNCHER"),
    *(
        "ARCHMATRIX_*",
        "CCACHE_*",
        "SCCACHE_*",
        "CI",
        "CI_*",
        "GITHUB_*",
        "GITLAB_*",
        "RUNNER_*",
        "CONDA_*",
    ),
    *(
        "USER",
        "LOGNAME",
        "HOSTNAME",
        "TERM",
        "LANG",
        "LANGUAGE",
        "LC_*",
        "*COLOR*",
        "*VERBOSE",
        "*_VISIBLE_DEVICES",
    ),
    *("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"),
)


def flags(checkout: Path) -> dict[str, list[str]]:
    """Return the compiler flags that the environment gives, as they would read in any checkout."""
    given = {name: _without_checkout(os.environ.get(name, ""), checkout).split() for name in FLAGS}
    return {name: words for name, words in given.items() if words}


def travels(name: str) -> bool:
    """Return whether a variable that a project reads belongs in its manifest."""
    return (
        name not in FLAGS
        and "*" not in name
        and not any(fnmatchcase(name, each) for each in _OF_ONE_SESSION)
    )


def portable_hash(name: str, checkout: Path) -> str:
    """Return a hash of a variable's value. It is empty where that is unset, secret, or a place on this machine."""
    value = os.environ.get(name, "")
    is_a_place = value.startswith("/") and not (
        files.within(value, checkout) and os.path.isfile(value)
    )
    if not value or is_a_place or secrets.holds_one(name, value):
        return ""
    return files.digest(_without_checkout(value, checkout))[:16]


def _without_checkout(text: str, checkout: Path) -> str:
    return text.replace(str(checkout), "{checkout}")

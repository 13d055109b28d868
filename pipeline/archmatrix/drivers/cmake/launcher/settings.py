"""What the launcher is told about a tree.

The settings travel through `marshal`, which loads quickly but takes only built-in types. So they
are plain dicts, and the launcher imports this module for type checking only.
"""

from __future__ import annotations

from typing import TypedDict


class HipCompiler(TypedDict):
    program: str
    host_compiler: str | None
    """The C++ compiler beside it."""
    target_flags: list[str]


class LauncherSettings(TypedDict):
    dialects: dict[str, str]
    """The name of each language's dialect. Empty where the compiler is unknown to us."""
    hip: HipCompiler | None
    flags: dict[str, list[str]]
    """The flags that every compile must have, by language."""
    compression: dict[str, list[str]]
    """By language, the flags for a compile that says nothing of compression itself."""
    link_flags: list[str]
    remove_flags: list[str]
    not_for_link: list[str]
    """The compile flags to take off link lines."""
    twin_of: str
    """In a twin for the simulator, the dialect of the backend's compiler."""

    steps: str
    """The folder for the records of the steps."""
    base: str
    """The checkout."""
    tree: str
    """The build tree, relative to the matrix's folder."""
    include_folders: dict[str, list[str]]
    """The folders that each language's compiler searches unasked."""
    link_folders: list[str]
    """The folders that the linker searches unasked."""

    cache: list[str]
    """The compiler cache's command, or nothing."""
    cache_env: dict[str, str]
    ccache_prefix: str
    """The program, such as distcc, that the user has told ccache to compile through."""
    compilers: str
    """A hash of the compilers' contents."""
    doubts: str
    """The folder that counts, for each source, how often it changed under sccache."""

    precompiled: str
    """The folder of precompiled headers. Empty in a tree's first build, which uses none."""
    may_precompile: bool
    """Whether this run has a single compile, and so a core to spare for making one."""

    threads: int
    """How many of its targets one compile may work on at once."""
    slots: str
    """The folder of the job slots that all builds share."""
    jobs: int
    weight: int
    """How many slots a compile takes."""
    weights: dict[str, int]
    """The exceptions to `weight`, by source."""

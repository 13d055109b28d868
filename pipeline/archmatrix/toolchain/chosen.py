"""A toolchain that was chosen for a build."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from archmatrix.model.toolchain_spec import Recipe
from archmatrix.system import files
from archmatrix.toolchain import glibc
from archmatrix.toolchain.facts import content_hash
from archmatrix.toolchain.host import Host
from archmatrix.toolchain.libraries import FoundLibrary


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    name: str
    compiler: str
    version: str | None
    root: str
    recipe: Recipe | None = None
    """What it was fetched by, if it is one of a backend's recipes."""
    host: Host = field(default_factory=Host)
    libraries: Mapping[str, FoundLibrary] = field(default_factory=dict)
    programs: Sequence[str] = ()
    """Its compilers, and the programs that they hand over to if they are scripts."""
    watched: Sequence[str] = ()
    """Paths at which a change could lead to another choice."""
    glibc_flags: glibc.Flags = field(default_factory=glibc.Flags)

    @property
    def is_fetched(self) -> bool:
        return self.recipe is not None

    @property
    def origin(self) -> str:
        return "managed" if self.is_fetched else "system"

    def identity(self) -> str:
        """Return a hash that is the same for the same compilers on any machine."""
        # A fetched toolchain's folder is named after its packages.
        packages = os.path.basename(self.root) if self.recipe else None
        contents = [content_hash(path) for path in self.programs]
        return files.digest(self.version, self.recipe, packages, contents)

    def __str__(self) -> str:
        return f"{self.name} {self.version or '(version unknown)'}"

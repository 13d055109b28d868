"""What a user can ask of a build beyond the matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.model.data import Data


@dataclass(frozen=True)
class Shard:
    """One of several shares of a build's compiles."""

    number: int
    count: int

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass(frozen=True, kw_only=True)
class Options:
    clean: bool = False
    configure_only: bool = False
    shard: Shard | None = None
    """With `configure_only`, the share to compile into the compiler cache before stopping."""
    no_configure: bool = False
    build_dir: Path | None = None
    build_type: str = ""
    defines: Mapping[str, str] = field(default_factory=dict)
    jobs: int | None = None
    toolchain: str = ""
    verbose: bool = False
    no_refresh: bool = False
    may_fetch: bool = True
    quiet: bool = False
    several_builds: bool = False
    """Whether the run has more than one build, so that --build-dir holds a tree for each."""

    @property
    def layer(self) -> Data:
        """Return the options as the last layer of settings."""
        cmake: dict[str, object] = {"variables": dict(self.defines)}
        if self.build_type:
            cmake["build_type"] = self.build_type
        if self.shard:
            cmake["shards"] = self.shard.count
        return {"cmake": cmake}

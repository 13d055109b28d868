"""What a user can ask of a build beyond the matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.model.data import Data


@dataclass(frozen=True, kw_only=True)
class Options:
    clean: bool = False
    configure_only: bool = False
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
        return {"cmake": cmake}

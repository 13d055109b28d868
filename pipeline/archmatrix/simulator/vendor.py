"""What differs between the vendors whose runtimes the simulator can stand in for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from archmatrix.simulator.libraries import Builder


class Vendor(ABC):
    front_end: ClassVar[str]
    """The package that translates its device code."""
    clang: str = ""
    """The toolkit's, if the front end needs it."""

    @abstractmethod
    def libraries(self, builder: Builder) -> list[Path]:
        """Return those that take the place of the vendor's. The first holds the simulator."""

    @abstractmethod
    def prepare(self, chip: str, libraries: Path, site: Path) -> dict[str, str]:
        """Add to a session's folders of libraries and of Python, and return its own variables."""

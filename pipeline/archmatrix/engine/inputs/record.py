"""The local record of what a result was made from. It means nothing on another machine, where the manifest must do."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.system import files, signatures


@dataclass(frozen=True, kw_only=True)
class InputRecord:
    resolved: dict[str, str | None]
    inputs: dict[str, str]
    """The signature of each file that was read, made or looked for, and of each variable that was read."""
    hashes: dict[str, str] = field(default_factory=dict)
    """For the project's own files, their contents, so that one which was only touched changes nothing."""
    result: str
    """The hash of the file that describes the result, such as its manifest."""
    compiler: str
    always_runs: bool = False
    """Whether the project has a step with undeclared inputs, which must run every time."""

    def first_change(self, seen: dict[str, str] | None = None) -> str | None:
        """Say which input has changed, if any."""
        name = signatures.first_changed(self.inputs, self.hashes, seen)
        return signatures.how_changed(name, self.inputs[name]) if name else None

    def save(self, path: Path) -> None:
        files.save_state(path, vars(self))

    @classmethod
    def load(cls, path: Path, result: Path) -> InputRecord | None:
        """Return the saved record, unless it is absent, damaged, from another release, or of another `result`."""
        saved = files.load_state(path)
        if saved.keys() != {each.name for each in dataclasses.fields(cls)}:
            return None
        return cls(**saved) if saved["result"] == signatures.content(result) else None

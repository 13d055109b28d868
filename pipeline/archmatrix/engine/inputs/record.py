"""The local record of what a result was made from.

It means nothing on another machine, where the manifest must do.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.system import files, signatures, usage


@dataclass(frozen=True, kw_only=True)
class InputRecord:
    resolved: dict[str, str | None]
    inputs: dict[str, str]
    """The signature of each file and variable that was read, made or looked for."""
    hashes: dict[str, str] = field(default_factory=dict)
    """The contents of the project's own files, so that touching one changes nothing."""
    result: str
    """The hash of the file that describes the result, such as its manifest."""
    compiler: str
    always_runs: bool = False
    """Whether the project has a step with undeclared inputs, which must run every time."""

    def first_change(self, seen: dict[str, str] | None = None) -> str | None:
        """Say which input has changed, if any."""
        usage.hold(self.compiler, *self.inputs)  # a result that is current still needs them
        name = signatures.first_changed(self.inputs, self.hashes, seen)
        return signatures.how_changed(name, self.inputs[name]) if name else None

    def save(self, path: Path) -> None:
        files.save_state(path, vars(self))

    @classmethod
    def load(cls, path: Path, result: Path) -> InputRecord | None:
        """Return the saved record of `result`, unless it is damaged or from another release."""
        saved = files.load_state(path)
        if saved.keys() != {each.name for each in dataclasses.fields(cls)}:
            return None
        if saved["result"] != signatures.content(result):
            return None
        return cls(**saved)

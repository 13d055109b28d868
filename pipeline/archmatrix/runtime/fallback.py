"""Says why the chosen artifact may be a second best."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..model.spec import Backend
from .candidates import Candidate
from .fitness import listed
from .probe.findings import Findings


def unused_accelerator(
    backend: Backend, found: Findings, candidates: Sequence[Candidate], refused: Mapping[str, str]
) -> Iterator[str]:
    if backend.accelerator and (found.devices or found.broken):
        folders = [
            candidate.folder.name
            for candidate in candidates
            if candidate.backend.name == backend.name
        ]
        yield from (f"{folder}: {refused[folder]}" for folder in folders)
        if not folders:
            yield f"there is no {backend.name} artifact for {listed(found.devices) or 'its device'}"


def message(chosen: str, unused: Sequence[str], damaged: Sequence[str]) -> str:
    if not unused and not damaged:
        return ""
    what = (
        "the CPU's kernels, though this machine has an accelerator"
        if unused
        else f"{chosen}, and passing over"
    )
    return "\n  ".join([f"using {what}:", *unused, *damaged])

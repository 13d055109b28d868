"""What a report says of Triton."""

from __future__ import annotations

from archmatrix.report.document import BuildEntry, FloorEntry
from archmatrix.runtime.manifest import Manifest


def kernels(manifest: Manifest) -> list[str]:
    """Return the build's Triton kernels, which are no part of its library."""
    return manifest["triton"]["kernels"] if "triton" in manifest else []


def warnings(entry: BuildEntry) -> list[str]:
    compiled = entry["triton"]
    if not compiled:
        return []
    texts = []
    for misfit in compiled["misfits"]:
        texts.append(f"does not fit: {misfit['specialisation']}: {misfit['reason']}")
    for each in compiled.get("caught", []):
        texts.append(f"fails, and the error is caught: {each['specialisation']}: {each['reason']}")
    names = compiled["unreached"]
    if names:
        texts.append(f"{len(names)} Triton functions were never reached. The first: {names[0]}")
    return texts


def floor_label(floor: FloorEntry) -> str | None:
    """Return the word that tells a floor of Triton from the toolkit's, which has none."""
    return "Triton" if floor["of"] == "triton" else None

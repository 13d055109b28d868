"""The files of a checkout that an artifact was current for, in a form that needs no build tools.

An editable install reads it, in a Python that may not have archmatrix.
"""

from collections.abc import Mapping
from pathlib import Path

from ..system import files, signatures
from . import manifest as manifests


def _file(artifact: Path) -> Path:
    return artifact.parent / ".watched" / artifact.name


def write(artifact: Path, inputs: Mapping[str, str], hashes: Mapping[str, str]) -> None:
    """Store the signatures of an artifact's inputs, and the hashes that excuse a new signature."""
    described = signatures.content(artifact / manifests.NAME)
    files.save_state(_file(artifact), {"manifest": described, "inputs": inputs, "hashes": hashes})


def why_stale(artifact: Path) -> str | None:
    """Return why the artifact may not be a build of the checkout as it is now, if it may not."""
    saved = files.load_state(_file(artifact))
    if saved.get("manifest") != signatures.content(artifact / manifests.NAME):
        return "this checkout has no record of what it was built from"
    name = signatures.first_changed(saved["inputs"], saved["hashes"])
    return signatures.how_changed(name, saved["inputs"][name]) if name else None

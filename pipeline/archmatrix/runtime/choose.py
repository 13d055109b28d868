"""Picks the best artifact that can run here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..model.errors import FallbackWarning, UnavailableError, explaining_os_errors
from ..system import threads
from . import fallback, fitness, integrity
from . import manifest as manifests
from .artifact import Artifact
from .candidates import Candidate, dropped_among, read
from .probe.findings import Findings

_warned: set[str] = set()


class Choice(NamedTuple):
    artifact: Artifact
    refused: dict[str, str]
    """Why each other folder was passed over."""
    fallback: str
    """Why this may be a second best: an accelerator goes unused, or another manifest can't be read."""


def load(
    artifacts_dir: str | os.PathLike[str], target: str | None = None, *, profile: str | None = None
) -> Artifact:
    """Return the best artifact for this machine's devices, or for `target`, which may also be a build's id.

    A torch extension is opened at once, so that its operators are registered.
    """
    choice = choose(Path(artifacts_dir), target, profile)
    if choice.fallback and choice.fallback not in _warned:
        _warned.add(choice.fallback)
        warnings.warn(choice.fallback, FallbackWarning, stacklevel=2)
    choice.artifact._register_operators()
    return choice.artifact


@explaining_os_errors()
def choose(top: Path, target: str | None = None, profile: str | None = None) -> Choice:
    candidates, unreadable = read(top)
    dropped = dropped_among(top, candidates)
    candidates = [candidate for candidate in candidates if candidate.folder.name not in dropped]
    forced = None if target else os.environ.get("ARCHMATRIX_BACKEND")
    backends = {
        name: backend for candidate in candidates for name, backend in candidate.backends.items()
    }
    backends |= {candidate.backend.name: candidate.backend for candidate in candidates}
    probed = (
        []
        if target
        else [backend for backend in backends.values() if (forced or backend.name) == backend.name]
    )
    findings = dict(
        zip((backend.name for backend in probed), threads.each(fitness.look, probed), strict=True)
    )

    fitting, refused = [], unreadable | dict.fromkeys(dropped, "the matrix no longer lists it")
    for candidate, wanted in _considered(candidates, target, profile, forced, refused):
        backend = candidate.backend
        try:
            fit = fitness.judge(
                backend, candidate.manifest, findings.get(backend.name, Findings()), wanted
            )
            fitting.append(
                ((backend.accelerator, -list(backends).index(backend.name), fit), candidate)
            )
        except fitness.Refused as reason:
            refused[candidate.folder.name] = str(reason)
    if not fitting:
        listing = (
            "".join(f"\n  {name}: {refused[name]}" for name in sorted(refused))
            or " it holds no artifacts"
        )
        remedy = "Build for this machine with `nox -s build`; `archmatrix probe` shows its devices."
        if "._kernels." in __name__:
            remedy = "Mend one of those reasons, or ask the package's authors for a build for this machine."
        raise UnavailableError(
            f"no artifact in {top} can run {f'on {target}' if target else 'here'}:{listing}", remedy
        )

    (*_, fit), best = max(fitting, key=lambda entry: entry[0])
    integrity.verify_files(best.folder, best.manifest["files"])
    outranked = (other.folder.name for _, other in fitting if other is not best)
    refused |= dict.fromkeys(outranked, f"it can run, but {best.folder.name} fits better")
    unused = [
        reason
        for backend in ([] if best.backend.accelerator else probed)
        for reason in fallback.unused_accelerator(
            backend, findings[backend.name], candidates, refused
        )
    ]
    damaged = [
        reason for name, reason in unreadable.items() if (top / name / manifests.NAME).exists()
    ]
    warning = fallback.message(best.folder.name, unused, damaged)
    return Choice(Artifact(best.folder, best.manifest, fit.code), refused, warning)


def _considered(
    candidates: list[Candidate],
    target: str | None,
    profile: str | None,
    forced: str | None,
    refused: dict[str, str],
) -> Iterator[tuple[Candidate, str | None]]:
    """Yield the candidates that the caller's arguments allow, each with the target to judge it for.

    The rest go into `refused`.
    """
    by_id = [
        c for c in candidates if c.manifest["id"] == target and target not in c.manifest["targets"]
    ]
    for candidate in candidates:
        built_with = candidate.manifest["profile"] or None
        if candidate in by_id:
            yield candidate, candidate.manifest["targets"][0]
        elif by_id:
            refused[candidate.folder.name] = f"{target} was asked for"
        elif built_with != profile:
            how = f"the profile {built_with}" if built_with else "no profile"
            refused[candidate.folder.name] = f"it was built with {how}"
        elif forced and forced != candidate.backend.name:
            refused[candidate.folder.name] = f"ARCHMATRIX_BACKEND asks for {forced}"
        else:
            yield candidate, target

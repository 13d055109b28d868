"""Picks an accelerator's build on a machine that has no device, so that importing works there."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.load_rules import LoadRules
from ..model.targets.base import Rank
from . import fitness, torch_builds
from .candidates import Candidate
from .probe import visibility
from .probe.findings import Findings


class Guess(NamedTuple):
    candidate: Candidate
    doubts: tuple[str, ...] = ()
    """What may have kept a device from being found, where that could have changed the choice."""


def guess(
    candidates: Sequence[Candidate], findings: Mapping[str, Findings], *, is_import: bool
) -> Guess | None:
    """Return the build to open, or None where an error is the right answer.

    `candidates` are the accelerators' builds, those of the preferred backend first. Unless a
    module is being imported, only a build for the installed torch's own accelerator will do:
    other callers count on an ImportError to fall back.
    """
    if not is_import:
        candidates = [each for each in candidates if _needs_torchs_accelerator(each)]
    openable = [each for each in candidates if _suits_this_process(each)]
    complete = [each for each in openable if not fitness.library_fault(each.backend, each.manifest)]
    # The library that is missing, often the driver's, may be one that only some modules need.
    usable = complete or openable
    if not usable:
        return None
    backend = _likeliest_backend(usable)
    rivals = [each for each in usable if each.backend.name == backend.name]
    if len(rivals) == 1:
        return Guess(rivals[0])
    return _likeliest_build(rivals, _with_hidden_devices(backend, findings[backend.name]))


def _needs_torchs_accelerator(candidate: Candidate) -> bool:
    manifest = candidate.manifest
    return "torch" in manifest and bool(manifest["torch"]["flavour"])


def _suits_this_process(candidate: Candidate) -> bool:
    backend = candidate.backend
    manifest = candidate.manifest
    if fitness.host_fault(backend, manifest) or fitness.python_fault(manifest):
        return False
    if "torch" in manifest:
        import torch  # noqa: F401  # the vendor's libraries that it loads are the ones that count
    return not fitness.runtime_clash(backend, manifest)


def _likeliest_backend(candidates: Sequence[Candidate]) -> LoadRules:
    """Return the backend that the installed torch is for, or else the first."""
    backends = {each.backend.name: each.backend for each in candidates}
    torch = torch_builds.installed() if len(backends) > 1 else None
    if torch and torch.flavour in backends:
        return backends[torch.flavour]
    return candidates[0].backend


def _with_hidden_devices(backend: LoadRules, found: Findings) -> Findings:
    """Look behind the visibility variables, which a scheduler may set anew in its workers."""
    variables = visibility.set_in(backend.visibility, os.environ)
    if not variables:
        return found
    env = {name: value for name, value in os.environ.items() if name not in variables}
    return fitness.look(backend, env=env)


def _likeliest_build(rivals: Sequence[Candidate], found: Findings) -> Guess:
    """Return the best of one backend's builds for the devices that may appear later.

    Those are the hidden ones, or else any that one of the builds is for. The first by name wins
    a tie.
    """
    scheme = rivals[0].backend.scheme
    hidden = [device.exact for device in found.devices]
    named: set[str] = set()
    for rival in rivals:
        named.update(scheme.chip(target) for target in rival.manifest["targets"])

    def ranks(candidate: Candidate, chips: Sequence[str | None]) -> list[Rank]:
        best = [fitness.rank_on(candidate.backend, candidate.manifest, chip) for chip in chips]
        return [rank for rank in best if rank]

    def merit(candidate: Candidate) -> tuple[int, Rank, int, int, int, bool]:
        on_hidden = ranks(candidate, hidden)
        return (
            len(on_hidden),
            max(on_hidden, default=()),
            len(candidate.manifest["modules"]),
            len(ranks(candidate, list(named))),
            len(candidate.manifest["kernels"]),
            fitness.is_for_this_very_torch(candidate.manifest),
        )

    return Guess(max(rivals, key=merit), doubts=() if hidden else found.problems)

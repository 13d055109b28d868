"""Picks the best artifact that can run here."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ..model.errors import FallbackWarning, UnavailableError, explaining_os_errors
from ..model.load_rules import LoadRules
from ..system import threads
from . import IN_A_WHEEL, advice, fitness, integrity
from . import manifest as manifests
from .artifact import Artifact, open_under_torch
from .candidates import Candidate, dropped_among, read
from .manifest import Manifest
from .probe.findings import Findings

_warned: set[str] = set()


class Choice(NamedTuple):
    artifact: Artifact
    refused: dict[str, str]
    """Why each other folder was passed over."""
    fallback: str
    """Why this may be a second best: an accelerator goes unused, or a manifest can't be read."""
    no_device: str = ""
    """Why its device code cannot run here, where it was chosen only so that it opens."""


def load(
    artifacts_dir: str | os.PathLike[str], target: str | None = None, *, profile: str | None = None
) -> Artifact:
    """Return the best artifact for this machine's devices, or for `target`.

    `target` may also be a build's id. A torch extension is opened at once, so that its operators
    are registered. With no device, the installed torch decides which.
    """
    artifact = _chosen(choose(Path(artifacts_dir), target, profile))
    artifact._register_operators()
    return artifact


def import_module(artifacts_dir: str | os.PathLike[str], name: str) -> ModuleType:
    """Return an extension module, from the best of the artifacts that have it."""
    return with_module(artifacts_dir, name).import_module(name)


def with_module(artifacts_dir: str | os.PathLike[str], name: str) -> Artifact:
    """Return the best of the artifacts that have a module."""
    return _chosen(choose(Path(artifacts_dir), module=name))


def _chosen(choice: Choice) -> Artifact:
    """Return the choice's artifact, and warn once if it may be a second best."""
    if choice.fallback and choice.fallback not in _warned:
        _warned.add(choice.fallback)
        warnings.warn(choice.fallback, FallbackWarning, stacklevel=3)
    return choice.artifact


@explaining_os_errors()
@advice.explaining_unreadable_files()
def choose(
    top: Path, target: str | None = None, profile: str | None = None, *, module: str | None = None
) -> Choice:
    """Return the best artifact at `top`, and why the others were passed over."""
    readable, unreadable = read(top)
    dropped = dropped_among(top, readable)
    refused = unreadable | dict.fromkeys(dropped, "the matrix no longer lists it")
    for each in readable:
        if module and not manifests.module_named(each.manifest, module):
            refused[each.name] = f"it has no module {module}"
    whole = {each.name: each.manifest for each in readable}
    candidates = []
    for each in readable:
        if each.name not in refused:
            candidates.append(each._replace(manifest=manifests.for_module(each.manifest, module)))
    search = _Search(candidates, target, profile, module)

    fits = {}
    for candidate in search.candidates:
        try:
            fits[candidate.name] = search.judge(candidate)
        except fitness.Refused as reason:
            refused[candidate.name] = str(reason)
    if not fits:
        choice = search.without_device(refused, whole)
        if choice:
            return choice
        raise _nothing_fits(top, target, refused, is_whole=bool(readable) and not unreadable)

    fitting = [each for each in search.candidates if each.name in fits]
    best = max(fitting, key=lambda each: (search.preference(each.backend), fits[each.name]))
    integrity.verify_files(best.folder, best.manifest["files"])
    for other in fitting:
        if other is not best:
            refused[other.name] = f"it can run, but {best.name} fits better"

    unused = [] if best.backend.accelerator else search.unused_accelerators(refused)
    damaged = [why for name, why in unreadable.items() if _is_damaged(top / name)]
    fit = fits[best.name]
    device = None if search.is_by_id else fit.device
    return Choice(
        artifact=Artifact(best.folder, whole[best.name], fit.code, device=device),
        refused=refused,
        fallback=_fallback_warning(best.name, unused, damaged),
    )


def _rival_under_torch(
    candidate: Candidate, others: Sequence[Candidate], module: str | None
) -> Candidate | None:
    """Return another of the builds that has already given torch what this one would.

    Torch cannot replace operators, so a process keeps that build though its devices change.
    """
    manifest = candidate.manifest
    project = manifest["project"]
    names = [module] if module else [each["name"] for each in manifest["modules"]]
    keys: list[tuple[str, ...]] = [(project, name) for name in names]
    libraries = {entry["path"] for entry in manifest["files"] if entry["role"] == "library"}
    if libraries - {each["path"] for each in manifest["modules"]}:
        keys.append((project,))
    open_folders = [folder for key, (folder, _) in open_under_torch.items() if key in keys]
    for other in others:
        if other is not candidate and os.path.abspath(other.folder) in open_folders:
            return other
    return None


def _first_with_code(candidate: Candidate) -> str:
    """Return the target that stands for a build which is asked for by its id."""
    targets = candidate.manifest["targets"]
    for target in targets:
        if fitness.rank_on(candidate.backend, candidate.manifest, target):
            return target
    return targets[0]


def _is_damaged(unreadable: Path) -> bool:
    """Return whether a folder was an artifact. A checkout may have others among them."""
    return IN_A_WHEEL or (unreadable / manifests.NAME).exists()


class _Search:
    """The candidates, what the caller asks of them, and the devices that this machine has."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        target: str | None,
        profile: str | None,
        module: str | None,
    ) -> None:
        self.candidates = candidates
        self._target = target
        self._profile = profile
        self._module = module
        self._forced_backend = None if target else os.environ.get("ARCHMATRIX_BACKEND")
        self.is_by_id = any(self._has_the_id(candidate) for candidate in candidates)
        self._backends = _all_backends(candidates)
        self._findings = self._probe()

    def _has_the_id(self, candidate: Candidate) -> bool:
        """Return whether the caller's `target` is this build's id, and not one of its targets."""
        manifest = candidate.manifest
        return manifest["id"] == self._target and self._target not in manifest["targets"]

    def _is_allowed(self, backend: LoadRules) -> bool:
        return not self._forced_backend or self._forced_backend == backend.name

    def _probe(self) -> dict[str, Findings]:
        """Return each backend's devices. None are looked for where the caller names a target."""
        if self._target:
            return {}
        backends = [backend for backend in self._backends.values() if self._is_allowed(backend)]
        findings = threads.each(fitness.look, backends)
        return {backend.name: found for backend, found in zip(backends, findings, strict=True)}

    def judge(self, candidate: Candidate) -> fitness.Fit:
        """Return how well a candidate fits the request and this machine, or raise Refused."""
        if self._has_the_id(candidate):
            target: str | None = _first_with_code(candidate)
        else:
            self._refuse_if_not_asked_for(candidate)
            target = self._target
        found = self._findings.get(candidate.backend.name, Findings())
        return fitness.judge(candidate.backend, candidate.manifest, found, target)

    def _refuse_if_not_asked_for(self, candidate: Candidate) -> None:
        if self.is_by_id:
            raise fitness.Refused(f"{self._target} was asked for")
        built_with = candidate.manifest["profile"] or None
        if built_with != self._profile:
            how = f"the profile {built_with}" if built_with else "no profile"
            raise fitness.Refused(f"it was built with {how}")
        if not self._is_allowed(candidate.backend):
            raise fitness.Refused(f"ARCHMATRIX_BACKEND asks for {self._forced_backend}")
        rival = _rival_under_torch(candidate, self.candidates, self._module)
        if rival and not self._target:
            raise fitness.Refused(f"this process has already loaded {rival.name} into torch")

    def without_device(
        self, refused: Mapping[str, str], whole: Mapping[str, Manifest]
    ) -> Choice | None:
        """Return an accelerator's build, if one is to be opened although there is no device.

        `whole` has the manifests as they were read, where the candidates' are for one module.
        """
        if self._target or self._has_an_accelerator():
            return None
        from . import no_device  # here, to keep `load` quick

        is_import = bool(self._module)
        guess = no_device.guess(self._for_accelerators(), self._findings, is_import=is_import)
        if not guess:
            return None
        best = guess.candidate
        integrity.verify_files(best.folder, best.manifest["files"])
        others = {name: why for name, why in refused.items() if name != best.name}
        heading = f"using {best.name}, which may not suit a device that could not be found:"
        return Choice(
            artifact=Artifact(best.folder, whole[best.name], best.manifest["targets"][0]),
            refused=others,
            fallback="\n  ".join([heading, *guess.doubts]) if guess.doubts else "",
            no_device=fitness.no_device(best.backend, self._findings[best.backend.name]),
        )

    def _has_an_accelerator(self) -> bool:
        """Return whether a device is listed.

        A broken driver is no sign of one: a vendor's tools say the same in `docker build`.
        """
        for name, found in self._findings.items():
            if found.devices and self._backends[name].accelerator:
                return True
        return False

    def _for_accelerators(self) -> list[Candidate]:
        """Return the accelerators' builds that the caller allows, the preferred backend's first."""
        allowed = []
        for candidate in self.candidates:
            try:
                self._refuse_if_not_asked_for(candidate)
            except fitness.Refused:
                continue
            if candidate.backend.accelerator:
                allowed.append(candidate)
        return sorted(allowed, key=lambda each: self.preference(each.backend), reverse=True)

    def preference(self, backend: LoadRules) -> tuple[bool, int]:
        """Return a key that is higher for an accelerator, then for one earlier in the matrix."""
        position = list(self._backends).index(backend.name)
        return (backend.accelerator, -position)

    def unused_accelerators(self, refused: Mapping[str, str]) -> list[str]:
        """Return why no artifact serves the accelerators that this machine has."""
        reasons = []
        for backend, found in self._findings.items():
            has_hardware = found.devices or found.broken
            if not self._backends[backend].accelerator or not has_hardware:
                continue
            names = [each.name for each in self.candidates if each.backend.name == backend]
            reasons += [f"{name}: {refused[name]}" for name in names]
            if not names:
                devices = fitness.listed(found.devices) or "its device"
                reasons.append(f"there is no {backend} artifact for {devices}")
        return reasons


def _all_backends(candidates: Sequence[Candidate]) -> dict[str, LoadRules]:
    """Return the backends in the matrix's order. Each one's own artifacts give its rules."""
    backends: dict[str, LoadRules] = {}
    for candidate in candidates:
        backends |= candidate.backends
    for candidate in candidates:
        backends[candidate.backend.name] = candidate.backend
    return backends


def _nothing_fits(
    top: Path, target: str | None, refused: Mapping[str, str], *, is_whole: bool
) -> UnavailableError:
    where = f"on {target}" if target else "here"
    listing = "".join(f"\n  {name}: {refused[name]}" for name in sorted(refused))
    if not listing:
        listing = " it holds no artifacts"
    if not IN_A_WHEEL:
        remedy = "Build for this machine with `nox -s build`; `archmatrix probe` shows its devices."
    elif is_whole:
        remedy = (
            "Mend one of those reasons, or ask the package's authors for a build for this machine."
        )
    else:
        remedy = advice.for_missing_files()
    return UnavailableError(f"no artifact in {top} can run {where}:{listing}", remedy)


def _fallback_warning(chosen: str, unused: Sequence[str], damaged: Sequence[str]) -> str:
    """Return why the chosen artifact may be a second best, or nothing."""
    if unused:
        heading = "using the CPU's kernels, though this machine has an accelerator:"
    elif damaged:
        heading = f"using {chosen}, and passing over:"
    else:
        return ""
    return "\n  ".join([heading, *unused, *damaged])

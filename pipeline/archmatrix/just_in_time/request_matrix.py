"""Turns a `jit` request into a matrix with one build."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from archmatrix.just_in_time.results import Request
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UnavailableError, UsageError
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend
from archmatrix.runtime import fitness, torch_builds
from archmatrix.runtime.probe.detect import from_environment
from archmatrix.system import files

_DEVICE_CODE = re.compile(r"\b__global__\b|<<<")
_BRACES = re.compile(r"(\$(?:ENV|CACHE|env)?\{)|\{[^{}]*\}|\{")


class Destination(NamedTuple):
    backend: Backend
    targets: Words
    consulted: tuple[Backend, ...] = ()
    """The backends whose devices, or lack of them, led here."""


def destination(request: Request) -> Destination:
    backends = [backend for backend in loader.default().backends.values() if backend.language]
    if request.target:
        return _named(backends, request.target)
    names = [*request.paths, *(_file_name(name, text, 0, ".cu") for name, text in request.texts)]
    for_devices = [
        name for name in names if any(name.endswith(backend.suffixes) for backend in backends)
    ]
    if not for_devices:
        return _detected(request, [backend for backend in backends if not backend.accelerator])
    able = [
        backend
        for backend in backends
        if all(name.endswith(backend.suffixes) for name in for_devices)
    ]
    forced = [backend for backend in able if backend.name == os.environ.get("ARCHMATRIX_BACKEND")]
    return _detected(request, forced or able)


def _named(backends: list[Backend], target: str) -> Destination:
    owner, _, arch = target.rpartition("/")
    # Any word is a plain target, so those backends have to be named.
    eligible = [b for b in backends if (b.name == owner if owner else b.target_scheme != "plain")]
    for backend in eligible:
        if known := backend.scheme.known(arch):
            return Destination(backend, (known,))
    examples = "; ".join(
        f"{backend.scheme.example} ({backend.name})" for backend in eligible or backends
    )
    raise UsageError(f"'{target}' is not a target", f"Targets look like {examples}.")


def _detected(request: Request, backends: list[Backend]) -> Destination:
    tried = ""
    for index, backend in enumerate(backends):
        consulted = tuple(backends[: index + 1])
        if (overridden := from_environment(backend)) and overridden[1]:
            return Destination(backend, tuple(overridden[1]), consulted)
        found = fitness.look(backend)
        chips = dict.fromkeys(
            backend.scheme.chip(device.target) for device in found.devices if device.target
        )
        if chips and not found.broken:
            return Destination(backend, tuple(chips), consulted)
        steps = (*backend.runtime.detect, *backend.detect)
        asked = ", ".join(step.run[0] if step.run else step.strategy for step in steps)
        tried += " ".join([f"\n  {backend.name}: tried {asked}.", *found.problems])
    remedy = "To compile without a device, name its target, as in target='sm_90'."
    raise UnavailableError(
        f"'{request.name}' has device code, and no device was found for it:{tried}", remedy
    )


def _file_name(given: str, text: str, index: int, device_suffix: str) -> str:
    return given or f"source{index}{device_suffix if _DEVICE_CODE.search(text) else '.cpp'}"


def matrix(request: Request, backend: Backend, targets: Words) -> Matrix:
    """Return the matrix for a request.

    Source texts are written into the request's folder, which is the matrix's root.
    """
    source, paths = request.folder / "source", list(request.paths)
    source.mkdir(parents=True, exist_ok=True)
    for index, (name, text) in enumerate(request.texts):
        path = source / _file_name(name, text, index, next(iter(backend.suffixes), ".cpp"))
        if path.name == "CMakeLists.txt":
            raise UsageError(
                "jit takes no CMakeLists.txt", "Build a CMake project from a matrix.yaml."
            )
        files.write(path, text)
        paths.append(str(path))
    kernel = {
        "sources": paths,
        "include_dirs": list(request.include_dirs),
        "macros": _literal(request.macros),
        "link": _literal(request.link),
    }
    cmake: dict[str, Any] = {
        key: _literal(getattr(request, key)) for key in ("flags", "host_flags", "remove_flags")
    }
    data: dict[str, Any] = {
        "project": {"name": request.name, "source": source.name},
        "cmake": cmake,
        # The caller chose these flags in the very process that will open the result.
        "dispatch": ["*"],
        "allow_undefined": ["*"],
        "backends": {
            backend.name: {"targets": [{"name": "-".join(targets)[:80], "archs": list(targets)}]}
        },
        "kernels": {request.name: kernel},
    }
    if request.torch:
        data["torch"] = {}
        data["backends"][backend.name] |= _for_installed_torch(backend)
    return loader.from_data(request.folder / "matrix.yaml", data)


def _literal(words: Iterable[str]) -> list[str]:
    """Escape a caller's braces, which are not placeholders."""
    return [
        _BRACES.sub(lambda found: found[1] or ("{{" if found[0] == "{" else f"{{{found[0]}}}"), w)
        for w in words
    ]


def _for_installed_torch(backend: Backend) -> dict[str, Any]:
    """Return the backend's settings. The result is opened in this process, so no other torch would do."""
    torch = torch_builds.installed()
    if torch and torch.flavour == backend.toolchain.torch.flavour:
        return {"hipify": backend.language == "HIP"}
    return {"toolchain": {"torch": {"flavour": "", "link": [], "libraries": []}}}

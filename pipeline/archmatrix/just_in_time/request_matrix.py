"""Turns a `jit` request into a matrix with one build."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archmatrix.just_in_time.results import Request, SourceText
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UnavailableError, UsageError
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend
from archmatrix.runtime import fitness, torch_builds
from archmatrix.runtime.probe.detect import from_environment
from archmatrix.system import files

_DEVICE_CODE = re.compile(r"\b__global__\b|<<<")
_BRACES = re.compile(r"(?P<cmake_variable>\$(?:ENV|CACHE|env)?\{)|\{[^{}]*\}|\{")


@dataclass(frozen=True, kw_only=True)
class Destination:
    """What a request is compiled for."""

    backend: Backend
    targets: Words
    consulted: tuple[Backend, ...] = ()
    """The backends whose devices, or lack of them, led here."""


def destination(request: Request) -> Destination:
    backends = [backend for backend in loader.default().backends.values() if backend.language]
    if request.target:
        return _named(backends, request.target)

    names = list(request.paths)
    names += [_file_name(source, 0, ".cu") for source in request.texts]
    for_devices = [name for name in names if _is_for_a_device(name, backends)]
    if not for_devices:
        hosts = [backend for backend in backends if not backend.accelerator]
        return _detected(request, hosts)

    able = []
    for backend in backends:
        if all(name.endswith(backend.suffixes) for name in for_devices):
            able.append(backend)
    forced = [backend for backend in able if backend.name == os.environ.get("ARCHMATRIX_BACKEND")]
    return _detected(request, forced or able)


def _is_for_a_device(file_name: str, backends: list[Backend]) -> bool:
    return any(file_name.endswith(backend.suffixes) for backend in backends)


def _named(backends: list[Backend], target: str) -> Destination:
    """Return the destination that is spelt TARGET or BACKEND/TARGET."""
    backend_name, _, arch = target.rpartition("/")
    if backend_name:
        eligible = [backend for backend in backends if backend.name == backend_name]
    else:  # any word is a plain target, so those backends have to be named
        eligible = [backend for backend in backends if backend.target_scheme != "plain"]
    for backend in eligible:
        known = backend.scheme.known(arch)
        if known:
            return Destination(backend=backend, targets=(known,))
    examples = "; ".join(f"{each.scheme.example} ({each.name})" for each in eligible or backends)
    raise UsageError(f"'{target}' is not a target", f"Targets look like {examples}.")


def _detected(request: Request, backends: list[Backend]) -> Destination:
    """Return the first of the backends that has devices, or a variable that names targets."""
    tried = ""
    for index, backend in enumerate(backends):
        consulted = tuple(backends[: index + 1])
        overridden = _targets_from_environment(backend)
        if overridden:
            return Destination(backend=backend, targets=overridden, consulted=consulted)
        found = fitness.look(backend)
        chips = [backend.scheme.chip(device.target) for device in found.devices if device.target]
        if chips and not found.broken:
            targets = tuple(dict.fromkeys(chips))
            return Destination(backend=backend, targets=targets, consulted=consulted)

        steps = (*backend.runtime.detect, *backend.detect)
        asked = ", ".join(step.run[0] if step.run else step.strategy for step in steps)
        tried += " ".join([f"\n  {backend.name}: tried {asked}.", *found.problems])
    raise UnavailableError(
        f"'{request.name}' has device code, and no device was found for it:{tried}",
        "To compile without a device, name its target, as in target='sm_90'.",
    )


def _targets_from_environment(backend: Backend) -> Words:
    override = from_environment(backend)
    if not override:
        return ()
    _, targets = override
    return tuple(targets)


def _file_name(source: SourceText, index: int, device_suffix: str) -> str:
    if source.file_name:
        return source.file_name
    suffix = device_suffix if _DEVICE_CODE.search(source.text) else ".cpp"
    return f"source{index}{suffix}"


def matrix(request: Request, backend: Backend, targets: Words) -> Matrix:
    """Return the matrix for a request.

    Source texts are written into the request's folder, which is the matrix's root.
    """
    source = request.folder / "source"
    written = _write_texts(request, backend, source)
    kernel = {
        "sources": [*request.paths, *written],
        "include_dirs": list(request.include_dirs),
        "macros": _literal(request.macros),
        "link": _literal(request.link),
    }
    cmake = {
        "flags": _literal(request.flags),
        "host_flags": _literal(request.host_flags),
        "remove_flags": _literal(request.remove_flags),
    }
    target = {"name": "-".join(targets)[:80], "archs": list(targets)}
    data: dict[str, Any] = {
        "project": {"name": request.name, "source": source.name},
        "cmake": cmake,
        # The caller chose these flags in the very process that will open the result.
        "dispatch": ["*"],
        "allow_undefined": ["*"],
        "backends": {backend.name: {"targets": [target]}},
        "kernels": {request.name: kernel},
    }
    if request.torch:
        data["torch"] = {}
        data["backends"][backend.name] |= _for_installed_torch(backend)
    return loader.from_data(request.folder / "matrix.yaml", data)


def _write_texts(request: Request, backend: Backend, folder: Path) -> list[str]:
    """Write the request's source texts into the folder, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    device_suffix = backend.suffixes[0] if backend.suffixes else ".cpp"
    paths = []
    for index, source in enumerate(request.texts):
        path = folder / _file_name(source, index, device_suffix)
        if path.name == "CMakeLists.txt":
            remedy = "Build a CMake project from a matrix.yaml."
            raise UsageError("jit takes no CMakeLists.txt", remedy)
        files.write(path, source.text)
        paths.append(str(path))
    return paths


def _literal(words: Iterable[str]) -> list[str]:
    """Escape a caller's braces, which are not placeholders."""
    return [_BRACES.sub(_escape_braces, word) for word in words]


def _escape_braces(found: re.Match[str]) -> str:
    text = found[0]
    if found["cmake_variable"]:
        return text
    if text == "{":
        return "{{"
    return "{" + text + "}"


def _for_installed_torch(backend: Backend) -> dict[str, Any]:
    """Return the backend's settings for the torch of this process, which will open the result."""
    torch = torch_builds.installed()
    if torch and torch.flavour == backend.toolchain.torch.flavour:
        return {"hipify": backend.language == "HIP"}
    return {"toolchain": {"torch": {"flavour": "", "link": [], "libraries": []}}}

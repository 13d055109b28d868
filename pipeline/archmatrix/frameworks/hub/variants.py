"""Lays an artifact out as a build variant: the folder that the `kernels` package loads."""

from __future__ import annotations

import base64
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import BuildError, UsageError
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files

Place = Callable[[Path, Path], object]
"""Puts a file at a new path, as a copy or a link."""

_OPS = '''\
"""The kernel's operators, under the namespace of this very build."""

from pathlib import Path

import torch

_NAMESPACE = "{namespace}"

torch.ops.load_library(str(Path(__file__).with_name(f"{{_NAMESPACE}}.abi3.so")))
ops = getattr(torch.ops, _NAMESPACE)


def add_op_namespace_prefix(op_name: str) -> str:
    return f"{{_NAMESPACE}}::{{op_name}}"
'''
_NOT_COPIED = shutil.ignore_patterns("__pycache__", "*.pyc", "*.so", ".*")


def write(matrix: Matrix, build: Build, artifact: Path, into: Path, place: Place) -> list[Path]:
    """Write the artifact's variants into a folder, and return them."""
    assert matrix.hub
    manifest = manifests.read(artifact)
    package = matrix.hub.folder(matrix.root)
    if not (package / "__init__.py").is_file():
        remedy = "Name the kernel's Python package under hub.package."
        raise UsageError(f"{files.shown(package)} has no __init__.py", remedy)
    libraries = _libraries(manifest)

    folders = [into / name for name in names(build, manifest)]
    for folder in folders:
        if folder.exists():
            raise UsageError(
                f"{build.id} and another build are both the variant {folder.name}",
                "A variant's name holds no target, so join them into one fat build, as in "
                "`{name: cuda, archs: [sm_80, sm_90]}`. Or name the builds to take.",
            )
        shutil.copytree(package, folder, ignore=_NOT_COPIED)
        for name, path in libraries.items():
            place(artifact / path, folder / name)
        files.write(folder / "_ops.py", _OPS.format(namespace=manifest["torch"]["namespace"]))
        metadata = _metadata(matrix, build, manifest, folder)
        files.write(folder / "metadata.json", files.to_json(metadata, indent=2))
    return folders


def _libraries(manifest: Manifest) -> dict[str, str]:
    """Return the artifact's shared libraries, by their names in a variant."""
    if not manifests.suits_any_python(manifest):
        abi = manifest["python_abi"]
        raise BuildError(
            f"{manifest['id']} is only for the Python {abi}, and a variant must suit all",
            "Register operators with TORCH_LIBRARY, and include no torch/extension.h.",
        )
    own = [entry["path"] for entry in manifest["files"] if entry["role"] == "library"]
    if len(own) != 1:
        message = f"{manifest['id']} has {len(own)} libraries, and a variant has one"
        raise UsageError(message, "List the sources under 'kernels', with no 'modules'.")
    libraries = {f"{manifest['torch']['namespace']}.abi3.so": own[0]}
    for entry in manifest["files"]:
        if entry["role"] in ("dependency", "link"):
            libraries[Path(entry["path"]).name] = entry["path"]
    return libraries


def names(build: Build, manifest: Manifest) -> list[str]:
    """Return the names of a build's variants, such as torch214-cxx11-cu130-x86_64-linux."""
    torch = manifest["torch"]
    release = versions.major_and_minor(torch["stable_abi"] or torch["version"]).replace(".", "")
    if torch["stable_abi"]:
        framework = f"torch-stable-abi{release}"
    else:
        framework = f"torch{release}-{'cxx11' if torch['cxx11_abi'] else 'cxx98'}"
    spec = build.backend.toolchain
    labels = [spec.label_of(each).replace(".", "") for each in _toolkits(build, manifest)]
    return [f"{framework}-{label}-{manifest['machine']}-linux" for label in labels or ["cpu"]]


def _toolkits(build: Build, manifest: Manifest) -> list[str]:
    """Return the toolkits to name. `kernels` takes one of torch's major version, and no newer."""
    torch = manifest["torch"]
    if not torch["flavour"]:
        return []
    spec = build.backend.toolchain.torch
    compiler = manifest["toolchain"]["version"] or "0"
    major = versions.major(compiler)
    of_torch = spec.toolkit_for(torch["version"], f"=={major}") or compiler
    toolkits = [min(compiler, of_torch, key=versions.key)]
    if not torch["toolkit"]:  # it has a runtime of its own, and so suits a torch of any later one
        majors = {versions.major(each) for listed in spec.released.values() for each in listed}
        toolkits += [f"{later}.0" for later in sorted(majors) if later > major]
    return toolkits


def _metadata(matrix: Matrix, build: Build, manifest: Manifest, folder: Path) -> dict[str, Any]:
    hub = matrix.hub
    assert hub
    backend: dict[str, Any] = {"type": manifest["torch"]["flavour"] or "cpu"}
    if build.backend.has_fat_binaries:
        backend["archs"] = _archs(build, manifest)
    hashes = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest = bytes.fromhex(files.sha256(path))
            hashes[str(path.relative_to(folder))] = base64.b64encode(digest).decode()
    return {
        "name": hub.name,
        "id": manifest["torch"]["namespace"],
        "version": hub.version,
        "license": hub.license,
        "python-depends": hub.python_depends,
        "backend": backend,
        "digest": {"algorithm": "sha256", "files": hashes},
    }


def _archs(build: Build, manifest: Manifest) -> list[str]:
    """Return what the kernels have code for, as torch spells it: 9.0a, 8.0+PTX or gfx942."""
    targets = []
    for kernel in manifest["kernels"]:
        targets += manifest["kernel_archs"].get(kernel, manifest["targets"])
    spelt = [build.backend.scheme.placeholders([each])["torch_arch"] for each in targets]
    return list(dict.fromkeys(each.partition(":")[0] for each in spelt))

"""What ties an artifact to a torch, read from its binaries."""

from __future__ import annotations

import re
from collections.abc import Iterator

from archmatrix.audit import symbols
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult, fail
from archmatrix.engine.job import Job
from archmatrix.runtime.manifest import ModuleEntry, TorchEntry
from archmatrix.toolchain.torch.sdk import Sdk

_TORCHS = re.compile(r"\b(?:at|c10|c10d|caffe2|torch)::|^(?:aoti_|torch_)|\bTHP")
_ABOUT_THE_GPU = re.compile(r"(?i)cuda|hip|rocm|miopen|nccl")


def may_be_exported(sdk: Sdk, symbol: str) -> bool:
    """Return whether the real torch could have a demangled symbol that its stand-in lacks."""
    in_reach = not sdk.release.stable_abi or "::" not in symbol
    return (
        sdk.release.stands_in
        and in_reach
        and bool(_TORCHS.search(symbol) and _ABOUT_THE_GPU.search(symbol))
    )


def advice(sdk: Sdk, missing: list[str]) -> Iterator[str]:
    """Yield what to do about those of the demangled symbols that belong to torch."""
    release = sdk.release
    if not any(map(is_torchs, missing)):
        return
    if release.stable_abi:
        yield (
            f"The stable ABI of torch {release.stable_abi} does not have that. Use only torch/csrc/stable and "
            "torch/headeronly, raise stable_abi, or build for each release with `versions`."
        )
    else:
        yield f"{release.torch} does not export that. Guard the call by TORCH_VERSION_MINOR, or drop this version."


def is_torchs(symbol: str) -> bool:
    """Return whether a demangled symbol is in one of torch's namespaces. One of its argument's types doesn't count."""
    return bool(_TORCHS.search(re.split(r"[(<]", symbol)[0]))


def check(job: Job, sdk: Sdk, contents: Contents, result: AuditResult) -> None:
    """Fail where the module that the matrix names is missing, and note what the artifact needs of torch."""
    release, named = sdk.release, job.matrix.torch and job.matrix.torch.module
    name = job.matrix.extension_name
    for path, binary in contents.linked():
        if contents.role(path) == "library" and symbols.defined(binary, [f"PyInit_{name}"]):
            result.module = ModuleEntry(name=name, path=path)
    if named and not result.module:
        remedy = (
            "Name the module as its PYBIND11_MODULE or PyInit_ function does, or remove the key."
        )
        fail([f"torch.module is {named}, and no library defines PyInit_{named}"], remedy)
    if release.stands_in:
        result.unverified.append(
            f"its calls into torch's {release.spec.flavour} libraries are unchecked: no such torch is installed, so it "
            f"was built against the translated headers of {release.torch}"
        )
    own_runtime = bool(release.stable_abi and release.spec.static_runtime)
    result.torch = TorchEntry(
        version=release.torch.version,
        flavour=release.spec.flavour or None,
        toolkit=None if own_runtime else release.toolkit,
        stable_abi=release.stable_abi or None,
        cxx11_abi=release.torch.cxx11_abi,
        symbols="unchecked" if release.stands_in else "checked",
    )

"""What a manifest has to tell the user, in words."""

from __future__ import annotations

from archmatrix.audit.code import BY_REGISTERS
from archmatrix.audit.faults import some
from archmatrix.model.spec import Backend
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime import torch_builds
from archmatrix.runtime.manifest import Manifest

_MOST_UNREACHED = 5


def about(manifest: Manifest, backend: Backend) -> list[str]:
    """Return what an artifact needs, and all that is missing from it or was not checked."""
    notes = []
    if runtime := backend.runtime.requirement(manifests.toolkit(manifest)):
        notes.append(f"needs {runtime}")
    if "driver_need" in manifest:
        need = manifest["driver_need"]
        notes.append(f"needs driver {need['driver']} or later: {need['reason']}")
    notes += _about_torch(manifest)
    for kernel, archs in manifest["kernel_archs"].items():
        notes.append(f"{kernel} is compiled for {', '.join(archs)}")
    for entry in manifest["excluded"]:
        left_out = "left out in part" if "targets" in entry else "left out"
        notes.append(f"{entry['kernel']} is {left_out}: {entry['reason']}")
    for module in manifest["excluded_modules"]:
        notes.append(f"the module {module['name']} is left out: {module['reason']}")
    notes += _about_launches(manifest)
    notes += _about_triton(manifest)
    notes += [f"unverified: {reason}" for reason in manifest["unverified"]]
    notes += [f"budget not checked: {reason}" for reason in manifest["unchecked_budgets"]]
    notes += [f"warning: {text}" for text in manifest["warnings"]]
    if "host_level" in manifest:
        notes.append(f"its host code needs {manifest['host_level']}")
    return notes


def audit_in_words(manifest: Manifest) -> str:
    """Return the audit's verdict, with what takes away from it, such as `verified, PTX only`."""
    kinds = dict.fromkeys(entry["kind"] for entry in manifest["inexact_code"])
    words = [manifest["audit"], *kinds]
    # Each piece of inexact code is also among the warnings.
    other_warnings = len(manifest["warnings"]) - len(manifest["inexact_code"])
    if other_warnings > 0:
        words.append(counted(other_warnings, "warning"))
    return ", ".join(words)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def _about_launches(manifest: Manifest) -> list[str]:
    """Return what a launch can get wrong, since the audit does not see launches."""
    largest: dict[str, int] = {}
    dynamic = []
    calling_host = []
    for function in manifest["functions"]:
        if "specialisation" in function:
            continue  # its launch was seen
        owner = function["kernel"] or "other device code"
        threads = function.get("max_threads")
        if threads and function.get("limited_by") == BY_REGISTERS:
            largest[owner] = min(threads, largest.get(owner, threads))
        if function.get("dynamic_shared"):
            dynamic.append(owner)
        if function.get("calls_host"):
            calling_host.append(owner)
    notes = []
    if largest:
        limits = [
            f"{largest[owner]} threads in {owner}"
            for owner in sorted(largest, key=largest.__getitem__)
        ]
        notes.append(f"registers limit a function's block to {some(limits)}")
    if dynamic:
        notes.append(
            f"dynamic shared memory, whose size is not checked, is used in {some(dynamic)}"
        )
    if calling_host:
        notes.append(
            f"needs PCIe atomics to launch {some(calling_host)}, as printf and assert call the host"
        )
    return notes


def _about_torch(manifest: Manifest) -> list[str]:
    if "torch" not in manifest:
        return []
    note = f"needs {torch_builds.wanted(manifest['torch'])}"
    if "python_abi" in manifest:
        note += f" and the Python ABI {manifest['python_abi']}"
    notes = [note]
    for module in manifest["modules"]:
        if "stable_abi" in module:
            wanted = torch_builds.wanted(manifests.for_module(manifest, module["name"])["torch"])
            notes.append(f"by itself, the module {module['name']} needs {wanted}")
    return notes


def _about_triton(manifest: Manifest) -> list[str]:
    if "triton" not in manifest:
        return []
    count = sum("specialisation" in function for function in manifest["functions"])
    notes = [f"{counted(count, 'Triton specialisation')} compiled and checked, not run"]
    for each in manifest["triton"]["misfits"]:
        notes.append(f"does not fit {each['target']}: {each['specialisation']}: {each['reason']}")
    for each in manifest["triton"].get("caught", []):
        failure = f"{each['specialisation']}: {each['reason']}"
        notes.append(f"warning: fails on {each['target']}, and the error is caught: {failure}")
    if unreached := manifest["triton"]["unreached"]:
        names = ", ".join(unreached[:_MOST_UNREACHED])
        if len(unreached) > _MOST_UNREACHED:
            names += f", and {len(unreached) - _MOST_UNREACHED} more in the manifest"
        notes.append(f"imported and never reached: {names}")
    return notes

"""Recognises a PyTorch extension, and works out its `torch:` key and its backends."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass

from archmatrix.init import sources
from archmatrix.init.sources import BackendPlan, Sources
from archmatrix.matrix.sections import FIRST_STABLE_ABI
from archmatrix.model import versions
from archmatrix.model.spec import Backend
from archmatrix.runtime import torch_builds
from archmatrix.system import includes
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_WITHOUT_TORCH = "2.14"
_STABLE = ("torch/csrc/stable/", "torch/headeronly/", "torch/csrc/inductor/aoti_torch/c/")
_TARGET_VERSION = re.compile(r"TORCH_TARGET_VERSION\W+0x(\w\w)(\w\w)")
_MODULE = re.compile(r"\bPyInit_(\w+)|\bPYBIND11_MODULE\s*\(\s*(\w+)")
_NAMED_IN_SETUP = re.compile(r"""(?i)extension\(\s*(?:name\s*=\s*)?f?["'](?:[^"']*\.)?(\w+)["']""")
_CPU_OPERATORS = re.compile(r"LIBRARY_IMPL\s*\([^,]*,\s*CPU")
_GPU_HEADER = re.compile(r"(?:ATen/|c10/)?(?:cuda|hip)")


@dataclass(frozen=True)
class Extension:
    sources: Sources
    plans: dict[str, BackendPlan]
    notes: list[str]


def _torch_headers(text: str) -> list[str]:
    return [name for name in includes.headers(text) if name.startswith(("torch/", "ATen/", "c10/"))]


def is_extension(texts: Mapping[str, str]) -> bool:
    return any(_torch_headers(text) for text in texts.values())


def torch_lines(texts: Mapping[str, str], build_script: str) -> list[str]:
    """Return the matrix's `torch:` key. `build_script` is the text of setup.py, if there is one."""
    lines = version_lines(texts, build_script)
    module = _module_name("\n".join(texts.values()), build_script)
    if module:
        lines.append(f"  module: {module}")
    return lines


def version_lines(texts: Mapping[str, str], flags: str) -> list[str]:
    """Return the start of the `torch:` key, which says what to build against."""
    everything = "\n".join(texts.values())
    headers = _torch_headers(everything)
    if headers and all(header.startswith(_STABLE) for header in headers):
        oldest = _target_version(flags + everything)
        line = f'  stable_abi: "{oldest}"  # one build serves this torch and all later ones'
    else:
        line = f'  versions: ["{present_version()}"]  # add others: none has to be installed'
    return ["\ntorch:", line]


def _target_version(text: str) -> str:
    """Return the oldest torch that an extension on the stable ABI asks for."""
    found = _TARGET_VERSION.search(text)
    if not found:
        return FIRST_STABLE_ABI
    major = int(found[1], 16)
    minor = int(found[2], 16)
    return f"{major}.{minor}"


def present_version() -> str:
    """Return the release of the installed torch, or else a recent one."""
    torch = torch_builds.installed()
    if not torch:
        return _WITHOUT_TORCH
    return versions.major_and_minor(torch.version)


def _module_name(text: str, build_script: str) -> str | None:
    definition = _MODULE.search(text)
    if not definition:
        return None
    by_hand, by_macro = definition.groups()
    name: str = by_hand or by_macro
    if name != "TORCH_EXTENSION_NAME":
        return name
    in_setup = _NAMED_IN_SETUP.search(build_script)
    return in_setup[1] if in_setup else "_C"


def read(texts: Mapping[str, str], backends: Mapping[str, Backend]) -> Extension:
    """Work out each backend's sources and settings. An extension is linked whole, or not at all."""
    code = [path for path in texts if path.endswith(SOURCE_SUFFIXES)]
    code = [path for path in code if not sources.PROGRAM.search(texts[path])]
    cuda = [path for path in code if path.endswith(".cu")]
    hip = [path for path in code if path.endswith(".hip")]
    host = [path for path in code if not path.endswith((".cu", ".hip"))]
    notes = [
        "If setup.py gives compiler flags or macros, "
        "copy them to the kernel's 'flags' and 'macros'."
    ]

    by_backend: Sources = {}
    if cuda:
        by_backend["cuda"] = host + cuda
    if hip:
        by_backend["rocm"] = host + hip
    elif obstacle := sources.obstacle_to_hipify("\n".join(texts.values())):
        notes.append(f"rocm is left out: the sources use {obstacle}")
    elif cuda:
        by_backend["rocm"] = host + cuda
    if not by_backend or _host_links_alone(texts, host, device=cuda + hip):
        by_backend["cpu"] = host

    patterns = {}
    plans = {}
    for name, paths in by_backend.items():
        patterns[name] = [glob.escape(path) for path in paths]
        plans[name] = sources.plan_for(backends[name], texts.values(), hipify=name == "rocm")
    return Extension(sources=patterns, plans=plans, notes=notes)


def _host_links_alone(texts: Mapping[str, str], host: list[str], device: list[str]) -> bool:
    """Return whether the host sources have CPU operators, and call no GPU code."""
    for path in host:
        headers = sources.includes(texts[path], always=True)
        if any(_GPU_HEADER.match(header) for header in headers):
            return False
    has_cpu_operators = any(_CPU_OPERATORS.search(texts[path]) for path in host)
    return has_cpu_operators and all("LIBRARY_IMPL" in texts[path] for path in device)

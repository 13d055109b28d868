"""Recognises a PyTorch extension, and works out its `torch:` key and which backends its sources suit."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping

from archmatrix.init import sources
from archmatrix.init.sources import BackendPlan, Sources
from archmatrix.model.spec import Backend
from archmatrix.runtime import torch_builds
from archmatrix.system import includes
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_WITHOUT_TORCH = "2.14"
_STABLE = ("torch/csrc/stable/", "torch/headeronly/", "torch/csrc/inductor/aoti_torch/c/")
_TARGET_VERSION = re.compile(r"TORCH_TARGET_VERSION\W+0x(\w\w)(\w\w)")
_MODULE = re.compile(r"\bPyInit_(\w+)|\bPYBIND11_MODULE\s*\(\s*(\w+)")
_NAMED_IN_SETUP = re.compile(r"""(?i)extension\(\s*(?:name\s*=\s*)?f?["'](?:[^"']*\.)?(\w+)["']""")
_GPU_HEADER = re.compile(r"(?:ATen/|c10/)?(?:cuda|hip)")


def _torch_headers(text: str) -> list[str]:
    return [name for name in includes.headers(text) if name.startswith(("torch/", "ATen/", "c10/"))]


def is_one(texts: Mapping[str, str]) -> bool:
    return any(map(_torch_headers, texts.values()))


def torch_lines(texts: Mapping[str, str], build_script: str) -> list[str]:
    """Return the matrix's `torch:` key. `build_script` is the text of setup.py, if there is one."""
    everything = "\n".join(texts.values())
    headers = _torch_headers(everything)
    if headers and all(header.startswith(_STABLE) for header in headers):
        target = _TARGET_VERSION.search(build_script + everything)
        oldest = f"{int(target[1], 16)}.{int(target[2], 16)}" if target else "2.10"
        lines = [f'  stable_abi: "{oldest}"  # one build serves this torch and all later ones']
    else:
        torch = torch_builds.installed()
        version = ".".join(torch.version.split(".")[:2]) if torch else _WITHOUT_TORCH
        lines = [f'  versions: ["{version}"]  # add others: none has to be installed']
    if module := _module(everything, build_script):
        lines.append(f"  module: {module}")
    return ["\ntorch:", *lines]


def _module(text: str, build_script: str) -> str | None:
    name = next((by_hand or by_macro for by_hand, by_macro in _MODULE.findall(text)), None)
    if name != "TORCH_EXTENSION_NAME":
        return name
    return named[1] if (named := _NAMED_IN_SETUP.search(build_script)) else "_C"


def plan(
    texts: Mapping[str, str], backends: Mapping[str, Backend]
) -> tuple[Sources, dict[str, BackendPlan], list[str]]:
    """Return the sources and settings of each backend, and notes. An extension is linked whole, or not at all."""
    code = [
        path
        for path in texts
        if path.endswith(SOURCE_SUFFIXES) and not sources.PROGRAM.search(texts[path])
    ]
    cuda, hip = ([path for path in code if path.endswith(suffix)] for suffix in (".cu", ".hip"))
    host = [path for path in code if path not in (*cuda, *hip)]
    listed: Sources = {"cuda": [*host, *cuda]} if cuda else {}
    notes = [
        "If setup.py gives compiler flags or macros, copy them to the kernel's 'flags' and 'macros'."
    ]
    if hip:
        listed["rocm"] = [*host, *hip]
    elif obstacle := sources.obstacle_to_hipify("\n".join(texts.values())):
        notes.append(f"rocm is left out: the sources use {obstacle}")
    elif cuda:
        listed["rocm"] = listed["cuda"]
    if not listed or _stands_alone(
        [texts[path] for path in host], [texts[path] for path in (*cuda, *hip)]
    ):
        listed["cpu"] = host
    plans = {
        name: sources.plan_for(backends[name], texts.values(), hipify=name == "rocm")
        for name in listed
    }
    return {name: list(map(glob.escape, paths)) for name, paths in listed.items()}, plans, notes


def _stands_alone(host: list[str], device: list[str]) -> bool:
    """Return whether the host sources link without the others: they have CPU operators, and call no GPU code."""
    uses_gpu = any(
        _GPU_HEADER.match(header) for text in host for header in sources.includes(text, always=True)
    )
    has_operators = any(re.search(r"LIBRARY_IMPL\s*\([^,]*,\s*CPU", text) for text in host)
    return has_operators and not uses_gpu and all("LIBRARY_IMPL" in text for text in device)

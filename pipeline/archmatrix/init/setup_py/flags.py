"""Sorts setup.py's flags: the targets, what archmatrix supplies itself, and the project's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_TARGET_OPTIONS = (
    *("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"),
    *("--offload-arch", "--amdgpu-target"),
)
_SUPPLIED_OPTIONS = ("--threads", "-t", "-ccbin", "--compiler-bindir")
_SUPPLIED_FLAGS = re.compile(
    r"(-D)?(_GLIBCXX_USE_CXX11_ABI|TORCH_EXTENSION_NAME|Py_LIMITED_API)(=.*)?"
    r"|-m(arch|tune|cpu)=native|-t\d+"
)
_LIMITED_API = re.compile(r"Py_LIMITED_API=0x0?3([0-9a-fA-F]{2})")


def _options(flags: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each option's name, its value, and its words. Only those named above take two."""
    words = iter(flags)
    for word in words:
        if word in (*_TARGET_OPTIONS, *_SUPPLIED_OPTIONS):
            value = next(words, "")
            yield word, value, [word, value]
        else:
            name, _, value = word.partition("=")
            yield name, value, [word]


def own(flags: Sequence[str]) -> list[str]:
    """Return the flags or macros that the matrix has to repeat."""
    kept = []
    for name, _, words in _options(flags):
        is_supplied = name in _SUPPLIED_OPTIONS or _SUPPLIED_FLAGS.fullmatch(words[0])
        if name not in _TARGET_OPTIONS and not is_supplied:
            kept += words
    return kept


def targets(flags: Sequence[str]) -> list[str]:
    """Return the targets that the flags ask for. With none, torch's builder would choose them."""
    forms = []
    for name, value, _ in _options(flags):
        if name not in _TARGET_OPTIONS:
            continue
        code = value.rpartition("code=")[2]
        found = re.findall(r"(?:sm|compute)_\d+[af]?|gfx[\w:+-]+", code)
        forms += found
        if name in ("-arch", "--gpu-architecture"):  # which implies PTX
            forms += [form.replace("sm_", "compute_") for form in found]

    spelt = []
    for form in dict.fromkeys(forms):
        if form.startswith("sm_") and form.replace("sm_", "compute_") in forms:
            spelt.append(f"{form}+PTX")
        elif not form.startswith("compute_") or form.replace("compute_", "sm_") not in forms:
            spelt.append(form)
    return spelt


def limited_api(flags: Sequence[str]) -> str | None:
    """Return the oldest Python that a Py_LIMITED_API among the flags allows."""
    found = _LIMITED_API.search(" ".join(flags))
    return f"3.{int(found[1], 16)}" if found else None

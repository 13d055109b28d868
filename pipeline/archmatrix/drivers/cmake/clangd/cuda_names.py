"""Headers with which clangd reads CUDA sources as HIP, where a build has only HIP's toolkit.

A compile sees the translations, but the user edits the originals. So each name and header that the
translator replaced gets a macro, or a header, that leads to its replacement.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from archmatrix.system import files, includes

MACROS = "archmatrix_cuda_names.h"

_NAME = re.compile(r"[A-Za-z_]\w*")
_INCLUDE_LINE = re.compile(r"\s*#\s*include")
_RUNTIME_NAME = re.compile(r"\bhip([A-Z]\w+)")
_ONLY_CUDAS = re.compile(r"(?i)cu|nv")
_ALSO_OTHER_THINGS = ("cuda", "CUDA")
"""torch has both `cuda()` and `hip()`, so one can't stand for the other."""


def write(folder: Path, translations: Mapping[str, str], toolkit: str) -> None:
    """Write the headers into a folder. `translations` has the new text of each original file."""
    # The runtime's names are all there, so that a call is known before its first build.
    runtime = files.read_text(f"{toolkit}/include/hip/hip_runtime_api.h")
    names = {f"cuda{rest}": f"hip{rest}" for rest in _RUNTIME_NAME.findall(runtime)}
    headers = {"cuda_runtime.h": "hip/hip_runtime.h"}
    for path, translation in translations.items():
        original = includes.read(path)
        names.update(_renamed(original, translation))
        headers.update(_moved_headers(original, translation))

    macros = [f"#define {old} {new}\n" for old, new in sorted(names.items())]
    files.write(folder / MACROS, "#pragma clang system_header\n" + "".join(macros))
    for old, new in headers.items():
        text = f"#include <{new}> // IWYU pragma: export\n" if new else ""
        header = (folder / old).resolve()
        if header.is_relative_to(folder):
            files.write(header, text)


def _renamed(original: str, translation: str) -> Iterator[tuple[str, str]]:
    for old_lines, new_lines in _replacements(_code_lines(original), _code_lines(translation)):
        old_names = _NAME.findall("\n".join(old_lines))
        new_names = _NAME.findall("\n".join(new_lines))
        for old, new in _one_for_one(old_names, new_names):
            if _ONLY_CUDAS.search(old) and old not in _ALSO_OTHER_THINGS:
                yield old, new


def _code_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if not _INCLUDE_LINE.match(line)]


def _replacements(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each stretch of `old` that was replaced, with what replaced it."""
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(a=old, b=new).get_opcodes():
        if kind == "replace":
            yield old[start:end], new[new_start:new_end]


def _one_for_one(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each word that is gone, with the likest of the words that stand in its place."""
    for old_words, new_words in _replacements(old, new):
        if len(old_words) == len(new_words):
            yield from zip(old_words, new_words, strict=True)
            continue
        for word in old_words:
            for likest in difflib.get_close_matches(word, new_words, n=1):
                yield word, likest


def _moved_headers(original: str, translation: str) -> dict[str, str]:
    """Return the replacement of each header that is gone. It is empty where there is none."""
    old = includes.headers(original)
    new = includes.headers(translation)
    return {name: "" for name in old if name not in new} | dict(_one_for_one(old, new))

"""Reads what a failed configure, compile or link was missing, and says which line of the matrix supplies it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe

_MISSING_HEADER = re.compile(
    r"error: '([^'\n]+)' file not found|error: (\S+): No such file or directory|cannot open source file \"([^\"\n]+)\""
)
# CMake wraps its messages, so any space in them may be a line break.
_MISSING_OTHER = re.compile(
    r'provided\s+by\s+"([\w.+-]+)"|Could NOT find (\w+)'  # a package
    r"|(\S+::\S+)\s+but\s+the\s+target\s+was\s+not\s+found"
    r"|^\s*(\w+)(?: \(ADVANCED\))?\n\s+linked by target"  # a variable that is NOTFOUND
    r"|using\s+the\s+following\s+(?:names|files):\s+([\w./+-]+)"
    r"|(?:cannot find|unable to find library) -l([\w+-]+)"
    r"|No such file or directory: '(.+)'"
    r"|([\w./+-]+)\"?(?:: not found|: No such file|\s+is\s+not\s+a\s+full\s+path)",  # a program
    re.M,
)
_MISSING_SYMBOL = re.compile(r"undefined reference to [`'‘](\w+)|undefined symbol: (\w+)")  # noqa: RUF001
_CUDA_HEADER = re.compile(
    r"cuda[\w/]*\.h|cu(blas|sparse|solver|rand|fft|Complex)\w*\.h|cub/.*|cooperative_groups.*|device_launch_parameters\.h|mma\.h"
)
_CUDA_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name) '(cuda[A-Z]\w+|threadIdx|blockIdx|dim3)'"
)


def _found(pattern: re.Pattern[str], output: str) -> list[str]:
    return list(dict.fromkeys(match[match.lastindex or 0] for match in pattern.finditer(output)))


def for_output(backend: Backend, recipe: Recipe | None, output: str) -> list[str]:
    """Return a sentence for each fix that the output points to."""
    headers, others = _found(_MISSING_HEADER, output), _found(_MISSING_OTHER, output)
    missing = [*headers, *others, *_found(_MISSING_SYMBOL, output)]
    advice = [*_libraries_to_add(backend, missing), *_hipify(backend, headers, output)]
    if found := re.search(r"No module named '(\w+)'", output):
        advice.append(
            f"Install {found[1]} beside archmatrix, or give its folder as PYTHONPATH under 'env'."
        )
    if "Python.h" in headers:
        advice.append(
            "Python.h comes with Python's development files, as from `apt install python3-dev`."
        )
    if "TORCH_TARGET_VERSION is defined" in output:
        advice.append(
            "That header is outside torch's stable ABI. Use torch/csrc/stable, or build with `versions`."
        )
    elif (
        any(header.startswith(("torch/", "ATen/", "c10/")) for header in headers)
        or "Torch" in others
    ):
        advice.append(
            "That comes with PyTorch. See that the matrix has a `torch:` key, with a version that has it."
        )
    if not advice and (headers or others) and recipe and recipe.lacks:
        advice.append(
            f"This fetched toolchain has no {recipe.lacks}. For those, install the vendor's toolkit."
        )
    return advice


def for_undefined(backend: Backend, symbols: list[str]) -> list[str]:
    """Return a sentence for each likely fix for these demangled symbols."""
    advice = list(_libraries_to_add(backend, symbols))
    libraries = backend.toolchain.libraries
    for name in backend.needed_libraries:
        if symbol := next(filter(libraries[name].provides, symbols), None):
            link = " ".join(f"-l{word}" for word in libraries[name].link[:1])
            advice.append(f"{symbol} comes with {name}. Have the project link it, as with {link}.")
    others = [
        symbol
        for symbol in symbols
        if not any(library.provides(symbol) for library in libraries.values())
    ]
    if any("<" in symbol.partition("(")[0] for symbol in others):
        advice.append(
            "A template that is defined in a source file needs an explicit instantiation for each use."
        )
    if others:
        advice.append(
            'Compile the source that defines it or link its library, and check that both sides agree on extern "C". '
            "If the loading program supplies it, list it under 'allow_undefined'."
        )
    return advice


def _libraries_to_add(backend: Backend, missing: list[str]) -> Iterator[str]:
    causes = {
        name: cause
        for name, library in backend.toolchain.libraries.items()
        if name not in backend.needed_libraries
        and (cause := next(filter(library.provides, missing), None))
    }
    if causes:
        reasons = "; ".join(
            f"{os.path.basename(cause) if cause[0] == '/' else cause} comes with {name}"
            for name, cause in causes.items()
        )
        line = f"libraries: [{', '.join([*backend.libraries, *causes])}]"
        yield f"{reasons}. Put `{line}` under backends.{backend.name}."


def _hipify(backend: Backend, headers: list[str], output: str) -> Iterator[str]:
    if backend.language != "HIP":
        return
    name = next(iter([*filter(_CUDA_HEADER.fullmatch, headers), *_found(_CUDA_NAME, output)]), None)
    if name and backend.hipify:
        yield f"{name} is CUDA's, and was not translated. Only the kernels' sources are, and HIP lacks some of CUDA."
    elif name:
        yield f"{name} is CUDA's. Put `hipify: true` under backends.{backend.name} to translate the kernels' sources."

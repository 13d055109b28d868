"""Warns of a library that would bring a second C++ or OpenMP runtime into the process."""

from __future__ import annotations

import os

from archmatrix.audit import symbols
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.runtime import openmp

_OF_THE_CXX_LIBRARY = ("_ZNSt6locale7classicEv", "_ZNSt3__16locale7classicEv", "__cxa_throw")
_CXX_LIBRARIES = ("libstdc++", "libc++")
_STATIC_OPENMP = ("libgomp.a", "libomp.a", "libiomp5.a")


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    needed = set()
    for name, binary in contents.linked():
        if binary.is_program() or not contents.is_loaded(name):
            continue
        needed.update(binary.needs())
        is_the_library = os.path.basename(name).startswith(_CXX_LIBRARIES)
        if not is_the_library and symbols.defined(binary, _OF_THE_CXX_LIBRARY):
            result.warnings.append(
                f"{name} exports a copy of the C++ library, so it and other C++ packages may break "
                "each other. Link it with -Wl,--exclude-libs,ALL, or without a static libstdc++"
            )
    _check_openmp(job, compiled, contents, needed, result)


def _check_openmp(
    job: Job, compiled: Compiled, contents: Contents, needed: set[str], result: AuditResult
) -> None:
    runtimes = {name for name in needed if openmp.is_runtime(name)}
    if runtimes and job.sdk.brings_library(openmp.GNU):
        runtimes.add(openmp.GNU)
    if len(runtimes) > 1:
        result.warnings.append(
            f"a process would have {' and '.join(sorted(runtimes))}, OpenMP runtimes that compete "
            "for its cores. Build all the OpenMP code with one compiler"
        )
    for link in compiled.links:
        if link.kind not in ("shared", "module") or not contents.is_loaded(link.name or ""):
            continue
        for archive in map(os.path.basename, link.inputs):
            if archive in _STATIC_OPENMP:
                result.warnings.append(
                    f"{link.name} holds an OpenMP runtime of its own, from {archive}, which "
                    "competes with the process's for its cores. Link the shared library"
                )

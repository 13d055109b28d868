"""The C and C++ compilers that go with a toolchain."""

from __future__ import annotations

import dataclasses
import os
import re
from dataclasses import dataclass, field

from archmatrix.model import versions
from archmatrix.model.load_rules import Query
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.toolchain.facts import Facts, examine
from archmatrix.toolchain.search import Candidate, Search

_C_NAMES = {"clang++": "clang", "g++": "gcc", "icpx": "icx", "c++": "cc"}
_CXX_NAME = re.compile("|".join(re.escape(name) for name in _C_NAMES))
_GCC_VERSION = Query(
    ("{compiler}", "--version"), match=r"\) (?P<version>\d+\.\d+\.\d+)(?s:.*)Free Software"
)
_SYSTEM = ToolchainSpec(
    compiler=("g++", "clang++", "c++"), search=("$CXX", "PATH"), version=(_GCC_VERSION,)
)


@dataclass(frozen=True)
class Host:
    c: str | None = None
    cxx: str | None = None
    programs: list[str] = field(default_factory=list)


class NoHost(Exception):
    """No C and C++ compilers suit the toolchain, for the reason given."""


def find(backend: Backend, toolkit: str | None, compiler: str, search: Search) -> Host:
    """Return the C and C++ compilers for a toolchain, or raise NoHost."""
    if not backend.language:
        return Host()
    cxx = None
    programs = []
    if backend.language == "CXX" or backend.toolchain.host_compiler == "toolchain":
        cxx = compiler
    else:
        spec = backend.toolchain
        if backend.is_for_another_machine and spec.host_compiler == "system":
            spec = dataclasses.replace(spec, host_compiler=f"{backend.machine}-linux-gnu-g++")
        system = _system_cxx(spec, toolkit, search)
        if system:
            cxx = system.compiler
            programs += system.programs
    c = _find_c(backend, compiler, cxx, search)
    if c:
        programs.append(c)
    return Host(c=c, cxx=cxx, programs=programs)


def _find_c(backend: Backend, compiler: str, cxx: str | None, search: Search) -> str | None:
    """Return the toolchain's own C compiler, or $CC, or the one beside `cxx`, or the system's."""
    is_native = "CMAKE_SYSTEM_NAME" not in backend.toolchain.variables
    heeds_cc = backend.language == "CXX" or backend.toolchain.host_compiler != "toolchain"
    from_cc = None
    if is_native and heeds_cc:
        last_word = search.machine.env.get("CC", "").split()[-1:]
        from_cc = next(search.programs(last_word), None)
    if backend.language == "C":
        return compiler
    if from_cc:
        return from_cc
    beside = _c_beside(cxx) if cxx else None
    if beside or not is_native:
        return beside
    return next(search.programs(["gcc", "cc"]), None)


def _c_beside(cxx: str) -> str | None:
    """Return the C compiler of the same folder and family, such as gcc-12 for g++-12."""
    folder, name = os.path.split(cxx)
    c_name = _CXX_NAME.sub(lambda found: _C_NAMES[found[0]], name)
    path = os.path.join(folder, c_name)
    if c_name != name and os.path.isfile(path):
        return path
    return None


def _system_cxx(spec: ToolchainSpec, toolkit: str | None, search: Search) -> Facts | None:
    """Return the installed C++ compiler that compiles the host code of this toolkit's version."""
    newest = versions.lookup(spec.host_gcc, toolkit)
    if spec.host_compiler != "system":
        paths = list(search.programs([spec.host_compiler]))
        if not paths:
            raise NoHost(f"its host compiler, {spec.host_compiler}, was not found")
        candidates = [Candidate(paths[0])]
    elif newest:
        candidates = _gcc_candidates(newest, search)
    else:
        first = next(search.candidates(_SYSTEM), None)
        return examine(_SYSTEM, first, search.machine) if first else None

    too_new = []
    for candidate in candidates:
        facts = examine(_SYSTEM, candidate, search.machine)
        if not newest or not facts.version or versions.meets(facts.version, f"<={newest}"):
            return facts
        too_new.append(f"{facts.compiler} is {facts.version}")
    found = ", ".join(too_new) or "there is no g++"
    raise NoHost(f"it needs a host gcc no newer than {newest}; {found} (install g++-{newest})")


def _gcc_candidates(newest: str, search: Search) -> list[Candidate]:
    """Return the default compilers, then each numbered g++ from `newest` down."""
    numbered = [f"g++-{major}" for major in range(versions.major(newest), 6, -1)]
    spec = dataclasses.replace(
        _SYSTEM, compiler=("g++", *numbered), search=("$CUDAHOSTCXX", "$CXX", "PATH")
    )
    return list(search.candidates(spec))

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


def _c_beside(cxx: str) -> str | None:
    folder, name = os.path.split(cxx)
    sibling = re.sub("|".join(map(re.escape, _C_NAMES)), lambda found: _C_NAMES[found[0]], name)
    return (
        os.path.join(folder, sibling)
        if sibling != name and os.path.isfile(os.path.join(folder, sibling))
        else None
    )


def _system_cxx(backend: Backend, toolkit: str | None, search: Search) -> Facts | None:
    spec = backend.toolchain
    newest = versions.lookup(spec.host_gcc, toolkit)
    if spec.host_compiler != "system":
        candidates = [Candidate(path) for path in search.programs([spec.host_compiler])][:1]
        if not candidates:
            raise NoHost(f"its host compiler, {spec.host_compiler}, was not found")
    elif newest:
        older = tuple(f"g++-{major}" for major in range(versions.major(newest), 6, -1))
        candidates = list(
            search.candidates(
                dataclasses.replace(
                    _SYSTEM, compiler=("g++", *older), search=("$CUDAHOSTCXX", "$CXX", "PATH")
                )
            )
        )
    else:
        first = next(search.candidates(_SYSTEM), None)
        return examine(_SYSTEM, first, search.machine) if first else None
    too_new = []
    for candidate in candidates:
        facts = examine(_SYSTEM, candidate, search.machine)
        if not newest or not facts.version or versions.meets(facts.version, f"<={newest}"):
            return facts
        too_new.append(f"{facts.compiler} is {facts.version}")
    raise NoHost(
        f"it needs a host gcc no newer than {newest}; {', '.join(too_new) or 'there is no g++'} (install g++-{newest})"
    )


def find(backend: Backend, toolkit: str | None, compiler: str, search: Search) -> Host:
    """Return the C and C++ compilers for a toolchain, or raise NoHost."""
    if not backend.language:
        return Host()
    own = backend.language == "CXX" or backend.toolchain.host_compiler == "toolchain"
    system = None if own else _system_cxx(backend, toolkit, search)
    cxx = compiler if own else system.compiler if system else None
    named = (
        [] if own and backend.language != "CXX" else search.machine.env.get("CC", "").split()[-1:]
    )
    native = "CMAKE_SYSTEM_NAME" not in backend.toolchain.variables
    choices = (
        compiler if backend.language == "C" else None,
        next(search.programs(named), None) if native else None,
        _c_beside(cxx) if cxx else None,
    )
    c = next(filter(None, choices), None) or (
        next(search.programs(["gcc", "cc"]), None) if native else None
    )
    return Host(c, cxx, [*(system.programs if system else []), *filter(None, [c])])

"""What a compiler says of itself, remembered for as long as its files stay the same."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from archmatrix.model import placeholders
from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.runtime.probe import queries
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import cache, files, signatures
from archmatrix.toolchain.search import Candidate, places_within


class Facts(NamedTuple):
    compiler: str
    root: str
    version: str | None
    fault: str
    """Why there is no version."""
    chips: list[str]
    programs: list[str]
    """The compiler, and the programs that it hands over to if it is a script."""
    version_files: list[str]


def _handed_to(compiler: str) -> list[str] | None:
    """Return the programs that a wrapper script hands over to, or None for a binary."""
    if files.peek(compiler, 2) != "#!":
        return None
    paths = re.findall(r"(?<![\w}])/[\w./+-]+", files.peek(compiler, 1 << 16).partition("\n")[2])
    return [
        path for path in dict.fromkeys(paths) if os.path.isfile(path) and os.access(path, os.X_OK)
    ]


def _root(spec: ToolchainSpec, compiler: str) -> str:
    for path in (os.path.realpath(compiler), compiler):
        for inner in places_within(spec):
            if path.endswith(f"/{inner}"):
                return path.removesuffix(f"/{inner}") or "/"
    return os.path.dirname(os.path.dirname(compiler))


def examine(spec: ToolchainSpec, candidate: Candidate, machine: Machine) -> Facts:
    key = (candidate, spec.root, spec.version, spec.lists, spec.within)
    if (known := cache.recall("compilers", key)) and not signatures.first_changed(known["stamp"]):
        return Facts(*known["facts"])
    compiler = candidate.compiler
    values = {"compiler": compiler, "machine": os.uname().machine}
    asked, fault = queries.ask(spec.root, values, machine)
    root = candidate.root or (os.path.normpath(asked[0]) if asked else _root(spec, compiler))
    values["toolchain_root"] = root
    # Once is enough to wait for a compiler that hangs.
    found, fault = (
        ([], fault)
        if "timed out" in fault
        else queries.ask(spec.version or [queries.ANY_VERSION], values, machine)
    )
    chips = queries.ask(spec.lists, values, machine)[0] if found else []
    others = _handed_to(compiler)
    real = (
        [os.path.join(root, inner) for inner in places_within(spec)] if others is not None else []
    )
    programs = list(dict.fromkeys([compiler, *(others or []), *filter(os.path.isfile, real)]))
    version_files = list(
        filter(None, (queries.path_of(query, values, machine) for query in spec.version))
    )
    facts = Facts(
        compiler, root, found[0] if found else None, fault, chips, programs, version_files
    )
    if found and others is None:  # a script's answer may depend on anything
        cache.remember(
            "compilers",
            key,
            {"facts": facts, "stamp": signatures.take([*programs, *version_files])},
        )
    return facts


def rejection(
    spec: ToolchainSpec, facts: Facts, values: Mapping[str, str], machine: Machine
) -> str | None:
    """Return what the compiler says against a target, if anything."""
    command = placeholders.fill_all(
        spec.accepts, {**values, "compiler": facts.compiler, "toolchain_root": facts.root}
    )
    key = (command, signatures.take(facts.programs))
    if not command or cache.recall("compilers", key):
        return None
    result = machine.run(command)
    # With -###, some versions of clang print an error and still exit with 0.
    errors = re.findall(r"\berror: (.+)", result.output)
    if result.code != 0 or errors:
        return errors[0] if errors else result.describe()
    cache.remember("compilers", key, {"accepted": True})
    return None


def content_hash(program: str) -> str:
    key = (program, signatures.signature(program))
    if not (known := cache.recall("compilers", key)):
        cache.remember("compilers", key, known := {"sha256": signatures.content(program)})
    return str(known["sha256"])

"""What a compiler says of itself, remembered for as long as its files stay the same."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from archmatrix.model import placeholders
from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.runtime.probe import queries
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import files, memo, signatures
from archmatrix.toolchain.search import Candidate, places_within

_ABSOLUTE_PATH = re.compile(r"(?<![\w}])/[\w./+-]+")


@dataclass(frozen=True, kw_only=True)
class Facts:
    compiler: str
    root: str
    version: str | None
    fault: str
    """Why there is no version."""
    chips: list[str]
    programs: list[str]
    """The compiler, and the programs that it hands over to if it is a script."""
    version_files: list[str]


def examine(spec: ToolchainSpec, candidate: Candidate, machine: Machine) -> Facts:
    """Return the facts of a compiler, asking it only where they are not remembered."""
    key = (candidate, spec.root, spec.version, spec.lists, spec.within)
    known = memo.recall("compilers", key)
    if known and not signatures.first_changed(known["stamp"]):
        return Facts(**known["facts"])
    facts = _ask(spec, candidate, machine)
    # A script's answer may depend on anything.
    if facts.version is not None and not is_script(candidate.compiler):
        stamp = signatures.take([*facts.programs, *facts.version_files])
        memo.remember("compilers", key, {"facts": facts, "stamp": stamp})
    return facts


def _ask(spec: ToolchainSpec, candidate: Candidate, machine: Machine) -> Facts:
    compiler = candidate.compiler
    values = {"compiler": compiler, "machine": os.uname().machine}
    roots, fault = queries.ask(spec.root, values, machine)
    if candidate.root:
        root = candidate.root
    elif roots:
        root = os.path.normpath(roots[0])
    else:
        root = _root_from_path(spec, compiler)
    values["toolchain_root"] = root

    version = None
    chips: list[str] = []
    if "timed out" not in fault:  # once is enough to wait for a compiler that hangs
        answers, fault = queries.ask(spec.version or [queries.ANY_VERSION], values, machine)
        if answers:
            version = answers[0]
            chips, _ = queries.ask(spec.lists, values, machine)
    paths = [queries.path_of(query, values, machine) for query in spec.version]
    return Facts(
        compiler=compiler,
        root=root,
        version=version,
        fault=fault,
        chips=chips,
        programs=_programs(spec, compiler, root),
        version_files=[path for path in paths if path],
    )


def is_script(compiler: str) -> bool:
    return files.peek(compiler, 2) == "#!"


def _programs(spec: ToolchainSpec, compiler: str, root: str) -> list[str]:
    """Return the compiler, and for a wrapper script, the programs that it may hand over to."""
    programs = [compiler]
    if not is_script(compiler):
        return programs
    body = files.peek(compiler, 1 << 16).partition("\n")[2]
    for path in _ABSOLUTE_PATH.findall(body):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            programs.append(path)
    for inner in places_within(spec):
        path = os.path.join(root, inner)
        if os.path.isfile(path):
            programs.append(path)
    return list(dict.fromkeys(programs))


def _root_from_path(spec: ToolchainSpec, compiler: str) -> str:
    for path in (os.path.realpath(compiler), compiler):
        for inner in places_within(spec):
            if path.endswith(f"/{inner}"):
                return path.removesuffix(f"/{inner}") or "/"
    return os.path.dirname(os.path.dirname(compiler))


def rejection(
    spec: ToolchainSpec, facts: Facts, values: Mapping[str, str], machine: Machine
) -> str | None:
    """Return what the compiler says against a target, if anything."""
    values = {**values, "compiler": facts.compiler, "toolchain_root": facts.root}
    command = placeholders.fill_all(spec.accepts, values)
    key = (command, signatures.take(facts.programs))
    if not command or memo.recall("compilers", key):
        return None
    result = machine.run(command)
    # With -###, some versions of clang print an error and still exit with 0.
    errors = re.findall(r"\berror: (.+)", result.output)
    if errors:
        return str(errors[0])
    if result.code != 0:
        return result.describe()
    memo.remember("compilers", key, {"accepted": True})
    return None


def content_hash(program: str) -> str:
    """Return the hash of a program's file, which is read again only once it has changed."""
    key = (program, signatures.signature(program))
    known = memo.recall("compilers", key)
    if not known:
        known = {"sha256": signatures.content(program)}
        memo.remember("compilers", key, known)
    return str(known["sha256"])

"""Cuts one kernel out of its module, for Clang to optimise."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from archmatrix.simulator.gcn import supplied, syntax
from archmatrix.simulator.gcn.description import Program
from archmatrix.simulator.gcn.module import Function, Variable

_LINKAGE = re.compile(
    r"^define (?:(?:private|internal|weak\w*|linkonce\w*|available_externally|dso_local"
    r"|hidden|protected) )*"
)
_COMDAT = re.compile(r" comdat(\(.*?\))?")
# The first stops LLVM from adding loads that the source lacks, which could seem to race. The second
# stops it from adding tables, which would not be among the module's variables.
_ATTRIBUTES = 'sanitize_thread "no-jump-tables"="true"'
_ALWAYS_KEPT = ("!llvm.dbg.cu", "!llvm.module.flags")


def kernel(program: Program, name: str) -> str:
    """Return a module that has a kernel and all that it can reach."""
    module = program.module
    lines = [_optimisable(line) for line in module.preamble]
    lines += [f"{each} = type {text}" for each, text in module.types.named.items()]
    code = []
    for each in _reachable([name], lambda each: _mentioned_by(program, each)):
        if each in module.variables:
            code.append(_variable(each, module.variables[each]))
        else:
            is_visible = each == name or each in program.functions
            code.append(_function(each, module.functions[each], is_visible))
    lines += code

    roots = [each for each in _ALWAYS_KEPT if each in module.metadata]
    roots += _metadata_in("\n".join(code))
    for each in _reachable(roots, lambda each: _metadata_in(module.metadata[each])):
        lines.append(f"{each} = {module.metadata[each]}")
    return syntax.for_device("\n".join([*lines, ""]))


def _reachable(roots: list[str], next_to: Callable[[str], Iterable[str]]) -> list[str]:
    found = dict.fromkeys(roots)
    waiting = list(found)
    while waiting:
        for each in next_to(waiting.pop()):
            if each not in found:
                found[each] = None
                waiting.append(each)
    return list(found)


def _metadata_in(text: str) -> list[str]:
    return [name for name in re.findall(r'"[^"]*"|(!\d+)', text) if name]


def _mentioned_by(program: Program, name: str) -> list[str]:
    variable = program.module.variables.get(name)
    if variable:
        return syntax.globals_in(variable.initial) if variable.is_constant else []
    if supplied.is_replaced(name):
        return []
    function = program.module.functions[name]
    names = syntax.globals_in(function.header + function.body)
    return [*names, *program.functions] if function.calls_a_pointer else names


def _optimisable(line: str) -> str:
    """Return a group of attributes without those that a build with -O0 has."""
    if " optnone" in line:
        return line.replace(" optnone", "").replace(" noinline", "")
    return line


def _variable(name: str, variable: Variable) -> str:
    """Return a variable as one that is defined elsewhere, since other kernels may change it."""
    place = f"addrspace({variable.space})"
    rest = f"external {place} global {variable.type}"
    if variable.is_constant:
        rest = f"available_externally {place} constant {variable.type} {variable.initial}"
    return f"@{name} = {rest}, align {variable.alignment}"


def _function(name: str, function: Function, is_visible: bool) -> str:
    if not function.body:
        return function.header
    if supplied.is_replaced(name):
        signature = function.signature
        parameters = ", ".join(signature.arguments)
        return f"declare {signature.result} @{name}({parameters}) convergent nounwind"
    header = _LINKAGE.sub("define " if is_visible else "define internal ", function.header)
    header = _COMDAT.sub("", header)
    header = re.sub(r" #\d+", rf" {_ATTRIBUTES}\g<0>", header, count=1)
    return f"{header}\n{function.body}}}"

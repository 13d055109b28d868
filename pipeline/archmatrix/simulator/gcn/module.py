"""Splits the text of a module into its functions, variables, types and metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from archmatrix.simulator.gcn import syntax
from archmatrix.simulator.gcn.syntax import NAME, Signature
from archmatrix.simulator.gcn.types import Types

SHARED = 3
"""The address space of LDS."""

_ITEM = re.compile(r"(?m)^(?:define [^\n]*\n(?s:.*?)^}|[^\n;].*)")
_ALIAS = re.compile(rf"(?m)^@({NAME}) = [\w ]*\balias .* @({NAME})\n")
_VARIABLE = re.compile(
    rf"@(?P<name>{NAME}) = (?P<words>(?:\w+ |addrspace\((?P<space>\d+)\) )*?)"
    r"(?P<kind>global|constant) (?P<rest>.*)"
)
_NOT_CALLED = re.compile(rf"@({NAME})(?![-\w.$(])")


@dataclass(frozen=True, kw_only=True)
class Variable:
    space: int
    type: str
    initial: str
    """Empty where another module defines it."""
    alignment: int
    is_constant: bool
    """Whether not even the host can change it."""


@dataclass(frozen=True, kw_only=True)
class Function:
    header: str
    body: str
    """Empty where it is only declared."""

    @property
    def signature(self) -> Signature:
        return Signature.of(self.header)

    @property
    def calls_a_pointer(self) -> bool:
        return bool(re.search(rf" %{NAME}\(", self.body))


@dataclass
class Module:
    types: Types
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    """By their numbers or names, with the !."""
    preamble: list[str] = field(default_factory=list)
    """The target, and the groups of attributes."""

    def pointed_to(self) -> list[str]:
        """Return the functions whose addresses are taken."""
        named = set()
        for function in self.functions.values():
            named.update(_NOT_CALLED.findall(function.body))
        for variable in self.variables.values():
            named.update(syntax.globals_in(variable.initial))
        return [name for name in self.functions if name in named]


def parse(text: str) -> Module:
    named_types: dict[str, str] = {}
    module = Module(Types(named_types))
    for item in _ITEM.findall(_without_aliases(syntax.plain(text))):
        name, _, definition = item.partition(" = ")
        if item.startswith(("define ", "declare ")):
            header, _, body = item.removesuffix("}").partition("\n")
            function = Function(header=header, body=body)
            module.functions[function.signature.name[1:]] = function
        elif item.startswith("!"):
            module.metadata[name] = definition
        elif item.startswith("%"):
            named_types[name] = definition.removeprefix("type ")
        elif item.startswith(("target ", "attributes ")):
            module.preamble.append(item)
        elif (found := _VARIABLE.match(item)) and not item.startswith("@llvm."):
            module.variables[found["name"]] = _variable(found)
    return module


def _without_aliases(text: str) -> str:
    """Return a module in which each function goes by its first name."""
    aliases: dict[str, str] = dict(_ALIAS.findall(text))
    if not aliases:
        return text
    text = _ALIAS.sub("", text)
    return re.sub(rf"@({NAME})", lambda found: f"@{aliases.get(found[1], found[1])}", text)


def _variable(found: re.Match[str]) -> Variable:
    value, *options = syntax.split(found["rest"])
    its_type = syntax.words(value)[0]
    initial = value.removeprefix(its_type).strip()
    alignments = [int(each.split()[1]) for each in options if each.startswith("align ")]
    is_fixed = found["kind"] == "constant" and "externally_initialized" not in found["words"]
    return Variable(
        space=int(found["space"] or 0),
        type=its_type,
        initial=initial,
        alignment=max(alignments, default=1),
        is_constant=is_fixed and bool(initial),
    )

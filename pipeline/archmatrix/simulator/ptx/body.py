"""Reads the body of a function into labels and instructions."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import declarations
from archmatrix.simulator.ptx.declarations import Variable
from archmatrix.simulator.ptx.module import Function
from archmatrix.simulator.ptx.positions import Positions

_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc\s(?P<location>[^\n]*)"
    r"|(?P<label>[\w$%]+)\s*:(?!:)|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[\w$%]+)\s+)?([\w.:]+)(.*)", re.S)
_PUNCTUATION = re.compile(r"[,{}\[\]()]")


@dataclass(eq=False)
class Label:
    index: int
    """Among the function's statements."""
    targets: list[str] = field(default_factory=list)
    """Where it names the table of an indirect branch."""


@dataclass(eq=False)
class Scope:
    """The names within a pair of braces. Inline assembly has its own registers and labels."""

    outer: Scope | None
    names: dict[str, Variable | Label] = field(default_factory=dict)
    numbered: dict[str, Variable] = field(default_factory=dict)

    def declare(self, variable: Variable) -> None:
        table = self.numbered if variable.is_numbered else self.names
        table[variable.name] = variable

    def find(self, name: str) -> Variable | Label | None:
        found = self.names.get(name) or self.numbered.get(name.rstrip("0123456789"))
        if found or not self.outer:
            return found
        return self.outer.find(name)


@dataclass(frozen=True, kw_only=True)
class Instruction:
    spelling: str
    """Such as `ld.global.f32`."""
    operands: list[str]
    guard: str | None
    scope: Scope
    position: str

    @property
    def opcode(self) -> str:
        return self.spelling.partition(".")[0]


def parse(function: Function) -> list[Instruction | Label]:
    scope = Scope(None)
    for parameter in (*function.results, *function.parameters):
        scope.declare(parameter)
    positions = Positions(function.unit.files)
    statements: list[Instruction | Label] = []
    for found in _STATEMENT.finditer(function.body):
        text = found["text"]
        if found["brace"] == "{":
            scope = Scope(scope)
        elif found["brace"]:
            scope = scope.outer or scope
        elif found["location"]:
            positions.move(found["location"])
        elif found["label"]:
            label = scope.names[found["label"]] = Label(len(statements))
            statements.append(label)
        elif text.startswith(".branchtargets"):
            label.targets = split(text.removeprefix(".branchtargets"))
        elif text.startswith((".callprototype", ".calltargets")) or not text:
            continue
        elif text.startswith("."):
            for variable in declarations.parse(text):
                scope.declare(variable)
        else:
            statements.append(_instruction(text, scope, positions.current))
    return statements


def _instruction(text: str, scope: Scope, position: str) -> Instruction:
    found = _INSTRUCTION.fullmatch(text)
    if not found:
        raise NotSimulated(f"the PTX {text}")
    guard, spelling, operands = found.groups()
    return Instruction(
        spelling=spelling, operands=split(operands), guard=guard, scope=scope, position=position
    )


def split(text: str) -> list[str]:
    """Split a list of operands at the commas that are outside all brackets."""
    parts = []
    start = 0
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] in "{[(":
            depth += 1
        elif mark[0] != ",":
            depth -= 1
        elif not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    last = text[start:].strip()
    return [*parts, last] if last else parts


def members(operand: str) -> list[str]:
    """Return the operands in a pair of brackets, or an operand that has none by itself."""
    return split(operand[1:-1]) if operand[0] in "{[(" else [operand]

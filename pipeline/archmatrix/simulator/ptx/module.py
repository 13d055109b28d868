"""Splits PTX into its variables and functions. A body is read only when a kernel needs it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import declarations
from archmatrix.simulator.ptx.declarations import Variable

_IGNORED = re.compile(r"(\.file[^\n]*)|//[^\n]*|/\*.*?\*/|\.pragma[^;]*;", re.S)
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.S)
_ITEM = re.compile(
    r"\s*(?:\.(?P<directive>version|target|address_size|file|loc)\b(?P<rest>[^\n]*)"
    r"|(?P<head>[^;{=]*(?:=[^;]*)?)(?P<ending>[;{]))"
)
_HEAD = re.compile(
    r"(?P<linkage>.*?)\.(?P<kind>entry|func)\b\s*(?:\.attribute\(.*?\)\s*)?"
    r"(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$%]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>.*)",
    re.S,
)
_BRACE = re.compile(r"[{}]")


@dataclass(eq=False)
class Unit:
    """The PTX of one source file."""

    target: int = 0
    files: dict[int, str] = field(default_factory=dict)
    symbols: dict[str, Variable | Function] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class Function:
    name: str
    is_kernel: bool
    is_visible: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    body: str
    unit: Unit

    def dimensions(self, directive: str) -> list[int]:
        """Return the three sizes that a directive such as `maxntid` gives, or zeros."""
        found = re.search(rf"\.{directive}\s+([\d\s,]+)", self.directives)
        if not found:
            return [0, 0, 0]
        sizes = [int(size) for size in found[1].split(",")]
        return [*sizes, 1, 1][:3]


class Module:
    """One text of PTX, or several that a device link has joined."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.functions: list[Function] = []
        self.variables: dict[Variable, Unit] = {}
        """Those in device memory, each with the unit that defines it."""
        self._visible: dict[str, Variable | Function] = {}
        for text in texts:
            self._read(text)

    @property
    def kernels(self) -> list[Function]:
        """Return the kernels. Of several copies of one template's, only the first counts."""
        by_name: dict[str, Function] = {}
        for function in self.functions:
            if function.is_kernel:
                by_name.setdefault(function.name, function)
        return list(by_name.values())

    def find(self, unit: Unit, name: str) -> Variable | Function | None:
        """Return what a name means in a unit, if anything defines it."""
        own = unit.symbols.get(name)
        if own and not own.is_visible:
            return own
        return self._visible.get(name)

    def _read(self, source: str) -> None:
        text = _INLINE_ASSEMBLY.sub(_without_locations, source)
        text = _IGNORED.sub(r"\1", text)
        unit = Unit()
        position = 0
        while item := _ITEM.match(text, position):
            position = item.end()
            if item["directive"]:
                _note_directive(unit, item["directive"], item["rest"])
            elif item["ending"] == "{":
                end = _closing_brace(text, position)
                if not item["head"].startswith(".section"):
                    self._add_function(unit, item["head"], text[position:end])
                position = end + 1
            elif not _HEAD.match(item["head"].partition("=")[0]):
                self._add_variables(unit, item["head"])
        if text[position:].strip("\0 \t\r\n"):
            raise NotSimulated("PTX that is cut short")

    def _add_function(self, unit: Unit, head: str, body: str) -> None:
        parts = _HEAD.fullmatch(head)
        if not parts:
            raise NotSimulated(f"the PTX {head.strip()}")
        function = Function(
            name=parts["name"],
            is_kernel=parts["kind"] == "entry",
            is_visible=".visible" in parts["linkage"] or ".weak" in parts["linkage"],
            results=_parameters(parts["results"]),
            parameters=_parameters(parts["parameters"]),
            directives=parts["directives"],
            body=body,
            unit=unit,
        )
        self.functions.append(function)
        self._define(unit, function)

    def _add_variables(self, unit: Unit, declaration: str) -> None:
        if declaration.startswith(".alias"):
            alias, original = re.findall(r"[\w$]+", declaration)[1:]
            unit.symbols[alias] = self._visible[alias] = unit.symbols[original]
            return
        for variable in declarations.parse(declaration):
            is_dynamic_array = variable.space == "shared" and not variable.size
            if variable.is_external and not is_dynamic_array:
                continue
            is_first = self._define(unit, variable)
            if is_first and variable.space in ("global", "const"):
                self.variables[variable] = unit

    def _define(self, unit: Unit, symbol: Variable | Function) -> bool:
        """Add a definition. Returns False where another unit's stands for it."""
        unit.symbols[symbol.name] = symbol
        return not symbol.is_visible or self._visible.setdefault(symbol.name, symbol) is symbol


def _without_locations(assembly: re.Match[str]) -> str:
    """Return inline assembly without its `.loc`s, which take its own lines for the source's."""
    return re.sub(r"\.loc\s[^\n]*", "", assembly[0])


def _note_directive(unit: Unit, directive: str, rest: str) -> None:
    if directive == "target":
        unit.target = int(re.findall(r"sm_(\d+)", rest)[0])
    elif directive == "file":
        number, _, quoted = rest.partition('"')
        unit.files[int(number)] = quoted.rpartition('"')[0]
    elif directive == "address_size" and int(rest) != 64:
        raise NotSimulated("PTX with 32-bit addresses")


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise NotSimulated("PTX that is cut short")


def _parameters(text: str | None) -> list[Variable]:
    variables = []
    for declaration in (text or "").split(","):
        if declaration.strip():
            variables += declarations.parse(declaration)
    return variables

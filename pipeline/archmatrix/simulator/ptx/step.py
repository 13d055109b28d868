"""One instruction on its way to C++: its modifiers, its operands, and the code written for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import context, literals
from archmatrix.simulator.ptx.body import Instruction, Label
from archmatrix.simulator.ptx.context import FunctionContext
from archmatrix.simulator.ptx.declarations import Variable
from archmatrix.simulator.ptx.module import Function
from archmatrix.simulator.ptx.special_registers import SPECIAL_REGISTERS
from archmatrix.simulator.ptx.types import PRED, TYPES, U64, Type, reinterpreted

WINDOWS = {"shared": "kSharedWindow", "local": "kLocalWindow"}

_SPACES = {
    "global": "global",
    "const": "global",
    "shared": "shared",
    "shared::cta": "shared",
    "shared::cluster": "shared",
    "local": "local",
    # A parameter whose address is taken lies in local memory.
    "param": "local",
    "param::entry": "local",
    "param::func": "local",
}
_WITH_OFFSET = re.compile(r"([\w$%]+)\s*(?:\+\s*(.+)|(-.+))?")


class Address(NamedTuple):
    base: str
    offset: int


class Step:
    """A handler takes the modifiers that it understands. One that is left is not simulated."""

    def __init__(self, function: FunctionContext, instruction: Instruction, index: int) -> None:
        self.function = function
        self.kernel = function.kernel
        self.instruction = instruction
        self.index = index
        self.operands = instruction.operands
        self.opcode, *self.modifiers = instruction.spelling.split(".")
        self.lines: list[str] = []

    @property
    def site(self) -> int:
        return self.kernel.site(self.instruction.position)

    def unknown(self) -> NotSimulated:
        return NotSimulated(f"the PTX instruction {self.instruction.spelling}")

    def take(self, *choices: str) -> str | None:
        """Take the first modifier that is one of these, and return it."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def require(self, *choices: str) -> str:
        taken = self.take(*choices)
        if not taken:
            raise self.unknown()
        return taken

    def ignore(self, *choices: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if modifier not in choices]

    def type(self) -> Type:
        """Take the next of the modifiers that is a type."""
        return TYPES[self.require(*TYPES)]

    def space(self) -> str:
        """Take the state space, and return its member of C++'s Space."""
        taken = self.take(*_SPACES)
        return _SPACES[taken] if taken else "generic"

    def exactly(self, count: int) -> list[str]:
        """Return the operands, of which there must be so many."""
        if len(self.operands) != count:
            raise self.unknown()
        return self.operands

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def lookup(self, name: str) -> Variable | Label | Function:
        found = self.instruction.scope.find(name)
        symbol = found or self.kernel.module.find(self.function.function.unit, name)
        if not symbol:
            raise NotSimulated(f"{name}, which the PTX does not define")
        return symbol

    def variable(self, name: str) -> Variable:
        found = self.lookup(name)
        if not isinstance(found, Variable):
            raise self.unknown()
        return found

    def read(self, operand: str, wanted: Type) -> str:
        """Return C++ for an operand's value."""
        if operand.startswith("!"):
            return "!" + self.read(operand[1:].strip(), PRED)
        if literals.is_number(operand):
            return reinterpreted(f"{literals.bits(operand, wanted):#x}ul", U64, wanted)
        if operand in SPECIAL_REGISTERS:
            return reinterpreted(f"u64({SPECIAL_REGISTERS[operand]})", U64, wanted)
        if operand == context.RESERVED_SHARED.name:
            return f"{wanted.cxx}({self.kernel.shared_address(context.RESERVED_SHARED)})"
        name, offset = self._with_offset(operand)
        symbol = self.lookup(name)
        if isinstance(symbol, Variable) and symbol.space == "reg":
            value = reinterpreted(self.function.register(symbol, name), symbol.type, wanted)
        else:
            value = f"{wanted.cxx}({self._address_of(symbol)})"
        return f"{wanted.cxx}({value} + {offset})" if offset else value

    def write(self, operand: str, given: Type, code: str) -> None:
        """Write a value into a register, which may be wider than its type."""
        if operand == "_":
            self.emit(f"(void)({code});")
            return
        variable = self.variable(operand)
        if variable.space != "reg":
            raise self.unknown()
        value = reinterpreted(f"{given.cxx}({code})", given, variable.type)
        self.emit(f"{self.function.register(variable, operand)} = {value};")

    def address_parts(self, operand: str) -> Address:
        """Split an operand such as `[%rd1+4]`."""
        return self._with_offset(operand.strip("[] \t\n"))

    def address(self, operand: str, space: str) -> str:
        """Return C++ for the address that an operand in square brackets gives."""
        base, offset = self.address_parts(operand)
        value = self.read(base, U64)
        if space == "generic" and not literals.is_number(base):
            own_space = _SPACES.get(self.variable(base).space, "")
            if own_space in WINDOWS:
                value += f" + {WINDOWS[own_space]}"
        if offset:
            value += f" + {offset}"
        # Sums of 32-bit addresses wrap round.
        return f"u32({value})" if space == "shared" else value

    def _with_offset(self, operand: str) -> Address:
        found = _WITH_OFFSET.fullmatch(operand)
        if not found:
            raise NotSimulated(f"the PTX operand {operand}")
        name, added, subtracted = found.groups()
        return Address(name, literals.integer(added or subtracted or "0"))

    def _address_of(self, symbol: Variable | Label | Function) -> str:
        """Return a symbol's address in its own state space."""
        if isinstance(symbol, Label):
            raise self.unknown()
        if isinstance(symbol, Function):
            return f"{context.address_of(self.kernel.module, symbol):#x}ul"
        if symbol.space == "shared":
            return self.kernel.shared_address(symbol)
        if symbol.space in ("local", "param"):
            return self.function.local_address(symbol)
        if symbol not in self.kernel.module.variables:
            raise NotSimulated(f"{symbol.name}, which a function declares in device memory")
        return self.kernel.global_address(symbol)


Handler = Callable[[Step], None]

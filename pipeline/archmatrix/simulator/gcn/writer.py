"""What is known of a kernel and of a function while their instructions are rewritten."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence

from archmatrix.simulator.gcn import positions, supplied
from archmatrix.simulator.gcn.description import Program
from archmatrix.simulator.gcn.module import Module
from archmatrix.simulator.gcn.syntax import Operand
from archmatrix.simulator.kernel_facts import KernelFacts

_SMALLEST_SLOT = 8


class KernelWriter:
    def __init__(self, program: Program, module: Module) -> None:
        self.program = program
        self.module = module
        """The kernel and its functions, once they are optimised."""
        self.facts = KernelFacts()
        self.declarations: dict[str, str] = {}
        """Of the functions and the strings that the new code uses, by their names."""
        self.positions = itertools.count()
        """For the operations of a wave; see `step` in native/core/meetings.h."""
        self.with_waves: set[str] = set()
        """The functions that have operations of a wave, or call some that do."""

    def string(self, text: str) -> Operand:
        name = f"@string.{len(self.declarations)}"
        data = os.fsencode(text) + b"\0"
        letters = "".join(f"\\{byte:02x}" for byte in data)
        self.declarations[name] = f'{name} = private constant [{len(data)} x i8] c"{letters}"'
        return Operand("ptr", name)


class Writer:
    """Writes one function. Each has the running thread as its first parameter, `%thread`."""

    def __init__(self, kernel: KernelWriter, used: set[str]) -> None:
        self.kernel = kernel
        self.facts = kernel.facts
        self.types = kernel.module.types
        self.used = used
        """The values that some instruction reads."""
        self.prologue: list[str] = []
        self.entry: list[str] = []
        """The lines of its first block."""
        self.lines = self.entry
        """Where `emit` adds to."""
        self.location = ""
        """That of the instruction which is being rewritten."""
        self.first_frame = ""
        self._numbers = itertools.count()
        self._slots: dict[object, str] = {}

    def new_name(self) -> str:
        return f"%new.{next(self._numbers)}"

    def emit(self, text: str) -> None:
        self.lines.append(text)

    def define(self, text: str, name: str = "") -> str:
        """Emit an instruction that has a value, and return the name of that."""
        name = name or self.new_name()
        self.emit(f"{name} = {text}")
        return name

    def slot(self, purpose: object, size: int) -> str:
        """Return some bytes of the stack, which are the same each time for one purpose."""
        if (purpose, size) not in self._slots:
            name = self._slots[purpose, size] = f"%slot.{len(self._slots)}"
            self.prologue.append(f"{name} = alloca [{size} x i8], align 16")
            self.facts.stack_bytes += size + 16
        return self._slots[purpose, size]

    def call(self, result: str, name: str, *arguments: Operand) -> str:
        """Return the text of a call of the host's, having declared its function."""
        types = ", ".join(argument.type for argument in arguments)
        self.kernel.declarations[name] = f"declare {result} {name}({types})"
        return f"call {result} {name}({', '.join(map(str, arguments))})"

    def help(self, result: str, name: str, *arguments: Operand | int, position: int = 0) -> str:
        """Emit a call of a function of native/gcn, with a Call. Returns its value if it has one."""
        where = positions.position(self.kernel.module.metadata, self.location)
        call = [
            Operand("ptr", "%thread"),
            Operand("i64", str(position << 32 | self.facts.site(where))),
        ]
        text = self.call(result, f"@gcn_{name}", *call, *map(as_operand, arguments))
        if result != "void":
            return self.define(text)
        self.emit(text)
        return ""

    def intrinsic(
        self,
        name: str,
        arguments: Sequence[Operand | int] = (),
        result: Operand | None = None,
    ) -> None:
        """Emit a call of a LANE or a WAVE, as native/gcn/intrinsics.h describes it."""
        places = []
        if result:
            places.append(self._cleared_slot((name, "result"), result.type))
        for index, argument in enumerate(map(as_operand, arguments)):
            place = self._cleared_slot((name, index), argument.type)
            if argument.type == "i1":
                argument = Operand("i8", self.define(f"zext {argument} to i8"))
            self.emit(f"store {argument}, {place}, align 1")
            places.append(place)
        position = next(self.kernel.positions) if supplied.is_of_a_wave(name) else 0
        self.help("void", name, *places, position=position)
        if result and result.type == "i1":
            self.define(f"trunc i8 {self.define(f'load i8, {places[0]}')} to i1", result.value)
        elif result:
            self.define(f"load {result.type}, {places[0]}, align 1", result.value)

    def _cleared_slot(self, purpose: object, its_type: str) -> Operand:
        size = self.types[its_type].stride
        place = Operand("ptr", self.slot(purpose, max(size, _SMALLEST_SLOT)))
        if size < _SMALLEST_SLOT:
            self.emit(f"store i64 0, {place}")
        return place


def as_operand(argument: Operand | int) -> Operand:
    return Operand("i32", str(int(argument))) if isinstance(argument, int) else argument


def host_name(function: str) -> str:
    """Return what a function of the device is called on the host, which may have its own memcpy."""
    return f"@device.{function}"

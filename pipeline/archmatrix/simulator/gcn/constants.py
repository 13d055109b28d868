"""Turns the initial value of a variable into bytes."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping

from archmatrix.simulator import description
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import syntax
from archmatrix.simulator.gcn.module import Module

_ZEROS = ("", "zeroinitializer", "undef", "poison", "null", "false")
_FLOATS = {"float": "<f", "double": "<d"}


class Encoder:
    def __init__(
        self, module: Module, variables: Mapping[str, int], functions: Mapping[str, int]
    ) -> None:
        """`variables` has the number of each, and `functions` the address."""
        self._module = module
        self._types = module.types
        self._variables = variables
        self._functions = functions

    def variable(self, name: str) -> description.Variable:
        given = self._module.variables[name]
        result = description.Variable(name=name, size=self._types[given.type].stride)
        if given.initial not in _ZEROS:
            data = bytearray(result.size)
            self._encode(given.type, given.initial, 0, data, result.pointers)
            result.initial = bytes(data)
        return result

    def _encode(
        self, its_type: str, value: str, offset: int, data: bytearray, pointers: dict[int, int]
    ) -> None:
        if value in _ZEROS:
            return
        layout = self._types[its_type]
        if value.startswith('c"'):
            data[offset : offset + layout.size] = letters(value[2:-1])
        elif layout.element or layout.fields:
            for index, member in enumerate(_members(value, layout.count)):
                start, _ = self._types.member(its_type, index)
                self._encode(*_typed(member), offset + start, data, pointers)
        else:
            number, variable = self._number(its_type, value)
            number %= 1 << 8 * layout.size
            data[offset : offset + layout.size] = number.to_bytes(layout.size, "little")
            if variable:
                pointers[offset] = self._variables[variable]

    def _number(self, its_type: str, value: str) -> tuple[int, str | None]:
        """Return the bits of a number or a pointer, and the variable whose address is added."""
        if value in _ZEROS or value == "true":
            return int(value == "true"), None
        if value.startswith(("0xH", "0xR")):  # the bits of a half or a bfloat
            return int(value[3:], 16), None
        if its_type in _FLOATS:
            return _float_bits(its_type, value), None
        if re.fullmatch(r"-?\d+", value):
            return int(value), None
        if value[1:] in self._functions:
            return self._functions[value[1:]], None
        if value[1:] in self._variables:
            return 0, value[1:]
        return self._expression(value)

    def _expression(self, value: str) -> tuple[int, str | None]:
        operation, *_, bracket = syntax.words(value)
        operands = syntax.split(bracket[1:-1])
        if operation in ("addrspacecast", "inttoptr", "ptrtoint"):
            source, _, _ = operands[0].rpartition(" to ")
            return self._number(*_typed(source))
        if operation != "getelementptr":
            raise NotSimulated(f"the initial value {syntax.for_device(value)[:100]}")
        element, base, *indices = operands
        number, variable = self._number(*_typed(base))
        its_type = f"[0 x {element}]"
        for index in indices:
            start, its_type = self._types.member(its_type, int(index.split()[1]))
            number += start
        return number, variable


def _typed(text: str) -> tuple[str, str]:
    its_type = syntax.words(text)[0]
    return its_type, text.removeprefix(its_type).strip()


def _members(value: str, count: int) -> list[str]:
    if value.startswith("splat("):
        return [value.removeprefix("splat(")[:-1]] * count
    return syntax.split(value[2:-2] if value.startswith("<{") else value[1:-1])


def letters(text: str) -> bytes:
    """Return the bytes of a string as LLVM writes it."""

    def unescaped(found: re.Match[bytes]) -> bytes:
        return b"\\" if found[1] == b"\\" else bytes([int(found[1], 16)])

    return re.sub(rb"\\(\\|\w\w)", unescaped, text.encode())


def _float_bits(its_type: str, value: str) -> int:
    """Return the bits of a float. In hexadecimal, even that is written as a double."""
    if value.startswith("0x"):
        (number,) = struct.unpack("<d", int(value, 16).to_bytes(8, "little"))
    else:
        number = float(value)
    return int.from_bytes(struct.pack(_FLOATS[its_type], number), "little")

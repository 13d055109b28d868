"""How LLVM lays out its types in memory."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import syntax
from archmatrix.simulator.kernel_facts import aligned

_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "ptr^3": 4, "ptr^5": 4}
_BYTES |= dict.fromkeys(["ptr", "ptr^1", "ptr^4"], 8)
_SEQUENCE = re.compile(r"([<\[])(\d+) x (.+)[>\]]")


@dataclass(frozen=True, kw_only=True)
class Layout:
    size: int
    """The bytes that a load or a store touches."""
    alignment: int
    fields: tuple[tuple[int, str], ...] = ()
    """Of a struct: the offset and the type of each."""
    element: str = ""
    """Of an array or a vector."""
    count: int = 0

    @property
    def stride(self) -> int:
        return aligned(self.size, self.alignment)


class Types:
    def __init__(self, named: Mapping[str, str]) -> None:
        self.named = named
        """The definitions of the structs, by their names with the %."""
        self._layouts: dict[str, Layout] = {}

    def __getitem__(self, text: str) -> Layout:
        if text not in self._layouts:
            self._layouts[text] = self._lay_out(self.named.get(text, text))
        return self._layouts[text]

    def member(self, text: str, index: int) -> tuple[int, str]:
        """Return the offset and the type of a field or an element."""
        layout = self[text]
        if layout.element:
            return index * self[layout.element].stride, layout.element
        return layout.fields[index]

    def _lay_out(self, text: str) -> Layout:
        if text in _BYTES:
            return Layout(size=_BYTES[text], alignment=_BYTES[text])
        if re.fullmatch(r"i\d+", text):
            size = aligned(int(text[1:]), 8) // 8
            return Layout(size=size, alignment=_power_of_two(size))
        if text.startswith(("{", "<{")):
            return self._lay_out_struct(text)
        sequence = _SEQUENCE.fullmatch(text)
        if not sequence:
            raise NotSimulated(f"the type {syntax.for_device(text)}")
        bracket, count, element = sequence.groups()
        size = int(count) * self[element].stride
        alignment = self[element].alignment if bracket == "[" else _power_of_two(size)
        return Layout(size=size, alignment=alignment, element=element, count=int(count))

    def _lay_out_struct(self, text: str) -> Layout:
        is_packed = text.startswith("<")
        fields = []
        end = 0
        widest = 1
        for member in syntax.split(text[2:-2] if is_packed else text[1:-1]):
            alignment = 1 if is_packed else self[member].alignment
            start = aligned(end, alignment)
            fields.append((start, member))
            end = start + self[member].stride
            widest = max(widest, alignment)
        return Layout(size=aligned(end, widest), alignment=widest, fields=tuple(fields))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()

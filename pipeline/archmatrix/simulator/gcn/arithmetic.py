"""Rewrites the arithmetic that LLVM leaves undefined, and that the host does not do as the chip."""

from __future__ import annotations

from collections.abc import Callable

from archmatrix.simulator.gcn import syntax
from archmatrix.simulator.gcn.blocks import Instruction
from archmatrix.simulator.gcn.syntax import Operand
from archmatrix.simulator.gcn.writer import Writer

_FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


def _divide(writer: Writer, instruction: Instruction) -> None:
    """Rewrite a division, so that it divides by one where the host's would end the process."""
    first, divisor = syntax.split(instruction.text)
    *_, its_type, dividend = syntax.words(first)
    layout = writer.types[its_type]
    element = layout.element or its_type
    truth = f"<{layout.count} x i1>" if layout.element else "i1"

    def constant(number: int) -> str:
        return f"splat({element} {number})" if layout.element else str(number)

    def equals(value: str, number: int) -> str:
        return writer.define(f"icmp eq {its_type} {value}, {constant(number)}")

    divisor = writer.define(f"freeze {its_type} {divisor}")
    is_bad = equals(divisor, 0)
    if instruction.opcode.startswith("s"):
        least = -(1 << (int(element[1:]) - 1))
        overflows = writer.define(f"and {truth} {equals(dividend, least)}, {equals(divisor, -1)}")
        is_bad = writer.define(f"or {truth} {is_bad}, {overflows}")
    safe = writer.define(f"select {truth} {is_bad}, {its_type} {constant(1)}, {its_type} {divisor}")
    writer.define(f"{first}, {safe}", instruction.result)


def _to_integer(writer: Writer, instruction: Instruction) -> None:
    """Rewrite a conversion. To 32 bits the chip saturates, and makes 0 of a NaN."""
    source, _, wanted = instruction.text.removeprefix(instruction.opcode).rpartition(" to ")
    value = Operand.of(source)
    text = instruction.text
    if wanted == "i32":
        text = writer.call(
            "i32", f"@llvm.{instruction.opcode}.sat.i32.{_FLOATS[value.type]}", value
        )
    writer.define(text, instruction.result)


HANDLERS: dict[str, Callable[[Writer, Instruction], None]] = {
    **dict.fromkeys(["sdiv", "udiv", "srem", "urem"], _divide),
    **dict.fromkeys(["fptosi", "fptoui"], _to_integer),
}

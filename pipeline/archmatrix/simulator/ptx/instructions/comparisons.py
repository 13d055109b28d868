"""setp and set."""

from __future__ import annotations

from archmatrix.simulator.ptx.instructions import numbers
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import PRED, TYPES, Type

_COMPARISONS = {
    "eq": "{a} == {b}",
    "ne": "{a} < {b} || {a} > {b}",
    "lt": "{a} < {b}",
    "le": "{a} <= {b}",
    "gt": "{a} > {b}",
    "ge": "{a} >= {b}",
    # These hold where either is a NaN.
    "equ": "!({a} < {b} || {a} > {b})",
    "neu": "{a} != {b}",
    "ltu": "!({a} >= {b})",
    "leu": "!({a} > {b})",
    "gtu": "!({a} <= {b})",
    "geu": "!({a} < {b})",
    "num": "{a} == {a} && {b} == {b}",
    "nan": "{a} != {a} || {b} != {b}",
}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_JOINS = {"and": "&", "or": "|", "xor": "^"}


def _compare(step: Step, given: Type) -> list[str]:
    """Return the outcome of the comparison for each lane."""
    name = step.require(*_COMPARISONS, *_UNSIGNED)
    if name in _UNSIGNED:
        name = _UNSIGNED[name]
        given = TYPES[f"u{given.bits}"]
    if name == "ne" and given.is_integer:
        name = "neu"
    flush = bool(step.take("ftz")) and given.kind == "float"
    left, right = (numbers.read(step, each, given, flush=flush) for each in step.operands[1:3])
    return [_COMPARISONS[name].format(a=a, b=b) for a, b in zip(left, right, strict=True)]


def _joined_with_predicate(step: Step, outcomes: list[str]) -> list[str]:
    join = step.take(*_JOINS)
    operands = step.exactly(4 if join else 3)
    if not join:
        return outcomes
    other = step.read(operands[3], PRED)
    return [f"({outcome}) {_JOINS[join]} {other}" for outcome in outcomes]


def _setp(step: Step) -> None:
    outcomes = _compare(step, step.type())
    if len(outcomes) == 1:  # a second result is the opposite, or for a packed type the upper lane's
        outcomes.append(f"!({outcomes[0]})")
    first, second = _joined_with_predicate(step, outcomes)
    results = [name.strip() for name in step.operands[0].split("|")]
    if len(results) == 2:
        step.emit(f"const bool second = {second};")
    for result, code in zip(results, [first, "second"], strict=False):
        step.write(result, PRED, code)


def _set(step: Step) -> None:
    wanted = step.type()
    given = step.type()
    outcomes = _joined_with_predicate(step, _compare(step, given))
    if wanted.kind == "float":
        code = numbers.packed([f"(({outcome}) ? 1.0 : 0.0)" for outcome in outcomes], wanted)
    else:
        masks = [f"(({outcome}) ? -1 : 0)" for outcome in outcomes]
        code = numbers.joined(masks, TYPES["u16x2"])
    step.write(step.operands[0], wanted, code)


HANDLERS: dict[str, Handler] = {"setp": _setp, "set": _set}

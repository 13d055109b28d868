"""Instructions that the threads of a warp or a block carry out together."""

from __future__ import annotations

from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import PRED, U32, U64, Type

_VOTES = {
    "all": "votes.in_favour == votes.cast",
    "any": "votes.in_favour != 0",
    "uni": "votes.in_favour == votes.cast || votes.in_favour == 0",
    "ballot": "votes.in_favour",
}
_BARRIER_VOTES = {"and": _VOTES["all"], "or": _VOTES["any"], "popc": _VOTES["ballot"]}
_REDUCTIONS = {
    "add": "add",
    "min": "min",
    "max": "max",
    "and": "all_bits",
    "or": "any_bits",
    "xor": "odd_bits",
}


def _write_pair(step: Step, own: Type, value: str, predicate: str) -> None:
    """Write the result, which may be `value|predicate`."""
    first, _, second = step.operands[0].partition("|")
    step.write(first.strip(), own, value)
    if second:
        step.write(second.strip(), PRED, predicate)


def _shfl(step: Step) -> None:
    step.require("sync")
    step.require("b32")
    mode = step.require("up", "down", "bfly", "idx")
    arguments = ", ".join(step.read(operand, U32) for operand in step.exactly(5)[1:])
    step.emit(f"const Shuffled got = shuffle(t, Shuffle::{mode}, {arguments}, {step.site});")
    _write_pair(step, U32, "got.value", "got.is_in_range")


def _vote(step: Step) -> None:
    step.require("sync")
    outcome = _VOTES[step.require(*_VOTES)]
    result, predicate, mask = step.exactly(3)
    arguments = f"{step.read(predicate, PRED)}, {step.read(mask, U32)}"
    step.emit(f"const Votes votes = vote(t, {arguments}, {step.site});")
    step.write(result, step.type(), outcome)


def _match(step: Step) -> None:
    step.require("sync")
    needs_all = step.require("any", "all") == "all"
    _, value, mask = step.exactly(3)
    arguments = f"{step.read(value, step.type())}, {step.read(mask, U32)}"
    step.emit(f"const Votes votes = match(t, {arguments}, {step.site});")
    lanes = f"{_VOTES['all']} ? votes.cast : 0" if needs_all else "votes.in_favour"
    _write_pair(step, U32, lanes, _VOTES["all"])


def _redux(step: Step) -> None:
    step.require("sync")
    operation = _REDUCTIONS[step.require(*_REDUCTIONS)]
    own = step.type()
    if not own.is_integer:
        raise step.unknown()
    result, value, mask = step.exactly(3)
    arguments = f"{step.read(value, own)}, {step.read(mask, U32)}"
    step.write(result, own, f"reduce(t, Reduction::{operation}, {arguments}, {step.site})")


def _elect(step: Step) -> None:
    step.require("sync")
    _, mask = step.exactly(2)
    lanes = f"vote(t, true, {step.read(mask, U32)}, {step.site}).cast"
    step.emit(f"const u32 leader = __builtin_ctz({lanes});")
    _write_pair(step, U32, "leader", "leader == t.lane")


def _activemask(step: Step) -> None:
    step.write(step.operands[0], step.type(), "active_mask(t)")


def _barrier(step: Step) -> None:
    step.ignore("cta", "aligned")
    action = step.require("sync", "arrive", "red")
    operands = step.operands
    if step.take("warp"):
        return step.emit(f"vote(t, true, {step.read(operands[0], U32)}, {step.site});")
    in_favour = "false"
    if action == "red":
        in_favour = step.read(operands[-1], PRED)
        operands = operands[1:-1]
    number, expected = (step.read(operand, U64) for operand in [*operands, "0"][:2])
    waits = int(action != "arrive")
    call = f"barrier(t, {number}, {expected}, {waits}, {in_favour}, {step.site})"
    if action != "red":
        return step.emit(f"{call};")
    step.emit(f"const Votes votes = {call};")
    return step.write(step.operands[0], step.type(), _BARRIER_VOTES[step.require(*_BARRIER_VOTES)])


HANDLERS: dict[str, Handler] = {
    "shfl": _shfl,
    "vote": _vote,
    "match": _match,
    "redux": _redux,
    "elect": _elect,
    "activemask": _activemask,
    "bar": _barrier,
    "barrier": _barrier,
}

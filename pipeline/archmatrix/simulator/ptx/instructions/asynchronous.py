"""cp.async, bulk copies and mbarriers."""

from __future__ import annotations

from archmatrix.simulator.ptx import literals
from archmatrix.simulator.ptx.instructions.memory import CACHE_HINTS, SCOPES
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import PRED, U32, U64


def _mbarrier_at(step: Step, operand: str, space: str) -> str:
    return f"Mbarrier{{Space::{space}, {step.address(operand, space)}, {step.site}}}"


def _cp(step: Step) -> None:
    step.require("async")
    if step.take("bulk"):
        _copy_in_bulk(step)
    elif step.take("commit_group"):
        step.emit("commit_copies(t);")
    elif step.take("wait_group"):
        step.emit(f"wait_for_copies(t, {step.read(step.operands[0], U32)});")
    elif step.take("wait_all"):
        step.emit("wait_for_all_copies(t);")
    elif step.take("mbarrier"):
        _arrive_once_copied(step)
    else:
        _copy(step)


def _copy(step: Step) -> None:
    operands = step.operands[:-1] if step.take("L2::cache_hint") else step.operands
    step.ignore(*CACHE_HINTS)
    if (step.space(), step.space()) != ("shared", "global"):
        raise step.unknown()
    to, source, size, *optional = operands
    count = size
    if optional and not literals.is_number(optional[0]) and step.variable(optional[0]).type is PRED:
        count = f"{step.read(optional[0], PRED)} ? 0 : {size}"
    elif optional:
        count = step.read(optional[0], U32)
    addresses = f"{step.address(to, 'shared')}, {step.address(source, 'global')}"
    step.emit(f"start_copy(t, {addresses}, {step.read(size, U32)}, {count}, {step.site});")


def _arrive_once_copied(step: Step) -> None:
    step.require("arrive")
    step.require("b64")
    place = _mbarrier_at(step, step.operands[0], step.space())
    step.emit("wait_for_all_copies(t);")
    # Without this, the instruction first adds the arrival that it then makes.
    if step.take("noinc"):
        step.emit(f"advance_mbarrier(t, {place}, 1, 0, 0);")


def _copy_in_bulk(step: Step) -> None:
    step.ignore("L2::cache_hint")
    if step.take("commit_group", "wait_group", "prefetch"):
        step.ignore("read", "L2", "global")
        return
    if step.take("tensor"):
        raise step.unknown()
    signals = step.require("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    ends = []
    for operand in step.operands[:2]:
        space = step.space()
        ends.append(f"Space::{space}, {step.address(operand, space)}")
    size = step.read(step.operands[2], U32)
    step.emit(f"copy_in_bulk(t, {', '.join(ends)}, {size}, {step.site});")
    if signals:
        place = _mbarrier_at(step, step.operands[3], "shared")
        step.emit(f"advance_mbarrier(t, {place}, 0, 0, -{size});")


def _mbarrier(step: Step) -> None:
    step.ignore("relaxed", "acquire", "release", "noComplete", *SCOPES)
    step.require("b64")
    space = step.space()
    operands = step.operands
    if arrival := step.take("arrive", "arrive_drop"):
        given = step.read(operands[2], U32) if len(operands) > 2 else "1"
        count, size = ("1", given) if step.take("expect_tx") else (given, "0")
        leaving = count if arrival == "arrive_drop" else "0"
        place = _mbarrier_at(step, operands[1], space)
        step.write(operands[0], U64, f"advance_mbarrier(t, {place}, {count}, {leaving}, {size})")
    elif step.take("test_wait", "try_wait"):
        step.ignore("parity")  # the state that an arrival returns here is just its phase's parity
        place = _mbarrier_at(step, operands[1], space)
        step.write(operands[0], PRED, f"has_phase_ended(t, {place}, {step.read(operands[2], U64)})")
    elif change := step.take("expect_tx", "complete_tx"):
        sign = "-" if change == "complete_tx" else ""
        place = _mbarrier_at(step, operands[0], space)
        step.emit(f"advance_mbarrier(t, {place}, 0, 0, {sign}{step.read(operands[1], U32)});")
    elif step.require("init", "inval") == "init":
        place = _mbarrier_at(step, operands[0], space)
        step.emit(f"start_mbarrier(t, {place}, {step.read(operands[1], U32)});")


HANDLERS: dict[str, Handler] = {"cp": _cp, "mbarrier": _mbarrier}

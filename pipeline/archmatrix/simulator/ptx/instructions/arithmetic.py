"""Instructions whose result is a formula of their operands."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from archmatrix.simulator.ptx.instructions import numbers
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import TYPES, Type


class Form(NamedTuple):
    spelling: str
    """The opcode and modifiers, without the first type, rounding, `.ftz` or a float's `.sat`."""
    types: str
    code: str
    """The result, from operands {a} to {d}. {T} is the type, {U} unsigned, {W} twice as wide."""
    operands: str = ""
    """The types of the result and the operands, as far as they are not all T."""


SIGNED = "s16 s32 s64"
INTEGERS = f"{SIGNED} u16 u32 u64"
NARROW = "s16 u16 s32 u32"
WORDS = "s32 u32 s64 u64"
PAIRS = "s16x2 u16x2"
BITS = "b16 b32 b64"
NATIVE = "f32 f64"
HALVES = "f16 f16x2 bf16 bf16x2"
FLOATS = f"{NATIVE} {HALVES}"

_INTEGER_FORMS = [
    Form("add", f"{INTEGERS} {PAIRS}", "{a} + {b}"),
    Form("sub", INTEGERS, "{a} - {b}"),
    Form("add.sat", "s32", "saturated<s32>(s64({a}) + {b})"),
    Form("sub.sat", "s32", "saturated<s32>(s64({a}) - {b})"),
    Form("mul.lo", INTEGERS, "{a} * {b}"),
    Form("mul.hi", INTEGERS, "high_product({a}, {b})"),
    Form("mul.wide", NARROW, "{W}({a}) * {b}", "W"),
    Form("mad.lo", INTEGERS, "{a} * {b} + {c}"),
    Form("mad.hi", INTEGERS, "high_product({a}, {b}) + {c}"),
    Form("mad.hi.sat", "s32", "saturated<s32>(s64(high_product({a}, {b})) + {c})"),
    Form("mad.wide", NARROW, "{W}({a}) * {b} + {c}", "W T T W"),
    Form("mul24.lo", "s32 u32", "bit_field({a}, 0, 24) * bit_field({b}, 0, 24)"),
    Form("mul24.hi", "s32 u32", "{W}(bit_field({a}, 0, 24)) * bit_field({b}, 0, 24) >> 16"),
    Form("mad24.lo", "s32 u32", "bit_field({a}, 0, 24) * bit_field({b}, 0, 24) + {c}"),
    Form("div", INTEGERS, "quotient({a}, {b})"),
    Form("rem", INTEGERS, "modulo({a}, {b})"),
    Form("abs", SIGNED, "distance<{T}>({a}, 0)"),
    Form("neg", SIGNED, "-{a}"),
    Form("sad", INTEGERS, "distance({a}, {b}) + {c}"),
    Form("min", f"{INTEGERS} {PAIRS}", "minimum({a}, {b})"),
    Form("max", f"{INTEGERS} {PAIRS}", "maximum({a}, {b})"),
    Form("min.relu", "s32 s16x2", "maximum<s32>(minimum({a}, {b}), 0)"),
    Form("max.relu", "s32 s16x2", "maximum<s32>(maximum({a}, {b}), 0)"),
    Form("add.cc", WORDS, "add_carrying<{U}>({a}, {b}, false, carry)"),
    Form("addc.cc", WORDS, "add_carrying<{U}>({a}, {b}, carry, carry)"),
    Form("addc", WORDS, "{a} + {b} + carry"),
    Form("sub.cc", WORDS, "subtract_borrowing<{U}>({a}, {b}, false, carry)"),
    Form("subc.cc", WORDS, "subtract_borrowing<{U}>({a}, {b}, carry, carry)"),
    Form("subc", WORDS, "{a} - {b} - carry"),
    Form("mad.lo.cc", WORDS, "add_carrying<{U}>({a} * {b}, {c}, false, carry)"),
    Form("mad.hi.cc", WORDS, "add_carrying<{U}>(high_product({a}, {b}), {c}, false, carry)"),
    Form("madc.lo.cc", WORDS, "add_carrying<{U}>({a} * {b}, {c}, carry, carry)"),
    Form("madc.hi.cc", WORDS, "add_carrying<{U}>(high_product({a}, {b}), {c}, carry, carry)"),
    Form("madc.lo", WORDS, "{a} * {b} + {c} + carry"),
    Form("madc.hi", WORDS, "high_product({a}, {b}) + {c} + carry"),
    Form("dp4a.u32", "u32", "dot_product<u8, u8>({a}, {b}) + {c}"),
    Form("dp4a.s32", "u32", "dot_product<u8, s8>({a}, {b}) + {c}"),
    Form("dp4a.u32", "s32", "dot_product<s8, u8>({a}, {b}) + {c}"),
    Form("dp4a.s32", "s32", "dot_product<s8, s8>({a}, {b}) + {c}"),
    Form("dp2a.lo.u32", "u32", "dot_product<u16, u8>({a}, {b}) + {c}"),
    Form("dp2a.hi.u32", "u32", "dot_product<u16, u8>({a}, {b} >> 16) + {c}"),
    Form("dp2a.lo.s32", "s32", "dot_product<s16, s8>({a}, {b}) + {c}"),
    Form("dp2a.hi.s32", "s32", "dot_product<s16, s8>({a}, {b} >> 16) + {c}"),
    Form("vadd.u32.u32.add", "u32", "{a} + {b} + {c}"),
    Form("vshl.u32.u32.clamp.add", "u32", "shifted_left({a}, {b}) + {c}"),
    Form("vshr.u32.u32.clamp.add", "u32", "shifted_right({a}, {b}) + {c}"),
]

_BIT_FORMS = [
    Form("and", f"pred {BITS}", "{a} & {b}"),
    Form("or", f"pred {BITS}", "{a} | {b}"),
    Form("xor", f"pred {BITS}", "{a} ^ {b}"),
    Form("not", BITS, "~{a}"),
    Form("not", "pred", "!{a}"),
    Form("cnot", BITS, "!{a}"),
    Form("lop3", "b32", "by_truth_table({a}, {b}, {c}, {d})"),
    Form("shl", BITS, "shifted_left({a}, {b})", "T T u32"),
    Form("shr", f"{BITS} {INTEGERS}", "shifted_right({a}, {b})", "T T u32"),
    Form("shf.l.wrap", "b32", "joined({a}, {b}) << {c} % 32 >> 32"),
    Form("shf.r.wrap", "b32", "joined({a}, {b}) >> {c} % 32"),
    Form("shf.l.clamp", "b32", "joined({a}, {b}) << minimum({c}, 32u) >> 32"),
    Form("shf.r.clamp", "b32", "joined({a}, {b}) >> minimum({c}, 32u)"),
    Form("popc", "b32 b64", "__builtin_popcountl({a})", "u32"),
    Form("clz", "b32 b64", "leading_zeros({a})", "u32"),
    Form("bfind", WORDS, "highest_bit({a}, false)", "u32"),
    Form("bfind.shiftamt", WORDS, "highest_bit({a}, true)", "u32"),
    Form("fns", "b32", "nth_set_bit({a}, {b}, {c})"),
    Form("brev", "b32 b64", "reversed({a})"),
    Form("bfe", WORDS, "bit_field({a}, {b}, {c})", "T T u32 u32"),
    Form("bfi", "b32 b64", "with_bit_field({a}, {b}, {c}, {d})", "T T T u32 u32"),
    Form("bmsk.wrap", "b32", "low_bits({b} % 32) << {a} % 32"),
    Form("bmsk.clamp", "b32", "shifted_left<u32>(low_bits({b}), {a})"),
    Form("szext.wrap", "s32 u32", "bit_field({a}, 0, {b} % 32)", "T T u32"),
    Form("szext.clamp", "s32 u32", "bit_field({a}, 0, minimum({b}, 32u))", "T T u32"),
    Form("prmt", "b32", "permuted({a}, {b}, {c})"),
    Form("prmt.f4e", "b32", "joined({a}, {b}) >> {c} % 4 * 8"),
    Form("selp", f"{BITS} {INTEGERS} {NATIVE}", "{c} ? {a} : {b}", "T T T pred"),
    Form("slct.s32", f"{BITS} {INTEGERS} {NATIVE}", "{c} >= 0 ? {a} : {b}", "T T T s32"),
    Form("slct.f32", f"{BITS} {INTEGERS} {NATIVE}", "{c} >= 0 ? {a} : {b}", "T T T f32"),
]

_LESSER_SIZE = "lesser(magnitude({a}), magnitude({b}))"
_GREATER_SIZE = "greater(magnitude({a}), magnitude({b}))"

_FLOAT_FORMS = [
    Form("add", f"{FLOATS} f32x2", "{a} + {b}"),
    Form("sub", f"{FLOATS} f32x2", "{a} - {b}"),
    Form("mul", f"{FLOATS} f32x2", "{a} * {b}"),
    Form("fma", f"{NATIVE} f32x2", "fused({a}, {b}, {c})"),
    Form("mad", NATIVE, "fused({a}, {b}, {c})"),
    Form("fma", HALVES, "sum_to_encode({a} * {b}, {c})"),
    Form("fma.relu", HALVES, "rectified(sum_to_encode({a} * {b}, {c}))"),
    Form("div", NATIVE, "{a} / {b}"),
    Form("rcp", NATIVE, "1 / {a}"),
    Form("sqrt", NATIVE, "square_root({a})"),
    Form("abs", FLOATS, "magnitude({a})"),
    Form("neg", FLOATS, "-{a}"),
    Form("copysign", NATIVE, "__builtin_copysign({b}, {a})"),
    Form("min", FLOATS, "lesser({a}, {b})"),
    Form("max", FLOATS, "greater({a}, {b})"),
    Form("min", "f32", "lesser(lesser({a}, {b}), {c})"),
    Form("max", "f32", "greater(greater({a}, {b}), {c})"),
    Form("min.NaN", FLOATS, "unless_nan({a}, {b}, lesser({a}, {b}))"),
    Form("max.NaN", FLOATS, "unless_nan({a}, {b}, greater({a}, {b}))"),
    Form("min.xorsign.abs", FLOATS, "with_sign_of_product({a}, {b}, " + _LESSER_SIZE + ")"),
    Form("max.xorsign.abs", FLOATS, "with_sign_of_product({a}, {b}, " + _GREATER_SIZE + ")"),
    Form("testp.finite", NATIVE, "__builtin_isfinite({a})", "pred"),
    Form("testp.infinite", NATIVE, "__builtin_isinf({a})", "pred"),
    Form("testp.number", NATIVE, "{a} == {a}", "pred"),
    Form("testp.notanumber", NATIVE, "{a} != {a}", "pred"),
    # These give the right value to a float's precision, and so not quite what a GPU gives.
    Form("div.approx", "f32", "{a} / {b}"),
    Form("div.full", "f32", "{a} / {b}"),
    Form("rcp.approx", NATIVE, "1 / {a}"),
    Form("sqrt.approx", "f32", "square_root({a})"),
    Form("rsqrt.approx", NATIVE, "1 / square_root(f64({a}))"),
    Form("ex2.approx", f"f32 {HALVES}", "__builtin_exp2f({a})"),
    Form("lg2.approx", "f32", "__builtin_log2f({a})"),
    Form("sin.approx", "f32", "__builtin_sinf({a})"),
    Form("cos.approx", "f32", "__builtin_cosf({a})"),
    Form("tanh.approx", f"f32 {HALVES}", "__builtin_tanhf({a})"),
]


class _Key(NamedTuple):
    type: str
    modifiers: tuple[str, ...]
    source_count: int


def _index(forms: list[Form]) -> dict[str, dict[_Key, Form]]:
    by_opcode: dict[str, dict[_Key, Form]] = defaultdict(dict)
    for form in forms:
        opcode, *modifiers = form.spelling.split(".")
        count = len(set(re.findall(r"\{[a-d]\}", form.code)))
        for name in form.types.split():
            by_opcode[opcode][_Key(name, tuple(sorted(modifiers)), count)] = form
    return by_opcode


FORMS = _index([*_INTEGER_FORMS, *_BIT_FORMS, *_FLOAT_FORMS])


def _translate(step: Step) -> None:
    own = step.type()
    is_float = own.kind == "float"
    flush = is_float and bool(step.take("ftz"))
    clamp = is_float and bool(step.take("sat"))
    rounding = step.take("rn", "rz", "rm", "rp") if is_float else None
    key = _Key(own.name, tuple(sorted(step.modifiers)), len(step.operands) - 1)
    form = FORMS[step.opcode].get(key)
    is_directed = rounding not in (None, "rn")
    if not form or (is_directed and own.lane.is_small_float):
        raise step.unknown()
    step.modifiers.clear()

    result, *sources = step.operands
    result_type, *source_types = _operand_types(form, own, len(step.operands))
    values = []
    for operand, given in zip(sources, source_types, strict=True):
        values.append(numbers.read(step, operand, given, flush=flush and given is own))

    results = []
    for lane in zip(*values, strict=True):
        if rounding and is_directed:
            formula = _formula(form, own.lane, [f"held({number})" for number in lane])
            code = f"(set_rounding({numbers.ROUNDINGS[rounding]}), restored({formula}))"
        else:
            code = _formula(form, own.lane, list(lane))
        if result_type.cxx == "f32":
            code = f"f32({code})"
        results.append(f"within_zero_and_one({code})" if clamp else code)
    step.write(result, result_type, numbers.packed(results, result_type, flush=flush))


def _operand_types(form: Form, own: Type, count: int) -> list[Type]:
    named = {"T": own.name, "W": f"{own.name[0]}{2 * own.bits}"}
    types = [TYPES[named.get(name, name)] for name in form.operands.split()]
    return types + [own] * (count - len(types))


def _formula(form: Form, own: Type, operands: list[str]) -> str:
    names = dict(zip("abcd", operands, strict=False))
    return form.code.format(T=own.cxx, U=f"u{own.bits}", W=f"{own.cxx[0]}{2 * own.bits}", **names)


HANDLERS: dict[str, Handler] = dict.fromkeys(FORMS, _translate)

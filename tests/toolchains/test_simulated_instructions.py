"""Each of the simulator's formulas, on seeded operands, against NumPy or Python's own integers.

ptxas assembles every kernel too, so only real instructions are tested.
"""

import math
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from archmatrix.simulator.ptx.instructions.arithmetic import FORMS
from simulating import SOURCES, Simulator
from support import finished

ROWS = 512
PER_KERNEL = 32
INTS = "s16 u16 s32 u32 s64 u64"
WORDS = "s32 u32 s64 u64"
BITS = "b16 b32 b64"
FLOATS = "f16 f32 f64"


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def clamped(value, least, most):
    return min(max(value, least), most)


def binary(value, bits):
    """Return a value's bits as text, from the lowest."""
    return format(value % (1 << bits), f"0{bits}b")[::-1]


def number(text):
    return int(text[::-1], 2)


def bfe(a, start, length, n, is_signed):
    start, length = start % 256, length % 256
    field = binary(a, n)[start : start + length]
    filler = (field or binary(a, n))[-1] if is_signed and length else "0"
    return number(field.ljust(n, filler))


def bfi(a, b, start, length, n):
    start, length = start % 256, min(length % 256, n)
    return number(
        (binary(b, n)[:start] + binary(a, n)[:length] + binary(b, n)[start + length :])[:n]
    )


def prmt(a, b, c):
    source = (a | b << 32).to_bytes(8, "little")
    picked = [(source[c >> shift & 7], c >> shift & 8) for shift in (0, 4, 8, 12)]
    return int.from_bytes(
        [byte // 128 * 255 if spreads else byte for byte, spreads in picked], "little"
    )


def fns(mask, start, offset):
    ones = [place for place in range(32) if mask >> place & 1]
    if offset == 0:
        return start if start in ones else -1
    found = [p for p in ones if p >= start] if offset > 0 else [p for p in ones[::-1] if p <= start]
    return found[abs(offset) - 1] if abs(offset) <= len(found) else -1


def parts(value, dtype):
    return np.array([value % 2**32], np.uint32).view(dtype).tolist()


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=False))


def fma(a, b, c):
    """Return the nearest of a float and its neighbours to the exact result."""
    rough = type(a)(np.longdouble(a) * b + c)
    if not np.isfinite([a, b, c, rough]).all() or rough == 0:
        return rough
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    near = [rough, np.nextafter(rough, type(a)(np.inf)), np.nextafter(rough, type(a)(-np.inf))]
    return min(filter(np.isfinite, near), key=lambda x: abs(Fraction(float(x)) - exact))


def to_whole(value, least, most, if_nan):
    return if_nan if np.isnan(value) else int(clamped(float(value), least, most))


# The instruction, its types, its result from a, b, c, d and the width n, and the types of the
# result and the operands where they are not the instruction's. A `small` one is below 80.
EXACT = [
    ("add", f"{INTS} {FLOATS}", lambda a, b: a + b),
    ("sub", f"{INTS} {FLOATS}", lambda a, b: a - b),
    ("add.sat", "s32", lambda a, b: clamped(a + b, -(2**31), 2**31 - 1)),
    ("sub.sat", "s32", lambda a, b: clamped(a - b, -(2**31), 2**31 - 1)),
    ("mul.lo", INTS, lambda a, b: a * b),
    ("mul.hi", INTS, lambda a, b, n: a * b >> n),
    ("mul.wide", "s32 u32", lambda a, b: a * b, "u64"),
    ("mad.lo", INTS, lambda a, b, c: a * b + c),
    ("mad.hi", INTS, lambda a, b, c, n: (a * b >> n) + c),
    ("mad.wide", "s16 u16", lambda a, b, c: a * b + c, "u32 T T u32"),
    ("mul24.lo", "s32", lambda a, b: signed(a, 24) * signed(b, 24)),
    ("mul24.hi", "u32", lambda a, b: (a % 2**24) * (b % 2**24) >> 16),
    ("mad24.lo", "u32", lambda a, b, c: (a % 2**24) * (b % 2**24) + c),
    ("div", INTS, lambda a, b: math.trunc(Fraction(a, b)) if b else None),
    ("rem", INTS, lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else None),
    ("abs", f"s16 s32 s64 {FLOATS}", lambda a: abs(a)),
    ("neg", f"s16 s32 s64 {FLOATS}", lambda a: -a),
    ("sad", INTS, lambda a, b, c: abs(a - b) + c),
    ("min", INTS, lambda a, b: min(a, b)),
    ("max", INTS, lambda a, b: max(a, b)),
    ("max.relu", "s32", lambda a, b: max(a, b, 0)),
    ("dp4a.s32", "u32", lambda a, b, c: dot(parts(a, "i1"), parts(b, "u1")) + c),
    ("dp4a.u32", "s32", lambda a, b, c: dot(parts(a, "u1"), parts(b, "i1")) + c),
    ("dp2a.hi.s32", "s32", lambda a, b, c: dot(parts(a, "i2"), parts(b, "i1")[2:]) + c),
    ("vadd.u32.u32.{}.add", "u32", lambda a, b, c: a + b + c),
    ("vshl.u32.u32.{}.clamp.add", "u32", lambda a, b, c: (a << b) + c, "T T small"),
    ("vshr.u32.u32.{}.clamp.add", "u32", lambda a, b, c: (a >> b) + c, "T T small"),
    ("and", BITS, lambda a, b: a & b),
    ("or", BITS, lambda a, b: a | b),
    ("xor", BITS, lambda a, b: a ^ b),
    ("not", BITS, lambda a: ~a),
    ("cnot", BITS, lambda a: int(a == 0)),
    ("lop3.{} %d, %a, %b, %c, 0xCA", "b32", lambda a, b, c: a & b | ~a & c),
    ("shl", BITS, lambda a, b: a << b, "T T small"),
    ("shr", INTS, lambda a, b: a >> b, "T T small"),
    ("shf.l.wrap", "b32", lambda a, b, c: (b << 32 | a) << c % 32 >> 32, "T T T small"),
    ("shf.r.clamp", "b32", lambda a, b, c: (b << 32 | a) >> min(c, 32), "T T T small"),
    ("popc", "b32 b64", lambda a: a.bit_count(), "u32"),
    ("clz", "b32 b64", lambda a, n: n - a.bit_length(), "u32"),
    ("bfind", WORDS, lambda a: max(a, ~a).bit_length() - 1, "u32"),
    ("bfind.shiftamt", "u32 u64", lambda a, n: n - a.bit_length() if a else -1, "u32"),
    ("fns.{} %d, %a, 7, 3", "b32", lambda a: fns(a, 7, 3)),
    ("fns.{} %d, %a, 20, -2", "b32", lambda a: fns(a, 20, -2)),
    ("brev", "b32 b64", lambda a, n: int(binary(a, n), 2)),
    ("bfe", "u32 u64", lambda a, b, c, n: bfe(a, b, c, n, False), "T T small small"),
    ("bfe", "s32 s64", lambda a, b, c, n: bfe(a, b, c, n, True), "T T small small"),
    ("bfi", "b32 b64", lambda a, b, c, d, n: bfi(a, b, c, d, n), "T T T small small"),
    ("bmsk.clamp", "b32", lambda a, b: (2**b - 1) << a, "T small small"),
    ("szext.clamp", "s32", lambda a, b: signed(a, b) if b else 0, "T T small"),
    ("prmt", "b32", lambda a, b, c: prmt(a, b, c)),
    ("selp", "b16 u64 f32", lambda a, b, c: a if c else b, "T T T pred"),
    ("slct.{}.s32", "u16 f64", lambda a, b, c: a if c >= 0 else b, "T T T s32"),
    (
        "add.cc.{0} %t, %a, %b; addc.cc.{0} %t, %c, %c; addc.{0} %d, %t, %t",
        "u32 u64",
        lambda a, b, c, n: 2 * (total := 2 * c + (a + b >> n)) + (total >> n),
    ),
    ("sub.cc.{0} %t, %a, %b; subc.{0} %d, %c, %a", "u32 u64", lambda a, b, c: c - a - (a < b)),
    (
        "mad.lo.cc.{0} %t, %a, %b, %c; madc.hi.{0} %d, %a, %b, 0",
        "u32 u64",
        lambda a, b, c, n: a * b + c >> n,
    ),
    ("mul", FLOATS, lambda a, b: a * b),
    ("add.sat", "f16 f32", lambda a, b: np.nan_to_num(np.clip(a + b, 0, 1)) + 0),
    ("mul.ftz", "f32", lambda a, b: a * b if min(abs(a), abs(b), abs(a * b)) > 2e-38 else None),
    ("fma.rn", FLOATS, lambda a, b, c: fma(a, b, c)),
    ("div.rn", "f32 f64", lambda a, b: a / b),
    ("rcp.rn", "f32 f64", lambda a: 1 / a),
    ("sqrt.rn", "f32 f64", lambda a: np.sqrt(a)),
    ("copysign", "f32 f64", lambda a, b: np.copysign(b, a)),
    (
        "min",
        FLOATS,
        lambda a, b: b if np.isnan(a) else a if np.isnan(b) else None if a == b else min(a, b),
    ),
    ("max.NaN", "f16 f32", lambda a, b: None if a == b else np.maximum(a, b)),
    ("testp.finite", "f32 f64", lambda a: np.isfinite(a), "pred"),
    ("setp.lt", f"{INTS} {FLOATS}", lambda a, b: a < b, "pred"),
    ("setp.geu", FLOATS, lambda a, b: not a < b, "pred"),
    ("setp.ne", f"{BITS} {FLOATS}", lambda a, b: a < b or a > b, "pred"),
    ("setp.eq.xor", "u32", lambda a, b, c: (a == b) ^ c, "pred T T pred"),
    ("set.gt.f32", "s32 f64", lambda a, b: a > b, "f32"),
    ("set.le.u32", "u16 f32", lambda a, b: -int(a <= b), "u32"),
    ("cvt.s64", INTS, lambda a: a, "s64"),
    ("cvt.sat.u16", "s16 s32 u64", lambda a: clamped(a, 0, 65535), "u16"),
    ("cvt.rn.f32", f"{INTS} f64", lambda a: np.array(a).astype("f"), "f32"),
    ("cvt.rn.f16", "s16 f32 f64", lambda a: np.array(a).astype("e"), "f16"),
    ("cvt.f64", "f16 f32", lambda a: a, "f64"),
    ("cvt.rni.s32", "f16 f32", lambda a: to_whole(np.rint(a), -(2**31), 2**31 - 1, 0), "s32"),
    ("cvt.rmi.u64", FLOATS, lambda a: to_whole(np.floor(a), 0, 2**64 - 1, 2**63), "u64"),
    ("cvt.rpi.{0}.{0}", FLOATS, lambda a: np.ceil(a)),
    ("cvt.rzi.{0}.{0}", FLOATS, lambda a: np.trunc(a)),
]
APPROXIMATE = [
    ("ex2.approx", "f32", lambda a: np.exp2(a)),
    ("lg2.approx", "f32", lambda a: np.log2(a)),
    ("sin.approx", "f32", lambda a: np.sin(np.float64(a))),
    ("cos.approx", "f32", lambda a: np.cos(np.float64(a))),
    ("tanh.approx", "f32", lambda a: np.tanh(a)),
    ("rsqrt.approx", "f32 f64", lambda a: 1 / np.sqrt(a)),
    ("div.full", "f32", lambda a, b: a / b),
]


def dtype_of(name):
    kind = {"b": "u", "s": "i"}.get(name[0], name[0])
    return np.dtype(f"{kind}{int(name[1:]) // 8}")


def operands(name, random):
    """Return values of a type: its extremes, small ones, and any bits at all."""
    if name in ("pred", "small"):
        return random.integers(0, 2 if name == "pred" else 80, ROWS, np.uint32)
    dtype = dtype_of(name)
    any_bits = np.frombuffer(random.bytes(ROWS * dtype.itemsize), dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        extremes = [
            0,
            -0.0,
            0.5,
            -1.5,
            np.inf,
            -np.inf,
            np.nan,
            limits.max,
            limits.smallest_subnormal,
        ]
        # Signalling NaNs would set flags in NumPy.
        any_bits = np.where(np.isnan(any_bits), np.nan, any_bits)
    else:
        extremes = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    small = (20 * random.standard_normal(ROWS)).astype(dtype if dtype.kind == "f" else int)
    kinds = [any_bits, random.choice(np.array(extremes, dtype), ROWS), small.astype(dtype)]
    return np.choose(random.integers(0, 3, ROWS), kinds).astype(dtype)


class Check:
    """One instruction of one type."""

    def __init__(self, row, own, random):
        spelling, _, self.reference, *given = row
        self.is_exact = row in EXACT
        self.width = int(own[1:])
        arguments = self.reference.__code__.co_varnames[: self.reference.__code__.co_argcount]
        self.takes_width = "n" in arguments
        count = len(arguments) - self.takes_width
        types = [own if name == "T" else name for name in "".join(given).split()]
        self.result, *self.types = types + [own] * (count + 1 - len(types))
        self.own = own
        self.values = [operands(name, random) for name in self.types]
        self.text = spelling.format(own) if "{" in spelling else f"{spelling}.{own}"
        if "%" not in self.text:
            self.text += " %d, " + ", ".join(["%a", "%b", "%c", "%e"][:count])

    def ptx(self, number):
        lines = ["{", f".reg .{self.own} %t;", ".reg .b32 %word;"]
        for index, (register, name) in enumerate(zip("abce", self.types, strict=False)):
            place = f"[%in+{8 * (4 * number + index)}]"
            bits = 8 * self.values[index].itemsize
            if name == "pred":
                lines += [f".reg .pred %{register};", f"ld.b32 %word, {place};"]
                lines.append(f"setp.ne.b32 %{register}, %word, 0;")
            else:
                lines += [f".reg .b{bits} %{register};", f"ld.b{bits} %{register}, {place};"]
        place = f"[%out+{8 * number}]"
        lines += [f".reg .{self.result} %d;", f"{self.text};"]
        if self.result == "pred":
            return [*lines, "selp.b32 %word, 1, 0, %d;", f"st.b32 {place}, %word;", "}"]
        return [*lines, f"st.b{self.result[1:]} {place}, %d;", "}"]

    def first_wrong(self, words):
        dtype = dtype_of("u32" if self.result == "pred" else self.result)
        results = words.astype(f"u{dtype.itemsize}").view(dtype)
        for result, *values in zip(results, *self.values, strict=True):
            given = [value if value.dtype.kind == "f" else int(value) for value in values]
            expected = self.reference(*given, *([self.width] * self.takes_width))
            if expected is not None and not self._agrees(result, expected):
                return f"{self.text} of {given} is {result!r}, not {expected!r}"
        return None

    def _agrees(self, result, expected):
        if result.dtype.kind != "f":
            return (int(result) - int(expected)) % (1 << 8 * result.itemsize) == 0
        expected = result.dtype.type(expected)
        if not self.is_exact:
            return np.isclose(result, expected, rtol=1e-6, atol=1e-44, equal_nan=True)
        return result.tobytes() == expected.tobytes() or (np.isnan(result) and np.isnan(expected))


def write_kernel(path, checks):
    inputs = np.zeros((ROWS, 4 * PER_KERNEL), np.uint64)
    body = []
    for number, check in enumerate(checks):
        body += check.ptx(number)
        for index, values in enumerate(check.values):
            inputs[:, 4 * number + index] = values.view(f"u{values.itemsize}")
    np.save(path.with_suffix(".npy"), inputs)
    path.write_text(f"""
        .version 8.0
        .target sm_90
        .address_size 64
        .visible .entry k(.param .u64 inputs, .param .u64 outputs) {{
          .reg .b64 %in, %out;
          .reg .b32 %row, %lane;
          mov.u32 %row, %ctaid.x; mov.u32 %lane, %laneid; mad.lo.u32 %row, %row, 32, %lane;
          ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %row, {32 * PER_KERNEL}, %in;
          ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %row, {8 * PER_KERNEL}, %out;
          {" ".join(body)}
          ret;
        }}
    """)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_formula(tmp_path):
    random = np.random.default_rng(0)
    checks = [Check(row, own, random) for row in EXACT + APPROXIMATE for own in row[1].split()]
    groups = {}
    simulator = Simulator(tmp_path, "13.0", "sm_90")
    ptxas = Path(simulator.toolchain.root) / "bin/ptxas"
    for start in range(0, len(checks), PER_KERNEL):
        path = tmp_path / f"{start}.ptx"
        groups[path] = checks[start : start + PER_KERNEL]
        write_kernel(path, groups[path])
        finished([ptxas, "-arch=sm_90", "-O0", path, "-o", tmp_path / "cubin"])

    assert not simulator.run(sys.executable, SOURCES / "run_ptx.py", tmp_path).found.faults
    wrong = []
    for path, group in groups.items():
        results = np.load(path.with_suffix(".npy"))
        wrong += [check.first_wrong(results[:, number]) for number, check in enumerate(group)]
    assert [line for line in wrong if line] == []
    spellings = " " + " ".join(check.text for check in checks)
    assert [opcode for opcode in FORMS if f" {opcode}." not in spellings] == []

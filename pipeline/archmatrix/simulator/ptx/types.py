"""PTX's types, and how C++ holds them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["predicate", "bits", "unsigned", "signed", "float"]


@dataclass(frozen=True)
class Type:
    name: str
    bits: int
    kind: Kind
    lanes: int = 1
    """How many numbers are packed into it."""

    @property
    def lane(self) -> Type:
        return TYPES[self.name.removesuffix("x2")]

    @property
    def is_integer(self) -> bool:
        return self.kind in ("bits", "unsigned", "signed")

    @property
    def is_small_float(self) -> bool:
        """Return whether it is a float that C++ holds as bits, and computes with as a double."""
        return self.kind == "float" and self.name not in ("f32", "f64")

    @property
    def cxx(self) -> str:
        if self.kind == "predicate":
            return "bool"
        if self.name in ("f32", "f64"):
            return self.name
        is_signed = self.kind == "signed" and self.lanes == 1
        return f"s{self.bits}" if is_signed else f"u{self.bits}"

    @property
    def format(self) -> str:
        """Return the name of its Format in native/core/small_floats.h."""
        return "k" + self.lane.name.capitalize()


_ALL = [
    Type("pred", 1, "predicate"),
    *(Type(f"b{bits}", bits, "bits") for bits in (8, 16, 32, 64, 128)),
    *(Type(f"u{bits}", bits, "unsigned") for bits in (8, 16, 32, 64)),
    *(Type(f"s{bits}", bits, "signed") for bits in (8, 16, 32, 64)),
    Type("u16x2", 32, "unsigned", lanes=2),
    Type("s16x2", 32, "signed", lanes=2),
    Type("f64", 64, "float"),
    Type("f32", 32, "float"),
    Type("tf32", 32, "float"),
    Type("f32x2", 64, "float", lanes=2),
    *(Type(name, 16, "float") for name in ("f16", "bf16")),
    *(Type(f"{name}x2", 32, "float", lanes=2) for name in ("f16", "bf16")),
    *(Type(name, 8, "float") for name in ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1", "ue8m0")),
    *(
        Type(f"{name}x2", 16, "float", lanes=2)
        for name in ("e4m3", "e5m2", "e3m2", "e2m3", "ue8m0")
    ),
    Type("e2m1x2", 8, "float", lanes=2),
]
TYPES = {each.name: each for each in _ALL}

PRED = TYPES["pred"]
U32 = TYPES["u32"]
S32 = TYPES["s32"]
U64 = TYPES["u64"]


def reinterpreted(code: str, source: Type, target: Type) -> str:
    """Return C++ for the same bits as another type. Integers are cut short or extended to fit."""
    if source.cxx == target.cxx:
        return code
    if source.cxx.startswith("f"):
        code = f"bits_of({code})"
    if target.cxx.startswith("f"):
        return f"as_{target.cxx}({code})"
    return f"{target.cxx}({code})"

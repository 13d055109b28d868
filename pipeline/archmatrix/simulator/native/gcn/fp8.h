// The chip's floats of 8 bits.
//
// gfx94x has forms of its own, which are called FNUZ. Their values are half those of the standard
// ones. They have no infinity, and their only NaN takes the place of minus zero.
#pragma once

#include <cmath>

#include "core/small_floats.h"
#include "gcn/chip.h"

namespace sim {

enum class Fp8 { e4m3, e5m2 };

constexpr u8 kFnuzNan = 0x80;

inline bool has_fnuz() { return amd_chip().major == 9 && amd_chip().minor == 4; }

inline Format format_of(Fp8 kind) {
  const Format standard = kind == Fp8::e4m3 ? kE4m3 : kE5m2;
  if (!has_fnuz()) return standard;
  return {standard.exponent_bits, standard.fraction_bits, 0x7f, kFnuzNan, false};
}

inline f64 decode_fp8(Fp8 kind, u8 bits) {
  if (!has_fnuz()) return decode(format_of(kind), bits);
  return bits == kFnuzNan ? NAN : decode(format_of(kind), bits) / 2;
}

inline u8 encode_fp8(Fp8 kind, f64 value, Rounding rounding) {
  if (!has_fnuz()) return encode(format_of(kind), value, rounding);
  const u8 bits = encode(format_of(kind), value * 2, rounding);
  const bool is_minus_zero = bits == kFnuzNan && std::fabs(value) < 1;
  return is_minus_zero ? 0 : bits;
}

}  // namespace sim

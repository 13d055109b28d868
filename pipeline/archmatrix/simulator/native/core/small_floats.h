// Floating-point formats that the host has no arithmetic for.
#pragma once

#include "core/kernel.h"

#pragma GCC visibility push(default)

namespace sim {

enum class Rounding { nearest_even, down, up, toward_zero, nearest_away };

struct Format {
  u32 exponent_bits, fraction_bits;
  u32 largest;  // the bits of the largest finite value
  u32 nan;      // of the usual NaN; the same as `largest` where it has none
  bool has_infinity;
};

constexpr Format kF32{8, 23, 0x7f7fffff, 0x7fffffff, true};
constexpr Format kTf32{8, 10, 0x3fbff, 0x3ffff, true};
constexpr Format kBf16{8, 7, 0x7f7f, 0x7fff, true};
constexpr Format kF16{5, 10, 0x7bff, 0x7fff, true};
constexpr Format kE5m2{5, 2, 0x7b, 0x7f, true};
constexpr Format kE4m3{4, 3, 0x7e, 0x7f, false};
constexpr Format kE3m2{3, 2, 0x1f, 0x1f, false};
constexpr Format kE2m3{2, 3, 0x1f, 0x1f, false};
constexpr Format kE2m1{2, 1, 0x7, 0x7, false};

// Bits above the format's own are ignored.
__attribute__((pure)) f64 decode(const Format& format, u32 bits);
// With `saturates`, what is too large becomes the largest finite value.
__attribute__((pure)) u32 encode(const Format& format, f64 value,
                                 Rounding rounding = Rounding::nearest_even,
                                 bool saturates = false);

// The same for a scale: a byte that holds only an exponent, with no sign and no zero.
__attribute__((const)) f64 decode_scale(u8 bits);
__attribute__((const)) u32 encode_scale(f64 value, Rounding rounding, bool saturates);

// These round to odd, so that `encode` rounds their results as it would the exact ones.
__attribute__((const)) f64 sum_to_encode(f64 a, f64 b);
__attribute__((const)) f64 integer_to_encode(s128 value);

}  // namespace sim

#pragma GCC visibility pop

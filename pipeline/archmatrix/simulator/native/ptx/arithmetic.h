// The PTX arithmetic that takes more than one C++ operator. ptx/instructions/ has the tables.
#pragma once

#include "core/kernel.h"
#include "core/small_floats.h"

namespace sim {

inline f32 as_f32(u32 bits) { return get<f32>(&bits); }
inline f64 as_f64(u64 bits) { return get<f64>(&bits); }
inline u32 bits_of(f32 value) { return get<u32>(&value); }
inline u64 bits_of(f64 value) { return get<u64>(&value); }

// ---- Integers ----

template <class T>
constexpr u32 kWidth = 8 * sizeof(T);
template <class T>
constexpr bool kIsSigned = T(-1) < T(0);
template <class T>
constexpr T kLeast = kIsSigned<T> ? T(u64{1} << (kWidth<T> - 1)) : T(0);
template <class T>
constexpr T kMost = T(~kLeast<T>);

template <class T>
inline T minimum(T a, T b) {
  return a < b ? a : b;
}

template <class T>
inline T maximum(T a, T b) {
  return a > b ? a : b;
}

template <class T>
inline T saturated(s128 value) {
  return minimum<s128>(maximum<s128>(value, kLeast<T>), kMost<T>);
}

template <class T>
inline T high_product(T a, T b) {
  return s128(u128(a) * u128(b)) >> kWidth<T>;
}

// The host would stop at a division by zero, or of the least number by -1. A GPU doesn't.
template <class T>
inline T quotient(T a, T b) {
  if (b == 0) return T(-1);
  return kIsSigned<T> && b == T(-1) ? T(-a) : T(a / b);
}

template <class T>
inline T modulo(T a, T b) {
  if (b == 0) return T(-1);
  return kIsSigned<T> && b == T(-1) ? T(0) : T(a % b);
}

template <class T>
inline T add_carrying(T a, T b, bool carry_in, bool& carry_out) {
  const u128 sum = u128(a) + b + carry_in;
  carry_out = sum >> kWidth<T>;
  return sum;
}

template <class T>
inline T subtract_borrowing(T a, T b, bool borrow_in, bool& borrow_out) {
  borrow_out = a < u128(b) + borrow_in;
  return a - b - borrow_in;
}

template <class T>
inline T shifted_left(T a, u32 count) {
  return count < kWidth<T> ? T(a << count) : T(0);
}

template <class T>
inline T shifted_right(T a, u32 count) {
  if (count < kWidth<T>) return a >> count;
  return a < 0 ? T(-1) : T(0);
}

inline u64 joined(u32 low, u32 high) { return u64{high} << 32 | low; }
inline u64 low_bits(u32 count) { return count < 64 ? (u64{1} << count) - 1 : ~u64{0}; }

// Returns `length` bits from `start` on, extended by the sign if T has one.
template <class T>
inline T bit_field(T a, u32 start, u32 length) {
  const u64 mask = low_bits(length % 256);
  const u64 shifted = shifted_right(a, start % 256);
  const bool is_negative = kIsSigned<T> && shifted & (mask ^ mask >> 1);
  return is_negative ? shifted | ~mask : shifted & mask;
}

template <class T>
inline T with_bit_field(T field, T base, u32 start, u32 length) {
  const T mask = shifted_left<T>(low_bits(length % 256), start % 256);
  return (base & ~mask) | (shifted_left(field, start % 256) & mask);
}

template <class T>
inline u32 leading_zeros(T a) {
  return a ? __builtin_clzl(a) - (64 - kWidth<T>) : kWidth<T>;
}

// Returns the number of the highest bit that differs from the sign, or the shift that makes it the
// top bit. All ones where there is none.
template <class T>
inline u32 highest_bit(T a, bool as_shift) {
  const u64 bits = a < 0 ? T(~a) : a;
  if (!bits) return ~0u;
  const u32 number = 63 - __builtin_clzl(bits);
  return as_shift ? kWidth<T> - 1 - number : number;
}

template <class T>
inline T reversed(T a) {
  u64 bits = __builtin_bswap64(a);
  bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
  bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
  bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
  return bits >> (64 - kWidth<T>);
}

// Returns the number of the nth set bit from `start` on, downwards if n is negative.
inline u32 nth_set_bit(u32 mask, u32 start, s32 n) {
  if (n == 0) return start < 32 && mask >> start & 1 ? start : ~0u;
  const s32 step = n > 0 ? 1 : -1;
  for (u32 number = start; number < 32; number += step) {
    if (mask >> number & 1 && (n -= step) == 0) return number;
  }
  return ~0u;
}

inline u32 permuted(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
#pragma GCC unroll 4
  for (u32 place = 0; place < 4; ++place) {
    const u32 selector = selectors >> 4 * place;
    u8 byte = joined(a, b) >> 8 * (selector & 7);
    if (selector & 8) byte = s8(byte) >> 7;
    result |= byte << 8 * place;
  }
  return result;
}

// Bit 4a + 2b + c of the table is the result for the bits a, b and c.
inline u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma GCC unroll 8
  for (u32 row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// Multiplies the parts of `a`, which are of type A, with as many bytes of `b`.
template <class A, class B>
inline u32 dot_product(u32 a, u32 b) {
  u32 sum = 0;
  for (u32 part = 0; part < 4 / sizeof(A); ++part)
    sum += A(a >> kWidth<A> * part) * B(b >> 8 * part);
  return sum;
}

template <class T>
inline T distance(T a, T b) {
  return a < b ? b - a : a - b;
}

// ---- Floating point ----

#define SIM_BOTH_WIDTHS(name, builtin)             \
  inline f32 name(f32 a) { return builtin##f(a); } \
  inline f64 name(f64 a) { return builtin(a); }
SIM_BOTH_WIDTHS(magnitude, __builtin_fabs)
SIM_BOTH_WIDTHS(square_root, __builtin_sqrt)
SIM_BOTH_WIDTHS(to_nearest, __builtin_rint)
SIM_BOTH_WIDTHS(truncated, __builtin_trunc)
SIM_BOTH_WIDTHS(floored, __builtin_floor)
SIM_BOTH_WIDTHS(ceiled, __builtin_ceil)
#undef SIM_BOTH_WIDTHS

inline f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
inline f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

// These prefer a number to a NaN, and count -0 as less than +0.
template <class T>
inline T lesser(T a, T b) {
  return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}

template <class T>
inline T greater(T a, T b) {
  return a > b || b != b || (a == b && __builtin_signbit(b)) ? a : b;
}

template <class T>
inline T unless_nan(T a, T b, T result) {
  return a != a || b != b ? T(__builtin_nan("")) : result;
}

template <class T>
inline T with_sign_of_product(T a, T b, T result) {
  return __builtin_signbit(a) != __builtin_signbit(b) ? -result : result;
}

template <class T>
inline T flushed(T a, T least_normal) {
  return magnitude(a) < least_normal ? a * 0 : a;
}

template <class T>
inline T within_zero_and_one(T a) {
  return a > 0 ? minimum<T>(a, 1) : 0;
}

template <class T>
inline T rectified(T a) {
  return a <= 0 ? 0 : a;
}

template <class T, class Float>
inline T to_integer(Float whole, T if_nan) {
  if (whole != whole) return if_nan;
  if (whole <= Float(kLeast<T>)) return kLeast<T>;
  return whole >= Float(kMost<T>) ? kMost<T> : T(whole);
}

// An operation with directed rounding is `(set_rounding(r), restored(held(a) + held(b)))`.
// Compilers keep volatile assembly in its order, and so the operation stays between the two changes
// of mode.
inline void set_rounding(Rounding rounding) {
  const u32 mxcsr = 0x1f80 | static_cast<u32>(rounding) << 13;
  asm volatile("ldmxcsr %0" : : "m"(mxcsr));
}

template <class T>
inline T held(T value) {
  asm volatile("" : "+x"(value));
  return value;
}

template <class T>
inline T restored(T result) {
  result = held(result);
  set_rounding(Rounding::nearest_even);
  return result;
}

// Both halves are exact, so only their sum rounds.
template <class T>
inline f64 integer_to_f64(T a, Rounding rounding) {
  const f64 high = f64(s64(s128(a) >> 32)) * 0x1p32;
  const f64 low = u32(a);
  if (a == 0) return 0;
  set_rounding(rounding);
  return restored(held(high) + held(low));
}

}  // namespace sim

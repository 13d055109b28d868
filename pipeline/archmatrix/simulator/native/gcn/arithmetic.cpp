// The instructions of one lane that LLVM has no portable form of.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "core/small_floats.h"
#include "gcn/fp8.h"
#include "gcn/intrinsics.h"

using namespace sim;

namespace {

// The bits after the point.
constexpr u64 kTwoOverPi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

u64 word_of_two_over_pi(u32 index) { return index < std::size(kTwoOverPi) ? kTwoOverPi[index] : 0; }

// With a NaN among the three, it is the least of the others.
f64 median(f64 a, f64 b, f64 c) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return std::fmin(std::fmin(a, b), c);
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

template <class T>
T fraction(T x) {
  return std::min<T>(x - std::floor(x), std::nextafter(T(1), T(0)));
}

s32 exponent_of(f64 x) { return std::isfinite(x) && x != 0 ? std::ilogb(x) + 1 : 0; }

s64 field(u32 word, u32 start, u32 bits, bool is_signed) {
  const s64 value = word >> start & ((u64{1} << bits) - 1);
  return is_signed && bits && value >> (bits - 1) ? value - (s64{1} << bits) : value;
}

struct Packed {
  u32 word;
  bool is_signed;
};

// Adds up the products of the parts of two words. T is the type whose range it may saturate to.
template <class T>
T dot(u32 bits, Packed a, Packed b, T start, bool saturates) {
  s64 sum = start;
  for (u32 at = 0; at < 32; at += bits) {
    sum += field(a.word, at, bits, a.is_signed) * field(b.word, at, bits, b.is_signed);
  }
  using Limits = std::numeric_limits<T>;
  return saturates ? std::clamp<s64>(sum, Limits::min(), Limits::max()) : sum;
}

void pack_fp8(Fp8 kind, u32& result, f32 a, f32 b, u32 old, bool into_high) {
  result = old;
  u8* half = reinterpret_cast<u8*>(&result) + 2 * into_high;
  half[0] = encode_fp8(kind, a, Rounding::nearest_even);
  half[1] = encode_fp8(kind, b, Rounding::nearest_even);
}

// Rounds away from zero with a chance that is its distance from the value nearer to zero.
void pack_fp8_by_chance(Fp8 kind, u32& result, f32 x, u32 chance, u32 old, u32 byte) {
  const u8 inner = encode_fp8(kind, x, Rounding::toward_zero);
  const u8 outer = encode_fp8(kind, x, x < 0 ? Rounding::down : Rounding::up);
  const f64 start = decode_fp8(kind, inner);
  const f64 distance = (x - start) / (decode_fp8(kind, outer) - start);
  result = old;
  reinterpret_cast<u8*>(&result)[byte % 4] = distance + chance * 0x1p-32 < 1 ? inner : outer;
}

void unpack_fp8(Fp8 kind, f32* pair, const u8* bytes, bool from_high) {
  for (u32 index : {0, 1}) pair[index] = decode_fp8(kind, bytes[2 * from_high + index]);
}

}  // namespace

// ---- Floats ----

LANE gcn_log_f32(Call, f32& result, f32& x) { result = std::log2(x); }
LANE gcn_exp2_f32(Call, f32& result, f32& x) { result = std::exp2(x); }
// These two count whole turns.
LANE gcn_sin_f32(Call, f32& result, f32& x) { result = std::sin(2 * M_PI * x); }
LANE gcn_cos_f32(Call, f32& result, f32& x) { result = std::cos(2 * M_PI * x); }
LANE gcn_fract_f32(Call, f32& result, f32& x) { result = fraction(x); }
LANE gcn_fract_f64(Call, f64& result, f64& x) { result = fraction(x); }
LANE gcn_frexp_mant_f32(Call, f32& result, f32& x) { result = std::ldexp(x, -exponent_of(x)); }
LANE gcn_frexp_mant_f64(Call, f64& result, f64& x) { result = std::ldexp(x, -exponent_of(x)); }
LANE gcn_frexp_exp_i32_f32(Call, s32& result, f32& x) { result = exponent_of(x); }
LANE gcn_frexp_exp_i32_f64(Call, s32& result, f64& x) { result = exponent_of(x); }
LANE gcn_fmed3_f32(Call, f32& result, f32& a, f32& b, f32& c) { result = median(a, b, c); }

LANE gcn_fmed3_f16(Call, u16& result, u16& a, u16& b, u16& c) {
  result = encode(kF16, median(decode(kF16, a), decode(kF16, b), decode(kF16, c)));
}

// Gives a part of 2 / pi, from those bits on that matter for reducing the angle `x`.
LANE gcn_trig_preop_f64(Call, f64& result, u64& x, u32& part) {
  const s32 exponent = x >> 52 & 0x7ff;
  const s32 start = part % 32 * 53 + std::max(exponent - 1077, 0);
  const u128 words =
      u128{word_of_two_over_pi(start / 64)} << 64 | word_of_two_over_pi(start / 64 + 1);
  const u64 bits = words << start % 64 >> (128 - 53);
  result = std::ldexp(bits, -53 - start + (exponent >= 1968 ? 128 : 0));
}

LANE gcn_cvt_pkrtz(Call, u16* pair, f32& a, f32& b) {
  pair[0] = encode(kF16, a, Rounding::toward_zero);
  pair[1] = encode(kF16, b, Rounding::toward_zero);
}

LANE gcn_fdot2(Call, f32& result, u16* a, u16* b, f32& c, bool& saturates) {
  result = decode(kF16, a[0]) * decode(kF16, b[0]) + decode(kF16, a[1]) * decode(kF16, b[1]) + c;
  if (saturates) result = median(0, result, 1);
}

// ---- fp8, and bf8 with its longer exponent ----

LANE gcn_cvt_f32_fp8(Call, f32& x, u8* all, u32& byte) { x = decode_fp8(Fp8::e4m3, all[byte % 4]); }
LANE gcn_cvt_f32_bf8(Call, f32& x, u8* all, u32& byte) { x = decode_fp8(Fp8::e5m2, all[byte % 4]); }
LANE gcn_cvt_pk_f32_fp8(Call, f32* x, u8* all, bool& high) { unpack_fp8(Fp8::e4m3, x, all, high); }
LANE gcn_cvt_pk_f32_bf8(Call, f32* x, u8* all, bool& high) { unpack_fp8(Fp8::e5m2, x, all, high); }

LANE gcn_cvt_pk_fp8_f32(Call, u32& result, f32& a, f32& b, u32& old, bool& high) {
  pack_fp8(Fp8::e4m3, result, a, b, old, high);
}

LANE gcn_cvt_pk_bf8_f32(Call, u32& result, f32& a, f32& b, u32& old, bool& high) {
  pack_fp8(Fp8::e5m2, result, a, b, old, high);
}

LANE gcn_cvt_sr_fp8_f32(Call, u32& result, f32& x, u32& chance, u32& old, u32& byte) {
  pack_fp8_by_chance(Fp8::e4m3, result, x, chance, old, byte);
}

LANE gcn_cvt_sr_bf8_f32(Call, u32& result, f32& x, u32& chance, u32& old, u32& byte) {
  pack_fp8_by_chance(Fp8::e5m2, result, x, chance, old, byte);
}

// ---- Integers ----

LANE gcn_ubfe_i32(Call, u32& result, u32& word, u32& start, u32& bits) {
  result = field(word, start % 32, bits % 32, false);
}

LANE gcn_sbfe_i32(Call, u32& result, s32& word, u32& start, u32& bits) {
  result = field(word >> start % 32, 0, bits % 32, true);
}

LANE gcn_alignbyte(Call, u32& result, u64& high, u32& low, u32& bytes) {
  result = (high << 32 | low) >> bytes % 4 * 8;
}

// Each byte of `choices` picks a byte of the two words, the sign of one of their halves, or a
// constant.
LANE gcn_perm(Call, u8* result, u64& high, u32& low, u8* choices) {
  const u64 all = high << 32 | low;
  for (u32 index = 0; index < 4; ++index) {
    const u32 choice = choices[index];
    if (choice < 8) {
      result[index] = all >> 8 * choice;
    } else if (choice < 12) {
      result[index] = -(all >> (16 * (choice - 8) + 15) & 1);
    } else {
      result[index] = choice == 12 ? 0 : 0xff;
    }
  }
}

LANE gcn_sad_u8(Call, u32& result, u8* a, u8* b, u32& start) {
  result = start;
  for (u32 index = 0; index < 4; ++index) result += std::abs(a[index] - b[index]);
}

LANE gcn_sdot2(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(16, {a, true}, {b, true}, s32(c), saturates);
}

LANE gcn_udot2(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(16, {a, false}, {b, false}, c, saturates);
}

LANE gcn_sdot4(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(8, {a, true}, {b, true}, s32(c), saturates);
}

LANE gcn_udot4(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(8, {a, false}, {b, false}, c, saturates);
}

LANE gcn_sdot8(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(4, {a, true}, {b, true}, s32(c), saturates);
}

LANE gcn_udot8(Call, u32& sum, u32& a, u32& b, u32& c, bool& saturates) {
  sum = dot(4, {a, false}, {b, false}, c, saturates);
}

LANE gcn_sudot4(Call, u32& sum, bool& a_sign, u32& a, bool& b_sign, u32& b, s32& c,
                bool& saturates) {
  sum = dot(8, {a, a_sign}, {b, b_sign}, c, saturates);
}

LANE gcn_sudot8(Call, u32& sum, bool& a_sign, u32& a, bool& b_sign, u32& b, s32& c,
                bool& saturates) {
  sum = dot(4, {a, a_sign}, {b, b_sign}, c, saturates);
}

#include "core/small_floats.h"

#include <algorithm>
#include <cmath>

namespace sim {
namespace {

constexpr s32 kDoubleFraction = 52;
constexpr s32 kDoubleBias = 1023;
constexpr s32 kScaleBias = 127;
constexpr s32 kScaleNan = 255;

s32 least_exponent(const Format& format) { return 2 - (1 << (format.exponent_bits - 1)); }
u32 sign_bit(const Format& format) { return 1u << (format.exponent_bits + format.fraction_bits); }

f64 power_of_two(s32 exponent) {
  const u64 bits = static_cast<u64>(exponent + kDoubleBias) << kDoubleFraction;
  return get<f64>(&bits);
}

bool rounds_away(Rounding rounding, bool is_negative, u64 kept, u64 rest, u64 half) {
  switch (rounding) {
    case Rounding::nearest_even:
      return rest + (kept & 1) > half;
    case Rounding::nearest_away:
      return rest >= half;
    case Rounding::down:
      return rest && is_negative;
    case Rounding::up:
      return rest && !is_negative;
    default:
      return false;
  }
}

// Returns `nearest`, or its neighbour towards the exact value if that makes the last bit odd.
f64 odd(f64 nearest, f64 error) {
  if (error == 0 || !std::isfinite(nearest) || get<u64>(&nearest) & 1) return nearest;
  return std::nextafter(nearest, std::copysign(HUGE_VAL, error));
}

}  // namespace

f64 decode(const Format& format, u32 bits) {
  const f64 sign = bits & sign_bit(format) ? -1 : 1;
  const u32 magnitude = bits & (sign_bit(format) - 1);
  if (magnitude > format.largest) {
    return format.has_infinity && magnitude == format.largest + 1 ? sign * HUGE_VAL : NAN;
  }
  // Subnormals have the exponent of the least normal numbers, and no leading one.
  const u32 steps = std::max(magnitude >> format.fraction_bits, 1u) - 1;
  const u32 significand = magnitude - (steps << format.fraction_bits);
  return sign * significand * power_of_two(least_exponent(format) + steps - format.fraction_bits);
}

u32 encode(const Format& format, f64 value, Rounding rounding, bool saturates) {
  if (std::isnan(value)) return format.nan;
  const bool is_negative = std::signbit(value);
  const u64 bits = get<u64>(&value) << 1 >> 1;
  const s32 biased = std::max<s32>(bits >> kDoubleFraction, 1);
  const u64 significand = bits - (static_cast<u64>(biased - 1) << kDoubleFraction);

  const s32 steps = biased - kDoubleBias - least_exponent(format);
  const s32 dropped =
      std::min<s32>(kDoubleFraction - format.fraction_bits + std::max(-steps, 0), 63);
  const u64 kept = significand >> dropped;
  const u64 rest = significand - (kept << dropped);
  const u64 half = u64{1} << (dropped - 1);
  // A carry out of the fraction rightly goes into the exponent.
  u64 magnitude = (static_cast<u64>(std::max(steps, 0)) << format.fraction_bits) + kept;
  magnitude += rounds_away(rounding, is_negative, kept, rest, half);

  if (magnitude > format.largest) {
    const bool overflows = std::isinf(value) || rounds_away(rounding, is_negative, 1, 1, 1);
    magnitude = format.largest;
    if (overflows && !saturates) magnitude = format.has_infinity ? format.largest + 1 : format.nan;
  }
  return magnitude | (is_negative ? sign_bit(format) : 0);
}

f64 decode_scale(u8 bits) { return bits == kScaleNan ? NAN : power_of_two(bits - kScaleBias); }

u32 encode_scale(f64 value, Rounding rounding, bool saturates) {
  if (std::isnan(value)) return kScaleNan;
  const f64 size = std::clamp(std::fabs(value), decode_scale(0), 0x1p128);
  s32 exponent = std::ilogb(size);
  if (rounding == Rounding::up && size > power_of_two(exponent)) ++exponent;
  return std::min(exponent + kScaleBias, kScaleNan - saturates);
}

f64 sum_to_encode(f64 a, f64 b) {
  const f64 sum = a + b;
  const f64 part_of_b = sum - a;
  return odd(sum, (a - (sum - part_of_b)) + (b - part_of_b));
}

f64 integer_to_encode(s128 value) {
  const f64 nearest = value;
  return odd(nearest, value - static_cast<s128>(nearest));
}

}  // namespace sim

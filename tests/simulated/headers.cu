// Compares the device's arithmetic with that of NVIDIA's headers and the C library on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cfenv>
#include <cmath>
#include <cstring>
#include <random>

#include "cases.cuh"

constexpr int kCount = 1 << 16;

template <class To, class From>
__host__ __device__ To as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Seeded random bits. Their lowest 16 take every value once.
const unsigned long long* inputs() {
  auto* bits = managed<unsigned long long>(kCount);
  std::mt19937_64 random(0);
  for (int i = 0; i < kCount; ++i) bits[i] = random() << 16 | i;
  return bits;
}

bool is_same(double a, double b) {
  return (a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b));
}

// `results` writes up to 32 numbers for each input, on the device and on the host.
template <class Results>
void compare(Results results) {
  const unsigned long long* bits = inputs();
  double* on_device = managed<double>(32 * kCount);
  launch(kCount / 256, 256, [=] __device__(int i) { results(bits[i], on_device + 32 * i); });
  finish();
  for (int i = 0; i < kCount; ++i) {
    double on_host[32] = {};
    results(bits[i], on_host);
    for (int n = 0; n < 32; ++n) {
      if (is_same(on_host[n], on_device[32 * i + n])) continue;
      std::printf("result %d of %llx: %a, not %a\n", n, bits[i], on_device[32 * i + n], on_host[n]);
      std::exit(1);
    }
  }
}

// A float near the range of the narrow types, which often lies half-way between two of theirs.
__host__ __device__ float float_from(unsigned long long bits) {
  const float between = float(as<half>(short(bits))) * (1 + (bits >> 16 & 7) / 4096.0f);
  return bits >> 20 & 3 ? between : as<float>(unsigned(bits >> 24));
}

template <class T, class Pair>
struct Arithmetic {
  __host__ __device__ void operator()(unsigned long long bits, double* out) const {
    const T a = as<T>(short(bits)), b = as<T>(short(bits >> 16));
    const Pair ab{a, b}, bb{b, b};
    for (const T result :
         {__hadd(a, b), __hsub(a, b), __hmul(a, b), __hmax(a, b), __hmin(a, b), __hmax_nan(a, b),
          __habs(a), __hneg(a), __hadd_sat(a, b), __hmul2(ab, bb).x, __hsub2(bb, ab).y,
          __hlt2(ab, bb).x, __hequ2(ab, bb).y}) {
      *out++ = float(result);
    }
    for (const bool result :
         {__heq(a, b), __hne(a, b), __hle(a, b), __hgtu(a, b), __hisnan(a), __hbge2(ab, bb)}) {
      *out++ = result;
    }
    *out = __hlt2_mask(ab, bb);
  }
};

CASE(half_arithmetic) { compare(Arithmetic<half, half2>()); }
CASE(bfloat16_arithmetic) { compare(Arithmetic<nv_bfloat16, nv_bfloat162>()); }

CASE(half_conversions) {
  compare([] __host__ __device__(unsigned long long bits, double* out) {
    const float x = float_from(bits);
    const long long whole = static_cast<long long>(bits) >> bits % 64;
    for (const half result :
         {__float2half_rn(x), __float2half_rz(x), __float2half_rd(x), __float2half_ru(x),
          __double2half(x * (1 + 0x1p-40)), __floats2half2_rn(1, x).y, __ll2half_rn(whole),
          __ll2half_rd(whole), __int2half_ru(whole), __ushort2half_rz(whole)}) {
      *out++ = __half2float(result);
    }
    const half h = as<half>(short(bits));
    *out++ = __half2int_rz(h);
    *out++ = __half2ushort_rz(h);
    *out++ = __half2ll_rz(h);
    *out++ = __half2char_rz(h);
  });
}

CASE(bfloat16_conversions) {
  compare([] __host__ __device__(unsigned long long bits, double* out) {
    const float x = float_from(bits);
    const long long whole = static_cast<long long>(bits) >> bits % 64;
    for (const nv_bfloat16 result :
         {__float2bfloat16_rn(x), __float2bfloat16_rz(x), __float2bfloat16_rd(x),
          __float2bfloat16_ru(x), __double2bfloat16(x * (1 + 0x1p-40)),
          __floats2bfloat162_rn(x, 1).x, __ll2bfloat16_rn(whole), __int2bfloat16_rn(whole),
          __ull2bfloat16_rn(whole)}) {
      *out++ = __bfloat162float(result);
    }
    *out++ = __bfloat162int_rz(as<nv_bfloat16>(short(bits)));
    *out++ = __bfloat162ull_rz(as<nv_bfloat16>(short(bits)));
  });
}

CASE(fp8_conversions) {
  compare([] __host__ __device__(unsigned long long bits, double* out) {
    for (const auto format : {__NV_E4M3, __NV_E5M2}) {
      const auto value_of = [=](unsigned char byte) {
        return float(half(__nv_cvt_fp8_to_halfraw(byte, format)));
      };
      const half h = as<half>(short(bits));
      *out++ = value_of(bits);
      *out++ = value_of(__nv_cvt_float_to_fp8(float_from(bits), __NV_SATFINITE, format));
      *out++ = value_of(__nv_cvt_halfraw_to_fp8(h, __NV_SATFINITE, format));
      *out++ = value_of(__nv_cvt_float2_to_fp8x2({1, float(h)}, __NV_SATFINITE, format) >> 8);
      *out++ = float(half2(__nv_cvt_fp8x2_to_halfraw2(bits, format)).y);
    }
  });
}

template <class Operation>
__attribute__((noinline)) double in_mode(int mode, Operation operation) {
  std::fesetround(mode);
  const volatile double result = operation();
  std::fesetround(FE_TONEAREST);
  return result;
}

#ifdef __CUDA_ARCH__
#define DIRECTED(intrinsic, formula, ...)                                     \
  *out++ = intrinsic##_rz(__VA_ARGS__), *out++ = intrinsic##_rd(__VA_ARGS__), \
  *out++ = intrinsic##_ru(__VA_ARGS__)
#else
#define DIRECTED(intrinsic, formula, ...)                        \
  for (const int mode : {FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}) \
  *out++ = in_mode(mode, [&] { return formula; })
#endif

CASE(directed_rounding) {
  compare([] __host__ __device__(unsigned long long bits, double* out) {
    const volatile float a = float_from(bits), b = as<float>(unsigned(bits >> 32));
    const volatile double wide = as<double>(bits >> 6 | 0xfull << 58), other = a;
    const volatile unsigned long long whole = bits;
    DIRECTED(__fadd, a + b, a, b);
    DIRECTED(__fmul, a * b, a, b);
    DIRECTED(__fdiv, a / b, a, b);
    DIRECTED(__fsqrt, std::sqrt(a), a);
    DIRECTED(__fmaf, std::fma(a, a, b), a, a, b);
    DIRECTED(__dmul, wide * other, wide, other);
    DIRECTED(__double2float, float(wide), wide);
    DIRECTED(__ll2float, float(static_cast<long long>(whole)), whole);
    DIRECTED(__ull2double, double(whole), whole);
  });
}

template <class T>
__host__ __device__ void results(T x, double* out) {
  for (const T result :
       {exp(x / 20), log(fabs(x)), sin(x), tan(x), atan2(x, x - 1), tanh(x), erf(x / 100), cbrt(x),
        pow(fabs(x), x / 200), fmod(x, T(3)), round(x), hypot(x, x + 2)}) {
    *out++ = result;
  }
}

// These are long sequences of instructions, and CUDA promises a few units in the last place.
CASE(the_maths_library) {
  double* on_device = managed<double>(24 * 1024);
  launch(4, 256, [=] __device__(int i) {
    results(i - 511.7f, on_device + 24 * i);
    results(i - 511.7, on_device + 24 * i + 12);
  });
  finish();
  for (int i = 0; i < 1024; ++i) {
    double on_host[24];
    results(i - 511.7f, on_host);
    results(i - 511.7, on_host + 12);
    for (int n = 0; n < 24; ++n) {
      const double tolerance = std::fabs(on_host[n]) * (n < 12 ? 0x1p-21 : 0x1p-50);
      CHECK(std::fabs(on_device[24 * i + n] - on_host[n]) <= tolerance);
    }
  }
}

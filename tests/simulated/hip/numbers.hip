// The device's arithmetic, against the C library's and the host's side of AMD's headers.
#include <hip/hip_runtime.h>
// These need the one above.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>

#include <cmath>
#include <cstring>
#include <random>

#include "../cases.cuh"

constexpr int kCount = 4096;

// Returns numbers of either sign, whose exponents lie evenly between two.
template <class T>
T* random_numbers(int least, int greatest) {
  std::mt19937 random(0);
  std::uniform_real_distribution<double> exponent(least, greatest);
  T* numbers = managed<T>(kCount);
  for (int i = 0; i < kCount; ++i) numbers[i] = std::exp2(exponent(random)) * (i % 2 ? -1 : 1);
  return numbers;
}

template <class T, class Function>
T* on_device(const T* x, Function function) {
  T* results = managed<T>(kCount);
  launch(kCount / 256, 256, [=] __device__(int i) { results[i] = function(x[i]); });
  finish();
  return results;
}

template <class T>
void check_close(const char* name, const T* x, const T* got, long double (*exact)(long double)) {
  for (int i = 0; i < kCount; ++i) {
    const T expected = exact(x[i]);
    const T unit = std::abs(expected) * std::numeric_limits<T>::epsilon() +
                   std::numeric_limits<T>::denorm_min();
    if (got[i] == expected || std::abs(got[i] - expected) <= 4 * unit) continue;
    if (std::isnan(got[i]) && std::isnan(expected)) continue;
    std::printf("%s(%a) is %a, not %a\n", name, x[i], got[i], expected);
    std::exit(1);
  }
}

#define CHECK_FUNCTION(name) \
  check_close(#name, x, on_device(x, [] __device__(T v) { return name(v); }), name##l)

template <class T>
void check_maths(int greatest_exponent) {
  const T* x = random_numbers<T>(-greatest_exponent, greatest_exponent);
  CHECK_FUNCTION(sin);
  CHECK_FUNCTION(log);
  CHECK_FUNCTION(cbrt);
  x = random_numbers<T>(-8, 8);
  CHECK_FUNCTION(expm1);
  CHECK_FUNCTION(tanh);
  CHECK_FUNCTION(erf);
}

CASE(maths_of_floats) {
  check_maths<float>(127);
  const float* x = random_numbers<float>(-3, 0);
  check_close("__sinf", x, on_device(x, [] __device__(float v) { return __sinf(v); }), sinl);
  check_close("__expf", x, on_device(x, [] __device__(float v) { return __expf(v); }), expl);
}

CASE(maths_of_doubles) { check_maths<double>(1023); }

// Checks that a function gives the same on the device and on the host.
template <class Function>
void check_same(const float* x, Function function, int line = __builtin_LINE()) {
  const float* got = on_device(x, function);
  for (int i = 0; i < kCount; ++i) {
    const float expected = function(x[i]);
    if (got[i] == expected || (std::isnan(got[i]) && std::isnan(expected))) continue;
    std::printf("line %d: for %a it is %a, not %a\n", line, x[i], got[i], expected);
    std::exit(1);
  }
}

CASE(halves) {
  const float* x = random_numbers<float>(-26, 17);
  check_same(x, [] __host__ __device__(float v) { return __half2float(__float2half(v)); });
  check_same(x, [] __host__ __device__(float v) { return __bfloat162float(__float2bfloat16(v)); });
  const float* got = on_device(x, [] __device__(float v) {
    return __high2float(__hmul2(__floats2half2_rn(1, v), __float2half2_rn(1.25f)));
  });
  for (int i = 0; i < kCount; ++i) {
    CHECK(got[i] == __half2float(__float2half(__half2float(__float2half(x[i])) * 1.25f)));
  }
}

// The device uses its instructions here, where it has them, and the host a function of AMD's.
template <__hip_fp8_interpretation_t kind, class Fp8>
void check_fp8() {
  float* x = random_numbers<float>(-19, 17);
  for (int i = 0; i < kCount / 2; ++i) x[i] = __bfloat162float(__float2bfloat16(x[i]));  // ties
  check_same(x, [] __host__ __device__(float v) { return float(Fp8(v)); });
  check_same(x, [] __host__ __device__(float v) {
    return float(__hip_cvt_float_to_fp8(v, __HIP_SATFINITE, kind));
  });
}

CASE(fp8) {
#if STANDARD_FP8
  check_fp8<__HIP_E4M3, __hip_fp8_e4m3>();
  check_fp8<__HIP_E5M2, __hip_fp8_e5m2>();
#else
  check_fp8<__HIP_E4M3_FNUZ, __hip_fp8_e4m3_fnuz>();
  check_fp8<__HIP_E5M2_FNUZ, __hip_fp8_e5m2_fnuz>();
#endif
}

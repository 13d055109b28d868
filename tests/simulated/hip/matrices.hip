// MFMA and WMMA against a plain product. The layouts are as AMD's Matrix Instruction Calculator
// gives them, from a lane and an item to an element.
#include "../cases.cuh"

template <class T, int count>
using Vector = T __attribute__((ext_vector_type(count)));

__host__ __device__ int a_at(int product, int i, int k) {
  return (i * 7 + k * 3 + product) % 11 - 5;
}
__host__ __device__ int b_at(int product, int k, int j) {
  return (k * k + j * 5 + product) % 7 - 3;
}
__host__ __device__ int c_at(int product, int i, int j) { return i * 3 - j + product; }

struct Element {
  int product, line, place;  // the row of A or D, or the column of B; and k, or the column of D
};

// `factor` and `result` give the Element for a lane and an item.
template <class T, int factors, class Sum, int results, class Factor, class Result, class Multiply>
void check(int depth, Factor factor, Result result, Multiply multiply) {
  int lanes;
  hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0);
  double* got = managed<double>(lanes * results);
  launch(1, lanes, [=] __device__(int lane) {
    Vector<T, factors> a, b;
    Vector<Sum, results> c;
    for (int item = 0; item < factors; ++item) {
      const Element e = factor(lane, item);
      a[item] = a_at(e.product, e.line, e.place);
      b[item] = b_at(e.product, e.place, e.line);
    }
    for (int item = 0; item < results; ++item) {
      const Element e = result(lane, item);
      c[item] = c_at(e.product, e.line, e.place);
    }
    c = multiply(a, b, c);
    for (int item = 0; item < results; ++item) got[lane * results + item] = c[item];
  });
  finish();
  for (int index = 0; index < lanes * results; ++index) {
    const Element e = result(index / results, index % results);
    int sum = c_at(e.product, e.line, e.place);
    for (int k = 0; k < depth; ++k) sum += a_at(e.product, e.line, k) * b_at(e.product, k, e.place);
    CHECK(got[index] == sum);
  }
}

#define LAYOUT(product, line, place) \
  [] __host__ __device__(int lane, int item) { return Element{product, line, place}; }
#define BITS(vector) __builtin_bit_cast(long, vector)
// The host's pass never calls it.
#ifdef __HIP_DEVICE_COMPILE__
#define MULTIPLY(name, ...) \
  [] __device__(auto a, auto b, auto c) { return __builtin_amdgcn_##name(__VA_ARGS__); }
#else
#define MULTIPLY(...) [] __device__(auto, auto, auto c) { return c; }
#endif

CASE(products) {
#if GENERATION == 9
  check<_Float16, 4, float, 16>(8, LAYOUT(0, lane % 32, lane / 32 * 4 + item),
                                LAYOUT(0, item / 4 * 8 + lane / 32 * 4 + item % 4, lane % 32),
                                MULTIPLY(mfma_f32_32x32x8f16, a, b, c, 0, 0, 0));
  check<signed char, 8, int, 4>(32, LAYOUT(0, lane % 16, lane / 16 * 8 + item),
                                LAYOUT(0, lane / 16 * 4 + item, lane % 16),
                                MULTIPLY(mfma_i32_16x16x32_i8, BITS(a), BITS(b), c, 0, 0, 0));
  check<float, 1, float, 16>(1, LAYOUT(lane / 16, lane % 16, 0),
                             LAYOUT(item / 4, lane / 16 * 4 + item % 4, lane % 16),
                             MULTIPLY(mfma_f32_16x16x1f32, a[0], b[0], c, 0, 0, 0));
  check<double, 1, double, 4>(4, LAYOUT(0, lane % 16, lane / 16),
                              LAYOUT(0, item * 4 + lane / 16, lane % 16),
                              MULTIPLY(mfma_f64_16x16x4f64, a[0], b[0], c, 0, 0, 0));
#elif GENERATION == 11
  check<_Float16, 16, float, 8>(16, LAYOUT(0, lane % 16, item),
                                LAYOUT(0, 2 * item + lane / 16, lane % 16),
                                MULTIPLY(wmma_f32_16x16x16_f16_w32, a, b, c));
#else
  check<_Float16, 8, _Float16, 8>(16, LAYOUT(0, lane % 16, item / 4 * 8 + lane / 16 * 4 + item % 4),
                                  LAYOUT(0, lane / 16 * 8 + item, lane % 16),
                                  MULTIPLY(wmma_f16_16x16x16_f16_w32_gfx12, a, b, c));
#endif
}

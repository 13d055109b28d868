#include "gpu.cuh"

namespace ek {

constexpr int kThreads = 256;

// T is an unsigned integer as wide as a logit.
template <class T>
struct Bitmask {
  T* logits;
  const uint32_t* mask;
  const int64_t* indices;  // null for all rows
  int64_t rows, vocab, logits_stride, mask_stride, count;
  T minus_infinity;
};

// Masks the pack that starts at token `first`. It may hang over either end of the row.
template <class T>
__device__ void mask_pack(T* row, const uint32_t* words, int64_t first, int64_t vocab,
                          T minus_infinity) {
  constexpr int kSize = Pack<T>::kSize;
  constexpr uint32_t kAll = (1u << kSize) - 1;
  if (first < 0 || first + kSize > vocab) {
    for (int64_t token = first < 0 ? 0 : first; token < first + kSize && token < vocab; ++token) {
      if (!(words[token >> 5] >> (token & 31) & 1)) row[token] = minus_infinity;
    }
    return;
  }
  const int shift = first & 31;
  uint32_t kept = words[first >> 5] >> shift;
  if (shift + kSize > 32) kept |= words[(first >> 5) + 1] << (32 - shift);
  kept &= kAll;
  if (kept == kAll) return;
  Pack<T> pack = {};
  if (kept) pack = load_aligned(row + first);
#pragma unroll
  for (int i = 0; i < kSize; ++i) pack.at[i] = kept >> i & 1 ? pack.at[i] : minus_infinity;
  store_aligned(row + first, pack);
}

// Packs follow the address and not the token number, so a row keeps its 16-byte accesses at any
// stride. Blocks that are given the same row twice write the same values.
template <class T>
__global__ void __launch_bounds__(kThreads) token_bitmask(Bitmask<T> job) {
  constexpr int kSize = Pack<T>::kSize;
  const int64_t start = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kSize;
  const int64_t step = int64_t{gridDim.x} * kThreads * kSize;
  for (int64_t item = blockIdx.y; item < job.count; item += gridDim.y) {
    const int64_t index = job.indices ? job.indices[item] : item;
    if (index < 0 || index >= job.rows) continue;
    T* row = job.logits + index * job.logits_stride;
    const int64_t skew = reinterpret_cast<uintptr_t>(row) % 16 / sizeof(T);
    for (int64_t first = start - skew; first < job.vocab; first += step) {
      mask_pack(row, job.mask + index * job.mask_stride, first, job.vocab, job.minus_infinity);
    }
  }
}

}  // namespace ek

int ek_token_bitmask(void* logits, int64_t dtype, int64_t rows, int64_t vocab,
                     int64_t logits_stride, const int32_t* mask, int64_t mask_stride,
                     const int64_t* indices, int64_t count, void* stream) {
  using namespace ek;
  if (!valid_token_bitmask(logits, dtype, rows, vocab, logits_stride, mask, mask_stride, indices,
                           count)) {
    return EK_INVALID_ARGUMENT;
  }
  if (rows == 0 || vocab == 0 || count == 0) return EK_OK;
  if (count == EK_ALL_ROWS) indices = nullptr, count = rows;
  const auto run = [&](auto minus_infinity) {
    using T = decltype(minus_infinity);
    const auto* words = reinterpret_cast<const uint32_t*>(mask);
    const Bitmask<T> job{static_cast<T*>(logits), words,       indices, rows,          vocab,
                         logits_stride,           mask_stride, count,   minus_infinity};
    // The number of packs at the worst skew.
    const int64_t packs = ceil_div(vocab + Pack<T>::kSize - 1, Pack<T>::kSize);
    return launch(token_bitmask<T>, dim3(blocks(ceil_div(packs, kThreads)), blocks(count)),
                  kThreads, job, stream);
  };
  return dtype == EK_FLOAT32 ? run(kMinusInfinity32) : run(minus_infinity16(dtype));
}

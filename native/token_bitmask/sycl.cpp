#include "sycl_queue.h"

namespace ek {

constexpr size_t kItems = 256;

// T is an unsigned integer as wide as a logit. Neighbouring items take neighbouring tokens, and
// only write.
template <class T>
struct token_bitmask {
  T* logits;
  const uint32_t* mask;
  const int64_t* indices;  // null for all rows
  int64_t rows, vocab, logits_stride, mask_stride, count;
  T minus_infinity;

  void operator()(sycl::nd_item<2> item) const {
    for (int64_t next = item.get_global_id(0); next < count; next += item.get_global_range(0)) {
      const int64_t row = indices ? indices[next] : next;
      if (row < 0 || row >= rows) continue;
      for (int64_t token = item.get_global_id(1); token < vocab;
           token += item.get_global_range(1)) {
        const bool kept = mask[row * mask_stride + (token >> 5)] >> (token & 31) & 1;
        if (!kept) logits[row * logits_stride + token] = minus_infinity;
      }
    }
  }
};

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
    const token_bitmask<T> kernel{
        static_cast<T*>(logits), words,       indices, rows,          vocab,
        logits_stride,           mask_stride, count,   minus_infinity};
    const sycl::nd_range<2> range({groups(count), groups(ceil_div(vocab, kItems)) * kItems},
                                  {1, kItems});
    return on_queue(stream, [&](sycl::queue& queue) { queue.parallel_for(range, kernel); });
  };
  return dtype == EK_FLOAT32 ? run(kMinusInfinity32) : run(minus_infinity16(dtype));
}

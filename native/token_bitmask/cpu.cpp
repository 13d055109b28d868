#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "arguments.h"
#include "simd.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the mask's words are read as bytes");

namespace ek {
namespace {

constexpr float kMinusInfinity = -__builtin_inff();
constexpr int kBlockBytes = 64, kBlockTokens = kBlockBytes * 8, kBatchBlocks = 64;
// A block with more work is blended whole. A multiple of 8, for list_bits.
constexpr int kSparseBytes = 16;

// Bit i is set where bytes[i] masks a token.
uint64_t masking_bytes(const uint8_t* bytes) {
  uint64_t full = 0;
#if defined(__AVX2__)
  for (int i = 0; i < kBlockBytes; i += 32) {
    const __m256i chunk = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + i));
    const uint32_t equal = _mm256_movemask_epi8(_mm256_cmpeq_epi8(chunk, _mm256_set1_epi8(-1)));
    full |= uint64_t{equal} << i;
  }
#elif defined(__SSE2__)
  for (int i = 0; i < kBlockBytes; i += 16) {
    const __m128i chunk = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + i));
    full |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(chunk, _mm_set1_epi8(-1)))) << i;
  }
#else
  for (int i = 0; i < kBlockBytes; ++i) full |= static_cast<uint64_t>(bytes[i] == 0xff) << i;
#endif
  return ~full;
}

// Masks the 32 tokens of one word.
void blend(float* logits, uint32_t kept) {
  prefetch(logits, 512);
  prefetch(logits, 512 + 16);
  const Ints everywhere = Ints{} + static_cast<int32_t>(kept);
#pragma GCC unroll 8
  for (int first = 0; first < 32; first += kLanes) {
    Ints bits;
    for (int lane = 0; lane < kLanes; ++lane) {
      bits[lane] = static_cast<int32_t>(1u << (first + lane));
    }
    store(logits + first,
          (everywhere & bits) == 0 ? Floats{} + kMinusInfinity : load(logits + first));
  }
}

// Any value where there is none.
int lowest_bit(uint64_t bits) {
#ifdef __BMI__
  return _tzcnt_u64(bits);
#else
  return __builtin_ctzll(bits | uint64_t{1} << 63);
#endif
}

// Appends the places of the set bits, in eights so that their number seldom costs a branch. It may
// write 7 too many.
void list_bits(uint16_t* list, uint64_t bits, int base) {
  do {
    for (int i = 0; i < 8; ++i, bits &= bits - 1) *list++ = base + lowest_bit(bits);
  } while (bits);
}

// On a sparse mask a test per word would be mispredicted all the time, and each cache miss would
// wait for the one before. So the work is listed first and then done in one predictable loop. Lines
// of kept tokens stay untouched.
void mask_blocks(float* logits, const uint32_t* words, int blocks) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(words);
  uint16_t list[kBatchBlocks * kSparseBytes];
  int listed = 0;
  for (int first = 0; first < blocks * kBlockBytes; first += kBlockBytes) {
    const uint64_t pending = masking_bytes(bytes + first);
    const int count = __builtin_popcountll(pending);
    if (count > kSparseBytes) {
      for (int byte = first; byte < first + kBlockBytes; byte += 4) {
        blend(logits + byte * 8, words[byte / 4]);
      }
    } else {
      list_bits(list + listed, pending, first);
      listed += count;
    }
  }
  for (int i = 0; i < listed; ++i) {
    float* eight = logits + list[i] * 8;
    uint32_t masked = bytes[list[i]] ^ 0xff;
    do {
      // Unlike a blend, a store need not wait for the line.
      eight[__builtin_ctz(masked)] = kMinusInfinity;
    } while (masked &= masked - 1);
  }
}

void mask_row(float* logits, const uint32_t* words, int64_t vocab) {
  int64_t token = 0;
  while (const int64_t left = (vocab - token) / kBlockTokens) {
    const int blocks = left < kBatchBlocks ? left : kBatchBlocks;
    mask_blocks(logits + token, words + token / 32, blocks);
    token += blocks * kBlockTokens;
  }
  for (; token + 32 <= vocab; token += 32) blend(logits + token, words[token / 32]);
  for (; token < vocab; ++token) {
    if (!(words[token / 32] >> (token % 32) & 1)) logits[token] = kMinusInfinity;
  }
}

}  // namespace
}  // namespace ek

int ek_token_bitmask(void* logits, int64_t dtype, int64_t rows, int64_t vocab,
                     int64_t logits_stride, const int32_t* mask, int64_t mask_stride,
                     const int64_t* indices, int64_t count, void*) {
  using namespace ek;
  if (!valid_token_bitmask(logits, dtype, rows, vocab, logits_stride, mask, mask_stride, indices,
                           count)) {
    return EK_INVALID_ARGUMENT;
  }
  if (dtype != EK_FLOAT32) return EK_UNSUPPORTED;
  if (vocab == 0) return EK_OK;
  if (count == EK_ALL_ROWS) indices = nullptr, count = rows;
  for (int64_t item = 0; item < count; ++item) {
    const int64_t row = indices ? indices[item] : item;
    if (row < 0 || row >= rows) continue;
    const auto* words = reinterpret_cast<const uint32_t*>(mask + row * mask_stride);
    mask_row(static_cast<float*>(logits) + row * logits_stride, words, vocab);
  }
  return EK_OK;
}

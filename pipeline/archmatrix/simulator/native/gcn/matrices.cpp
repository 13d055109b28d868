// MFMA and WMMA: D = A B + C, with the matrices spread over the lanes of a wave.
//
// The layouts are those of AMD's CDNA and RDNA instruction set manuals, and of its Matrix
// Instruction Calculator. A and B are laid out alike, so the order of k within them does not
// matter.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/meetings.h"
#include "gcn/fp8.h"
#include "gcn/intrinsics.h"

using namespace sim;

namespace {

// As gcn/matrices.py numbers them.
enum class Element { f16, bf16, f32, xf32, f64, fp8, bf8, i32, i8, u8, i4, u4 };

// D is `size` by `size`, and A has `depth` columns. One MFMA may be several such products.
struct Product {
  u32 size, depth, count;
  Element d, a, b;
  bool saturates;
  bool uses_high_halves;
};

struct Operands {
  Product product;
  u8* d;
  const u8 *a, *b, *c;
  bool has_whole_wave;
};

// A lane, and the number of an element among those that it holds.
struct Place {
  u32 lane, item;
};

f64 element_at(Element element, const u8* bytes, u32 item) {
  switch (element) {
    case Element::f16:
      return decode(kF16, get<u16>(bytes + 2 * item));
    case Element::bf16:
      return decode(kBf16, get<u16>(bytes + 2 * item));
    case Element::f32:
      return get<f32>(bytes + 4 * item);
    case Element::xf32:
      return decode(kTf32, get<u32>(bytes + 4 * item) >> 13);
    case Element::f64:
      return get<f64>(bytes + 8 * item);
    case Element::fp8:
      return decode_fp8(Fp8::e4m3, bytes[item]);
    case Element::bf8:
      return decode_fp8(Fp8::e5m2, bytes[item]);
    case Element::i32:
      return get<s32>(bytes + 4 * item);
    case Element::i8:
      return s8(bytes[item]);
    case Element::u8:
      return bytes[item];
    case Element::i4:
      return s8(bytes[item / 2] >> item % 2 * 4 << 4) >> 4;
    default:
      return bytes[item / 2] >> item % 2 * 4 & 15;
  }
}

void set_result(const Product& product, u8* bytes, u32 item, f64 value) {
  switch (product.d) {
    case Element::f16:
      return put<u16>(bytes + 2 * item, encode(kF16, value));
    case Element::bf16:
      return put<u16>(bytes + 2 * item, encode(kBf16, value));
    case Element::f32:
      return put<f32>(bytes + 4 * item, value);
    case Element::f64:
      return put(bytes + 8 * item, value);
    default:
      if (product.saturates) value = std::clamp<f64>(value, INT32_MIN, INT32_MAX);
      return put<u32>(bytes + 4 * item, s64(value));
  }
}

// Returns where element (i, j) of the product with this number is, in C and D.
Place result_place(const Product& product, u32 warp_size, u32 number, u32 i, u32 j) {
  const u32 size = product.size;
  const u32 rows_at_once = warp_size / size;
  if (amd_chip().major == 11) {  // which keeps each half in a register of its own
    const bool is_half = product.d == Element::f16 || product.d == Element::bf16;
    const u32 item = i / rows_at_once;
    return {i % rows_at_once * size + j, is_half ? 2 * item + product.uses_high_halves : item};
  }
  if (amd_chip().major == 12) {
    const u32 run = size / rows_at_once;
    return {i / 8 * size + i % 8 / run * 32 + j, i % run};
  }
  if (product.d == Element::f64) return {i % 4 * 16 + number * size + j, i / 4};
  // Runs of four rows go to the lanes in turn, and then to the next four items.
  const u32 run = (number * size + i) / 4;
  return {run % rows_at_once * size + j, run / rows_at_once * 4 + i % 4};
}

// On gfx11 each group of 16 lanes holds all of A and B. Elsewhere the groups share them out.
void compute(Lanes lanes) {
  const u32 warp_size = block_of(lanes.first()).warp_size;
  if (__builtin_popcountl(lanes.mask) != warp_size) return;
  const Product& product = lanes.of<Operands>(0).product;
  const bool is_repeated = amd_chip().major == 11;
  const u32 lines = product.size * product.count;
  u32 groups = is_repeated ? 1 : warp_size / lines;
  if (product.a >= Element::i4) groups = std::min(groups, product.depth / 8);  // whole registers
  const u32 items = product.depth / groups;

  std::vector<f64> a, b;
  for (u32 lane = 0; lane < warp_size; ++lane) {
    Operands& own = lanes.of<Operands>(lane);
    own.has_whole_wave = true;
    for (u32 item = 0; item < items; ++item) {
      a.push_back(element_at(product.a, own.a, item));
      b.push_back(element_at(product.b, own.b, item));
    }
  }
  for (u32 line = 0; line < lines; ++line) {
    const u32 number = line / product.size, i = line % product.size;
    for (u32 j = 0; j < product.size; ++j) {
      const Place place = result_place(product, warp_size, number, i, j);
      Operands& own = lanes.of<Operands>(place.lane);
      f64 sum = element_at(product.d, own.c, place.item);
      for (u32 group = 0; group < groups; ++group) {
        const u32 first = is_repeated ? place.lane - j : group * lines + number * product.size;
        const f64* row = &a[(first + i) * items];
        const f64* column = &b[(first + j) * items];
        for (u32 item = 0; item < items; ++item) sum += row[item] * column[item];
      }
      set_result(product, own.d, place.item, sum);
    }
  }
}

}  // namespace

// `d_bytes` is the size of each lane's part of C and D.
WAVE gcn_multiply(Call call, u8* d, u8* a, u8* b, u8* c, u32& d_bytes, u32& size, u32& depth,
                  u32& count, Element& d_element, Element& a_element, Element& b_element,
                  bool& saturates, bool& uses_high_halves) {
  std::memcpy(d, c, d_bytes);
  const Product product{size,      depth,     count,     d_element,
                        a_element, b_element, saturates, uses_high_halves};
  Operands operands{product, d, a, b, c, false};
  step(call.t, call.position, compute, &operands, call.site);
  if (!operands.has_whole_wave) {
    give_up(call.t, "a matrix instruction that only a part of the wave reaches", call.site);
  }
  spend(call.t, size * size * depth * count / 64);
}

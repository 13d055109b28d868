// The tensor cores: mma, wmma, wgmma, and the instructions that move their fragments.
//
// Products are summed in double precision and rounded once. A GPU's last bits differ.
#include <algorithm>
#include <cstring>

#include "core/access.h"
#include "core/meetings.h"
#include "ptx/instructions.h"

namespace sim {
namespace {

constexpr u32 kRowBytes = 16;
constexpr u32 kLargestMatrix = 256 * 32;

u32 bits_in(Element element) {
  static constexpr u8 kBits[] = {16, 16, 32, 32, 64, 8, 8, 4, 4, 8, 8, 32};
  return kBits[static_cast<int>(element)];
}

f64 value_at(const void* elements, u32 index, Element element) {
  const u8* bytes = static_cast<const u8*>(elements) + index * bits_in(element) / 8;
  switch (element) {
    case Element::f16:
      return decode(kF16, get<u16>(bytes));
    case Element::bf16:
      return as_f32(get<u16>(bytes) << 16);
    case Element::tf32:
      return as_f32(get<u32>(bytes) >> 13 << 13);
    case Element::f32:
      return get<f32>(bytes);
    case Element::f64:
      return get<f64>(bytes);
    case Element::e4m3:
      return decode(kE4m3, *bytes);
    case Element::e5m2:
      return decode(kE5m2, *bytes);
    case Element::s4:
      return bit_field<s32>(*bytes, index % 2 * 4, 4);
    case Element::u4:
      return bit_field<u32>(*bytes, index % 2 * 4, 4);
    case Element::s8:
      return get<s8>(bytes);
    case Element::u8:
      return *bytes;
    default:
      return get<s32>(bytes);
  }
}

void set_result(void* elements, u32 index, const Product& product, f64 value) {
  u8* bytes = static_cast<u8*>(elements) + index * bits_in(product.d) / 8;
  if (product.d == Element::f16) return put<u16>(bytes, encode(kF16, value));
  if (product.d == Element::f32) return put<f32>(bytes, value);
  if (product.d == Element::f64) return put<f64>(bytes, value);
  const s64 whole = value;
  put<s32>(bytes, product.saturates ? saturated<s32>(whole) : whole);
}

struct Place {
  u32 row, column;
};

// How a matrix is spread over a warp's registers. It is cut into pieces of eight rows, which go
// down and then across. Of each piece's row, four lanes hold `run` neighbouring elements each.
struct Layout {
  u32 rows, columns, run;

  static Layout of_factor(u32 rows, u32 k, Element element) {
    return {rows, k, std::max(32 / bits_in(element), 1u)};
  }
  static Layout of_accumulator(u32 m, u32 n) { return {m, n, 2}; }

  u32 per_lane() const { return rows * columns / kWarpSize; }
  Place place(u32 lane, u32 index) const {
    const u32 piece = index / run;
    const u32 pieces_down = rows / 8;
    return {piece % pieces_down * 8 + lane / 4,
            (piece / pieces_down * 4 + lane % 4) * run + index % run};
  }
};

// One warp's matrices. The factors are both kept by k, so that the inner loop is along a row of D.
struct Workspace {
  f64 a[kLargestMatrix], b[kLargestMatrix], d[kLargestMatrix];
};

Workspace& workspace() {
  thread_local std::vector<Workspace> own(1);
  return own[0];
}

struct Operands {
  const Product* product;
  void* d;
  const void* c;  // null for zeros
  Factor a, b;
};

void unpack_factor(Lanes lanes, Factor Operands::* factor, Layout layout, Element element,
                   f64* to) {
  for (const u32 lane : Bits{lanes.mask}) {
    const Factor& own = lanes.of<Operands>(lane).*factor;
    for (u32 index = 0; index < layout.per_lane(); ++index) {
      const Place place = layout.place(lane, index);
      to[place.column * layout.rows + place.row] =
          own.scale * value_at(own.registers, index, element);
    }
  }
}

// A matrix in shared memory, as wgmma's descriptor gives it.
struct Descriptor {
  explicit Descriptor(u64 bits)
      : start((bits & 0x3fff) << 4),
        leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4),
        base_offset(bits >> 49 & 7),
        swizzle(bits >> 62 ? 256 >> (bits >> 62) : kRowBytes) {}

  // Returns the address of 16 bytes. They are `chunk` along a line of adjacent elements.
  u32 address(u32 line, u32 chunk, bool is_transposed) const {
    const u32 chunks_per_line = swizzle / kRowBytes;
    u32 across = leading, down = stride;
    if (is_transposed && swizzle == kRowBytes) std::swap(across, down);
    const u32 plain = start + line / 8 * down + line % 8 * swizzle +
                      chunk / chunks_per_line * across + chunk % chunks_per_line * kRowBytes;
    return plain ^ (plain >> 7) % chunks_per_line << 4;
  }

  u32 start, leading, stride, base_offset, swizzle;
};

// Reads the rows of a factor from `first_row` on. Its adjacent elements go along k, or if it is
// transposed along the rows.
void read_factor(Fiber& t, const Factor& factor, u32 first_row, Layout layout, Element element,
                 f64* to) {
  const Descriptor descriptor(factor.descriptor);
  if (descriptor.base_offset) give_up(t, "a wgmma descriptor with a base offset", t.site);
  const u32 per_chunk = kRowBytes * 8 / bits_in(element);
  const u32 row_step = factor.is_transposed ? per_chunk : 1;
  const u32 k_step = factor.is_transposed ? 1 : per_chunk;
  const u32 distance = factor.is_transposed ? 1 : layout.rows;
  for (u32 row = 0; row < layout.rows; row += row_step) {
    for (u32 k = 0; k < layout.columns; k += k_step) {
      const u32 address = factor.is_transposed
                              ? descriptor.address(k, (first_row + row) / per_chunk, true)
                              : descriptor.address(first_row + row, k / per_chunk, false);
      u8 bytes[kRowBytes];
      read(t, Space::shared, address, bytes, kRowBytes, t.site);
      for (u32 index = 0; index < per_chunk; ++index) {
        to[k * layout.rows + row + index * distance] =
            factor.scale * value_at(bytes, index, element);
      }
    }
  }
}

void fetch_factors(Lanes lanes, Workspace& space) {
  Fiber& t = lanes.first();
  const Operands& first = lanes.of<Operands>(0);
  const Product& p = *first.product;
  const Layout a = Layout::of_factor(p.m, p.k, p.a);
  const Layout b = Layout::of_factor(p.n, p.k, p.b);
  if (first.a.registers) {
    unpack_factor(lanes, &Operands::a, a, p.a, space.a);
  } else {
    read_factor(t, first.a, t.warp % 4 * p.m, a, p.a, space.a);
  }
  if (first.b.registers) {
    unpack_factor(lanes, &Operands::b, b, p.b, space.b);
  } else {
    read_factor(t, first.b, 0, b, p.b, space.b);
  }
}

void require_whole_warp(Lanes lanes) {
  if (lanes.mask == kAllLanes) return;
  Fiber& t = lanes.first();
  fail_launch(t, "a matrix instruction needs all 32 lanes, and some have exited", t.site);
}

void compute_product(Lanes lanes) {
  require_whole_warp(lanes);
  Workspace& space = workspace();
  fetch_factors(lanes, space);
  const Product& p = *lanes.of<Operands>(0).product;
  std::fill_n(space.d, p.m * p.n, 0);
  for (u32 row = 0; row < p.m; ++row) {
    f64* __restrict sums = space.d + row * p.n;
    for (u32 k = 0; k < p.k; ++k) {
      const f64 a = space.a[k * p.m + row];
      const f64* __restrict b = space.b + k * p.n;
      for (u32 column = 0; column < p.n; ++column) sums[column] += a * b[column];
    }
  }
  const Layout layout = Layout::of_accumulator(p.m, p.n);
  for (u32 index = 0; index < layout.per_lane(); ++index) {
    for (u32 lane = 0; lane < kWarpSize; ++lane) {
      const Operands& own = lanes.of<Operands>(lane);
      const Place place = layout.place(lane, index);
      const f64 before = own.c ? value_at(own.c, index, p.c) : 0;
      set_result(own.d, index, p, space.d[place.row * p.n + place.column] + before);
    }
  }
  lanes.first().block->fuel -= p.m * p.n * p.k / 2;
}

Layout layout_of(const Tile& tile) {
  if (tile.is_accumulator) return Layout::of_accumulator(tile.rows, tile.columns);
  return Layout::of_factor(tile.rows, tile.columns, tile.element);
}

u64 address_in(const Tile& tile, Place place) {
  const u64 index = u64{place.row} * tile.row_stride + u64{place.column} * tile.column_stride;
  return tile.address + index * bits_in(tile.element) / 8;
}

void meet(Thread& t, Site site) { gather(t, kAllLanes, require_whole_warp, nullptr, site); }

struct Move {
  Rows rows;
  u32* registers;
};

// Returns the register's half that holds an element of one of the matrices.
u8* half_for(Lanes lanes, u32 matrix, u32 row, u32 column) {
  if (lanes.of<Move>(0).rows.is_transposed) std::swap(row, column);
  u32* registers = lanes.of<Move>(row * 4 + column / 2).registers;
  return reinterpret_cast<u8*>(registers + matrix) + column % 2 * 2;
}

template <bool loads>
void move_rows(Lanes lanes) {
  require_whole_warp(lanes);
  for (u32 lane = 0; lane < 8 * lanes.of<Move>(0).rows.count; ++lane) {
    Fiber& t = lanes.warp[lane];
    const Rows& rows = lanes.of<Move>(lane).rows;
    u16 row[8];
    if (loads) read(t, rows.space, rows.address, row, sizeof row, t.site);
    for (u32 column = 0; column < 8; ++column) {
      u8* half = half_for(lanes, lane / 8, lane % 8, column);
      if (loads) put(half, row[column]);
      if (!loads) row[column] = get<u16>(half);
    }
    if (!loads) write(t, rows.space, rows.address, row, sizeof row, t.site);
  }
}

struct Pair {
  u16 given[2], taken[2];
};

void transpose_pairs(Lanes lanes) {
  require_whole_warp(lanes);
  for (u32 row = 0; row < 8; ++row) {
    for (u32 column = 0; column < 8; ++column) {
      const u16 element = lanes.of<Pair>(row * 4 + column / 2).given[column % 2];
      lanes.of<Pair>(column * 4 + row / 2).taken[row % 2] = element;
    }
  }
}

}  // namespace

void multiply(Thread& t, const Product& product, void* d, const void* a, const void* b,
              const void* c, Site site) {
  Operands operands{&product, d, c, {a, 0, 1, false}, {b, 0, 1, false}};
  gather(t, kAllLanes, compute_product, &operands, site);
}

void multiply_in_warpgroup(Thread& t, const Product& product, void* d, bool accumulates, Factor a,
                           Factor b, Site site) {
  Operands operands{&product, d, accumulates ? d : nullptr, a, b};
  gather(t, kAllLanes, compute_product, &operands, site);
}

void load_tile(Thread& t, const Tile& tile, void* registers, u32 size, Site site) {
  meet(t, site);
  const Layout layout = layout_of(tile);
  const u32 width = bits_in(tile.element) / 8;
  // A fragment of halves has more registers than it needs, which repeat its elements.
  for (u32 index = 0; index < size / width; ++index) {
    const u64 address = address_in(tile, layout.place(t.lane, index % layout.per_lane()));
    read(t, tile.space, address, static_cast<u8*>(registers) + index * width, width, site);
  }
  meet(t, site);
}

void store_tile(Thread& t, const Tile& tile, const void* registers, Site site) {
  meet(t, site);
  const Layout layout = layout_of(tile);
  const u32 width = bits_in(tile.element) / 8;
  for (u32 index = 0; index < layout.per_lane(); ++index) {
    const u64 address = address_in(tile, layout.place(t.lane, index));
    write(t, tile.space, address, static_cast<const u8*>(registers) + index * width, width, site);
  }
  meet(t, site);
}

void load_matrices(Thread& t, Rows rows, u32* registers, Site site) {
  Move move{rows, registers};
  gather(t, kAllLanes, move_rows<true>, &move, site);
}

void store_matrices(Thread& t, Rows rows, u32* registers, Site site) {
  Move move{rows, registers};
  gather(t, kAllLanes, move_rows<false>, &move, site);
}

u32 transpose_matrix(Thread& t, u32 halves, Site site) {
  Pair pair;
  put(pair.given, halves);
  gather(t, kAllLanes, transpose_pairs, &pair, site);
  return get<u32>(pair.taken);
}

}  // namespace sim

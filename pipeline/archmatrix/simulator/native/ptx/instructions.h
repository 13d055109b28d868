// All that a kernel translated from PTX includes, and the instructions that it calls out for.
#pragma once

#include "core/kernel.h"
#include "ptx/arithmetic.h"

#pragma GCC visibility push(default)

namespace sim {

constexpr u32 kWarpSize = 32;
constexpr u32 kAllLanes = ~0u;

// ---- printing.cpp ----

s32 print(Thread& t, u64 format, u64 arguments, Site site);

// ---- warps.cpp ----

enum class Shuffle { up, down, bfly, idx };
enum class Reduction { add, min, max, all_bits, any_bits, odd_bits };

struct Shuffled {
  u32 value;
  bool is_in_range;
};

struct Votes {
  u32 in_favour, cast;  // masks of lanes for a warp, and counts of threads for a block
};

Shuffled shuffle(Thread& t, Shuffle mode, u32 value, u32 lane, u32 limits, u32 mask, Site site);
Votes vote(Thread& t, bool in_favour, u32 mask, Site site);
// The lanes in favour are those that hold the same value.
Votes match(Thread& t, u64 value, u32 mask, Site site);
u32 reduce(Thread& t, Reduction operation, s64 value, u32 mask, Site site);
u32 active_mask(Thread& t);
// `expected` is a number of threads, or 0 for all.
Votes barrier(Thread& t, u32 number, u32 expected, bool waits, bool in_favour, Site site);

// ---- asynchronous.cpp ----

// Copies `count` bytes from global memory, and fills the rest of `size` with zeros.
void start_copy(Thread& t, u32 to, u64 from, u32 size, u32 count, Site site);
void commit_copies(Thread& t);
// Waits for all groups but the last few.
void wait_for_copies(Thread& t, u32 groups_left);
void wait_for_all_copies(Thread& t);
void copy_in_bulk(Thread& t, Space to_space, u64 to, Space from_space, u64 from, u32 size,
                  Site site);

// A barrier that lies in shared memory.
struct Mbarrier {
  Space space;
  u64 address;
  Site site;
};

void start_mbarrier(Thread& t, Mbarrier place, u32 count);
// Counts arrivals, of which `leaving` won't come again, and changes the bytes that are yet to be
// copied. Returns the phase that this was in.
u64 advance_mbarrier(Thread& t, Mbarrier place, u32 arrivals, u32 leaving, s32 bytes);
bool has_phase_ended(Thread& t, Mbarrier place, u64 phase);

// ---- matrices.cpp ----

enum class Element { f16, bf16, tf32, f32, f64, e4m3, e5m2, s4, u4, s8, u8, s32 };

// D = A B + C, where A is m by k and B is k by n.
struct Product {
  u32 m, n, k;
  Element d, a, b, c;
  bool saturates;
};

void multiply(Thread& t, const Product& product, void* d, const void* a, const void* b,
              const void* c, Site site);

// An operand of wgmma.
struct Factor {
  const void* registers;  // or else it lies in shared memory
  u64 descriptor;
  s32 scale;
  bool is_transposed;
};

// `product` is one warp's share, which has 16 rows.
void multiply_in_warpgroup(Thread& t, const Product& product, void* d, bool accumulates, Factor a,
                           Factor b, Site site);

// A matrix in memory, for wmma. B is given as its transpose, n by k.
struct Tile {
  Space space;
  u64 address;
  u32 rows, columns;
  u32 row_stride, column_stride;  // in elements
  Element element;
  bool is_accumulator;
};

void load_tile(Thread& t, const Tile& tile, void* registers, u32 size, Site site);
void store_tile(Thread& t, const Tile& tile, const void* registers, Site site);

// Moves `count` matrices of 8 by 8 halves, of which each lane names one row.
struct Rows {
  Space space;
  u64 address;
  u32 count;
  bool is_transposed;
};

void load_matrices(Thread& t, Rows rows, u32* registers, Site site);
void store_matrices(Thread& t, Rows rows, u32* registers, Site site);
u32 transpose_matrix(Thread& t, u32 pair, Site site);

// ---- textures.cpp ----

struct Point {
  f64 at[3];
  u32 dimensions;
  u32 layer;
  bool is_index;      // whether it names an element, and is not sampled
  bool is_direction;  // into a cube map
};

Vector<u32, 4> sample(Thread& t, u64 texture, const Point& point, Site site);

enum class Border { trap, clamp, zero };
// `point.at[0]` counts bytes.
void access_surface(Thread& t, u64 surface, const Point& point, Border border, void* value,
                    u32 size, bool writes, Site site);

}  // namespace sim

#pragma GCC visibility pop

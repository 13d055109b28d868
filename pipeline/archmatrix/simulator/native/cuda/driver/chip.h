// The chip that is simulated.
#pragma once

#include "core/kernel.h"

namespace sim {

constexpr u32 kWarpSize = 32;
constexpr Dim kLargestBlock{1024, 1024, 64};
constexpr Dim kLargestGrid{0x7fffffff, 65535, 65535};
constexpr u32 kBlockThreads = 1024;
constexpr u32 kBlockRegisters = 1 << 16;
constexpr u32 kSharedWithoutOptIn = 48 << 10;

inline bool fits(Dim size, Dim largest) {
  return size.count() && size.x <= largest.x && size.y <= largest.y && size.z <= largest.z;
}

// Returns whether any kernel may have such a grid and block. The runtime asks too, as it has its
// own error for that.
inline bool is_valid_shape(Dim grid, Dim block) {
  return fits(grid, kLargestGrid) && fits(block, kLargestBlock) && block.count() <= kBlockThreads;
}

struct Chip {
  u32 major, minor;
  u32 processors;
  u32 processor_threads, processor_blocks;
  u32 shared_bytes;     // the most that one block may ask for
  u32 reserved_shared;  // what the driver takes of each block's

  u32 processor_shared() const { return shared_bytes + reserved_shared; }
};

const Chip& chip();

}  // namespace sim

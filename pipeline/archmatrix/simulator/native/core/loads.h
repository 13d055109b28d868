// A kernel's loads and stores. Those that are plainly sound are done here, and the rest by `read`
// and `write`.
//
// The kernel defines SIM_CELL_SIZE, as in Kernel::cell_size. It also defines SIM_ACCESS, to say
// whether these are inlined: that runs faster, and takes a large kernel too long to compile.
#pragma once

#include "core/kernel.h"

namespace sim {

template <class T>
inline bool is_one_cell(const BlockState& block, u64 address) {
  return sizeof(T) == SIM_CELL_SIZE && address < block.shared_end && address % sizeof(T) == 0;
}

template <class T>
static __attribute__((noinline)) T load_with_care(Thread& t, Space space, u64 address, Site site) {
  T value;
  read(t, space, address, &value, sizeof value, site);
  return value;
}

template <class T>
static __attribute__((noinline)) void store_with_care(Thread& t, Space space, u64 address, T value,
                                                      Site site) {
  write(t, space, address, &value, sizeof value, site);
}

template <Space space, class T>
SIM_ACCESS T load(Thread& t, u64 address, Site site) {
  if constexpr (space == Space::shared) {
    BlockState& block = *t.block;
    if (__builtin_expect(is_one_cell<T>(block, address), 1)) {
      const Cell& cell = block.cells[address / SIM_CELL_SIZE];
      // Its last write is over, and it already has a read that a later write would race with.
      if (__builtin_expect(cell.write < t.horizon && cell.read >= t.warp_horizon, 1)) {
        return get<T>(block.shared + address);
      }
    }
  } else if constexpr (space != Space::local) {
    const bool is_sound = is_allocated(address, sizeof(T)) && address % sizeof(T) == 0;
    if (__builtin_expect(is_sound && *written_flag(address), 1)) return get<T>(bytes_at(address));
  }
  return load_with_care<T>(t, space, address, site);
}

template <Space space, class T>
SIM_ACCESS void store(Thread& t, u64 address, T value, Site site) {
  if constexpr (space == Space::shared) {
    BlockState& block = *t.block;
    if (__builtin_expect(is_one_cell<T>(block, address), 1)) {
      Cell& cell = block.cells[address / SIM_CELL_SIZE];
      if (__builtin_expect(cell.write < t.horizon && cell.read < t.horizon, 1)) {
        cell.write = t.stamp(site);
        return put(block.shared + address, value);
      }
    }
  } else if constexpr (space != Space::local) {
    if (__builtin_expect(is_allocated(address, sizeof(T)) && address % sizeof(T) == 0, 1)) {
      __builtin_memset(written_flag(address), 1, (sizeof(T) + 3) / 4);
      return put(bytes_at(address), value);
    }
  }
  store_with_care(t, space, address, value, site);
}

// A volatile, relaxed or acquiring load.
template <class T>
__attribute__((noinline)) T load_atomic(Thread& t, Space space, u64 address, Site site) {
  const T value = get<T>(locate_atomic(t, space, address, sizeof(T), Atomic::load, site));
  acquire(t);
  poll(t, space, address);
  return value;
}

template <class T>
__attribute__((noinline)) void store_atomic(Thread& t, Space space, u64 address, T value,
                                            Site site) {
  put(locate_atomic(t, space, address, sizeof(T), Atomic::store, site), value);
  // Older code counts on the lanes of a warp taking volatile accesses in step.
  yield(t);
}

}  // namespace sim

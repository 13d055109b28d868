// The device's allocations. kernel.h says where they lie.
#pragma once

#include <optional>
#include <string>

#include "core/kernel.h"

namespace sim {

struct Allocation {
  enum Kind { device, managed, pinned, registered };

  u64 address;
  u64 size;
  Kind kind;
  bool is_variable = false;
  bool is_freed = false;

  bool holds(u64 start, u64 count) const {
    return !is_freed && start >= address && count <= size && start - address <= size - count;
  }
};

// Maps the views and their tables. Returns false where the system won't.
bool reserve_memory();

// Returns the address of new memory that is all zeros, or 0 where the host has too little.
u64 allocate(u64 size, Allocation::Kind kind, bool is_variable = false);
void release(u64 address);
// Frees all but the modules' variables.
void release_all();
u64 allocated_bytes();

// Lets the device reach memory of the host's own, until it is released.
void register_host_memory(u64 address, u64 size);

// Returns the live allocation that holds all these bytes.
std::optional<Allocation> allocation_of(u64 address, u64 size = 1);
// Returns whether an address is in one of the views, whether or not anything is allocated there.
inline bool is_in_views(u64 address) { return address - kDeviceView < 2 * kViewSize; }
inline bool is_device_pointer(u64 address) { return address - kDeviceView < kViewSize; }
// Returns where the host finds the bytes behind any pointer.
inline u8* host_bytes(u64 address) {
  return is_in_views(address) ? bytes_at(address) : reinterpret_cast<u8*>(address);
}

void mark_written(u64 address, u64 size);

// Says what lies at an address that no live allocation holds, such as "in freed memory".
std::string describe_address(u64 address);

}  // namespace sim

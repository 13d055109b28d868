// Copies and fills that the host asks for.
#pragma once

#include "api/extensions.h"

namespace sim {

struct End {
  u64 address;
  Side side;
};

// Returns the side of one end of a copy, given the copy's kind as either runtime numbers it.
inline Side side_of(int kind, bool is_destination) {
  enum { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kDefault };
  if (kind == kDefault) return Side::either;
  const int across = is_destination ? kHostToDevice : kDeviceToHost;
  return kind == kDeviceToDevice || kind == across ? Side::device : Side::host;
}

void copy(End to, End from, u64 size);
// Fills rows that are `pitch` bytes apart, each with `count` times the low `size` bytes of a value.
void fill(u64 address, u32 value, u32 size, u64 count, u64 rows = 1, u64 pitch = 0);

}  // namespace sim

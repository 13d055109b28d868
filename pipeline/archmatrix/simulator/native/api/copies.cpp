#include "api/copies.h"

#include <algorithm>
#include <cstring>

#include "api/calls.h"
#include "core/memory.h"
#include "core/text.h"

namespace sim {
namespace {

// Returns where the host finds some bytes, having checked that they are all in one allocation.
u8* checked(u64 address, u64 size, const char* access) {
  if (is_in_views(address) && !allocation_of(address, size)) {
    refuse_as_fault(text("the host asks for ", access, " of ", bytes_text(size), " ",
                         describe_address(address)));
  }
  return host_bytes(address);
}

void check_side(u64 address, Side side) {
  require(address);
  if (side == Side::host && is_device_pointer(address)) {
    refuse_as_fault("a device pointer is given where a call expects one to host memory");
  }
  if (side == Side::device && !is_in_views(address) && !allocation_of(address)) {
    refuse_as_fault("a pointer to host memory is given where a call expects a device pointer");
  }
}

}  // namespace

void copy(End to, End from, u64 size) {
  if (!size) return;
  check_side(to.address, to.side);
  check_side(from.address, from.side);
  std::memmove(checked(to.address, size, "a write"), checked(from.address, size, "a read"), size);
  mark_written(to.address, size);
}

void fill(u64 address, u32 value, u32 size, u64 count, u64 rows, u64 pitch) {
  for (u64 row = 0; count && row < rows; ++row, address += pitch) {
    check_side(address, Side::device);
    require(address % size == 0);
    u8* bytes = checked(address, count * size, "a fill");
    if (size == 1) std::fill_n(bytes, count, value);
    if (size == 2) std::fill_n(reinterpret_cast<u16*>(bytes), count, value);
    if (size == 4) std::fill_n(reinterpret_cast<u32*>(bytes), count, value);
    mark_written(address, count * size);
  }
}

}  // namespace sim

sim::Status simCheckSide(const void* pointer, sim::Side side) {
  return sim::serve([&] { sim::check_side(reinterpret_cast<sim::u64>(pointer), side); });
}

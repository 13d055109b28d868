// The accesses to memory that are too rare or too slow to be worth inlining.
#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "core/access.h"
#include "core/block.h"
#include "gcn/intrinsics.h"

using namespace sim;

#define HELPER extern "C" SIM_LINKAGE

namespace {

constexpr u64 kLongestRun = 1 << 16;

}  // namespace

void sim::gcn_read(Call call, void* into, u64 address, Space space, u32 size, u32 alignment) {
  read(call.t, {"a read", space, address, size, alignment, call.site}, into);
}

void sim::gcn_write(Call call, const void* from, u64 address, Space space, u32 size,
                    u32 alignment) {
  write(call.t, {"a write", space, address, size, alignment, call.site}, from);
}

// The two may overlap, so it goes backwards if `to` is the later.
HELPER void gcn_copy(Call call, u64 to, Space to_space, u64 from, Space from_space, u64 size) {
  std::vector<u8> bytes(std::min(size, kLongestRun));
  for (u64 done = 0; done < size; done += bytes.size()) {
    const u64 run = std::min(size - done, kLongestRun);
    const u64 offset = to > from ? size - done - run : done;
    gcn_read(call, bytes.data(), from + offset, from_space, run, 1);
    gcn_write(call, bytes.data(), to + offset, to_space, run, 1);
    spend(call.t, run / 4);
  }
}

HELPER void gcn_fill(Call call, u64 to, Space space, u32 byte, u64 size) {
  const std::vector<u8> bytes(std::min(size, kLongestRun), byte);
  for (u64 done = 0; done < size; done += bytes.size()) {
    const u64 run = std::min(size - done, kLongestRun);
    gcn_write(call, bytes.data(), to + done, space, run, 1);
    spend(call.t, run / 4);
  }
}

// ---- Local variables ----

// `place` has room for a Frame. Returns the variable's address.
HELPER u32 gcn_open_frame(Call call, void* place, u8* bytes, u32 size) {
  static_assert(sizeof(Frame) == 32, "as in gcn/memory.py");
  std::memset(bytes, 0, size);
  return (new (place) Frame(call.t, bytes, size))->start;
}

// This also closes all that were opened after it.
HELPER void gcn_close_frame(Call, Frame* frame) { frame->~Frame(); }

// ---- Atomic and volatile accesses ----

HELPER void gcn_load_atomic(Call call, void* into, u64 address, Space space, u32 size) {
  std::memcpy(into, locate_atomic(call.t, space, address, size, Atomic::load, call.site), size);
  acquire(call.t);
  poll(call.t, space, address);
}

HELPER void gcn_store_atomic(Call call, const void* from, u64 address, Space space, u32 size) {
  std::memcpy(locate_atomic(call.t, space, address, size, Atomic::store, call.site), from, size);
  yield(call.t);
}

LANE gcn_rocprim_atomic_load(Call call, u128& value, u64& address) {
  gcn_load_atomic(call, &value, address, Space::generic, sizeof value);
}

LANE gcn_rocprim_atomic_store(Call call, u64& address, u128& value) {
  gcn_store_atomic(call, &value, address, Space::generic, sizeof value);
}

// Returns the bytes, which the kernel then updates with the host's own instruction.
HELPER u8* gcn_begin_update(Call call, u64 address, Space space, u32 size, u32 is_sum) {
  const Atomic kind = is_sum ? Atomic::sum : Atomic::update;
  return locate_atomic(call.t, space, address, size, kind, call.site);
}

// For an update whose result is used.
HELPER void gcn_end_update(Call call, u64 address, Space space, u32 acquires, u32 may_be_waiting) {
  fiber_of(call.t).has_heard = true;
  if (acquires || may_be_waiting) acquire(call.t);
  if (may_be_waiting) poll(call.t, space, address);
}

// Every barrier stands between two fences. If those acquired, no race after one would be found.
HELPER void gcn_fence(Call call) {
  if (std::exchange(fiber_of(call.t).has_heard, false)) acquire(call.t);
}

// cp.async, bulk copies and mbarriers.
//
// Every copy is made at once. What stands for its delay is that a thread which touches its bytes
// without having waited for it is reported.
#include <algorithm>
#include <vector>

#include "core/access.h"
#include "core/block.h"
#include "core/races.h"
#include "ptx/instructions.h"

namespace sim {
namespace {

constexpr u32 kBulkAlignment = 16;
// For each thread of a block, before we conclude that the phase will never end.
constexpr u64 kFruitlessWaits = 1000;

struct Counts {
  u64 phase : 1;
  u64 expected : 20;
  s64 pending : 21;
  s64 bytes : 22;
};

u8* bytes_of(Thread& t, Mbarrier place, Atomic kind) {
  return locate_atomic(t, place.space, place.address, sizeof(Counts), kind, place.site);
}

}  // namespace

void start_copy(Thread& t, u32 to, u64 from, u32 size, u32 count, Site site) {
  u8 bytes[16] = {};
  if (count) read(t, {"a read", Space::global, from, std::min(count, size), size, site}, bytes);
  if (!write(t, {"a write", Space::shared, to, size, size, site}, bytes)) return;
  put_in_flight(t, to, size);
  Fiber& fiber = fiber_of(t);
  fiber.copies.push_back({to, size, fiber.copy_group});
}

void commit_copies(Thread& t) { ++fiber_of(t).copy_group; }

void wait_for_copies(Thread& t, u32 groups_left) {
  Fiber& fiber = fiber_of(t);
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && fiber.copy_group - copy->group > groups_left; ++copy) {
    land(t, copy->address, copy->size);
  }
  fiber.copies.erase(fiber.copies.begin(), copy);
}

void wait_for_all_copies(Thread& t) {
  Fiber& fiber = fiber_of(t);
  for (const PendingCopy& copy : fiber.copies) land(t, copy.address, copy.size);
  fiber.copies.clear();
}

void copy_in_bulk(Thread& t, Space to_space, u64 to, Space from_space, u64 from, u32 size,
                  Site site) {
  if (!size) return;
  if (size % kBulkAlignment || size > t.block->shared_end) {
    block_of(t).find(Finding::fault, "bulk size", t, site, [] {
      return "the size of a bulk copy is not a multiple of 16 that fits shared memory";
    });
    return;
  }
  std::vector<u8> bytes(size);
  read(t, {"a read", from_space, from, size, kBulkAlignment, site}, bytes.data());
  write(t, {"a write", to_space, to, size, kBulkAlignment, site}, bytes.data());
}

void start_mbarrier(Thread& t, Mbarrier place, u32 count) {
  put(bytes_of(t, place, Atomic::store), Counts{0, count, count, 0});
}

u64 advance_mbarrier(Thread& t, Mbarrier place, u32 arrivals, u32 leaving, s32 bytes) {
  u8* stored = bytes_of(t, place, Atomic::update);
  Counts counts = get<Counts>(stored);
  const u64 phase = counts.phase;
  counts.expected -= leaving;
  counts.pending -= static_cast<s32>(arrivals);
  counts.bytes += bytes;
  if (counts.pending < 0) {
    fail_launch(t, "an mbarrier gets more arrivals than it expects", place.site);
  }
  if (counts.pending == 0 && counts.bytes == 0) {
    counts.phase ^= 1;
    counts.pending = counts.expected;
  }
  put(stored, counts);
  block_of(t).fruitless_waits = 0;
  // An arrival may complete the phase, and a thread that runs on could start the next one before
  // the others have seen it.
  yield(t);
  return phase;
}

bool has_phase_ended(Thread& t, Mbarrier place, u64 phase) {
  if (get<Counts>(bytes_of(t, place, Atomic::load)).phase != phase % 2) {
    acquire(t);
    return true;
  }
  Block& block = block_of(t);
  if (++block.fruitless_waits > kFruitlessWaits * block.threads.size()) {
    fail_launch(t, "a wait at an mbarrier can't complete", place.site);
  }
  yield(t);
  return false;
}

}  // namespace sim

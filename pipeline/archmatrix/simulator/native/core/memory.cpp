#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "core/settings.h"
#include "core/text.h"

namespace sim {
namespace {

constexpr u64 kTablesEnd = kEndsTable + kViewSize / kPageSize * sizeof(u64);
constexpr u64 kSmallestGap = 2 * kPageSize;
constexpr u64 kLargestGap = u64{1} << 28;

struct Heap {
  std::mutex mutex;
  // By offset. Freed ones stay until their place is needed, so that a late access can be explained.
  std::map<u64, Allocation> in_views;
  std::map<u64, Allocation> registered;
  u64 next_offset = kSmallestGap;
  u64 live_bytes = 0;
};

Heap& heap() {
  static auto* state = new Heap;
  return *state;
}

u64 whole_pages(u64 size) { return rounded_up(size, kPageSize); }

// An overrun by as much as the allocation's own size still lands in the gap after it.
u64 room_for(u64 size) {
  return whole_pages(size) + std::clamp(whole_pages(size), kSmallestGap, kLargestGap);
}

bool map_at(u64 address, u64 size, int protection, int placement) {
  void* wanted = reinterpret_cast<void*>(address);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement;
  return mmap(wanted, size, protection, flags, -1, 0) == wanted;
}

void set_ends(u64 offset, u64 size, u64 end) {
  u64* first = reinterpret_cast<u64*>(kEndsTable) + offset / kPageSize;
  std::fill_n(first, whole_pages(size) / kPageSize, end);
}

// Returns a free offset, or 0. Offsets go round the whole view before any is used again.
u64 find_room(u64 room) {
  auto& all = heap().in_views;
  u64 offset = heap().next_offset;
  for (int laps = 0; laps < 2;) {
    if (offset + room > kViewSize) {
      offset = kSmallestGap;
      ++laps;
      continue;
    }
    const auto first = all.lower_bound(offset);
    const auto last = all.lower_bound(offset + room);
    const auto live = std::find_if(first, last, [](auto& each) { return !each.second.is_freed; });
    if (live == last) {
      all.erase(first, last);
      heap().next_offset = offset + room;
      return offset;
    }
    offset = live->first + room_for(live->second.size);
  }
  return 0;
}

// Returns the last allocation that starts at or before a key.
const Allocation* at_or_before(const std::map<u64, Allocation>& all, u64 key) {
  const auto after = all.upper_bound(key);
  return after == all.begin() ? nullptr : &std::prev(after)->second;
}

// Returns the allocation of the views that holds an offset, or else the nearest one.
const Allocation* nearest_to(u64 offset) {
  const auto& all = heap().in_views;
  const Allocation* before = at_or_before(all, offset);
  const auto after = all.upper_bound(offset);
  if (after == all.end()) return before;
  if (!before) return &after->second;
  const s64 past_end = offset - (before->address % kViewSize + before->size);
  const s64 before_start = after->first - offset;
  return past_end <= before_start ? before : &after->second;
}

}  // namespace

bool reserve_memory() {
  if (!map_at(kDeviceView, kViewSize, PROT_NONE, MAP_FIXED_NOREPLACE)) return false;
  const u64 size = kTablesEnd - kHostView;
  if (!map_at(kHostView, size, PROT_READ | PROT_WRITE, MAP_FIXED_NOREPLACE)) return false;
  // Allocations are far apart, so each would take a huge page of its own.
  madvise(reinterpret_cast<void*>(kHostView), size, MADV_NOHUGEPAGE);
  madvise(reinterpret_cast<void*>(kHostView), size, MADV_DONTDUMP);
  return true;
}

u64 allocate(u64 size, Allocation::Kind kind, bool is_variable) {
  static const u64 limit = number_setting("host_memory");
  const std::lock_guard lock(heap().mutex);
  if (size > limit - heap().live_bytes) return 0;
  const u64 offset = find_room(room_for(size));
  if (!offset) return 0;
  const u64 address = offset + (kind == Allocation::device ? kDeviceView : kHostView);
  heap().in_views[offset] = {address, size, kind, is_variable};
  heap().live_bytes += size;
  set_ends(offset, size, offset + size);
  // The host writes the other kinds unseen.
  if (kind != Allocation::device || is_variable) mark_written(address, size);
  return address;
}

void release(u64 address) {
  const std::lock_guard lock(heap().mutex);
  if (heap().registered.erase(address)) return;
  const u64 offset = address % kViewSize;
  Allocation& allocation = heap().in_views.at(offset);
  allocation.is_freed = true;
  heap().live_bytes -= allocation.size;
  set_ends(offset, allocation.size, 0);
  const u64 size = whole_pages(allocation.size);
  madvise(bytes_at(address), size, MADV_DONTNEED);
  madvise(written_flag(address), size / 4, MADV_DONTNEED);
}

void release_all() {
  std::vector<u64> addresses;
  {
    const std::lock_guard lock(heap().mutex);
    heap().registered.clear();
    for (const auto& [offset, each] : heap().in_views) {
      if (!each.is_freed && !each.is_variable) addresses.push_back(each.address);
    }
  }
  for (const u64 address : addresses) release(address);
}

u64 allocated_bytes() {
  const std::lock_guard lock(heap().mutex);
  return heap().live_bytes;
}

void register_host_memory(u64 address, u64 size) {
  const std::lock_guard lock(heap().mutex);
  heap().registered[address] = {address, size, Allocation::registered};
}

std::optional<Allocation> allocation_of(u64 address, u64 size) {
  const std::lock_guard lock(heap().mutex);
  const Allocation* found = is_in_views(address)
                                ? at_or_before(heap().in_views, address % kViewSize)
                                : at_or_before(heap().registered, address);
  if (found && found->holds(address, size)) return *found;
  return std::nullopt;
}

void mark_written(u64 address, u64 size) {
  if (!is_in_views(address) || !size) return;
  std::fill(written_flag(address), written_flag(address + size - 1) + 1, 1);
}

std::string describe_address(u64 address) {
  if (address < kPageSize) return "through a null pointer";
  const std::lock_guard lock(heap().mutex);
  if (!is_in_views(address)) {
    const Allocation* found = at_or_before(heap().registered, address);
    if (found && address - found->address < found->size + kPageSize) {
      return overrun_text(address - found->address, found->size, "registered host memory");
    }
    return "through a pointer that is not the device's, such as one to host memory";
  }
  const Allocation* found = nearest_to(address % kViewSize);
  if (!found) return "where nothing is allocated";
  const s64 offset = address % kViewSize - found->address % kViewSize;
  if (found->is_freed) return overrun_text(offset, found->size, "a freed allocation");
  return overrun_text(offset, found->size, found->is_variable ? "a variable" : "an allocation");
}

}  // namespace sim

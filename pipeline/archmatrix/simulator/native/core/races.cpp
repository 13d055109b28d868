#include "core/races.h"

#include <algorithm>
#include <cstring>

#include "core/text.h"

namespace sim {
namespace {

constexpr u32 kFirstShared = 1024;  // what lies below is the driver's, and starts as zeros

struct Cells {
  Cell *first, *last;

  Cell* begin() const { return first; }
  Cell* end() const { return last; }
};

Cells cells_of(const Block& block, u32 address, u32 size) {
  return {block.cells + (address >> block.cell_shift),
          block.cells + ((address + size) >> block.cell_shift)};
}

u32 thread_of(Stamp stamp) { return stamp % kMostThreads; }
u32 warp_of(const Thread& t, Stamp stamp) { return block_of(t).threads[thread_of(stamp)].warp; }
Site site_of(Stamp stamp) { return stamp % kTick >> kStampSiteShift; }

// Returns whether an earlier access is known to this thread to be over.
bool is_over(const Thread& t, Stamp access) {
  if (access < t.horizon) return true;
  if (access & kInFlight) return false;
  if (thread_of(access) == t.index) return true;
  return access < t.warp_horizon && warp_of(t, access) == t.warp;
}

// Of the reads that are not known to be over, a cell keeps the first.
void note_read(const Thread& t, Cell& cell, Site site) {
  if (cell.read >= t.warp_horizon) return;
  if (cell.read < t.horizon || warp_of(t, cell.read) == t.warp) cell.read = t.stamp(site);
}

void report_race(Thread& t, const char* access, const char* others_access, Stamp other, Site site) {
  Block& block = block_of(t);
  block.find(Finding::fault, "race", t, site, [&] {
    const std::string by = text(" by thread ", dim_text(block.threads[thread_of(other)].id), " at ",
                                block.site_text(site_of(other)));
    if (other & kInFlight) {
      return text(access, " of shared memory does not wait for the asynchronous copy", by);
    }
    return text(access, " of shared memory races with ", others_access, by);
  });
}

void warn_if_unwritten(Thread& t, const Cell& cell, Site site) {
  Block& block = block_of(t);
  if (cell.write >= block.start || &cell < cells_of(block, kFirstShared, 0).first) return;
  block.find(Finding::warning, "unwritten", t, site,
             [] { return "a read of shared memory that was never written"; });
}

// Returns the variable that is nearest to an address, if the kernel has any.
Range nearest_variable(const Launch& launch, s64 address) {
  const auto distance = [&](Range range) {
    return std::max(range.start - address, address - (range.start + range.size));
  };
  Range nearest{launch.kernel->dynamic_shared_start, launch.dynamic_shared};
  for (const Range* each = launch.kernel->shared_variables; each->size; ++each) {
    if (distance(*each) < distance(nearest)) nearest = *each;
  }
  return nearest;
}

}  // namespace

void lay_out_cells(Block& block) {
  const auto fill = [&](Range range, Stamp stamp) {
    for (Cell& cell : cells_of(block, range.start, range.size)) cell = {stamp, 0};
  };
  const Kernel& kernel = *block.launch->kernel;
  fill({0, block.shared_end}, kUnmapped);
  for (const Range* each = kernel.shared_variables; each->size; ++each) fill(*each, 0);
  fill({kernel.dynamic_shared_start, block.launch->dynamic_shared}, 0);
}

bool check_shared_bounds(Thread& t, u64 address, u32 size, const char* access, Site site) {
  Block& block = block_of(t);
  if (address + size <= block.shared_end) {
    const Cells cells = cells_of(block, address, size);
    const auto is_unmapped = [](const Cell& cell) { return cell.write == kUnmapped; };
    if (std::none_of(cells.first, cells.last, is_unmapped)) return true;
  }
  block.find(Finding::fault, "shared overrun", t, site, [&] {
    const s64 place = static_cast<s32>(address);
    const Range variable = nearest_variable(*block.launch, place);
    const bool is_dynamic = variable.start == block.launch->kernel->dynamic_shared_start;
    const char* object = is_dynamic ? "dynamic shared memory" : "a shared variable";
    return text(access, " of ", bytes_text(size), " ",
                overrun_text(place - variable.start, variable.size, object));
  });
  return false;
}

void check_shared_read(Thread& t, u32 address, u32 size, Site site) {
  const Cells cells = cells_of(block_of(t), address, size);
  warn_if_unwritten(t, *cells.first, site);
  for (Cell& cell : cells) {
    const bool is_agreed = (cell.write & (kUnanimous | kInFlight)) == kUnanimous;
    if (!is_over(t, cell.write) && !is_agreed)
      report_race(t, "a read", "a write", cell.write, site);
    note_read(t, cell, site);
  }
}

void check_shared_write(Thread& t, u32 address, const void* value, u32 size, Site site) {
  Block& block = block_of(t);
  const u32 cell_size = 1 << block.cell_shift;
  const u8* old_bytes = block.shared + address;
  const u8* new_bytes = static_cast<const u8*>(value);
  for (Cell& cell : cells_of(block, address, size)) {
    Stamp stamp = t.stamp(site);
    if (!is_over(t, cell.write)) {
      const bool is_copy = block.launch->kernel->writes_copies && site_of(cell.write) == site;
      const bool is_same = !std::memcmp(old_bytes, new_bytes, cell_size);
      if ((is_copy || is_same) && !(cell.write & kSummed)) {
        stamp |= kUnanimous;
      } else {
        report_race(t, "a write", "a write", cell.write, site);
      }
    } else if (!is_over(t, cell.read)) {
      report_race(t, "a write", "a read", cell.read, site);
    }
    cell.write = stamp;
    old_bytes += cell_size;
    new_bytes += cell_size;
  }
}

void check_shared_atomic(Thread& t, u32 address, u32 size, Atomic kind, Site site) {
  Block& block = block_of(t);
  const Cells cells = cells_of(block, address, size);
  if (kind != Atomic::store) warn_if_unwritten(t, *cells.first, site);
  for (Cell& cell : cells) {
    if (kind == Atomic::sum) {
      if (!is_over(t, cell.write) && !(cell.write & (kSummed | kUnanimous))) {
        report_race(t, "an atomic sum", "a write", cell.write, site);
      } else if (!is_over(t, cell.read)) {
        report_race(t, "an atomic sum", "a read", cell.read, site);
      }
      cell.write = t.stamp(site) | kSummed;
    } else if (kind != Atomic::load) {
      cell.write = std::max(cell.write, block.start);
    }
  }
}

void put_in_flight(Thread& t, u32 address, u32 size) {
  for (Cell& cell : cells_of(block_of(t), address, size)) cell.write |= kInFlight;
}

void land(Thread& t, u32 address, u32 size) {
  for (Cell& cell : cells_of(block_of(t), address, size)) {
    cell.write = t.stamp(site_of(cell.write)) | (cell.write & kUnanimous);
  }
}

}  // namespace sim

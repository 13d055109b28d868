#include "core/access.h"

#include <cstring>

#include "core/block.h"
#include "core/memory.h"
#include "core/races.h"
#include "core/text.h"

namespace sim {
namespace {

template <class Describe>
u8* fault(Thread& t, const Access& access, const char* topic, Describe describe_place) {
  block_of(t).find(Finding::fault, topic, t, access.site, [&] {
    return text(access.words, " of ", bytes_text(access.size), " ", describe_place());
  });
  return nullptr;
}

u8* locate_global(Thread& t, const Access& access) {
  const u64 address = access.address;
  const bool is_held = access.size <= kPageSize && is_allocated(address, access.size);
  if (is_held || allocation_of(address, access.size)) return host_bytes(address);
  return fault(t, access, "global overrun", [&] { return describe_address(address); });
}

u8* locate_local(Thread& t, const Access& access) {
  // The frames go from the highest address down. Take the one whose gap holds the address.
  const Frame* frame = t.frame;
  while (frame && frame->outer && access.address + Frame::kGap / 2 < frame->start) {
    frame = frame->outer;
  }
  if (!frame) return fault(t, access, "local overrun", [] { return "outside local memory"; });
  const s64 offset = access.address - frame->start;
  if (offset >= 0 && offset + access.size <= frame->size) return frame->bytes + offset;
  return fault(t, access, "local overrun",
               [&] { return overrun_text(offset, frame->size, "local memory"); });
}

}  // namespace

u8* locate(Thread& t, Access& access) {
  if (access.space == Space::generic) {
    access.space = space_of(access.address);
    if (access.space != Space::global) access.address %= kWindowSize;
  }
  if (access.address & (access.alignment - 1)) {
    return fault(t, access, "misaligned", [&] {
      return text("at an address that is not a multiple of ", access.alignment);
    });
  }
  if (access.space == Space::global) return locate_global(t, access);
  if (access.space == Space::local) return locate_local(t, access);
  if (!check_shared_bounds(t, access.address, access.size, access.words, access.site)) {
    return nullptr;
  }
  return t.block->shared + access.address;
}

void read(Thread& t, Access&& access, void* into) {
  const u8* bytes = locate(t, access);
  if (!bytes) {
    std::memset(into, 0, access.size);
    return;
  }
  if (access.space == Space::shared) {
    check_shared_read(t, access.address, access.size, access.site);
  } else if (is_device_pointer(access.address) && !*written_flag(access.address)) {
    block_of(t).find(Finding::warning, "unwritten", t, access.site,
                     [] { return "a read of device memory that was never written"; });
  }
  std::memcpy(into, bytes, access.size);
}

bool write(Thread& t, Access&& access, const void* from) {
  u8* bytes = locate(t, access);
  if (!bytes) return false;
  if (access.space == Space::shared) {
    check_shared_write(t, access.address, from, access.size, access.site);
  } else {
    mark_written(access.address, access.size);
  }
  std::memcpy(bytes, from, access.size);
  return true;
}

void read(Thread& t, Space space, u64 address, void* into, u32 size, Site site) {
  read(t, {"a read", space, address, size, size, site}, into);
}

void write(Thread& t, Space space, u64 address, const void* from, u32 size, Site site) {
  write(t, {"a write", space, address, size, size, site}, from);
}

void check_local_array(Thread& t, s64 offset, u32 size, u32 array_size, Site site) {
  if (offset >= 0 && offset + size <= array_size) return;
  const Access access{"an access", Space::local, 0, size, size, site};
  fault(t, access, "local overrun",
        [&] { return overrun_text(offset, array_size, "a local array"); });
}

u8* locate_atomic(Thread& t, Space space, u64 address, u32 size, Atomic kind, Site site) {
  Block& block = block_of(t);
  const char* words = kind == Atomic::load    ? "a read"
                      : kind == Atomic::store ? "a write"
                                              : "an atomic update";
  Access access{words, space, address, size, size, site};
  u8* bytes = locate(t, access);
  if (!bytes) return static_cast<u8*>(std::memset(block.nowhere, 0, size));
  if (access.space == Space::shared) check_shared_atomic(t, access.address, size, kind, site);
  if (access.space == Space::global) {
    block.take_turn();
    if (kind != Atomic::load) mark_written(address, size);
  }
  return bytes;
}

}  // namespace sim

#include "api/allocations.h"

#include <algorithm>

#include "api/calls.h"
#include "core/settings.h"
#include "core/text.h"

namespace sim {

u64 device_bytes() {
  static const u64 bytes = number_setting("memory_gb") << 30;
  return bytes;
}

u64 free_device_bytes() { return device_bytes() - std::min(allocated_bytes(), device_bytes()); }

u64 allocate_or_refuse(u64 size, Allocation::Kind kind, bool is_variable) {
  require(kind != Allocation::device || size <= free_device_bytes(), Status::kOutOfMemory);
  const u64 address = allocate(size, kind, is_variable);
  if (!address) refuse_as_not_simulated("it needs more memory than this machine can spare");
  return address;
}

Allocation allocation_to_free(u64 address) {
  const auto allocation = allocation_of(address);
  if (!allocation || allocation->address != address || allocation->is_variable) {
    refuse_as_fault(text("memory is freed ", describe_address(address)));
  }
  require(allocation->kind != Allocation::registered);
  return *allocation;
}

void register_or_refuse(u64 address, u64 size) {
  require(address && size && !is_in_views(address));
  require(!allocation_of(address), Status::kAlreadyRegistered);
  register_host_memory(address, size);
}

void unregister_or_refuse(u64 address) {
  const auto allocation = allocation_of(address);
  require(allocation && allocation->kind == Allocation::registered, Status::kNotRegistered);
  release(allocation->address);
}

}  // namespace sim

sim::u64 simHostView(sim::u64 pointer) {
  return sim::allocation_of(pointer) ? reinterpret_cast<sim::u64>(sim::host_bytes(pointer)) : 0;
}

void simMarkWritten(sim::u64 pointer, sim::u64 size) { sim::mark_written(pointer, size); }

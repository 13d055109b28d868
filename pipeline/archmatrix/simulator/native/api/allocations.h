// Device memory, with the API's errors.
#pragma once

#include "core/memory.h"

namespace sim {

u64 device_bytes();
u64 free_device_bytes();

// Refuses the call if the chip has too little memory, or else this machine.
u64 allocate_or_refuse(u64 size, Allocation::Kind kind, bool is_variable = false);
// Returns the allocation that a program asks to free. Anything else is a fault.
Allocation allocation_to_free(u64 address);

void register_or_refuse(u64 address, u64 size);
void unregister_or_refuse(u64 address);

}  // namespace sim

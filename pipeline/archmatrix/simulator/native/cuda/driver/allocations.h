// Device memory, with the driver's errors.
#pragma once

#include "core/memory.h"

namespace sim {

// Refuses the call if the chip has too little memory, or else this machine.
u64 allocate_or_refuse(u64 size, Allocation::Kind kind, bool is_variable = false);

}  // namespace sim

// Finds the bytes behind an address of any space, and reports it where there are none.
#pragma once

#include "core/kernel.h"

namespace sim {

struct Access {
  const char* words;  // such as "a read"
  Space space;
  u64 address;
  u32 size;
  u32 alignment;
  Site site;
};

// Returns null after a fault. Turns a generic address into one of its own space.
u8* locate(Thread& t, Access& access);

// Like `read` and `write`, for an access whose alignment is not its size. The second returns
// whether it wrote.
void read(Thread& t, Access&& access, void* into);
bool write(Thread& t, Access&& access, const void* from);

}  // namespace sim

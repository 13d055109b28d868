// Checks the accesses to shared memory: for overruns, for races, and for reads of the unwritten.
//
// A block has a clock that ticks whenever threads meet. Two accesses race unless the later thread's
// horizon has passed the earlier one. Threads that meet in part, as at a named barrier or through a
// flag, are taken to know all that anyone did before. That can hide a race, and never invents one.
#pragma once

#include "core/block.h"

namespace sim {

// A stamp's fields, from the lowest: 10 bits of thread, two flags, 18 bits of site, and the time.
constexpr Stamp kSummed = 1 << 10;     // atomic sums don't race with each other
constexpr Stamp kUnanimous = 1 << 11;  // several threads wrote the same value
constexpr Stamp kTick = Stamp{1} << 30;
constexpr Stamp kInFlight = Stamp{1} << 63;  // an asynchronous copy is yet to be waited for
constexpr Stamp kUnmapped = ~Stamp{0};

void lay_out_cells(Block& block);

// Returns whether the bytes are all in one variable, and reports it if not.
bool check_shared_bounds(Thread& t, u64 address, u32 size, const char* access, Site site);

// These are for bytes within bounds.
void check_shared_read(Thread& t, u32 address, u32 size, Site site);
void check_shared_write(Thread& t, u32 address, const void* value, u32 size, Site site);
void check_shared_atomic(Thread& t, u32 address, u32 size, Atomic kind, Site site);
// Marks bytes that were just written as not to be touched until `land` is called.
void put_in_flight(Thread& t, u32 address, u32 size);
void land(Thread& t, u32 address, u32 size);

}  // namespace sim

// The ways in which the threads of a block wait for each other.
#pragma once

#include "core/block.h"

namespace sim {

// Waits for those lanes of `mask` that are alive, and has one of them run `combine` for all.
void gather(Thread& t, Mask mask, Combine combine, void* operands, Site site);

// Waits until no other lane can come, and returns the lanes that came to this `place` of the code.
Mask converge(Thread& t, const void* place);

// The same as `gather`, for a warp that has one program counter, and runs each instruction for all
// the lanes that reach it. Such lanes name no others. Each `position` of the code has a number
// that is higher than those which lead to it, and the lanes that are furthest behind go on first.
// That joins them after a branch. To join them in a loop, its start counts as a position after its
// end. Lanes within a call are behind all that are outside it.
void step(Thread& t, u32 position, Combine combine, void* operands, Site site);

struct Arrival {
  u32 barrier;
  u32 expected;  // threads, or 0 for all
  bool waits;
  bool vote;
  // Once it has waited: the threads that voted for, and all that voted.
  u32 votes, voters;
};

// The operation of a barrier, on an Arrival. Barriers count whole warps.
void warp_arrives(Lanes lanes);

// ---- For the scheduler ----

void release_converging(Block& block, u32 warp);
void stop_waiting_for_exited(Block& block, u32 warp);
// Releases a barrier that lacks only threads which have exited. Returns whether there was one.
bool release_barrier_of_exited(Block& block);
void report_deadlock(Block& block);

}  // namespace sim

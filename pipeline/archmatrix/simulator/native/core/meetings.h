// The ways in which the threads of a block wait for each other.
#pragma once

#include "core/block.h"

namespace sim {

// Waits for those lanes of `mask` that are alive, and has one of them run `combine` for all.
void gather(Thread& t, u32 mask, Combine combine, void* operands, Site site);

// Waits until no other lane can come, and returns the lanes that came to this `place` of the code.
u32 converge(Thread& t, const void* place);

struct Arrival {
  u32 barrier;
  u32 expected;  // threads, or 0 for all
  bool waits;
  bool vote;
  // Once it has waited: the threads that voted for, and all that voted.
  u32 votes, voters;
};

void arrive(Thread& t, Arrival& arrival, Site site);

// ---- For the scheduler ----

void release_converging(Block& block, u32 warp);
void stop_waiting_for_exited(Block& block, u32 warp);
// Releases a barrier that lacks only threads which have exited. Returns whether there was one.
bool release_barrier_of_exited(Block& block);
void report_deadlock(Block& block);

}  // namespace sim

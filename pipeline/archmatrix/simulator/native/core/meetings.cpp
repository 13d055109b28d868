#include "core/meetings.h"

#include <algorithm>
#include <utility>

#include "core/races.h"
#include "core/text.h"

namespace sim {
namespace {

// Runs the operation for which some lanes have met, and lets them go on.
void complete(Block& block, Lanes lanes) {
  block.warps[lanes.first().warp].ready |= lanes.mask;
  Stamp horizon = 0;
  for (const u32 lane : Bits{lanes.mask}) horizon = std::max(horizon, lanes.warp[lane].horizon);

  // The operation's own accesses get a time between the two ticks. So they come after all that the
  // lanes did before, and before all that they do next.
  const Stamp afterwards = block.tick() + kTick;
  for (const u32 lane : Bits{lanes.mask}) {
    lanes.warp[lane].horizon = horizon;
    lanes.warp[lane].warp_horizon = afterwards;
  }
  lanes.first().combine(lanes);
  block.tick();
}

// Runs the operation that a thread waits for, if all its lanes have come.
void complete_if_all_came(Block& block, Fiber& t) {
  Warp& warp = block.warps[t.warp];
  const Lanes lanes{block.lanes_of(t.warp), t.mask & warp.alive};
  if (lanes.mask & ~warp.gathering) return;
  for (const u32 lane : Bits{lanes.mask}) {
    const Fiber& other = lanes.warp[lane];
    if (other.combine != t.combine || (other.mask & warp.alive) != lanes.mask) return;
  }
  warp.gathering &= ~lanes.mask;
  complete(block, lanes);
}

// Runs the operation of the lanes that are furthest behind, once no other lane can run.
void complete_hindmost(Block& block, u32 number) {
  Warp& warp = block.warps[number];
  if (!warp.in_step || warp.ready || warp.asleep) return;
  Lanes lanes{block.lanes_of(number), 0};
  u64 hindmost = ~u64{0};
  for (const u32 lane : Bits{warp.in_step}) {
    const Fiber& t = lanes.warp[lane];
    if (t.position < hindmost) lanes.mask = 0;
    hindmost = std::min(hindmost, t.position);
    if (t.position == hindmost) lanes.mask |= t.lane_bit();
  }
  warp.in_step &= ~lanes.mask;
  complete(block, lanes);
}

// Notes what a thread is about to wait for.
Fiber& stop(Thread& t, Combine combine, void* operands, Site site) {
  Fiber& fiber = fiber_of(t);
  fiber.combine = combine;
  fiber.operands = operands;
  fiber.site = site;
  block_of(t).warps[t.warp].ready &= ~t.lane_bit();
  return fiber;
}

void release(Block& block, Barrier& barrier) {
  const Stamp now = block.tick();
  for (const u32 number : Bits{barrier.sleeping}) {
    Warp& warp = block.warps[number];
    const Lanes lanes{block.lanes_of(number), warp.asleep};
    warp.ready = std::exchange(warp.asleep, 0);
    for (const u32 lane : Bits{lanes.mask}) {
      lanes.warp[lane].horizon = lanes.warp[lane].warp_horizon = now;
      lanes.of<Arrival>(lane).votes = barrier.votes;
      lanes.of<Arrival>(lane).voters = barrier.voters;
    }
  }
  barrier = {};
  block.fruitless_waits = 0;
}

bool is_complete(const Block& block, const Barrier& barrier) {
  const u32 expected = barrier.expected ? barrier.expected : block.live_warps * block.warp_size;
  return barrier.arrived && barrier.arrived >= expected;
}

const char* meeting_text(const Fiber& t) {
  return t.combine == warp_arrives ? "a barrier" : "an operation of the warp";
}

// Returns the first thread that is alive and for which a condition holds.
template <class Condition>
const Fiber* first_alive(const Block& block, Condition holds) {
  for (const Fiber& t : block.threads) {
    const bool is_alive = block.warps[t.warp].alive >> t.lane & 1;
    if (is_alive && holds(t)) return &t;
  }
  return nullptr;
}

}  // namespace

void gather(Thread& t, Mask mask, Combine combine, void* operands, Site site) {
  Block& block = block_of(t);
  if (!(mask & t.lane_bit())) {
    block.find(Finding::fault, "mask", t, site,
               [] { return "a lane takes part in an operation whose mask leaves it out"; });
    mask = t.lane_bit();
  }
  Fiber& fiber = stop(t, combine, operands, site);
  fiber.mask = mask;
  block.warps[t.warp].gathering |= t.lane_bit();
  complete_if_all_came(block, fiber);
  block.wait(fiber);
}

Mask converge(Thread& t, const void* place) {
  Block& block = block_of(t);
  Fiber& fiber = stop(t, nullptr, const_cast<void*>(place), 0);
  block.warps[t.warp].converging |= t.lane_bit();
  block.wait(fiber);
  return fiber.mask;
}

void step(Thread& t, u32 position, Combine combine, void* operands, Site site) {
  Block& block = block_of(t);
  Fiber& fiber = stop(t, combine, operands, site);
  fiber.position = u64{~fiber.call_depth} << 32 | position;
  block.warps[t.warp].in_step |= t.lane_bit();
  complete_hindmost(block, t.warp);
  block.wait(fiber);
}

void warp_arrives(Lanes lanes) {
  Fiber& first = lanes.first();
  Block& block = block_of(first);
  const Arrival& arrival = lanes.of<Arrival>(first.lane);
  Barrier& barrier = block.barriers[arrival.barrier % kBarriers];
  barrier.expected = arrival.expected;
  barrier.arrived += block.warp_size;
  for (const u32 lane : Bits{lanes.mask}) {
    barrier.votes += lanes.of<Arrival>(lane).vote;
    ++barrier.voters;
  }
  Warp& warp = block.warps[first.warp];
  if (arrival.waits) {
    barrier.sleeping |= 1u << first.warp;
    warp.asleep = std::exchange(warp.ready, 0);
  }
  if (is_complete(block, barrier)) {
    release(block, barrier);
    warp.gives_way = true;  // so that the first warp goes first again
  }
}

void release_converging(Block& block, u32 number) {
  Warp& warp = block.warps[number];
  Fiber* lanes = block.lanes_of(number);
  for (const u32 lane : Bits{warp.converging}) {
    lanes[lane].mask = 0;
    for (const u32 other : Bits{warp.converging}) {
      if (lanes[other].operands == lanes[lane].operands) lanes[lane].mask |= Mask{1} << other;
    }
  }
  warp.ready |= warp.converging;
  warp.converging = 0;
}

void stop_waiting_for_exited(Block& block, u32 number) {
  const Warp& warp = block.warps[number];
  block.fruitless_waits = 0;
  for (const u32 lane : Bits{warp.gathering}) {
    if (warp.gathering >> lane & 1) complete_if_all_came(block, block.lanes_of(number)[lane]);
  }
  complete_hindmost(block, number);
  if (warp.alive) return;
  for (Barrier& barrier : block.barriers) {
    if (is_complete(block, barrier)) release(block, barrier);
  }
}

bool release_barrier_of_exited(Block& block) {
  const u32 exited = (block.warp_count() - block.live_warps) * block.warp_size;
  for (Barrier& barrier : block.barriers) {
    if (barrier.sleeping && barrier.expected && barrier.arrived + exited >= barrier.expected) {
      release(block, barrier);
      return true;
    }
  }
  return false;
}

void report_deadlock(Block& block) {
  // A warp's operation is the likelier cause, as it also keeps its lanes from any barrier.
  const Fiber* t = first_alive(block, [](const Fiber& f) { return f.combine != warp_arrives; });
  if (!t) t = first_alive(block, [](const Fiber&) { return true; });
  const Fiber* other = first_alive(block, [&](const Fiber& f) { return f.site != t->site; });
  block.find(Finding::fault, "deadlock", *t, t->site, [&] {
    const std::string problem = text(meeting_text(*t), " can't complete");
    if (!other) return problem + ", as the threads don't agree on who takes part";
    return text(problem, ", as thread ", dim_text(other->id), " waits for ", meeting_text(*other),
                " at ", block.site_text(other->site));
  });
  block.grid->end(block.number, Ending::faulted);
}

}  // namespace sim

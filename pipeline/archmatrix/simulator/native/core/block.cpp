#include "core/block.h"

#include <algorithm>

#include "core/meetings.h"
#include "core/races.h"
#include "core/text.h"

namespace sim {
namespace {

constexpr s64 kFuel = 1 << 20;
constexpr u64 kSwitchCost = 16;  // in instructions
// For the simulator's own calls, such as printf, on top of a kernel's frames.
constexpr u64 kSpareStack = 48 << 10;
constexpr u64 kStackForRecursion = 128 << 10;
// A block that has polled the same addresses this often is taken to be waiting for another block.
constexpr u32 kPatience = 4096;
constexpr u32 kLonePollWeight = 64;

}  // namespace

void Block::prepare(Grid& its_grid) {
  grid = &its_grid;
  launch = &grid->launch;
  const Dim size = launch->block;
  const Kernel& kernel = *launch->kernel;
  warp_size = kernel.warp_size;
  threads.resize(size.count());
  for (u32 index = 0; index < threads.size(); ++index) {
    Fiber& t = threads[index];
    t.id = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    t.index = index;
    t.warp = index / warp_size;
    t.lane = index % warp_size;
    t.block = this;
  }
  stacks.reserve(threads.size(), 2 * kernel.stack_bytes + kSpareStack + kStackForRecursion);

  cell_shift = __builtin_ctz(kernel.cell_size);
  shared_end = kernel.dynamic_shared_start + launch->dynamic_shared;
  shared_end -= shared_end % kernel.cell_size;
  shared_bytes.resize(shared_end);
  shared_cells.resize(shared_end >> cell_shift);
  shared = shared_bytes.data();
  cells = shared_cells.data();
  lay_out_cells(*this);
  now = 0;
  found.clear();
}

void Block::run(u64 its_number) {
  number = its_number;
  const Dim size = launch->grid;
  id = {u32(number % size.x), u32(number / size.x % size.y), u32(number / size.x / size.y)};
  start = tick();
  tick();
  for (Fiber& t : threads) {
    t.horizon = t.warp_horizon = now;
    t.frame = nullptr;
    t.context = nullptr;
    t.polled[0] = t.polled[1] = 0;
    t.call_depth = 0;
    t.has_heard = false;
    t.copies.clear();
  }
  live_warps = warp_count();
  for (u32 warp = 0; warp < live_warps; ++warp) {
    const u32 lanes = std::min<u32>(warp_size, threads.size() - warp * warp_size);
    warps[warp] = {};
    warps[warp].alive = warps[warp].ready = ~Mask{0} >> (64 - lanes);
  }
  barriers = {};
  std::fill(shared_bytes.begin(), shared_bytes.end(), 0);
  fuel = kFuel;
  clock = 0;
  has_turn = false;
  repeated_polls = 0;
  fruitless_waits = 0;
  stacks_used = 0;

  switch_to(&threads[0], &host);
  grid->charge(kFuel - fuel);
}

// The life of a fiber. It goes on to threads that have not started, so that a kernel which never
// waits needs only one.
void Block::serve(void* self) {
  Block& block = *static_cast<Block*>(self);
  const Launch& launch = *block.launch;
  while (true) {
    launch.kernel->entry(*block.running, launch.parameters);
    Fiber* next = block.retire(*block.running);
    if (!next || next->context) {
      Context finished;
      block.switch_to(next, &finished);
    }
    block.running = next;
  }
}

// Goes on with a thread, or with none back to the host.
void Block::switch_to(Fiber* next, Context* from) {
  running = next;
  if (!next) {
    if (live_warps) report_deadlock(*this);
    sim_switch(from, host);
  } else if (next->context) {
    sim_switch(from, next->context);
  } else {
    sim_switch(from, stacks.start(stacks_used++, serve, this));
  }
}

inline Fiber* Block::next_after(const Fiber& t) {
  const Mask later = warps[t.warp].ready & (~Mask{1} << t.lane);
  if (later) return lanes_of(t.warp) + *Bits{later};
  return next_round(t.warp);
}

// Returns the thread to run once each ready lane of a warp has had a go, or null if none can run.
Fiber* Block::next_round(u32 current) {
  Warp& own = warps[current];
  if (own.converging && (!own.ready || own.gives_way)) release_converging(*this, current);
  const u32 first = own.gives_way ? current + 1 : current;
  own.gives_way = false;
  const u32 count = warp_count();
  do {
    for (u32 step = 0; step < count; ++step) {
      const u32 warp = (first + step) % count;
      if (warps[warp].ready) return lanes_of(warp) + *Bits{warps[warp].ready};
    }
  } while (live_warps && release_barrier_of_exited(*this));
  return nullptr;
}

// Ends a thread, which others need then no longer wait for. Returns the next to run.
inline Fiber* Block::retire(Fiber& t) {
  Warp& warp = warps[t.warp];
  warp.alive &= ~t.lane_bit();
  warp.ready &= warp.alive;
  if (!warp.alive) --live_warps;
  if (!warp.alive || warp.gathering || warp.in_step) stop_waiting_for_exited(*this, t.warp);
  return next_after(t);
}

bool Block::wait(Fiber& t) {
  Fiber* next = next_after(t);
  if (next == &t) return false;
  fuel -= kSwitchCost;
  switch_to(next, &t.context);
  return true;
}

void Block::exit(Fiber& t) {
  switch_to(retire(t), &t.context);
  __builtin_unreachable();
}

void Block::abandon() {
  Context abandoned;
  sim_switch(&abandoned, host);
  __builtin_unreachable();
}

void Block::end_launch(Ending ending) {
  grid->end(number, ending);
  abandon();
}

Stamp Block::tick() { return now += kTick; }

void Block::take_turn() {
  if (has_turn) return;
  if (!grid->wait_for_turn(number)) abandon();
  has_turn = true;
}

void Block::settle_budget() {
  grid->charge(kFuel - fuel);
  fuel = kFuel;
  if (grid->has_ended_before(number)) abandon();
}

void Block::record(Finding kind, const char* topic, const Thread& t, Site site,
                   std::string problem) {
  const std::string message = text(site_text(site), ": ", problem, ", in thread ", dim_text(t.id),
                                   " of block ", dim_text(id), " of ", launch->name);
  grid->record({kind, topic, site, number, message});
}

void refuel(Thread& t) {
  block_of(t).settle_budget();
  yield(t);  // the loop may be waiting for another thread, by means that we don't recognise
}

void yield(Thread& t) {
  Block& block = block_of(t);
  block.warps[t.warp].gives_way = true;
  block.wait(fiber_of(t));
}

void poll(Thread& t, Space space, u64 address) {
  Block& block = block_of(t);
  Fiber& fiber = fiber_of(t);
  block.warps[t.warp].gives_way = true;
  const bool others_ran = block.wait(fiber);
  if ((space == Space::generic ? space_of(address) : space) != Space::global) return;

  block.fruitless_waits = 0;
  if (address == fiber.polled[0] || address == fiber.polled[1]) {
    block.repeated_polls += others_ran ? 1 : kLonePollWeight;
  }
  fiber.polled[1] = fiber.polled[0];
  fiber.polled[0] = address;
  if (block.repeated_polls < kPatience) return;
  block.repeated_polls = 0;
  if (!block.grid->pass_turn(block.number)) block.abandon();
}

void acquire(Thread& t) { t.horizon = t.warp_horizon = block_of(t).tick(); }

void check_stack(Thread& t, Site site) {
  const Block& block = block_of(t);
  if (block.stacks.remaining() < block.launch->kernel->stack_bytes + kSpareStack) {
    give_up(t, "its recursion is too deep", site);
  }
}

void exit_thread(Thread& t) { block_of(t).exit(fiber_of(t)); }

void trap(Thread& t, Site site) {
  Block& block = block_of(t);
  block.grid->explain(block.number,
                      text(block.site_text(site), ": ", block.launch->name, " traps"));
  block.end_launch(Ending::trapped);
}

void give_up(Thread& t, const char* reason, Site site) {
  Block& block = block_of(t);
  const std::string message = text(reason, " (", block.site_text(site), ")");
  block.grid->record({Finding::not_simulated, reason, site, block.number, message});
  block.end_launch(Ending::not_simulated);
}

void fail_launch(Thread& t, const char* problem, Site site) {
  Block& block = block_of(t);
  block.find(Finding::fault, problem, t, site, [&] { return problem; });
  block.end_launch(Ending::faulted);
}

void bad_jump(Thread& t, Site site) { fail_launch(t, "a call or jump leads to no code", site); }

}  // namespace sim

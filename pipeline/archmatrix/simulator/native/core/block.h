// Runs a block's threads on one thread of the host, in an order that is always the same.
//
// A thread runs until it must wait for others. The next is a later lane of its warp, else an
// earlier one, else a lane of the next warp.
#pragma once

#include <array>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/fiber.h"
#include "core/findings.h"
#include "core/grid.h"
#include "core/kernel.h"

namespace sim {

constexpr u32 kMostThreads = 1024;
constexpr u32 kMostWarps = 32;
constexpr u32 kBarriers = 16;

// For a loop over the numbers of the bits that are set.
struct Bits {
  u64 rest;

  Bits begin() const { return *this; }
  Bits end() const { return {0}; }
  u32 operator*() const { return __builtin_ctzl(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator!=(Bits other) const { return rest != other.rest; }
};

struct Fiber;

// The lanes of one warp that have met for an operation.
struct Lanes {
  Fiber* warp;
  Mask mask;

  bool has(u32 lane) const { return mask >> lane & 1; }
  Fiber& first() const;
  template <class Operands>
  Operands& of(u32 lane) const;
};

// Computes an operation for all its lanes. Lanes meet only if they name the same one.
using Combine = void (*)(Lanes);

// A copy into shared memory that its thread has not yet waited for.
struct PendingCopy {
  u32 address, size, group;
};

struct Fiber : Thread {
  Context context;  // null until it first waits
  // What it waits for, if it does.
  Combine combine;
  void* operands;
  Mask mask;
  u64 position;  // in a warp that runs in step
  Site site;
  u32 call_depth;
  bool has_heard;  // whether it has made an atomic update since its last fence
  u64 polled[2];
  u32 copy_group;
  std::vector<PendingCopy> copies;
};

inline Fiber& Lanes::first() const { return warp[*Bits{mask}]; }

template <class Operands>
Operands& Lanes::of(u32 lane) const {
  return *static_cast<Operands*>(warp[lane].operands);
}

struct Warp {
  Mask alive;
  Mask ready;       // the running thread is among them
  Mask gathering;   // they wait for the lanes that they have named
  Mask converging;  // they wait for whichever lanes may come
  Mask in_step;     // they wait for all lanes that are behind them
  Mask asleep;      // they wait at a barrier for other warps
  bool gives_way;   // other warps run before its lanes' next round
};

struct Barrier {
  u32 expected;  // threads, or 0 for all that are alive
  u32 arrived;   // threads, in whole warps
  u32 sleeping;  // a mask of warps
  u32 votes, voters;
};

struct Block : BlockState {
  // Gets ready for the blocks of a grid.
  void prepare(Grid& grid);
  void run(u64 number);

  // Lets other threads run, until this one is ready and its turn comes. Returns whether any did.
  bool wait(Fiber& t);
  [[noreturn]] void exit(Fiber& t);
  // Stops all its threads for good.
  [[noreturn]] void abandon();
  [[noreturn]] void end_launch(Ending ending);

  Stamp tick();
  void take_turn();
  void settle_budget();

  // Records a finding, once for each topic and site. `describe` is called only then.
  template <class Describe>
  void find(Finding kind, const char* topic, const Thread& t, Site site, Describe describe) {
    if (found.insert(reinterpret_cast<u64>(topic) << 18 | site).second) {
      record(kind, topic, t, site, describe());
    }
  }
  std::string site_text(Site site) const { return launch->kernel->sites[site]; }
  u32 warp_count() const { return threads.back().warp + 1; }
  Fiber* lanes_of(u32 warp) { return &threads[warp * warp_size]; }

  Grid* grid;
  u64 number;
  std::vector<Fiber> threads;
  std::array<Warp, kMostWarps> warps;
  std::array<Barrier, kBarriers> barriers;
  u32 warp_size;
  u32 live_warps;
  u32 cell_shift;
  bool has_turn;
  u32 repeated_polls;
  u64 fruitless_waits;  // at barriers in memory, since anything last happened
  Stacks stacks;
  alignas(64) u8 nowhere[64];  // stands for the memory of a faulty atomic access

 private:
  static void serve(void* block);
  void record(Finding kind, const char* topic, const Thread& t, Site site, std::string problem);
  Fiber* next_after(const Fiber& t);
  Fiber* next_round(u32 warp);
  Fiber* retire(Fiber& t);
  void switch_to(Fiber* next, Context* from);

  std::vector<u8> shared_bytes;
  std::vector<Cell> shared_cells;
  std::unordered_set<u64> found;
  Fiber* running;
  Context host;
  u32 stacks_used;
};

inline Block& block_of(const Thread& t) { return *static_cast<Block*>(t.block); }
inline Fiber& fiber_of(Thread& t) { return static_cast<Fiber&>(t); }

// Reports a fault that the thread can't go on from, and ends the launch.
[[noreturn]] void fail_launch(Thread& t, const char* problem, Site site);

}  // namespace sim

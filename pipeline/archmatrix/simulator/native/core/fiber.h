// Stacks on which a GPU's threads run in turn, within one thread of the host. For x86-64.
#pragma once

#include "core/kernel.h"

namespace sim {

// A stopped fiber: its stack pointer, under which its registers are saved.
using Context = void*;

// Saves the running fiber into `from`, and goes on with `to`.
extern "C" void sim_switch(Context* from, Context to);

class Stacks {
 public:
  Stacks() = default;
  Stacks(const Stacks&) = delete;
  ~Stacks();

  // Makes room for so many fibers. Throws std::bad_alloc.
  void reserve(u32 count, u64 bytes_each);
  // Returns a fiber that will call `main`, which must never return.
  Context start(u32 number, void (*main)(void*), void* argument);
  // Returns how much the running fiber has left of its stack.
  u64 remaining() const;

 private:
  u8* memory_ = nullptr;
  u64 size_ = 0;
  u64 stride_ = 0;
};

}  // namespace sim

#include "core/fiber.h"

#include <sys/mman.h>

#include <new>

// swapcontext would do, but it makes a system call for the signal mask at every switch.
asm(R"(
  .text
  .globl sim_switch
  .hidden sim_switch
sim_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
sim_enter:
  mov %rbx, %rdi
  call *%rbp
)");

extern "C" __attribute__((visibility("hidden"))) void sim_enter();

namespace sim {
namespace {

constexpr u64 kHostPage = 4096;
constexpr u64 kCacheLine = 64;

// What sim_switch pops off a new stack.
struct FirstFrame {
  void* unused[4];
  void* rbx;
  void (*rbp)(void*);
  void (*return_address)();
};

}  // namespace

Stacks::~Stacks() {
  if (memory_) munmap(memory_, size_);
}

void Stacks::reserve(u32 count, u64 bytes_each) {
  // The extra lines spread the stacks' tops over the cache's sets.
  const u64 stride = (bytes_each / kHostPage + 1) * kHostPage + 5 * kCacheLine;
  if (stride <= stride_ && count * stride_ <= size_) return;
  if (memory_) munmap(memory_, size_);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  void* mapped = mmap(nullptr, count * stride, PROT_READ | PROT_WRITE, flags, -1, 0);
  memory_ = nullptr;
  size_ = 0;
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  memory_ = static_cast<u8*>(mapped);
  size_ = count * stride;
  stride_ = stride;
  madvise(memory_, size_, MADV_NOHUGEPAGE);
}

Context Stacks::start(u32 number, void (*main)(void*), void* argument) {
  u8* top = memory_ + (number + 1) * stride_;
  return new (top - sizeof(FirstFrame)) FirstFrame{{}, argument, main, sim_enter};
}

u64 Stacks::remaining() const {
  return (static_cast<u8*>(__builtin_frame_address(0)) - memory_) % stride_;
}

}  // namespace sim

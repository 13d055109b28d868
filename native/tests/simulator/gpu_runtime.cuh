// Stands in for common/gpu_runtime.cuh, so that a host compiler can run the GPU kernels' logic. It
// shows wrong indices, misaligned wide accesses and barriers that not all threads reach; it says
// nothing of a real device or its compiler. The threads of a block are coroutines that take turns,
// each running until its next barrier.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x, y;
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};

inline dim3 threadIdx, blockIdx, gridDim;
constexpr int warpSize = WAVE_SIZE;

namespace simulator {

constexpr unsigned kMaxThreads = 256;

struct Thread {
  ucontext_t context;
  bool finished;
  float offered;
  char stack[1 << 15];
};

inline Thread threads[kMaxThreads];
inline ucontext_t scheduler;

inline void require(bool holds, const char* fault) {
  if (!holds) fprintf(stderr, "simulator: %s\n", fault), abort();
}

inline void run_block(void (*body)(), unsigned size) {
  for (Thread* thread = threads; thread < threads + size; ++thread) {
    getcontext(&thread->context);
    thread->context.uc_stack = {thread->stack, 0, sizeof thread->stack};
    thread->context.uc_link = &scheduler;
    thread->finished = false;
    makecontext(&thread->context, body, 0);
  }
  for (unsigned finished = 0; finished < size;) {
    for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x) {
      swapcontext(&scheduler, &threads[threadIdx.x].context);
      finished += threads[threadIdx.x].finished;
    }
    require(finished == 0 || finished == size,
            "some threads wait at a barrier that others never reach");
  }
}

}  // namespace simulator

inline void __syncthreads() {
  swapcontext(&simulator::threads[threadIdx.x].context, &simulator::scheduler);
}

namespace ek {

constexpr unsigned kMaxBlocks = 2;  // so that small inputs make the kernels stride

struct Bytes16 {
  char bytes[16];
};

inline Bytes16 load16(const void* from) {
  simulator::require(reinterpret_cast<uintptr_t>(from) % 16 == 0, "a 16-byte load is misaligned");
  return *static_cast<const Bytes16*>(from);
}

inline void store16(void* to, Bytes16 value) {
  simulator::require(reinterpret_cast<uintptr_t>(to) % 16 == 0, "a 16-byte store is misaligned");
  memcpy(to, &value, 16);
}

inline float shuffle_xor(float value, int lanes) {
  simulator::require(lanes < warpSize, "a shuffle reaches outside its wave");
  simulator::threads[threadIdx.x].offered = value;
  __syncthreads();
  value = simulator::threads[threadIdx.x ^ lanes].offered;
  __syncthreads();
  return value;
}

template <class Arguments>
int launch(void (*kernel)(Arguments), dim3 grid, unsigned threads, Arguments arguments, void*) {
  simulator::require(grid.x && grid.y && grid.x <= kMaxBlocks && grid.y <= kMaxBlocks,
                     "the grid is out of range");
  simulator::require(threads && threads <= simulator::kMaxThreads, "the block is out of range");
  static void (*current)(Arguments);
  static Arguments given;
  current = kernel, given = arguments, gridDim = grid;
  const auto body = [] {
    current(given);
    simulator::threads[threadIdx.x].finished = true;
  };
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) simulator::run_block(body, threads);
  }
  return 0;
}

}  // namespace ek

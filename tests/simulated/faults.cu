// Faults that a GPU would hide. A comment marks the line that each must be reported at.
#ifdef __HIP__
#define __syncwarp __builtin_amdgcn_wave_barrier
#else
#include <cuda_pipeline.h>
#endif

#include <cassert>

#include "cases.cuh"

CASE(global_overrun) {
  int* x = zeros_on_device<int>(100);
  launch(4, 32, [=] __device__(int i) {
    if (i <= 100) x[i] = i;  // global_overrun
  });
}

CASE(global_underrun) {
  int *x = zeros_on_device<int>(32), *y = zeros_on_device<int>(32);
  launch(1, 32, [=] __device__(int i) {
    y[i] = x[i - 1];  // global_underrun
  });
}

CASE(use_after_free) {
  int* x = zeros_on_device<int>(32);
  cudaFree(x);
  zeros_on_device<int>(32);
  launch(1, 32, [=] __device__(int i) {
    x[i] = 1;  // use_after_free
  });
}

CASE(misaligned) {
  float* x = zeros_on_device<float>(64);
  launch(1, 1, [=] __device__(int) {
    *reinterpret_cast<float4*>(reinterpret_cast<char*>(x) + 2) = {1, 2, 3, 4};  // misaligned
  });
}

CASE(host_pointer_in_a_kernel) {
  std::vector<int> on_host(32);
  int* x = on_host.data();
  launch(1, 32, [=] __device__(int i) {
    x[i] = 1;  // host_pointer_in_a_kernel
  });
}

CASE(device_pointer_on_the_host) {
  volatile int* x = zeros_on_device<int>(32);
  x[3] = 1;  // device_pointer_on_the_host
}

CASE(copy_in_the_wrong_direction) {
  int on_host[4] = {};
  cudaMemcpy(on_host, zeros_on_device<int>(4), sizeof on_host, cudaMemcpyHostToDevice);
}

CASE(copy_past_the_end) {
  int on_host[5] = {};
  cudaMemcpy(zeros_on_device<int>(4), on_host, sizeof on_host, cudaMemcpyHostToDevice);
}

CASE(double_free) {
  int* x = zeros_on_device<int>(4);
  cudaFree(x);
  cudaFree(x);
}

CASE(shared_overrun) {
  int* x = zeros_on_device<int>(64);
  launch(1, 33, [=] __device__(int i) {
    __shared__ int first[32], second[33];
    first[i] = i;  // shared_overrun
    second[i] = i;
    __syncthreads();
    x[i] = first[i / 2] + second[i / 2];
  });
}

CASE(dynamic_shared_overrun) {
  int* x = zeros_on_device<int>(32);
  const auto body = [=] __device__(int i) {
    extern __shared__ int tile[];
    tile[i] = i;  // dynamic_shared_overrun
    __syncthreads();
    x[i] = tile[0];
  };
  launch(1, 32, body, 32);
}

template <int which>
void overrun_one_of_two_local_arrays() {
  int* x = zeros_on_device<int>(32);
  launch(1, 1, [=] __device__(int) {
    int a[8], b[8];
    for (int i = 0; i < 8; ++i) a[i] = b[i] = x[i];
    (which ? b : a)[x[0] + 8] = 1;  // first_local_overrun second_local_overrun
    x[9] = a[x[1]] + b[x[2]];
  });
}

CASE(first_local_overrun) { overrun_one_of_two_local_arrays<0>(); }
CASE(second_local_overrun) { overrun_one_of_two_local_arrays<1>(); }

CASE(no_barrier_before_a_read) {
  int* x = zeros_on_device<int>(64);
  launch(1, 64, [=] __device__(int i) {
    __shared__ int tile[64];
    tile[i] = i;
    x[i] = tile[i / 2];  // no_barrier_before_a_read
  });
}

CASE(no_barrier_before_a_write) {
  int* x = zeros_on_device<int>(64);
  launch(1, 64, [=] __device__(int i) {
    __shared__ int tile[64];
    tile[i] = i;
    __syncthreads();
    x[i] = tile[min(i + 1, 63)];
    tile[i] = x[i] + 1;  // no_barrier_before_a_write
    __syncthreads();
    x[i] = tile[0];
  });
}

CASE(only_the_warp_is_synchronised) {
  int* x = zeros_on_device<int>(128);
  launch(1, 128, [=] __device__(int i) {
    __shared__ int tile[128];
    tile[i] = i;
    __syncwarp();
    x[i] = tile[i % 32];  // only_the_warp_is_synchronised
  });
}

CASE(sums_read_too_soon) {
  int* x = zeros_on_device<int>(64);
  launch(1, 64, [=] __device__(int i) {
    __shared__ float total;
    if (i == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, i);  // sums_read_too_soon
    x[i] = total;
  });
}

#ifndef __HIP__
CASE(copy_not_waited_for) {
  int* x = zeros_on_device<int>(32);
  launch(1, 32, [=] __device__(int i) {
    __shared__ int tile[32];
    __pipeline_memcpy_async(tile + i, x + i, sizeof(int));
    __pipeline_commit();
    __syncthreads();
    x[i] = tile[i];  // copy_not_waited_for
  });
}

CASE(shuffle_of_half_a_warp) {
  int* x = zeros_on_device<int>(32);
  launch(1, 32, [=] __device__(int i) {
    if (i < 16) x[i] = __shfl_xor_sync(~0u, i, 1);  // shuffle_of_half_a_warp
    __syncthreads();
    x[i] += 1;
  });
}

CASE(two_different_barriers) {
  launch(1, 64, [] __device__(int i) {
    if (i < 32) asm volatile("bar.sync 1, 64;");  // two_different_barriers
    if (i >= 32) asm volatile("bar.sync 2, 64;");
  });
}
#endif

CASE(unchecked_assertion) {
  launch(1, 2, [] __device__(int i) {
    assert(i == 0);  // unchecked_assertion
  });
}

CASE(unwritten_global) {
  int *x, *y = zeros_on_device<int>(1);
  cudaMalloc(&x, sizeof(int));
  launch(1, 1, [=] __device__(int) {
    *y = *x;  // unwritten_global
  });
}

CASE(unwritten_shared) {
  int* x = zeros_on_device<int>(32);
  launch(1, 32, [=] __device__(int i) {
    __shared__ int tile[64];
    tile[i] = i;
    __syncthreads();
    x[i] = tile[2 * i];  // unwritten_shared
  });
}

CASE(unknown_instruction) {
  unsigned* x = zeros_on_device<unsigned>(1);
#ifdef __HIP__
  launch(1, 1, [=] __device__(int) { asm("v_not_b32 %0, %0" : "+v"(*x)); });
#else
  launch(1, 1, [=] __device__(int) { asm("prmt.b32.rc8 %0, %0, 1, 2;" : "+r"(*x)); });
#endif
}

CASE(unknown_call) {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
}

CASE(endless_loop) {
  volatile int* x = zeros_on_device<int>(1);
  launch(3, 2, [=] __device__(int) {
    while (*x == 0) continue;
  });
}

CASE(huge_grid) {
  launch(0x7fffffff, 1024, [] __device__(int) {});
}

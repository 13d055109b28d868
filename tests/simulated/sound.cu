// Programs that are right, and must run with no finding.
#include <cuda_fp8.h>
#include <cuda_occupancy.h>

#include <cassert>
#include <cstring>

#include "cases.cuh"

__constant__ int weights[3] = {1, 2, 3};
__device__ int table[4] = {10, 20, 30, 40};
__device__ int* second_entry = table + 1;
__managed__ int calls = 5;

CASE(variables) {
  const int more[] = {7, 8};
  CHECK(cudaMemcpyToSymbol(weights, more, sizeof more, sizeof(int)) == cudaSuccess);
  CHECK(cudaMemcpyToSymbol(weights, more, sizeof more, 2 * sizeof(int)) == cudaErrorInvalidValue);
  cudaGetLastError();
  calls += 1;
  launch(1, 3, [] __device__(int i) {
    atomicAdd(&calls, weights[i]);
    second_entry[i] += 1;
  });
  finish();
  int copy[4];
  cudaMemcpyFromSymbol(copy, table, sizeof copy);
  CHECK(calls == 6 + 1 + 7 + 8 && copy[0] == 10 && copy[1] == 21 && copy[3] == 41);
}

struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
  __device__ int corners() const override { return 4; }
};
__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __noinline__ int negated(int n) { return -n; }
__device__ int (*functions[])(int) = {fibonacci, negated};

CASE(calls_through_pointers) {
  int* x = managed<int>(2);
  launch(1, 2, [=] __device__(int i) {
    Shape* shape = i ? new Square : new Shape;
    x[i] = functions[i](10) + shape->corners();
    delete shape;
  });
  finish();
  CHECK(x[0] == 55 && x[1] == -6);
}

CASE(streams_events_and_pinned_memory) {
  cudaStream_t stream;
  cudaEvent_t start, end;
  int *pinned, *on_device;
  std::vector<int> registered(32, 2);
  int* plain = registered.data();
  CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) && !cudaEventCreate(&start) &&
        !cudaEventCreate(&end) && !cudaMallocHost(&pinned, 128) &&
        !cudaMallocAsync(&on_device, 128, stream) && !cudaHostRegister(plain, 128, 0));
  for (int i = 0; i < 32; ++i) pinned[i] = i;
  cudaEventRecord(start, stream);
  cudaMemcpyAsync(on_device, pinned, 128, cudaMemcpyDefault, stream);
  run_body<<<1, 32, 0, stream>>>([=] __device__(int i) { pinned[i] = on_device[i] * plain[i]; });
  cudaLaunchHostFunc(stream, [](void* data) { *static_cast<int*>(data) = -1; }, pinned);
  cudaEventRecord(end, stream);
  float milliseconds = -1;
  CHECK(!cudaEventSynchronize(end) && !cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds >= 0 && pinned[0] == -1 && pinned[31] == 62);
  cudaPointerAttributes of_device, of_stack;
  CHECK(!cudaPointerGetAttributes(&of_device, on_device) &&
        !cudaPointerGetAttributes(&of_stack, &end));
  CHECK(of_device.type == cudaMemoryTypeDevice && of_stack.type == cudaMemoryTypeUnregistered);
  CHECK(!cudaFreeAsync(on_device, stream) && !cudaFreeHost(pinned) && !cudaHostUnregister(plain));
  finish();
}

CASE(a_texture) {
  const float texels[] = {0, 10, 20, 30};
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaMallocArray(&resource.res.array.array, &format, 2, 2);
  cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 8, 8, 2, cudaMemcpyHostToDevice);
  cudaTextureDesc sampling{{cudaAddressModeWrap, cudaAddressModeClamp}, cudaFilterModeLinear};
  sampling.normalizedCoords = true;
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
  float* x = managed<float>(2);
  launch(1, 1, [=] __device__(int) {
    x[0] = tex2D<float>(texture, 0.5f, 0.5f);
    x[1] = tex2D<float>(texture, 1.75f, 9.0f);
  });
  finish();
  CHECK(x[0] == 15 && x[1] == 30);
}

CASE(idioms_that_are_no_race) {
  int* x = managed<int>(128);
  launch(1, 128, [=] __device__(int i) {
    __shared__ int same, lock, count;
    __shared__ unsigned char bytes[128];
    __shared__ volatile int steps[64];
    same = 7;
    bytes[i] = i + same;
    if (i == 0) lock = count = 0;
    if (i < 64) steps[i] = i;
    if (i >= 96) return;  // a barrier does not wait for those that have exited
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) continue;
    __threadfence_block();
    count += 1;
    __threadfence_block();
    atomicExch(&lock, 0);
    for (int distance = 32; i < 32 && distance; distance /= 2) steps[i] += steps[i + distance];
    const int odd = __syncthreads_count(i % 2);
    x[i] = count + steps[0] + bytes[95 - i] + odd;
  });
  finish();
  CHECK(x[0] == 96 + 63 * 32 + 102 + 48);
}

CASE(warp_operations) {
  unsigned* x = managed<unsigned>(32 * 8);
  launch(1, 32, [=] __device__(int i) {
    unsigned* own = x + 8 * i;
    own[0] = __shfl_up_sync(~0u, i, 3, 8);
    own[1] = __shfl_down_sync(~0u, i, 3, 16);
    own[2] = __shfl_sync(~0u, i, 5, 4);
    own[3] = __shfl_xor_sync(~0u, i, 6);
    own[4] = __ballot_sync(~0u, i % 4 == 1);
    own[5] = __match_any_sync(~0u, i / 8);
    own[6] = __reduce_min_sync(i < 16 ? 0xffff : 0xffff0000, 5 - i);
    own[7] = i % 2 ? __activemask() : 0;
  });
  finish();
  for (int i = 0; i < 32; ++i) {
    const unsigned* own = x + 8 * i;
    CHECK(own[0] == (i % 8 < 3 ? i : i - 3) && own[1] == (i % 16 > 12 ? i : i + 3));
    CHECK(own[2] == i / 4 * 4 + 1 && own[3] == (i ^ 6) && own[4] == 0x22222222);
    CHECK(own[5] == 0xffu << i / 8 * 8 && int(own[6]) == (i < 16 ? -10 : -26));
    CHECK(own[7] == (i % 2 ? 0xaaaaaaaa : 0));
  }
}

CASE(a_block_that_waits_for_a_later_one) {
  volatile int* x = managed<int>(1);
  launch(40, 32, [=] __device__(int i) {
    if (i % 32) return;
    while (*x != 39 - i / 32) continue;
    *x = 40 - i / 32;
  });
  finish();
  CHECK(*x == 40);
}

CASE(atomics_come_in_the_order_of_the_threads) {
  const auto term = [] __host__ __device__(int i) { return i % 7 * 1000.0f + 1.0f / (i + 1); };
  float* sum = managed<float>(1);
  launch(300, 64, [=] __device__(int i) { atomicAdd(sum, term(i)); });
  finish();
  float expected = 0;
  for (int i = 0; i < 300 * 64; ++i) expected += term(i);
  CHECK(*sum == expected);
}

// Only Blackwell has instructions for these.
CASE(scales_agree_with_the_host) {
  const auto scale = [] __host__ __device__(unsigned i) {
    const unsigned bits = i >> 2 << 21;
    float x;
    memcpy(&x, &bits, sizeof x);
    const auto rounding = i & 1 ? cudaRoundZero : cudaRoundPosInf;
    const auto byte = __nv_cvt_float_to_e8m0(x, i & 2 ? __NV_SATFINITE : __NV_NOSAT, rounding);
    return byte << 16 | __nv_cvt_e8m0_to_bf16raw(byte).x;
  };
  int* x = managed<int>(8192);
  launch(32, 256, [=] __device__(int i) { x[i] = scale(i); });
  finish();
  for (int i = 0; i < 8192; ++i) CHECK(x[i] == scale(i));
}

CASE(printing) {
  launch(200, 1, [] __device__(int i) {
    if (i % 99 == 0) printf("%s %3d %.1f %llx%%\n", "block", i, i / 2.0, 1ull << 40);
  });
  finish();
}

CASE(an_assertion_is_an_error_of_cuda) {
  launch(1, 2, [] __device__(int i) { assert(i == 0); });
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert && cudaDeviceSynchronize() == cudaErrorAssert);
  CHECK(!std::strcmp(cudaGetErrorString(cudaGetLastError()), "device-side assert triggered"));
  CHECK(!cudaDeviceReset() && !cudaDeviceSynchronize());
}

__global__ void __launch_bounds__(128) bounded() {}

__global__ void with_shared(int* x) {
  __shared__ int fixed[256];
  fixed[threadIdx.x] = *x;
  __syncthreads();
  *x = fixed[*x];
}

__global__ void with_many_registers(volatile float* x) {
  float kept[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) kept[i] = x[i];
#pragma unroll
  for (int i = 0; i < 100; ++i) x[i] = kept[99 - i];
}

template <class... Arguments>
cudaError_t try_launch(void (*kernel)(Arguments...), dim3 grid, dim3 block, size_t shared,
                       Arguments... arguments) {
  kernel<<<grid, block, shared>>>(arguments...);
  return cudaGetLastError();
}

CASE(refused_launches) {
  CHECK(try_launch(bounded, 1, 128, 0) == cudaSuccess);
  CHECK(try_launch(bounded, 1, 129, 0) == cudaErrorInvalidValue);
  CHECK(try_launch(bounded, 1, 1025, 0) == cudaErrorInvalidConfiguration);
  CHECK(try_launch(bounded, 0, 1, 0) == cudaErrorInvalidConfiguration);
  CHECK(try_launch(bounded, {1, 65536}, 1, 0) == cudaErrorInvalidConfiguration);

  volatile float* floats = zeros_on_device<float>(100);
  CHECK(try_launch(with_many_registers, 1, 256, 0, floats) == cudaSuccess);
  CHECK(try_launch(with_many_registers, 1, 1024, 0, floats) == cudaErrorLaunchOutOfResources);

  int* x = zeros_on_device<int>(1);
  int most;
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  std::printf("%d\n", most);
  const auto opt_in = cudaFuncAttributeMaxDynamicSharedMemorySize;
  CHECK(try_launch(with_shared, 1, 1, 47 << 10, x) == cudaSuccess);
  CHECK(try_launch(with_shared, 1, 1, (47 << 10) + 1, x) == cudaErrorInvalidValue);
  CHECK(cudaFuncSetAttribute(with_shared, opt_in, most - 1023) == cudaErrorInvalidValue);
  cudaGetLastError();
  CHECK(cudaFuncSetAttribute(with_shared, opt_in, most - 1024) == cudaSuccess);
  CHECK(try_launch(with_shared, 1, 1, most - 1024, x) == cudaSuccess);
  CHECK(cudaMalloc(&x, size_t{1} << 40) == cudaErrorMemoryAllocation);
}

CASE(occupancy_is_that_of_nvidias_calculator) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  const cudaOccDeviceProp chip(properties);
  const cudaOccDeviceState state;
  for (const void* kernel : {(void*)bounded, (void*)with_shared, (void*)with_many_registers}) {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, kernel);
    const cudaOccFuncAttributes function(attributes);
    for (int threads = 1; threads <= attributes.maxThreadsPerBlock; threads += 31) {
      for (const size_t shared : {0, 3000, 20000, 40000}) {
        cudaOccResult expected;
        int blocks;
        CHECK(!cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &chip, &function, &state, threads,
                                                       shared));
        CHECK(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared));
        CHECK(blocks == expected.activeBlocksPerMultiprocessor);
      }
    }
  }
}

// HIP programs that are right, and must run with no finding.
#include <hip/hip_runtime.h>
// It needs the one above.
#include <hip/hip_cooperative_groups.h>

#include <climits>
#include <cstring>

#include "../cases.cuh"

struct Entry {
  char name[3];
  double weight;
  const int* place;
};

__constant__ int weights[3] = {1, 2, 3};
__device__ int table[4] = {10, 20, 30, 40};
__device__ Entry entry = {"a\\", 0.5, table + 1};
__managed__ int calls = 5;

__device__ int launches_so_far() {
  static int count = 3;
  return count++;
}

CASE(variables) {
  const int more[] = {7, 8};
  CHECK(hipMemcpyToSymbol(weights, more, sizeof more, sizeof(int)) == hipSuccess);
  CHECK(hipMemcpyToSymbol(weights, more, sizeof more, 2 * sizeof(int)) == hipErrorInvalidValue);
  hipGetLastError();
  calls += 1;
  launch(1, 3, [] __device__(int i) { atomicAdd(&calls, weights[i]); });
  launch(1, 1, [] __device__(int) { table[0] = launches_so_far(); });
  launch(1, 1, [] __device__(int) {
    table[3] = launches_so_far() + *entry.place * entry.weight + entry.name[1];
  });
  finish();
  int copy[4];
  hipMemcpyFromSymbol(copy, table, sizeof copy);
  CHECK(calls == 6 + 1 + 7 + 8 && copy[0] == 3 && copy[3] == 4 + 10 + '\\');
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
  Shape** shapes = managed<Shape*>(2);
  launch(1, 2, [=] __device__(int i) { shapes[i] = i ? new Square : new Shape; });
  launch(1, 2, [=] __device__(int i) {
    x[i] = functions[i](10) + shapes[i]->corners();
    delete shapes[i];
  });
  finish();
  CHECK(x[0] == 55 && x[1] == -6);
}

__device__ __noinline__ int sum_of(const int* numbers, int count) {
  int sum = 0;
  for (int i = 0; numbers && i < count; ++i) sum += numbers[i];
  return sum;
}

CASE(pointers_to_every_kind_of_memory) {
  int* x = managed<int>(8);
  const auto body = [=] __device__(int i) {
    extern __shared__ int tile[];
    int own[4] = {1, 2, 3, 4};
    own[x[7]] = 5;
    tile[i] = 100;
    __syncthreads();
    const int* places[] = {own, tile, weights, nullptr};
    x[i] = sum_of(places[i], 3);
  };
  launch(1, 4, body, 4 * sizeof(int));
  finish();
  CHECK(x[0] == 10 && x[1] == 300 && x[2] == 6 && x[3] == 0);
}

CASE(streams_events_and_pinned_memory) {
  hipStream_t stream;
  hipEvent_t start, end;
  int *pinned, *on_device;
  std::vector<int> registered(32, 2);
  int* plain = registered.data();
  CHECK(!hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) && !hipEventCreate(&start) &&
        !hipEventCreate(&end) && !hipHostMalloc(&pinned, 128) &&
        !hipMallocAsync(&on_device, 128, stream) && !hipHostRegister(plain, 128, 0));
  for (int i = 0; i < 32; ++i) pinned[i] = i;
  hipEventRecord(start, stream);
  hipMemcpyHtoDAsync(on_device, pinned, 128, stream);
  run_body<<<1, 32, 0, stream>>>([=] __device__(int i) { pinned[i] = on_device[i] * plain[i]; });
  hipEventRecord(end, stream);
  float milliseconds = -1;
  CHECK(!hipEventSynchronize(end) && !hipEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds >= 0 && pinned[31] == 62);
  CHECK(!hipFreeAsync(on_device, stream) && !hipHostFree(pinned) && !hipHostUnregister(plain));
  finish();
}

CASE(what_the_chip_allows_and_the_host_does_not) {
  int* x = managed<int>(12);
  x[0] = INT_MIN, x[1] = -1;
  launch(1, 1, [=] __device__(int) {
    x[2] = x[0] / x[1] + x[1] % x[2];
    x[3] = x[1] * -1e20f;
    *reinterpret_cast<int4*>(x + 5) = {1, 2, 3, 4};
  });
  finish();
  CHECK(x[3] == INT_MAX && x[5] == 1 && x[8] == 4);
}

CASE(idioms_that_are_no_race) {
  int* x = managed<int>(256);
  launch(1, 256, [=] __device__(int i) {
    __shared__ int arrivals, parts[192], alone;
    __shared__ volatile int steps[64];
    if (i == 0) arrivals = 0;
    if (i < 64) steps[i] = i;
    if (i >= 192) return;  // a barrier does not wait for those that have exited
    __syncthreads();
    if (i == 7) alone = 1;
    const int own = i == 7 + x[255] ? alone : 0;  // which LLVM would like all threads to load
    parts[i] = i + own;
    __threadfence_block();
    if (atomicAdd(&arrivals, 1) == 191) {
      __threadfence_block();
      x[200] = sum_of(parts, 192);
    }
    for (int distance = 32; i < 32 && distance; distance /= 2) steps[i] += steps[i + distance];
    const int odd = __syncthreads_count(i % 2);
    x[i] = steps[0] + odd;
  });
  finish();
  CHECK(x[200] == 191 * 96 + 1 && x[0] == 63 * 32 + 96);
}

CASE(a_fence_brings_the_lanes_of_a_wave_together) {
  int* x = managed<int>(128);
  launch(1, 128, [=] __device__(int i) {
    __shared__ int tile[128];
    tile[i] = i;
    cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block()).sync();
    x[i] = tile[i ^ 15];
  });
  finish();
  CHECK(x[0] == 15 && x[127] == 112);
}

CASE(atomics) {
  struct Totals {
    int least;
    unsigned wrapped, bits;
    unsigned long long wide;
    float greatest;
    double sum;
  }* x = managed<Totals>(1);
  launch(5, 100, [=] __device__(int i) {
    atomicMin(&x->least, 7 - i);
    atomicInc(&x->wrapped, 8);
    atomicXor(&x->bits, i * i);
    atomicAdd(&x->wide, 1ull << 40);
    atomicMax(&x->greatest, i / 4.0f);
    unsafeAtomicAdd(&x->sum, i);
  });
  finish();
  unsigned bits = 0;
  for (int i = 0; i < 500; ++i) bits ^= i * i;
  CHECK(x->least == -492 && x->wrapped == 500 % 9 && x->bits == bits && x->wide == 500ull << 40);
  CHECK(x->greatest == 124.75 && x->sum == 499 * 250);
}

__global__ void reverse_through_the_grid(int* x) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  for (int round = 0; round < 3; ++round) {
    const int other = x[grid.size() - 1 - grid.thread_rank()];
    grid.sync();
    x[grid.thread_rank()] = other + 1;
    grid.sync();
  }
}

CASE(a_barrier_of_the_grid) {
  int* x = managed<int>(700);
  for (int i = 0; i < 700; ++i) x[i] = i;
  void* arguments[] = {&x};
  const auto try_with = [&](int blocks) {
    return hipLaunchCooperativeKernel(reverse_through_the_grid, blocks, 100, arguments, 0, 0);
  };
  CHECK(try_with(100000) == hipErrorCooperativeLaunchTooLarge && try_with(7) == hipSuccess);
  CHECK(x[0] == 702 && x[699] == 3);
}

CASE(printing) {
  launch(200, 1, [] __device__(int i) {
    if (i % 99 == 0) printf("%s %3d %.1f %llx%%\n", "block", i, i / 2.0, 1ull << 40);
  });
  finish();
}

__global__ void __launch_bounds__(128) bounded() {}
__global__ void unbounded() {}

__global__ void with_shared(int* x) {
  __shared__ int fixed[256];
  fixed[threadIdx.x] = *x;
  __syncthreads();
  *x = fixed[*x];
}

template <class... Arguments>
hipError_t try_launch(void (*kernel)(Arguments...), dim3 grid, dim3 block, size_t shared,
                      Arguments... arguments) {
  kernel<<<grid, block, shared>>>(arguments...);
  return hipGetLastError();
}

CASE(refused_launches) {
  const auto bad_size = HIP_VERSION_MAJOR < 7 ? hipErrorInvalidValue : hipErrorInvalidConfiguration;
  CHECK(try_launch(bounded, 1, 128, 0) == hipSuccess);
  CHECK(try_launch(bounded, 1, 129, 0) == hipErrorLaunchFailure);
  CHECK(try_launch(unbounded, 1, {1, 1, 1024}, 0) == hipSuccess);
  CHECK(try_launch(unbounded, 1, 1025, 0) == bad_size);
  CHECK(try_launch(unbounded, 0, 1, 0) == bad_size);
  CHECK(try_launch(unbounded, 1 << 22, 1024, 0) == hipErrorInvalidConfiguration);

  hipDeviceProp_t chip;
  hipGetDeviceProperties(&chip, 0);
  const size_t most = chip.sharedMemPerBlock;
  std::printf("%s %d %zu\n", chip.gcnArchName, chip.warpSize, most);
  int* x = zeros_on_device<int>(1);
  CHECK(try_launch(with_shared, 1, 1, most - 1024, x) == hipSuccess);
  CHECK(try_launch(with_shared, 1, 1, most - 1023, x) == hipErrorIllegalState);
  CHECK(try_launch(with_shared, 1, 1, most + 1, x) == hipErrorInvalidValue);
  int blocks;
  hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, with_shared, 64, most / 4);
  CHECK(blocks == 3);
  CHECK(hipMalloc(&x, size_t{1} << 40) == hipErrorOutOfMemory);
  CHECK(!std::strcmp(hipGetErrorName(hipGetLastError()), "hipErrorOutOfMemory"));
}

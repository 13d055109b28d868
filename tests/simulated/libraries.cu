// CUB, Thrust, cooperative groups and wmma, against the C++ library's algorithms on the host.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <mma.h>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

#include <algorithm>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/barrier>
#include <numeric>
#include <random>

#include "cases.cuh"

namespace cg = cooperative_groups;

template <class T>
T* random_numbers(size_t count, int limit) {
  static std::mt19937 random(0);
  T* numbers = managed<T>(count);
  std::generate_n(numbers, count, [&] { return T(int(random() % (2 * limit)) - limit); });
  return numbers;
}

// Calls one of CUB's device algorithms, first to ask for the size of its workspace.
template <class Algorithm>
void with_workspace(Algorithm algorithm) {
  size_t size = 0;
  CHECK(algorithm(nullptr, size) == cudaSuccess);
  CHECK(algorithm(zeros_on_device<char>(size), size) == cudaSuccess);
  finish();
}

CASE(cub_device_algorithms) {
  constexpr int count = 50001;
  int *x = random_numbers<int>(count, 1 << 14), *y = managed<int>(count);
  std::vector<int> expected(count);
  with_workspace([=](void* space, size_t& size) {
    return cub::DeviceScan::InclusiveSum(space, size, x, y, count);
  });
  std::partial_sum(x, x + count, expected.begin());
  CHECK(std::equal(y, y + count, expected.begin()));
  with_workspace([=](void* space, size_t& size) {
    return cub::DeviceRadixSort::SortKeys(space, size, x, y, count);
  });
  std::sort(x, x + count);
  CHECK(std::equal(y, y + count, x));
}

CASE(cub_block_algorithms) {
  float* x = random_numbers<float>(512, 1000);
  std::vector<float> expected(x, x + 512);
  launch(1, 128, [=] __device__(int i) {
    using Sort = cub::BlockRadixSort<float, 128, 4>;
    __shared__ Sort::TempStorage space;
    Sort(space).Sort(*reinterpret_cast<float (*)[4]>(x + 4 * i));
  });
  finish();
  std::sort(expected.begin(), expected.end());
  CHECK(std::equal(x, x + 512, expected.begin()));
}

CASE(thrust_transform) {
  constexpr int count = 100003;
  int *x = random_numbers<int>(count, 99), *y = managed<int>(count);
  thrust::transform(thrust::device, x + 1, x + count, x, y, thrust::minus<int>());
  for (int i = 0; i < count - 1; ++i) CHECK(y[i] == x[i + 1] - x[i]);
}

CASE(groups_within_a_block) {
  int *x = random_numbers<int>(128, 99), *y = managed<int>(3 * 128);
  launch(1, 128, [=] __device__(int i) {
    __shared__ alignas(16) int tile[128];
    const cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x, sizeof tile);
    cg::wait(block);
    y[i] = cg::reduce(cg::tiled_partition<64>(block), tile[i], cg::plus<int>());
    y[128 + i] = cg::inclusive_scan(cg::tiled_partition<8>(block), tile[i]);
    if (i % 4 == 1) y[256 + i] = cg::coalesced_threads().shfl(tile[i], 2);
  });
  finish();
  for (int i = 0; i < 128; ++i) {
    CHECK(y[i] == std::accumulate(x + i / 64 * 64, x + i / 64 * 64 + 64, 0));
    CHECK(y[128 + i] == std::accumulate(x + i / 8 * 8, x + i + 1, 0));
    CHECK(i % 4 != 1 || y[256 + i] == x[i / 32 * 32 + 9]);
  }
}

CASE(a_barrier_in_memory) {
  int *x = random_numbers<int>(3 * 64, 99), *y = managed<int>(64);
  launch(1, 64, [=] __device__(int i) {
    __shared__ alignas(16) int tile[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (i == 0) init(&barrier, 64);
    __syncthreads();
    for (int round = 0; round < 3; ++round) {
      const cuda::aligned_size_t<16> size(sizeof tile);
      cuda::memcpy_async(cg::this_thread_block(), tile, x + 64 * round, size, barrier);
      barrier.arrive_and_wait();
      y[i] += tile[63 - i];
      barrier.arrive_and_wait();
    }
  });
  finish();
  for (int i = 0; i < 64; ++i) CHECK(y[i] == x[63 - i] + x[127 - i] + x[191 - i]);
}

__global__ void rotate_three_times(int* x) {
  const cg::grid_group grid = cg::this_grid();
  for (int round = 0; round < 3; ++round) {
    const int next = x[(grid.thread_rank() + 100) % grid.size()];
    grid.sync();
    x[grid.thread_rank()] = next;
    grid.sync();
  }
}

CASE(a_cooperative_grid) {
  constexpr int count = 20 * 64;
  int* x = random_numbers<int>(count, 999);
  std::vector<int> expected(x, x + count);
  void* arguments[] = {&x};
  CHECK(cudaLaunchCooperativeKernel((void*)rotate_three_times, 20, 64, arguments) == cudaSuccess);
  finish();
  std::rotate(expected.begin(), expected.begin() + 300, expected.end());
  CHECK(std::equal(x, x + count, expected.begin()));
  CHECK(cudaLaunchCooperativeKernel((void*)rotate_three_times, 9999, 64, arguments) ==
        cudaErrorCooperativeLaunchTooLarge);
}

namespace wmma = nvcuda::wmma;

template <int m, int n, int k, class Stored, class Factor, class Sum>
__global__ void multiply_tiles(const Stored* a, const Stored* b, Sum* c) {
  wmma::fragment<wmma::matrix_a, m, n, k, Factor, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, m, n, k, Factor, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, m, n, k, Sum> sums;
  wmma::load_matrix_sync(left, a, 32);
  wmma::load_matrix_sync(right, b, 32);
  wmma::load_matrix_sync(sums, c, 32, wmma::mem_row_major);
  wmma::mma_sync(sums, left, right, sums);
  wmma::store_matrix_sync(c + 1024, sums, 32, wmma::mem_col_major);
}

template <int m, int n, int k, class Stored, class Sum, class Factor = Stored>
void check_wmma() {
  Stored *a = random_numbers<Stored>(1024, 5), *b = random_numbers<Stored>(1024, 5);
  Sum* c = random_numbers<Sum>(2048, 5);
  multiply_tiles<m, n, k, Stored, Factor><<<1, 32>>>(a, b, c);
  finish();
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      float expected = c[32 * row + column];
      for (int i = 0; i < k; ++i) expected += float(a[32 * row + i]) * float(b[32 * column + i]);
      CHECK(float(c[1024 + 32 * column + row]) == expected);
    }
  }
}

CASE(wmma_of_each_type) {
  check_wmma<16, 16, 16, half, float>();
  check_wmma<8, 32, 16, half, half>();
  check_wmma<32, 8, 16, nv_bfloat16, float>();
  check_wmma<16, 16, 8, float, float, wmma::precision::tf32>();
  check_wmma<16, 16, 16, signed char, int>();
  check_wmma<8, 8, 4, double, double>();
}

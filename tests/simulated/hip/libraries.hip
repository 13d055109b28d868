// rocPRIM and hipCUB, against the C++ library's algorithms on the host.
#include <algorithm>
#include <hipcub/hipcub.hpp>
#include <numeric>
#include <random>
#include <rocprim/rocprim.hpp>

#include "../cases.cuh"

template <class T>
T* random_numbers(size_t count) {
  static std::mt19937 random(0);
  T* numbers = managed<T>(count);
  std::generate_n(numbers, count, [&] { return T(int(random() % 2000) - 1000); });
  return numbers;
}

// Every third group of lanes stays out.
template <class T, int group>
void check_warp_algorithms() {
  T *x = random_numbers<T>(256), *y = managed<T>(3 * 256);
  launch(1, 256, [=] __device__(int i) {
    if (i / group % 3 == 1) return;
    using Scan = rocprim::warp_scan<T, group>;
    using Reduce = rocprim::warp_reduce<T, group, true>;
    typename Scan::storage_type for_scan;
    typename Reduce::storage_type for_sum;
    Scan().inclusive_scan(x[i], y[i], for_scan);
    Reduce().reduce(x[i], y[256 + i], for_sum);
    rocprim::warp_sort<T, group>().sort(y[512 + i] = x[i]);
  });
  finish();
  for (int start = 0; start < 256; start += group) {
    if (start / group % 3 == 1) continue;
    std::vector<T> own(x + start, x + start + group), sums(group);
    std::partial_sum(own.begin(), own.end(), sums.begin());
    std::sort(own.begin(), own.end());
    CHECK(std::equal(sums.begin(), sums.end(), y + start) && y[256 + start] == sums.back());
    CHECK(std::equal(own.begin(), own.end(), y + 512 + start));
  }
}

CASE(warp_algorithms) {
  check_warp_algorithms<int, 8>();
  check_warp_algorithms<double, 32>();
  check_warp_algorithms<float, WAVE>();
}

CASE(block_sort) {
  float* x = random_numbers<float>(512);
  std::vector<float> expected(x, x + 512);
  launch(1, 128, [=] __device__(int i) {
    using Sort = hipcub::BlockRadixSort<float, 128, 4>;
    __shared__ Sort::TempStorage storage;
    float own[4];
    for (int item = 0; item < 4; ++item) own[item] = x[4 * i + item];
    Sort(storage).Sort(own);
    for (int item = 0; item < 4; ++item) x[4 * i + item] = own[item];
  });
  finish();
  std::sort(expected.begin(), expected.end());
  CHECK(std::equal(x, x + 512, expected.begin()));
}

CASE(device_scan) {
  constexpr int count = 50001;
  double *x = random_numbers<double>(count), *y = managed<double>(count);
  size_t size = 0;
  CHECK(rocprim::inclusive_scan(nullptr, size, x, y, count) == hipSuccess);
  CHECK(rocprim::inclusive_scan(zeros_on_device<char>(size), size, x, y, count) == hipSuccess);
  finish();
  std::partial_sum(x, x + count, x);
  CHECK(std::equal(x, x + count, y));
}

// Lets one program hold many cases. Its argument names the one to run.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
// So that HIP can share these helpers, and faults.cu.
#define cudaDeviceSynchronize hipDeviceSynchronize
#define cudaFree hipFree
#define cudaGetLastError hipGetLastError
#define cudaGraph_t hipGraph_t
#define cudaGraphCreate hipGraphCreate
#define cudaMalloc hipMalloc
#define cudaMallocManaged hipMallocManaged
#define cudaMemcpy hipMemcpy
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemset hipMemset
#define cudaSuccess hipSuccess
#else
#include <cuda_runtime.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

inline std::map<std::string, void (*)()> all_cases;

#define CASE(name)                                        \
  void case_##name();                                     \
  const bool has_##name = all_cases[#name] = case_##name; \
  void case_##name()

#define CHECK(condition)                                          \
  do {                                                            \
    if (!(condition)) {                                           \
      std::printf("%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      std::exit(1);                                               \
    }                                                             \
  } while (false)

template <class T>
T* managed(size_t count) {
  T* pointer;
  CHECK(cudaMallocManaged(&pointer, count * sizeof(T)) == cudaSuccess);
  return pointer;
}

template <class T>
T* zeros_on_device(size_t count) {
  T* pointer;
  CHECK(cudaMalloc(&pointer, count * sizeof(T)) == cudaSuccess);
  CHECK(cudaMemset(pointer, 0, count * sizeof(T)) == cudaSuccess);
  return pointer;
}

inline void finish() {
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

template <class Body>
__global__ void run_body(Body body) {
  body(blockIdx.x * blockDim.x + threadIdx.x);
}

// Calls a device lambda with the number of each thread.
template <class Body>
void launch(unsigned blocks, unsigned threads, Body body, size_t shared = 0) {
  run_body<<<blocks, threads, shared>>>(body);
}

int main(int, char** arguments) { all_cases.at(arguments[1])(); }

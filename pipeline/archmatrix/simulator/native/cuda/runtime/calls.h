// Our libcudart, which like NVIDIA's is a layer over the driver. It is compiled against the headers
// of the release that it stands for.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "api/extensions.h"

// Keeps an error for cudaGetLastError, and returns it. Both APIs give an error the same number.
cudaError_t noted(cudaError_t error);
inline cudaError_t noted(CUresult error) { return noted(static_cast<cudaError_t>(error)); }

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// Finds the device variable that a variable of the host stands for.
cudaError_t find_symbol(const void* symbol, CUdeviceptr* address, size_t* size);

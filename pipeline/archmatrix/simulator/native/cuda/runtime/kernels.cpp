// The calls by which nvcc's host code registers its device code and launches it.
#include "api/registry.h"
#include "cuda/driver/chip.h"
#include "cuda/runtime/calls.h"

using sim::Configurations, sim::Registry, sim::Source;

namespace {

CUmodule& module_of(Source& source) { return reinterpret_cast<CUmodule&>(source.module); }

CUresult load(Source& source) {
  if (source.module) return CUDA_SUCCESS;
  CUmodule& module = module_of(source);
  CUresult error = cuModuleLoadData(&module, source.wrapper);
  for (const auto& [pointer, name] : source.managed) {
    if (error) break;
    error = cuModuleGetGlobal(reinterpret_cast<CUdeviceptr*>(pointer), nullptr, module, name);
  }
  return error;
}

// Loads a symbol's module, and calls `use` with that and its name.
template <class Use>
cudaError_t with_symbol(const void* on_host, cudaError_t if_unknown, Use use) {
  const std::lock_guard lock(Registry::only().mutex);
  const auto found = Registry::only().symbols.find(on_host);
  if (found == Registry::only().symbols.end()) return noted(if_unknown);
  const auto [source, name] = found->second;
  CUresult error = load(*source);
  if (!error) error = use(module_of(*source), name);
  // The host's pass over a source saw it, and the pass for this chip did not.
  return error == CUDA_ERROR_NOT_FOUND ? noted(if_unknown) : noted(error);
}

cudaError_t find_function(const void* on_host, CUfunction* function) {
  return with_symbol(on_host, cudaErrorInvalidDeviceFunction,
                     [&](CUmodule module, const char* name) {
                       return cuModuleGetFunction(function, module, name);
                     });
}

template <class Use>
cudaError_t with_function(const void* on_host, Use use) {
  CUfunction function;
  const cudaError_t error = find_function(on_host, &function);
  return error ? error : noted(use(function));
}

}  // namespace

cudaError_t find_symbol(const void* symbol, CUdeviceptr* address, size_t* size) {
  return with_symbol(symbol, cudaErrorInvalidSymbol, [&](CUmodule module, const char* name) {
    return cuModuleGetGlobal(address, size, module, name);
  });
}

extern "C" {

Source* __cudaRegisterFatBinary(const void* wrapper) { return new Source{wrapper}; }
void __cudaUnregisterFatBinary(Source* source) { Registry::only().remove(source); }

void __cudaRegisterFunction(Source* source, const void* function, const char*, const char* name) {
  Registry::only().add(source, function, name);
}

void __cudaRegisterVar(Source* source, const void* variable, const char*, const char* name) {
  Registry::only().add(source, variable, name);
}

void __cudaRegisterManagedVar(Source* source, void** pointer, const char*, const char* name) {
  source->managed.push_back({pointer, name});
}

// The host calls this before it first touches a managed variable.
char __cudaInitModule(Source* source) {
  const std::lock_guard lock(Registry::only().mutex);
  return load(*source) == CUDA_SUCCESS;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  if (Configurations::of_this_thread().push(grid, block, shared, stream)) return 0;
  return noted(cudaErrorInvalidConfiguration);
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  if (Configurations::of_this_thread().pop(grid, block, shared, stream)) return cudaSuccess;
  return noted(cudaErrorMissingConfiguration);
}

// A kernel's handle is its function on the host.
cudaError_t __cudaGetKernel(const void** handle, const void* function) {
  *handle = function;
  return cudaSuccess;
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* on_host) {
  return find_function(on_host, function);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* kernel,
                                void** values) {
  const sim::Dim grid{given->gridDim.x, given->gridDim.y, given->gridDim.z};
  const sim::Dim block{given->blockDim.x, given->blockDim.y, given->blockDim.z};
  if (!sim::is_valid_shape(grid, block)) return noted(cudaErrorInvalidConfiguration);
  if (given->dynamicSmemBytes >> 32) return noted(cudaErrorInvalidValue);
  // Both APIs lay out a launch's attributes alike.
  const CUlaunchConfig config{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(given->dynamicSmemBytes),
                              given->stream,
                              reinterpret_cast<CUlaunchAttribute*>(given->attrs),
                              given->numAttrs};
  return with_function(kernel, [&](CUfunction function) {
    return cuLaunchKernelEx(&config, function, values, nullptr);
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** values,
                             size_t shared, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared, stream, nullptr, 0};
  return cudaLaunchKernelExC(&config, kernel, values);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** values,
                                        size_t shared, cudaStream_t stream) {
  cudaLaunchAttribute together{};
  together.id = cudaLaunchAttributeCooperative;
  together.val.cooperative = true;
  const cudaLaunchConfig_t config{grid, block, shared, stream, &together, 1};
  return cudaLaunchKernelExC(&config, kernel, values);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* kernel) {
  return with_function(kernel, [&](CUfunction function) {
    const auto ask = [&](CUfunction_attribute attribute) {
      int value;
      cuFuncGetAttribute(&value, attribute, function);
      return value;
    };
    *result = {};
    result->sharedSizeBytes = ask(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    result->localSizeBytes = ask(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    result->maxThreadsPerBlock = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    result->numRegs = ask(CU_FUNC_ATTRIBUTE_NUM_REGS);
    result->ptxVersion = ask(CU_FUNC_ATTRIBUTE_PTX_VERSION);
    result->binaryVersion = ask(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
    result->maxDynamicSharedSizeBytes = ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    result->preferredShmemCarveout = ask(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    return CUDA_SUCCESS;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return with_function(kernel, [&](CUfunction function) {
    return cuFuncSetAttribute(function, static_cast<CUfunction_attribute>(attribute), value);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, size_t shared) {
  return with_function(kernel, [&](CUfunction function) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
  });
}
}

// The one device, and its one context.
#include <cuda.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

#include "api/allocations.h"
#include "api/calls.h"
#include "core/settings.h"
#include "cuda/driver/chip.h"

using namespace sim;

struct CUctx_st {
  std::atomic<bool> is_active{false};
  unsigned flags = 0;
  size_t limits[CU_LIMIT_MAX] = {1024, 1 << 20, 8 << 20};
};

namespace {

CUctx_st context;

// A plain array, as a thread's destructors may call CUDA.
thread_local CUcontext context_stack[64];
thread_local size_t context_depth;

Chip read_chip() {
  Chip read{};
  const u32 capability = std::stoul(setting("chip").substr(std::strlen("sm_")));
  read.major = capability / 10;
  read.minor = capability % 10;
  read.processors = number_setting("processors");
  read.processor_threads = number_setting("processor_threads");
  read.processor_blocks = number_setting("processor_blocks");
  read.shared_bytes = number_setting("shared_bytes");
  read.reserved_shared = read.major >= 8 ? 1024 : 0;
  return read;
}

#define ATTRIBUTE(name, value) {CU_DEVICE_ATTRIBUTE_##name, static_cast<int>(value)}

// Those that are not listed are 0, which for a feature means that it is absent. A feature that the
// chip has and we lack is listed, so that a test which uses it is "not simulated" and not skipped.
std::map<int, int> list_attributes(const Chip& chip) {
  return {
      ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, chip.major),
      ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, chip.minor),
      ATTRIBUTE(MULTIPROCESSOR_COUNT, chip.processors),
      ATTRIBUTE(WARP_SIZE, kWarpSize),
      ATTRIBUTE(MAX_THREADS_PER_BLOCK, kBlockThreads),
      ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, chip.processor_threads),
      ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, chip.processor_blocks),
      ATTRIBUTE(MAX_BLOCK_DIM_X, kLargestBlock.x),
      ATTRIBUTE(MAX_BLOCK_DIM_Y, kLargestBlock.y),
      ATTRIBUTE(MAX_BLOCK_DIM_Z, kLargestBlock.z),
      ATTRIBUTE(MAX_GRID_DIM_X, kLargestGrid.x),
      ATTRIBUTE(MAX_GRID_DIM_Y, kLargestGrid.y),
      ATTRIBUTE(MAX_GRID_DIM_Z, kLargestGrid.z),
      ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, kBlockRegisters),
      ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, kBlockRegisters),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, kSharedWithoutOptIn),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, chip.shared_bytes),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, chip.processor_shared()),
      ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, chip.reserved_shared),
      ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 1 << 16),
      ATTRIBUTE(MAX_PITCH, 0x7fffffff),
      ATTRIBUTE(TEXTURE_ALIGNMENT, 512),
      ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT, 32),
      ATTRIBUTE(SURFACE_ALIGNMENT, 512),
      ATTRIBUTE(MAXIMUM_TEXTURE1D_WIDTH, 1 << 17),
      ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 1 << 28),
      ATTRIBUTE(MAXIMUM_TEXTURE2D_WIDTH, 1 << 17),
      ATTRIBUTE(MAXIMUM_TEXTURE2D_HEIGHT, 1 << 16),
      ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH, 1 << 14),
      ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT, 1 << 14),
      ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH, 1 << 14),
      // These say how fast it is, which nothing here does. Benchmarks clear the whole L2 cache.
      ATTRIBUTE(CLOCK_RATE, 1000000),
      ATTRIBUTE(MEMORY_CLOCK_RATE, 1000000),
      ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH, 256),
      ATTRIBUTE(L2_CACHE_SIZE, 1 << 20),
      ATTRIBUTE(MAX_PERSISTING_L2_CACHE_SIZE, chip.major >= 8 ? 1 << 19 : 0),
      ATTRIBUTE(MAX_ACCESS_POLICY_WINDOW_SIZE, chip.major >= 8 ? 1 << 27 : 0),
      ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2),
      ATTRIBUTE(ASYNC_ENGINE_COUNT, 2),
      ATTRIBUTE(GPU_OVERLAP, true),
      ATTRIBUTE(CONCURRENT_KERNELS, true),
      ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED, true),
      ATTRIBUTE(GLOBAL_L1_CACHE_SUPPORTED, true),
      ATTRIBUTE(LOCAL_L1_CACHE_SUPPORTED, true),
      ATTRIBUTE(COMPUTE_PREEMPTION_SUPPORTED, true),
      ATTRIBUTE(UNIFIED_ADDRESSING, true),
      ATTRIBUTE(CAN_MAP_HOST_MEMORY, true),
      ATTRIBUTE(HOST_REGISTER_SUPPORTED, true),
      ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, true),
      ATTRIBUTE(MANAGED_MEMORY, true),
      ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, true),
      ATTRIBUTE(MEMORY_POOLS_SUPPORTED, true),
      ATTRIBUTE(MEMPOOL_SUPPORTED_HANDLE_TYPES, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
      ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, true),
      ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true),
      ATTRIBUTE(COOPERATIVE_LAUNCH, true),
      ATTRIBUTE(CLUSTER_LAUNCH, chip.major >= 9),
      ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED, chip.major >= 9),
  };
}

template <class Result, class Value>
CUresult answer_for(CUdevice device, Result* result, Value value) {
  if (device != 0) return CUDA_ERROR_INVALID_DEVICE;
  return answer(result, value);
}

CUresult create_context(CUcontext* created, CUdevice device) {
  const CUresult result = cuDevicePrimaryCtxRetain(created, device);
  return result ? result : cuCtxPushCurrent(*created);
}

}  // namespace

const Chip& sim::chip() {
  static const Chip only = read_chip();
  return only;
}

extern "C" {

CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int number) { return answer_for(number, device, 0); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, size, "NVIDIA sm_%u%u (simulated)", chip().major, chip().minor);
  return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  std::snprintf(id, size, "0000:00:00.0");
  return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return answer_for(device, uuid, CUuuid{"simulated GPU 0"});
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return answer_for(device, bytes, device_bytes());
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  static const auto* attributes = new std::map<int, int>(list_attributes(chip()));
  const auto found = attributes->find(attribute);
  return answer_for(device, value, found == attributes->end() ? 0 : found->second);
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  *major = chip().major;
  return answer_for(device, minor, chip().minor);
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return answer_for(device | peer, can, 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice device) {
  context.is_active = true;
  return answer_for(device, primary, &context);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  *flags = context.flags;
  return answer_for(device, is_active, context.is_active.load());
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return answer_for(device, &context.flags, flags);
}

CUresult cuDevicePrimaryCtxReset(CUdevice) {
  clear_error();
  return serve(release_all);
}

CUresult cuCtxCreate_v2(CUcontext* created, unsigned, CUdevice device) {
  return create_context(created, device);
}

CUresult cuCtxCreate_v3(CUcontext* created, CUexecAffinityParam*, int, unsigned, CUdevice device) {
  return create_context(created, device);
}

CUresult cuCtxCreate_v4(CUcontext* created, struct CUctxCreateParams_st*, unsigned,
                        CUdevice device) {
  return create_context(created, device);
}

CUresult cuCtxDestroy(CUcontext) {
  if (context_depth) --context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext pushed) {
  if (!pushed || context_depth == std::size(context_stack)) return CUDA_ERROR_INVALID_VALUE;
  context_stack[context_depth++] = pushed;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  if (!context_depth) return CUDA_ERROR_INVALID_CONTEXT;
  --context_depth;
  if (popped) *popped = context_stack[context_depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current) {
  if (context_depth) --context_depth;
  return current ? cuCtxPushCurrent(current) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* current) {
  return answer(current, context_depth ? context_stack[context_depth - 1] : nullptr);
}

CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuCtxGetApiVersion(CUcontext, unsigned* version) { return answer(version, 3020); }

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  if (limit >= CU_LIMIT_MAX) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  return answer(value, context.limits[limit]);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  if (limit >= CU_LIMIT_MAX) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  return answer(&context.limits[limit], value);
}
}

// Errors, the device and its properties, streams and events.
#include <cstring>

#include "cuda/runtime/calls.h"

namespace {

thread_local cudaError_t last_error;
thread_local unsigned test_of_last_error;  // one test's error must not fail the next

struct ErrorText {
  int number;
  const char *name, *description;
};

constexpr ErrorText kErrors[] = {
#include "runtime_errors.inc"
};

ErrorText text_of(cudaError_t error) {
  for (const ErrorText& each : kErrors) {
    if (each.number == error) return each;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

void fill_properties(cudaDeviceProp& p) {
#define FILL(field, attribute)                                      \
  cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_##attribute, 0); \
  p.field = value
  int value;
  FILL(major, COMPUTE_CAPABILITY_MAJOR);
  FILL(minor, COMPUTE_CAPABILITY_MINOR);
  FILL(multiProcessorCount, MULTIPROCESSOR_COUNT);
  FILL(warpSize, WARP_SIZE);
  FILL(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  FILL(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
  FILL(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
  FILL(maxThreadsDim[0], MAX_BLOCK_DIM_X);
  FILL(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
  FILL(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
  FILL(maxGridSize[0], MAX_GRID_DIM_X);
  FILL(maxGridSize[1], MAX_GRID_DIM_Y);
  FILL(maxGridSize[2], MAX_GRID_DIM_Z);
  FILL(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
  FILL(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
  FILL(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
  FILL(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  FILL(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  FILL(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
  FILL(totalConstMem, TOTAL_CONSTANT_MEMORY);
  FILL(memPitch, MAX_PITCH);
  FILL(textureAlignment, TEXTURE_ALIGNMENT);
  FILL(texturePitchAlignment, TEXTURE_PITCH_ALIGNMENT);
  FILL(surfaceAlignment, SURFACE_ALIGNMENT);
  FILL(maxTexture1D, MAXIMUM_TEXTURE1D_WIDTH);
  FILL(maxTexture2D[0], MAXIMUM_TEXTURE2D_WIDTH);
  FILL(maxTexture2D[1], MAXIMUM_TEXTURE2D_HEIGHT);
  FILL(maxTexture3D[0], MAXIMUM_TEXTURE3D_WIDTH);
  FILL(maxTexture3D[1], MAXIMUM_TEXTURE3D_HEIGHT);
  FILL(maxTexture3D[2], MAXIMUM_TEXTURE3D_DEPTH);
  FILL(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
  FILL(l2CacheSize, L2_CACHE_SIZE);
  FILL(persistingL2CacheMaxSize, MAX_PERSISTING_L2_CACHE_SIZE);
  FILL(accessPolicyMaxWindowSize, MAX_ACCESS_POLICY_WINDOW_SIZE);
  FILL(asyncEngineCount, ASYNC_ENGINE_COUNT);
  FILL(concurrentKernels, CONCURRENT_KERNELS);
  FILL(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
  FILL(globalL1CacheSupported, GLOBAL_L1_CACHE_SUPPORTED);
  FILL(localL1CacheSupported, LOCAL_L1_CACHE_SUPPORTED);
  FILL(computePreemptionSupported, COMPUTE_PREEMPTION_SUPPORTED);
  FILL(unifiedAddressing, UNIFIED_ADDRESSING);
  FILL(canMapHostMemory, CAN_MAP_HOST_MEMORY);
  FILL(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
  FILL(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
  FILL(managedMemory, MANAGED_MEMORY);
  FILL(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS);
  FILL(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
  FILL(cooperativeLaunch, COOPERATIVE_LAUNCH);
  FILL(clusterLaunch, CLUSTER_LAUNCH);
#if CUDART_VERSION < 13000
  FILL(clockRate, CLOCK_RATE);
  FILL(memoryClockRate, MEMORY_CLOCK_RATE);
  FILL(deviceOverlap, GPU_OVERLAP);
  FILL(maxTexture1DLinear, MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
  FILL(singleToDoublePrecisionPerfRatio, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO);
#endif
#undef FILL
}

}  // namespace

cudaError_t noted(cudaError_t error) {
  // Any call of the runtime gives its thread the primary context.
  CUcontext context;
  cuCtxGetCurrent(&context);
  if (!context && !cuDevicePrimaryCtxRetain(&context, 0)) cuCtxSetCurrent(context);
  if (error) {
    last_error = error;
    test_of_last_error = simTestsEnded();
  }
  return error;
}

extern "C" {

cudaError_t cudaPeekAtLastError() {
  return test_of_last_error == simTestsEnded() ? last_error : cudaSuccess;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaError_t(cuDriverGetVersion(version)); }
cudaError_t cudaGetDeviceCount(int* count) { return cudaError_t(cuDeviceGetCount(count)); }
cudaError_t cudaGetDevice(int* device) { return cudaError_t(cuCtxGetDevice(device)); }
cudaError_t cudaSetDevice(int number) { return noted(cuDeviceGet(&number, number)); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return cudaGetDevice(device); }
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return noted(cuDevicePrimaryCtxSetFlags(0, flags));
}
cudaError_t cudaDeviceSynchronize() { return noted(cuCtxSynchronize()); }

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  int is_active;
  return noted(cuDevicePrimaryCtxGetState(0, flags, &is_active));
}

cudaError_t cudaDeviceReset() {
  last_error = cudaSuccess;
  return noted(cuDevicePrimaryCtxReset(0));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  fill_properties(*properties);
  cuDeviceTotalMem(&properties->totalGlobalMem, 0);
  cuDeviceGetUuid_v2(&properties->uuid, 0);
  return noted(cuDeviceGetName(properties->name, sizeof properties->name, device));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return noted(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device));
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return noted(cuDeviceGetPCIBusId(id, size, device));
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return noted(cuDeviceCanAccessPeer(can, device, peer));
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return noted(cuCtxGetLimit(value, static_cast<CUlimit>(limit)));
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return noted(cuCtxSetLimit(static_cast<CUlimit>(limit), value));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaError_t(cuGetProcAddress(name, function, version, flags, nullptr));
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return noted(cuCtxGetStreamPriorityRange(least, greatest));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return noted(cuStreamCreateWithPriority(stream, flags, priority));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return noted(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return noted(cuStreamCreate(stream, 0)); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return noted(cuStreamDestroy(stream)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return noted(cuStreamSynchronize(stream));
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return noted(cuStreamQuery(stream)); }

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return noted(cuStreamGetFlags(stream, flags));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return noted(cuStreamGetPriority(stream, priority));
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return noted(cuStreamGetId(stream, id));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
  callback(stream, cudaError_t(simPendingError()), data);
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return noted(cuLaunchHostFunc(stream, function, data));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return noted(cuEventCreate(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return noted(cuEventCreate(event, 0)); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return noted(cuEventDestroy(event)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return noted(cuEventSynchronize(event)); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return noted(cuEventQuery(event)); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return noted(cuEventRecord(event, stream));
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return noted(cuEventElapsedTime(milliseconds, start, end));
}
}

// Errors, the device and its properties, streams and events.
#include <cstdio>
#include <map>

#include "api/allocations.h"
#include "api/streams.h"
#include "core/block.h"
#include "gcn/chip.h"
#include "hip/calls.h"

using namespace sim;

struct ihipStream_t : Stream {};
struct ihipEvent_t : Event {};

namespace {

constexpr int kRate = 1000000;  // of every clock, in kHz

thread_local hipError_t last_error;
thread_local unsigned test_of_last_error;  // one test's error must not fail the next

struct ErrorText {
  int number;
  const char* text;
};

constexpr ErrorText kNames[] = {
#include "hip_errors.inc"
};

// Tests may match these. AMD's library, which has them all, can't always be opened to ask.
constexpr ErrorText kDescriptions[] = {
    {hipSuccess, "no error"},
    {hipErrorInvalidValue, "invalid argument"},
    {hipErrorOutOfMemory, "out of memory"},
    {hipErrorInvalidConfiguration, "invalid configuration argument"},
    {hipErrorInvalidSymbol, "invalid device symbol"},
    {hipErrorInvalidDeviceFunction, "invalid device function"},
    {hipErrorInvalidDevice, "invalid device ordinal"},
    {hipErrorInvalidHandle, "invalid resource handle"},
    {hipErrorLaunchFailure, "unspecified launch failure"},
};

// What a program may set and read back, and which changes nothing here.
struct Preferences {
  unsigned flags = 0;
  size_t limits[3] = {1024, 1 << 20, 8 << 20};
} preferences;

hipDeviceProp_t list_properties(const AmdChip& chip) {
  hipDeviceProp_t p{};
  std::snprintf(p.name, sizeof p.name, "AMD %s (simulated)", chip.name.c_str());
  const char* features = chip.major == 9 ? ":sramecc+:xnack-" : "";
  std::snprintf(p.gcnArchName, sizeof p.gcnArchName, "%s%s", chip.name.c_str(), features);
  p.major = chip.major;
  p.minor = chip.minor;
  p.warpSize = chip.warp_size;
  p.multiProcessorCount = chip.processors;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = p.maxThreadsDim[2] =
      kMostThreads;
  p.maxThreadsPerMultiProcessor = chip.processor_threads;
  p.maxBlocksPerMultiProcessor = chip.processor_threads / kMostThreads;
  p.maxGridSize[0] = p.totalConstMem = p.memPitch = 0x7fffffff;
  p.maxGridSize[1] = p.maxGridSize[2] = 0xffff;
  p.regsPerBlock = p.regsPerMultiprocessor = chip.processor_registers;
  p.sharedMemPerBlock = p.sharedMemPerBlockOptin = chip.shared_bytes;
  p.sharedMemPerMultiprocessor = p.maxSharedMemoryPerMultiProcessor = chip.shared_bytes;
  p.totalGlobalMem = device_bytes();
  p.textureAlignment = p.texturePitchAlignment = 256;
  p.clockRate = p.memoryClockRate = p.clockInstructionRate = kRate;
  p.memoryBusWidth = 256;
  p.l2CacheSize = 1 << 20;
  p.asyncEngineCount = 2;
  p.concurrentKernels = p.deviceOverlap = p.streamPrioritiesSupported = p.cooperativeLaunch = true;
  p.unifiedAddressing = p.canMapHostMemory = p.hostRegisterSupported = true;
  p.managedMemory = p.concurrentManagedAccess = p.memoryPoolsSupported = true;
  hipDeviceArch_t& has = p.arch;
  has.hasGlobalInt32Atomics = has.hasGlobalInt64Atomics = has.hasGlobalFloatAtomicExch = true;
  has.hasSharedInt32Atomics = has.hasSharedInt64Atomics = has.hasSharedFloatAtomicExch = true;
  has.hasFloatAtomicAdd = has.hasDoubles = has.hasThreadFenceSystem = has.has3dGrid = true;
  has.hasWarpVote = has.hasWarpBallot = has.hasWarpShuffle = true;
  return p;
}

#define ATTRIBUTE(name, value) {hipDeviceAttribute##name, static_cast<int>(value)}

// Those that are not listed are 0, which for a feature means that it is absent. A feature that the
// chip has and we lack is listed, so that a test which uses it is "not simulated" and not skipped.
std::map<int, int> list_attributes(const hipDeviceProp_t& p) {
  return {
      ATTRIBUTE(ComputeCapabilityMajor, p.major),
      ATTRIBUTE(ComputeCapabilityMinor, p.minor),
      ATTRIBUTE(WarpSize, p.warpSize),
      ATTRIBUTE(MultiprocessorCount, p.multiProcessorCount),
      ATTRIBUTE(PhysicalMultiProcessorCount, p.multiProcessorCount),
      ATTRIBUTE(MaxThreadsPerBlock, p.maxThreadsPerBlock),
      ATTRIBUTE(MaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor),
      ATTRIBUTE(MaxBlocksPerMultiProcessor, p.maxBlocksPerMultiProcessor),
      ATTRIBUTE(MaxBlockDimX, p.maxThreadsDim[0]),
      ATTRIBUTE(MaxBlockDimY, p.maxThreadsDim[1]),
      ATTRIBUTE(MaxBlockDimZ, p.maxThreadsDim[2]),
      ATTRIBUTE(MaxGridDimX, p.maxGridSize[0]),
      ATTRIBUTE(MaxGridDimY, p.maxGridSize[1]),
      ATTRIBUTE(MaxGridDimZ, p.maxGridSize[2]),
      ATTRIBUTE(MaxRegistersPerBlock, p.regsPerBlock),
      ATTRIBUTE(MaxRegistersPerMultiprocessor, p.regsPerMultiprocessor),
      ATTRIBUTE(MaxSharedMemoryPerBlock, p.sharedMemPerBlock),
      ATTRIBUTE(SharedMemPerBlockOptin, p.sharedMemPerBlockOptin),
      ATTRIBUTE(SharedMemPerMultiprocessor, p.sharedMemPerMultiprocessor),
      ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor),
      ATTRIBUTE(TotalConstantMemory, p.totalConstMem),
      ATTRIBUTE(MaxPitch, p.memPitch),
      ATTRIBUTE(TextureAlignment, p.textureAlignment),
      ATTRIBUTE(ClockRate, kRate),
      ATTRIBUTE(MemoryClockRate, kRate),
      ATTRIBUTE(ClockInstructionRate, kRate),
      ATTRIBUTE(WallClockRate, kRate),
      ATTRIBUTE(MemoryBusWidth, p.memoryBusWidth),
      ATTRIBUTE(L2CacheSize, p.l2CacheSize),
      ATTRIBUTE(AsyncEngineCount, p.asyncEngineCount),
      ATTRIBUTE(ConcurrentKernels, true),
      ATTRIBUTE(StreamPrioritiesSupported, true),
      ATTRIBUTE(CooperativeLaunch, true),
      ATTRIBUTE(UnifiedAddressing, true),
      ATTRIBUTE(CanMapHostMemory, true),
      ATTRIBUTE(HostRegisterSupported, true),
      ATTRIBUTE(ManagedMemory, true),
      ATTRIBUTE(ConcurrentManagedAccess, true),
      ATTRIBUTE(MemoryPoolsSupported, true),
      ATTRIBUTE(VirtualMemoryManagementSupported, true),
      ATTRIBUTE(ImageSupport, p.major != 9 || p.minor < 4),
  };
}

template <class Result, class Value>
hipError_t answer_for(int device, Result* result, Value value) {
  return noted(device == 0 ? answer(result, value) : Status{hipErrorInvalidDevice});
}

}  // namespace

// Before HIP 7, a call that succeeds clears the last error.
hipError_t noted(int error) {
  if (error || HIP_VERSION_MAJOR < 7) {
    last_error = static_cast<hipError_t>(error);
    test_of_last_error = simTestsEnded();
  }
  return static_cast<hipError_t>(error);
}

extern "C" {

hipError_t hipPeekAtLastError() {
  if (const hipError_t error = simPendingError()) return error;
  return test_of_last_error == simTestsEnded() ? last_error : hipSuccess;
}

hipError_t hipGetLastError() {
  const hipError_t error = hipPeekAtLastError();
  last_error = hipSuccess;
  return error;
}

const char* hipGetErrorName(hipError_t error) {
  for (const ErrorText& each : kNames) {
    if (each.number == error) return each.text;
  }
  return "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t error) {
  for (const ErrorText& each : kDescriptions) {
    if (each.number == error) return each.text;
  }
  return hipGetErrorName(error);
}

hipError_t hipRuntimeGetVersion(int* version) { return answer_for(0, version, HIP_VERSION); }
hipError_t hipGetDeviceCount(int* count) { return answer_for(0, count, 1); }
hipError_t hipGetDevice(int* device) { return answer_for(0, device, 0); }
hipError_t hipDeviceGet(hipDevice_t* device, int number) { return answer_for(number, device, 0); }
hipError_t hipSetDevice(int number) { return hipDeviceGet(&number, number); }
hipError_t hipSetDeviceFlags(unsigned flags) { return answer_for(0, &preferences.flags, flags); }
hipError_t hipGetDeviceFlags(unsigned* flags) { return answer_for(0, flags, preferences.flags); }
hipError_t hipDeviceSynchronize() { return noted(simPendingError()); }

hipError_t hipDeviceReset() {
  clear_error();
  return on_device(release_all);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return answer_for(device, properties, list_properties(amd_chip()));
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  static const auto* all = new std::map<int, int>(list_attributes(list_properties(amd_chip())));
  const auto found = all->find(attribute);
  return answer_for(device, value, found == all->end() ? 0 : found->second);
}

hipError_t hipDeviceGetName(char* name, int size, hipDevice_t device) {
  std::snprintf(name, size, "%s", list_properties(amd_chip()).name);
  return hipSetDevice(device);
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  return answer_for(device, bytes, device_bytes());
}

hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) {
  return answer_for(device | peer, can, 0);
}

hipError_t hipDeviceGetLimit(size_t* value, hipLimit_t limit) {
  if (limit > hipLimitMallocHeapSize) return noted(hipErrorUnsupportedLimit);
  return answer_for(0, value, preferences.limits[limit]);
}

hipError_t hipDeviceSetLimit(hipLimit_t limit, size_t value) {
  if (limit > hipLimitMallocHeapSize) return noted(hipErrorUnsupportedLimit);
  return answer_for(0, &preferences.limits[limit], value);
}

hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  answer(least, 1);
  answer(greatest, -1);
  return noted(hipSuccess);
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  return answer_for(0, stream, new ihipStream_t{flags, priority});
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return hipStreamCreateWithPriority(stream, flags, 0);
}

hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, 0); }

hipError_t hipStreamDestroy(hipStream_t stream) {
  if (is_built_in(stream)) return noted(hipErrorInvalidHandle);
  delete stream;
  return noted(hipSuccess);
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned* flags) {
  return answer_for(0, flags, is_built_in(stream) ? 0 : stream->flags);
}

hipError_t hipStreamGetPriority(hipStream_t stream, int* priority) {
  return answer_for(0, priority, is_built_in(stream) ? 0 : stream->priority);
}

hipError_t hipStreamGetDevice(hipStream_t, hipDevice_t* device) { return hipGetDevice(device); }
int hipGetStreamDeviceId(hipStream_t) { return 0; }

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus* status) {
  return answer_for(0, status, hipStreamCaptureStatusNone);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data,
                                unsigned) {
  callback(stream, simPendingError(), data);
  return noted(hipSuccess);
}

hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t function, void* data) {
  const hipError_t error = hipDeviceSynchronize();
  if (!error) function(data);
  return error;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return answer_for(0, event, new ihipEvent_t{flags, {}});
}

hipError_t hipEventCreate(hipEvent_t* event) { return hipEventCreateWithFlags(event, 0); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) { return noted(record(event)); }

hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return noted(event ? hipSuccess : hipErrorInvalidHandle);
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return noted(time_between(milliseconds, start, end));
}
}

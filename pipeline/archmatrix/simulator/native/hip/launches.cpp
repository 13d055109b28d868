// Launches, which are refused as AMD's runtime would refuse them for that chip.
#include "api/launches.h"

#include <algorithm>
#include <cstring>

#include "api/allocations.h"
#include "api/registry.h"
#include "core/block.h"
#include "gcn/chip.h"
#include "gcn/intrinsics.h"
#include "hip/calls.h"

using namespace sim;

namespace {

constexpr u32 kLargestGridYz = 1 << 16;  // from gfx12 on

// A processor has four banks of registers, which each serve whole waves.
u32 blocks_per_processor(const Function& function, u64 threads, u64 dynamic_shared) {
  if (threads > kMostThreads) return 0;
  const AmdChip& chip = amd_chip();
  const u32 round = 4 * chip.warp_size;
  const u32 by_registers =
      chip.processor_registers / rounded_up(std::max(function.registers, 1u), 8);
  const u32 resident = std::min(chip.processor_threads, by_registers / round * round);
  const u64 shared = std::max<u64>(function.static_shared + dynamic_shared, 1);
  return std::min<u64>({chip.processor_blocks, resident / rounded_up(threads, chip.warp_size),
                        chip.shared_bytes / shared});
}

void check_shape(const Function& function, Dim grid, Dim block, u64 dynamic_shared,
                 bool is_of_module) {
  const bool is_old = HIP_VERSION_MAJOR < 7;
  const int bad_size = is_old || is_of_module ? hipErrorInvalidValue : hipErrorInvalidConfiguration;
  const int too_far = is_of_module ? hipErrorInvalidValue : hipErrorInvalidConfiguration;
  const u64 longest =
      std::max({u64{grid.x} * block.x, u64{grid.y} * block.y, u64{grid.z} * block.z});
  require(longest >> 32 == 0, too_far);
  require(amd_chip().major < 12 || std::max(grid.y, grid.z) <= kLargestGridYz, too_far);
  require(grid.count() && block.count(), bad_size);
  require(dynamic_shared <= amd_chip().shared_bytes);
  require(block.count() <= kMostThreads, bad_size);
  require(block.count() <= function.bound, hipErrorLaunchFailure);
  require(function.static_shared + dynamic_shared <= amd_chip().shared_bytes, hipErrorIllegalState);
}

Packet packet_for(const Function& function, const Launch& launch) {
  const Dim grid = launch.grid, block = launch.block;
  Packet packet{};
  packet.dimensions = packet.dimensions_again = 3;
  packet.block[0] = packet.block_again[0] = block.x;
  packet.block[1] = packet.block_again[1] = block.y;
  packet.block[2] = packet.block_again[2] = block.z;
  packet.grid = grid;
  packet.threads = {grid.x * block.x, grid.y * block.y, grid.z * block.z};
  packet.local_bytes = function.local_bytes;
  packet.shared_bytes = function.static_shared + launch.dynamic_shared;
  packet.dynamic_shared = launch.dynamic_shared;
  return packet;
}

// A copy of some bytes where a kernel can read them.
struct Lent {
  Lent(const void* bytes, u64 size)
      : address(allocate_or_refuse(std::max<u64>(size, 1), Allocation::pinned)) {
    std::memcpy(bytes_at(address), bytes, size);
  }
  ~Lent() { release(address); }

  const u64 address;
};

struct Request {
  dim3 grid, block;
  u64 dynamic_shared;
  void **values, **extra;
  bool is_of_module, is_cooperative;
};

void launch_now(Function& function, const Request& request) {
  Launch launch{};
  launch.grid = get<Dim>(&request.grid);
  launch.block = get<Dim>(&request.block);
  check_shape(function, launch.grid, launch.block, request.dynamic_shared, request.is_of_module);
  launch.dynamic_shared = request.dynamic_shared;
  launch.processors = amd_chip().processors;
  const u32 each = blocks_per_processor(function, launch.block.count(), launch.dynamic_shared);
  launch.resident_blocks = launch.processors * std::max(each, 1u);

  const std::vector<u8> packed =
      packed_parameters(function, request.values, request.extra, HIP_LAUNCH_PARAM_END);
  const Lent parameters(packed.data(), packed.size());
  const Packet packet = packet_for(function, launch);
  const Lent lent_packet(&packet, sizeof packet);
  launch.parameters = bytes_at(parameters.address);
  launch.packet = lent_packet.address;
  const Outcome outcome = run_launch(function, launch, request.is_cooperative);
  // AMD's runtime ends the process for a trap, so no program can expect one.
  if (!outcome.explanation.empty()) report(Finding::fault, outcome.explanation);
}

Function& function_of(hipFunction_t handle) {
  require(handle, hipErrorInvalidHandle);
  return *reinterpret_cast<Function*>(handle);
}

void count_blocks(int* blocks, const Function& function, int threads, u64 dynamic_shared) {
  require(blocks && threads > 0);
  *blocks = blocks_per_processor(function, threads, dynamic_shared);
}

void suggest_sizes(int* grid, int* block, const Function& function, u64 dynamic_shared, int limit) {
  require(grid && block);
  *block = limit > 0 ? std::min<u32>(limit, function.bound) : function.bound;
  *grid = amd_chip().processors * blocks_per_processor(function, *block, dynamic_shared);
}

}  // namespace

extern "C" {

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
  const bool has_room = Configurations::of_this_thread().push(grid, block, shared, stream);
  return noted(has_room ? hipSuccess : hipErrorInvalidConfiguration);
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* stream) {
  const bool has_one = Configurations::of_this_thread().pop(grid, block, shared, stream);
  return noted(has_one ? hipSuccess : hipErrorMissingConfiguration);
}

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** values, size_t shared,
                           hipStream_t) {
  const Request request{grid, block, shared, values, nullptr, false, false};
  return on_device([&] { launch_now(find_function(kernel), request); });
}

hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** values,
                                      unsigned shared, hipStream_t) {
  const Request request{grid, block, shared, values, nullptr, false, true};
  return on_device([&] { launch_now(find_function(kernel), request); });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, u32 gx, u32 gy, u32 gz, u32 bx, u32 by,
                                 u32 bz, u32 shared, hipStream_t, void** values, void** extra) {
  const Request request{{gx, gy, gz}, {bx, by, bz}, shared, values, extra, true, false};
  return on_device([&] { launch_now(function_of(function), request); });
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* result, const void* kernel) {
  return on_device([&] {
    const Function& function = find_function(kernel);
    *result = {};
    result->sharedSizeBytes = function.static_shared;
    result->localSizeBytes = function.local_bytes;
    result->maxThreadsPerBlock = function.bound;
    result->numRegs = function.registers;
    result->maxDynamicSharedSizeBytes = function.dynamic_shared_limit;
    result->binaryVersion = amd_chip().major * 10 + amd_chip().minor;
  });
}

// No launch needs to opt in to more shared memory, but asking for too much is an error.
hipError_t hipFuncSetAttribute(const void* kernel, hipFuncAttribute attribute, int value) {
  return on_device([&] {
    Function& function = find_function(kernel);
    if (attribute != hipFuncAttributeMaxDynamicSharedMemorySize) return;
    require(value >= 0 && function.static_shared + value <= amd_chip().shared_bytes);
    function.dynamic_shared_limit = value;
  });
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                        int threads, size_t shared) {
  return on_device([&] { count_blocks(blocks, find_function(kernel), threads, shared); });
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, hipFunction_t function,
                                                              int threads, size_t shared) {
  return on_device([&] { count_blocks(blocks, function_of(function), threads, shared); });
}

hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* kernel,
                                             size_t shared, int limit) {
  return on_device([&] { suggest_sizes(grid, block, find_function(kernel), shared, limit); });
}

hipError_t hipModuleOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t function,
                                                   size_t shared, int limit) {
  return on_device([&] { suggest_sizes(grid, block, function_of(function), shared, limit); });
}
}

// Launches, which are refused as the chip would refuse them.
#include "api/launches.h"

#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "api/calls.h"
#include "cuda/driver/chip.h"

using namespace sim;

namespace {

Function* function_of(CUfunction handle) { return reinterpret_cast<Function*>(handle); }

// A thread gets its registers eight at a time, and they come from four banks, one for each warp.
u32 threads_by_registers(const Function& function) {
  const u32 threads = kBlockRegisters / rounded_up(std::max(function.registers, 1u), 8);
  return threads / (4 * kWarpSize) * (4 * kWarpSize);
}

u32 most_threads(const Function& function) {
  const u32 bound = function.bound ? function.bound : kBlockThreads;
  return std::min({kBlockThreads, bound, threads_by_registers(function)});
}

u32 blocks_per_processor(const Function& function, u64 threads, u64 dynamic_shared) {
  if (threads > most_threads(function) || dynamic_shared > function.dynamic_shared_limit) return 0;
  const u64 in_whole_warps = rounded_up(threads, kWarpSize);
  const u64 shared = function.static_shared + dynamic_shared + chip().reserved_shared;
  return std::min<u64>({chip().processor_blocks, chip().processor_threads / in_whole_warps,
                        threads_by_registers(function) / in_whole_warps,
                        chip().processor_shared() / rounded_up(std::max<u64>(shared, 1), 128)});
}

void check_shape(const Function& function, const Launch& launch) {
  const Dim block = launch.block;
  require(is_valid_shape(launch.grid, block));
  require(!function.bound || block.count() <= function.bound);
  require(!function.required.x || !std::memcmp(&block, &function.required, sizeof block));
  require(launch.dynamic_shared <= function.dynamic_shared_limit);
  require(block.count() <= most_threads(function), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
}

CUresult serve_launch(CUfunction handle, Dim grid, Dim block, u32 dynamic_shared, void** values,
                      void** extra, bool is_cooperative) {
  return serve([&] {
    require(handle, CUDA_ERROR_INVALID_HANDLE);
    Function& function = *function_of(handle);
    Launch launch{};
    launch.grid = grid;
    launch.block = block;
    launch.dynamic_shared = dynamic_shared;
    check_shape(function, launch);
    launch.processors = chip().processors;
    const u32 per_processor = blocks_per_processor(function, block.count(), dynamic_shared);
    launch.resident_blocks = launch.processors * std::max(per_processor, 1u);
    std::vector<u8> parameters = packed_parameters(function, values, extra, CU_LAUNCH_PARAM_END);
    launch.parameters = parameters.data();
    run_launch(function, launch, is_cooperative);
  });
}

// Returns whether a launch's attributes make it cooperative. The others are hints, apart from
// clusters.
bool asks_for_cooperation(const CUlaunchConfig& config) {
  bool is_cooperative = false;
  for (unsigned index = 0; index < config.numAttrs; ++index) {
    const CUlaunchAttribute& attribute = config.attrs[index];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      is_cooperative = attribute.value.cooperative;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
        get<Dim>(&attribute.value).count() > 1) {
      refuse_as_not_simulated("a launch in clusters of blocks");
    }
  }
  return is_cooperative;
}

}  // namespace

extern "C" {

CUresult cuLaunchKernel(CUfunction function, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz,
                        u32 shared, CUstream, void** values, void** extra) {
  return serve_launch(function, {gx, gy, gz}, {bx, by, bz}, shared, values, extra, false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, u32 gx, u32 gy, u32 gz, u32 bx, u32 by,
                                   u32 bz, u32 shared, CUstream, void** values) {
  return serve_launch(function, {gx, gy, gz}, {bx, by, bz}, shared, values, nullptr, true);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** values,
                          void** extra) {
  bool is_cooperative = false;
  const CUresult refusal = serve([&] { is_cooperative = asks_for_cooperation(*c); });
  if (refusal) return refusal;
  return serve_launch(function, {c->gridDimX, c->gridDimY, c->gridDimZ},
                      {c->blockDimX, c->blockDimY, c->blockDimZ}, c->sharedMemBytes, values, extra,
                      is_cooperative);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  Function* function = function_of(handle);
  if (!function) return CUDA_ERROR_INVALID_HANDLE;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return answer(value, most_threads(*function));
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return answer(value, function->static_shared);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return answer(value, function->local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return answer(value, function->registers);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return answer(value, function->ptx_version);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return answer(value, function->dynamic_shared_limit);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return answer(value, CU_SHAREDMEM_CARVEOUT_DEFAULT);
    default:
      return answer(value, 0);
  }
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  Function* function = function_of(handle);
  return serve([&] {
    require(function, CUDA_ERROR_INVALID_HANDLE);
    // Callers try newer attributes, and do without where the driver refuses them.
    require(attribute >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
            attribute <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
    const bool is_of_clusters = attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
                                attribute <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH;
    if (is_of_clusters && value > 1) refuse_as_not_simulated("a launch in clusters of blocks");
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return;
    require(value >= 0 && function->static_shared + value <= chip().shared_bytes);
    function->dynamic_shared_limit = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t dynamic_shared) {
  Function* function = function_of(handle);
  if (!function || threads <= 0) return CUDA_ERROR_INVALID_VALUE;
  return answer(blocks, blocks_per_processor(*function, threads, dynamic_shared));
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle,
                                          CUoccupancyB2DSize shared_for, size_t shared, int limit) {
  Function* function = function_of(handle);
  if (!function) return CUDA_ERROR_INVALID_VALUE;
  *grid = *block = 0;
  int best = 0;
  const int largest = std::min<int>(limit ? limit : kBlockThreads, most_threads(*function));
  for (int threads = largest; threads > 0; threads = (threads - 1) / kWarpSize * kWarpSize) {
    const int blocks =
        blocks_per_processor(*function, threads, shared_for ? shared_for(threads) : shared);
    if (blocks * threads <= best) continue;
    best = blocks * threads;
    *grid = blocks * chip().processors;
    *block = threads;
  }
  return CUDA_SUCCESS;
}
}

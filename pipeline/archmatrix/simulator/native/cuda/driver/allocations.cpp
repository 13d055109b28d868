// Allocations, and what is known of a pointer.
#include "api/allocations.h"

#include <cuda.h>

#include "api/calls.h"
#include "core/text.h"

using namespace sim;

struct CUmemPoolHandle_st {};

namespace {

constexpr u64 kPitchAlignment = 512;

CUmemPoolHandle_st only_pool;

template <class Pointer>
CUresult serve_allocation(Pointer* pointer, u64 size, Allocation::Kind kind) {
  return serve([&] {
    require(pointer && size);
    put(pointer, allocate_or_refuse(size, kind));
  });
}

// torch, whose own cache of memory is off here, would abort if this failed after a kernel's error.
CUresult serve_release(u64 address, bool of_pinned) {
  return serve_regardless([&] {
    if (!address) return;
    require((allocation_to_free(address).kind == Allocation::pinned) == of_pinned);
    release(address);
  });
}

// Answers one question about a pointer. For one that we don't know, every answer is zero.
void describe_pointer(void* result, CUpointer_attribute attribute, u64 address) {
  const auto known = allocation_of(address);
  const Allocation allocation = known.value_or(Allocation{});
  const bool is_on_host = allocation.kind >= Allocation::pinned;
  CUcontext context = nullptr;
  if (known) cuDevicePrimaryCtxRetain(&context, 0);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(result, context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!known) return put<u32>(result, 0);
      return put<u32>(result, is_on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put<u64>(result, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put<u64>(result, is_device_pointer(address) ? 0 : address);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put<u32>(result, allocation.kind == Allocation::managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put<s32>(result, known ? 0 : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(result, allocation.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(result, allocation.size);
    default:
      refuse_as_not_simulated(text("the pointer attribute ", static_cast<int>(attribute)));
  }
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  return serve_allocation(pointer, size, Allocation::device);
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t size, unsigned) {
  return serve_allocation(pointer, size, Allocation::managed);
}

CUresult cuMemAllocHost(void** pointer, size_t size) {
  return serve_allocation(pointer, size, Allocation::pinned);
}

CUresult cuMemAllocPitch(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height,
                         unsigned) {
  *pitch = rounded_up(width, kPitchAlignment);
  return cuMemAlloc(pointer, *pitch * height);
}

CUresult cuMemFree(CUdeviceptr pointer) { return serve_release(pointer, false); }
CUresult cuMemFreeHost(void* pointer) {
  return serve_release(reinterpret_cast<u64>(pointer), true);
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned) {
  return serve([&] { register_or_refuse(reinterpret_cast<u64>(pointer), size); });
}

CUresult cuMemHostUnregister(void* pointer) {
  return serve([&] { unregister_or_refuse(reinterpret_cast<u64>(pointer)); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* result, void* pointer, unsigned) {
  return cuPointerGetAttribute(result, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                               reinterpret_cast<u64>(pointer));
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = free_device_bytes();
  return answer(total, device_bytes());
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr pointer) {
  const auto allocation = allocation_of(pointer);
  if (!allocation) return CUDA_ERROR_NOT_FOUND;
  if (start) *start = allocation->address;
  if (size) *size = allocation->size;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice) {
  return answer(pool, &only_pool);
}

CUresult cuPointerGetAttribute(void* result, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return serve([&] {
    // A pointer just past an allocation is still the device's, as an empty view of a tensor has.
    const bool is_plain = attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && is_in_views(pointer);
    if (is_plain) return put(result, pointer);
    require(allocation_of(pointer).has_value());
    describe_pointer(result, attribute, pointer);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** results,
                                CUdeviceptr pointer) {
  return serve([&] {
    for (unsigned i = 0; i < count; ++i) describe_pointer(results[i], attributes[i], pointer);
  });
}
}

// Allocations, copies and fills.
#include "api/allocations.h"
#include "api/copies.h"
#include "hip/calls.h"

using namespace sim;

namespace {

constexpr u64 kPitchAlignment = 256;

hipError_t serve_allocation(void** pointer, u64 size, Allocation::Kind kind) {
  return on_device([&] {
    require(pointer);
    put(pointer, size ? allocate_or_refuse(size, kind) : 0);
  });
}

void copy_as(hipMemcpyKind kind, u64 to, u64 from, u64 size) {
  if (kind == hipMemcpyDeviceToDeviceNoCU) kind = hipMemcpyDeviceToDevice;
  require(kind <= hipMemcpyDefault, hipErrorInvalidMemcpyDirection);
  copy({to, side_of(kind, true)}, {from, side_of(kind, false)}, size);
}

u64 part_of_variable(const void* symbol, u64 offset, u64 size) {
  const Module::Variable variable = find_variable(symbol);
  require(offset <= variable.size && size <= variable.size - offset);
  return variable.address + offset;
}

template <class T>
hipError_t serve_fill(void* pointer, T value, u64 count, u64 rows = 1, u64 pitch = 0) {
  return on_device([&] { fill(address_of(pointer), value, sizeof value, count, rows, pitch); });
}

hipMemoryType type_of(Allocation::Kind kind) {
  if (kind == Allocation::device) return hipMemoryTypeDevice;
  return kind == Allocation::managed ? hipMemoryTypeManaged : hipMemoryTypeHost;
}

}  // namespace

extern "C" {

hipError_t hipMalloc(void** pointer, size_t size) {
  return serve_allocation(pointer, size, Allocation::device);
}

hipError_t hipMallocManaged(void** pointer, size_t size, unsigned) {
  return serve_allocation(pointer, size, Allocation::managed);
}

hipError_t hipHostMalloc(void** pointer, size_t size, unsigned) {
  return serve_allocation(pointer, size, Allocation::pinned);
}

hipError_t hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = rounded_up(width, kPitchAlignment);
  return hipMalloc(pointer, *pitch * height);
}

// Unlike CUDA's, it frees pinned memory too.
hipError_t hipFree(void* pointer) {
  return noted(serve_regardless([&] {
    if (pointer) release(allocation_to_free(address_of(pointer)).address);
  }));
}

hipError_t hipHostRegister(void* pointer, size_t size, unsigned) {
  return on_device([&] { register_or_refuse(address_of(pointer), size); });
}

hipError_t hipHostUnregister(void* pointer) {
  return on_device([&] { unregister_or_refuse(address_of(pointer)); });
}

hipError_t hipHostGetDevicePointer(void** result, void* pointer, unsigned) {
  return on_device([&] {
    require(result && allocation_of(address_of(pointer)));
    *result = pointer;
  });
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  answer(free, free_device_bytes());
  answer(total, device_bytes());
  return noted(hipSuccess);
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* result, const void* pointer) {
  return on_device([&] {
    require(result && pointer);
    *result = {};
    const auto allocation = allocation_of(address_of(pointer));
    result->device = allocation ? 0 : hipInvalidDeviceId;
    if (!allocation) return;
    result->type = type_of(allocation->kind);
    result->isManaged = allocation->kind == Allocation::managed;
    result->devicePointer = const_cast<void*>(pointer);
    if (allocation->kind != Allocation::device) result->hostPointer = result->devicePointer;
  });
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  return on_device([&] { copy_as(kind, address_of(to), address_of(from), size); });
}

// The releases' headers disagree on whether `from` is const.
hipError_t copy_to_device(hipDeviceptr_t to, const void* from, size_t size) asm("hipMemcpyHtoD");
hipError_t copy_to_device(hipDeviceptr_t to, const void* from, size_t size) {
  return hipMemcpy(to, from, size, hipMemcpyHostToDevice);
}

hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t size) {
  return hipMemcpy(to, from, size, hipMemcpyDeviceToHost);
}

hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size) {
  return hipMemcpy(to, from, size, hipMemcpyDeviceToDevice);
}

hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, hipMemcpyKind kind) {
  return on_device([&] {
    require(width <= to_pitch && width <= from_pitch, hipErrorInvalidPitchValue);
    for (u64 row = 0; row < height; ++row) {
      copy_as(kind, address_of(to) + row * to_pitch, address_of(from) + row * from_pitch, width);
    }
  });
}

hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                             hipMemcpyKind kind) {
  return on_device(
      [&] { copy_as(kind, part_of_variable(symbol, offset, size), address_of(from), size); });
}

hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                               hipMemcpyKind kind) {
  return on_device(
      [&] { copy_as(kind, address_of(to), part_of_variable(symbol, offset, size), size); });
}

hipError_t hipGetSymbolAddress(void** pointer, const void* symbol) {
  return on_device([&] { put(pointer, find_variable(symbol).address); });
}

hipError_t hipGetSymbolSize(size_t* size, const void* symbol) {
  return on_device([&] { *size = find_variable(symbol).size; });
}

hipError_t hipMemset(void* to, int value, size_t size) { return serve_fill<u8>(to, value, size); }
hipError_t hipMemsetD16(void* to, u16 value, size_t count) { return serve_fill(to, value, count); }
hipError_t hipMemsetD32(void* to, int value, size_t count) { return serve_fill(to, value, count); }

hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return serve_fill<u8>(to, value, width, height, pitch);
}
}

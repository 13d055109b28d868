// Allocations, and copies and fills of plain memory.
#include "api/copies.h"
#include "cuda/runtime/calls.h"

namespace {

CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

// Unlike the driver, the runtime allocates nothing for a size of zero.
template <class Allocate>
cudaError_t allocate_unless_empty(void** pointer, size_t size, Allocate allocate) {
  if (!pointer || size) return noted(allocate());
  *pointer = nullptr;
  return noted(cudaSuccess);
}

cudaError_t symbol_bytes(const void* symbol, size_t offset, size_t count, void** bytes) {
  CUdeviceptr address;
  size_t size;
  if (const cudaError_t error = find_symbol(symbol, &address, &size)) return error;
  *bytes = reinterpret_cast<void*>(address + offset);
  return noted(offset > size || count > size - offset ? cudaErrorInvalidValue : cudaSuccess);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate_unless_empty(pointer, size,
                               [&] { return cuMemAlloc(as_address(pointer), size); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return allocate_unless_empty(pointer, size,
                               [&] { return cuMemAllocManaged(as_address(pointer), size, flags); });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return allocate_unless_empty(pointer, size, [&] { return cuMemAllocHost(pointer, size); });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = 0;
  return allocate_unless_empty(pointer, width * height, [&] {
    return cuMemAllocPitch(as_address(pointer), pitch, width, height, 4);
  });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pointer, cudaExtent extent) {
  pointer->xsize = extent.width;
  pointer->ysize = extent.height;
  return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width,
                         extent.height * extent.depth);
}

cudaError_t cudaFree(void* pointer) { return noted(cuMemFree(address_of(pointer))); }
cudaError_t cudaFreeHost(void* pointer) { return noted(cuMemFreeHost(pointer)); }
cudaError_t cudaHostUnregister(void* pointer) { return noted(cuMemHostUnregister(pointer)); }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return noted(cuMemGetInfo(free, total)); }

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return noted(cuMemHostRegister(pointer, size, flags));
}

cudaError_t cudaHostGetDevicePointer(void** result, void* pointer, unsigned flags) {
  return noted(cuMemHostGetDevicePointer(as_address(result), pointer, flags));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return noted(cuDeviceGetDefaultMemPool(pool, device));
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  *result = {};
  unsigned is_managed = 0;
  CUpointer_attribute questions[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* answers[] = {&result->type, &result->device, &result->devicePointer, &result->hostPointer,
                     &is_managed};
  const CUresult error = cuPointerGetAttributes(5, questions, answers, address_of(pointer));
  if (is_managed) result->type = cudaMemoryTypeManaged;
  return noted(error);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  if (kind > cudaMemcpyDefault) return noted(cudaErrorInvalidMemcpyDirection);
  CUresult error = CUDA_SUCCESS;
  if (size) error = simCheckSide(to, sim::side_of(kind, true));
  if (size && !error) error = simCheckSide(from, sim::side_of(kind, false));
  return noted(error ? error : cuMemcpy(address_of(to), address_of(from), size));
}

cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
  return cudaMemcpy(to, from, size, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
  void* to;
  const cudaError_t error = symbol_bytes(symbol, offset, size, &to);
  return error ? error : cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
  void* from;
  const cudaError_t error = symbol_bytes(symbol, offset, size, &from);
  return error ? error : cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return find_symbol(symbol, as_address(pointer), nullptr);
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return find_symbol(symbol, nullptr, size);
}

cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  return noted(cuMemsetD8(address_of(pointer), value, size));
}

cudaError_t cudaMemset2D(void* pointer, size_t pitch, int value, size_t width, size_t height) {
  return noted(cuMemsetD2D8(address_of(pointer), pitch, value, width, height));
}
}

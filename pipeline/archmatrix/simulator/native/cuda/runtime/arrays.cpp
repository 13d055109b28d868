// Arrays, textures, surfaces, and copies of rows.
#include <algorithm>

#include "cuda/runtime/calls.h"

namespace {

struct Format {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr Format kFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
};

// Returns 0 for one that we don't know, which the driver then gives up on.
CUarray_format format_of(const cudaChannelFormatDesc& channels) {
  for (const Format& each : kFormats) {
    if (each.kind == channels.f && each.bits == channels.x) return each.format;
  }
  return {};
}

unsigned count_of(const cudaChannelFormatDesc& channels) {
  return !!channels.x + !!channels.y + !!channels.z + !!channels.w;
}

CUarray in_driver(cudaArray_const_t array) {
  return reinterpret_cast<CUarray>(const_cast<cudaArray_t>(array));
}

CUDA_RESOURCE_DESC in_driver(const cudaResourceDesc& given) {
  CUDA_RESOURCE_DESC resource{};
  resource.resType = static_cast<CUresourcetype>(given.resType);
  if (given.resType == cudaResourceTypeArray) {
    resource.res.array.hArray = in_driver(given.res.array.array);
  } else if (given.resType == cudaResourceTypeLinear) {
    const auto& [pointer, channels, size] = given.res.linear;
    resource.res.linear = {address_of(pointer), format_of(channels), count_of(channels), size};
  } else if (given.resType == cudaResourceTypePitch2D) {
    const auto& [pointer, channels, width, height, pitch] = given.res.pitch2D;
    resource.res.pitch2D = {
        address_of(pointer), format_of(channels), count_of(channels), width, height, pitch};
  }
  return resource;
}

// Returns the bytes that a step along x takes: one element of an array, or else one byte.
size_t step_in(cudaArray_const_t array) {
  cudaChannelFormatDesc channels;
  if (!array || cudaGetChannelDesc(&channels, array)) return 1;
  return (channels.x + channels.y + channels.z + channels.w) / 8;
}

// `across` is the kind of copy between host and device in which this side is the device.
CUmemorytype type_of(cudaArray_const_t array, cudaMemcpyKind kind, cudaMemcpyKind across) {
  if (array) return CU_MEMORYTYPE_ARRAY;
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  const bool is_on_device = kind == cudaMemcpyDeviceToDevice || kind == across;
  return is_on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

// Like cudaMemcpy3D, with every x and the width in bytes.
cudaError_t copy_bytes(const cudaMemcpy3DParms& given) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = type_of(given.srcArray, given.kind, cudaMemcpyDeviceToHost);
  copy.srcArray = in_driver(given.srcArray);
  copy.srcHost = given.srcPtr.ptr;
  copy.srcDevice = address_of(given.srcPtr.ptr);
  copy.srcPitch = given.srcPtr.pitch;
  copy.srcHeight = given.srcPtr.ysize;
  copy.srcXInBytes = given.srcPos.x;
  copy.srcY = given.srcPos.y;
  copy.srcZ = given.srcPos.z;
  copy.dstMemoryType = type_of(given.dstArray, given.kind, cudaMemcpyHostToDevice);
  copy.dstArray = in_driver(given.dstArray);
  copy.dstHost = given.dstPtr.ptr;
  copy.dstDevice = address_of(given.dstPtr.ptr);
  copy.dstPitch = given.dstPtr.pitch;
  copy.dstHeight = given.dstPtr.ysize;
  copy.dstXInBytes = given.dstPos.x;
  copy.dstY = given.dstPos.y;
  copy.dstZ = given.dstPos.z;
  copy.WidthInBytes = given.extent.width;
  copy.Height = given.extent.height;
  copy.Depth = given.extent.depth;
  return noted(cuMemcpy3D(&copy));
}

cudaPitchedPtr rows_at(const void* pointer, size_t pitch) {
  return {const_cast<void*>(pointer), pitch, 0, 0};
}

// Copies between a run of bytes and as many of an array, row after row from (x, y) on.
cudaError_t copy_run(cudaArray_const_t array, size_t x, size_t y, const void* bytes, size_t count,
                     cudaMemcpyKind kind, bool into_array) {
  cudaExtent extent;
  if (const cudaError_t error =
          cudaArrayGetInfo(nullptr, &extent, nullptr, const_cast<cudaArray_t>(array)))
    return error;
  const size_t row_bytes = extent.width * step_in(array);
  if (x >= row_bytes) return noted(cudaErrorInvalidValue);
  for (size_t done = 0; done < count; x = 0, ++y) {
    const size_t width = std::min(count - done, row_bytes - x);
    char* part = static_cast<char*>(const_cast<void*>(bytes)) + done;
    const cudaError_t error =
        into_array
            ? cudaMemcpy2DToArray(const_cast<cudaArray_t>(array), x, y, part, width, width, 1, kind)
            : cudaMemcpy2DFromArray(part, width, array, x, y, width, 1, kind);
    if (error) return error;
    done += width;
  }
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                              cudaExtent extent, unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR descriptor{extent.width,         extent.height,       extent.depth,
                                           format_of(*channels), count_of(*channels), flags};
  return noted(cuArray3DCreate(reinterpret_cast<CUarray*>(array), &descriptor));
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return array ? noted(cuArrayDestroy(in_driver(array))) : cudaSuccess;
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
                             cudaArray_t array) {
  CUDA_ARRAY3D_DESCRIPTOR known;
  if (const CUresult error = cuArray3DGetDescriptor(&known, in_driver(array))) return noted(error);
  if (extent) *extent = {known.Width, known.Height, known.Depth};
  if (flags) *flags = known.Flags;
  for (const Format& each : kFormats) {
    if (!channels || each.format != known.Format) continue;
    const auto bits = [&](unsigned channel) { return channel < known.NumChannels ? each.bits : 0; };
    *channels = {bits(0), bits(1), bits(2), bits(3), each.kind};
  }
  return cudaSuccess;
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  return cudaArrayGetInfo(channels, nullptr, nullptr, const_cast<cudaArray_t>(array));
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* given) {
  cudaMemcpy3DParms copy = *given;
  copy.srcPos.x *= step_in(copy.srcArray);
  copy.dstPos.x *= step_in(copy.dstArray);
  copy.extent.width *= step_in(copy.srcArray ? copy.srcArray : copy.dstArray);
  return copy_bytes(copy);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  if (width > to_pitch || width > from_pitch) return noted(cudaErrorInvalidPitchValue);
  return copy_bytes({nullptr,
                     {},
                     rows_at(from, from_pitch),
                     nullptr,
                     {},
                     rows_at(to, to_pitch),
                     {width, height, 1},
                     kind});
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  return copy_bytes(
      {nullptr, {}, rows_at(from, pitch), to, {x, y, 0}, {}, {width, height, 1}, kind});
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  return copy_bytes({const_cast<cudaArray_t>(from),
                     {x, y, 0},
                     {},
                     nullptr,
                     {},
                     rows_at(to, pitch),
                     {width, height, 1},
                     kind});
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t count,
                              cudaMemcpyKind kind) {
  return copy_run(to, x, y, from, count, kind, true);
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                cudaMemcpyKind kind) {
  return copy_run(from, x, y, to, count, kind, false);
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* handle, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* given,
                                    const cudaResourceViewDesc* view) {
  CUDA_TEXTURE_DESC texture{};
  for (int axis = 0; axis < 3; ++axis) {
    texture.addressMode[axis] = static_cast<CUaddress_mode>(given->addressMode[axis]);
  }
  std::copy_n(given->borderColor, 4, texture.borderColor);
  texture.filterMode = static_cast<CUfilter_mode>(given->filterMode);
  if (given->readMode == cudaReadModeElementType) texture.flags |= CU_TRSF_READ_AS_INTEGER;
  if (given->normalizedCoords) texture.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  if (given->sRGB) texture.flags |= CU_TRSF_SRGB;
  if (given->seamlessCubemap) texture.flags |= CU_TRSF_SEAMLESS_CUBEMAP;
  const CUDA_RESOURCE_DESC converted = in_driver(*resource);
  const auto* same_view = reinterpret_cast<const CUDA_RESOURCE_VIEW_DESC*>(view);
  return noted(cuTexObjectCreate(handle, &converted, &texture, same_view));
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* handle, const cudaResourceDesc* resource) {
  const CUDA_RESOURCE_DESC converted = in_driver(*resource);
  return noted(cuSurfObjectCreate(handle, &converted));
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t handle) {
  return noted(cuTexObjectDestroy(handle));
}
}

// Copies and fills that the host asks for.
#include "api/copies.h"

#include "api/calls.h"
#include "cuda/driver/arrays.h"

using namespace sim;

namespace {

End on_host(const void* pointer) { return {reinterpret_cast<u64>(pointer), Side::host}; }
End on_device(CUdeviceptr pointer) { return {pointer, Side::device}; }

CUresult serve_copy(End to, End from, u64 size) {
  return serve([&] { copy(to, from, size); });
}

// One side of a copy of rows.
struct Box {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  u64 pitch, height;
  u64 x_bytes, y, z;

  End row(u64 down, u64 deep, u64 width) const {
    if (type == CU_MEMORYTYPE_ARRAY) {
      require(array, CUDA_ERROR_INVALID_HANDLE);
      const Image& image = array->image;
      require(x_bytes + width <= image.pitch && y + down < image.size.y && z + deep < image.size.z);
      return on_device(image.row_address(y + down, z + deep) + x_bytes);
    }
    require(down == 0 || width <= pitch);
    End end = type == CU_MEMORYTYPE_HOST ? on_host(host) : on_device(device);
    if (type == CU_MEMORYTYPE_UNIFIED) end.side = Side::either;
    end.address += ((z + deep) * height + y + down) * pitch + x_bytes;
    return end;
  }
};

CUresult copy_rows(const Box& to, const Box& from, u64 width, u64 height, u64 depth) {
  return serve([&] {
    for (u64 deep = 0; deep < depth; ++deep) {
      for (u64 down = 0; down < height; ++down) {
        copy(to.row(down, deep, width), from.row(down, deep, width), width);
      }
    }
  });
}

template <class T>
CUresult serve_fill(CUdeviceptr address, T value, u64 count, u64 rows = 1, u64 pitch = 0) {
  return serve([&] { fill(address, value, sizeof value, count, rows, pitch); });
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return serve_copy({to, Side::either}, {from, Side::either}, size);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return serve_copy(on_device(to), on_host(from), size);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return serve_copy(on_host(to), on_device(from), size);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return serve_copy(on_device(to), on_device(from), size);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* c) {
  const Box to{c->dstMemoryType, c->dstHost,  c->dstDevice,
               c->dstArray,      c->dstPitch, 0,
               c->dstXInBytes,   c->dstY,     0};
  const Box from{c->srcMemoryType, c->srcHost,  c->srcDevice,
                 c->srcArray,      c->srcPitch, 0,
                 c->srcXInBytes,   c->srcY,     0};
  return copy_rows(to, from, c->WidthInBytes, c->Height, 1);
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D* c) {
  const Box to{c->dstMemoryType, c->dstHost,     c->dstDevice, c->dstArray, c->dstPitch,
               c->dstHeight,     c->dstXInBytes, c->dstY,      c->dstZ};
  const Box from{c->srcMemoryType, c->srcHost,     c->srcDevice, c->srcArray, c->srcPitch,
                 c->srcHeight,     c->srcXInBytes, c->srcY,      c->srcZ};
  return copy_rows(to, from, c->WidthInBytes, c->Height, c->Depth);
}

CUresult cuMemsetD8(CUdeviceptr to, u8 value, size_t count) { return serve_fill(to, value, count); }
CUresult cuMemsetD16(CUdeviceptr to, u16 value, size_t count) {
  return serve_fill(to, value, count);
}
CUresult cuMemsetD32(CUdeviceptr to, u32 value, size_t count) {
  return serve_fill(to, value, count);
}

CUresult cuMemsetD2D8(CUdeviceptr to, size_t pitch, u8 value, size_t width, size_t height) {
  return serve_fill(to, value, width, height, pitch);
}
}

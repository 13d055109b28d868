// Copies and fills that the host asks for.
#include <cstring>

#include "core/memory.h"
#include "core/text.h"
#include "cuda/driver/arrays.h"
#include "cuda/driver/calls.h"

using namespace sim;

namespace {

// Returns where the host finds some bytes, having checked that they are all in one allocation.
u8* checked(u64 address, u64 size, const char* access) {
  require(address);
  if (is_in_views(address) && !allocation_of(address, size)) {
    refuse_as_fault(text("the host asks for ", access, " of ", bytes_text(size), " ",
                         describe_address(address)));
  }
  return host_bytes(address);
}

void check_side(u64 address, SimSide side) {
  require(address);
  if (side == SimSide::host && is_device_pointer(address)) {
    refuse_as_fault("a device pointer is given where CUDA expects one to host memory");
  }
  if (side == SimSide::device && !is_in_views(address) && !allocation_of(address)) {
    refuse_as_fault("a pointer to host memory is given where CUDA expects a device pointer");
  }
}

struct End {
  u64 address;
  SimSide side;
};

End on_host(const void* pointer) { return {reinterpret_cast<u64>(pointer), SimSide::host}; }
End on_device(CUdeviceptr pointer) { return {pointer, SimSide::device}; }

void copy(End to, End from, u64 size) {
  if (!size) return;
  check_side(to.address, to.side);
  check_side(from.address, from.side);
  std::memmove(checked(to.address, size, "a write"), checked(from.address, size, "a read"), size);
  mark_written(to.address, size);
}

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
    if (type == CU_MEMORYTYPE_UNIFIED) end.side = SimSide::either;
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
CUresult fill(CUdeviceptr address, u64 pitch, T value, u64 width, u64 height) {
  return serve([&] {
    for (u64 row = 0; width && row < height; ++row, address += pitch) {
      check_side(address, SimSide::device);
      require(address % sizeof(T) == 0);
      u8* bytes = checked(address, width * sizeof(T), "a fill");
      std::fill_n(reinterpret_cast<T*>(bytes), width, value);
      mark_written(address, width * sizeof(T));
    }
  });
}

}  // namespace

extern "C" {

CUresult simCheckSide(const void* pointer, SimSide side) {
  return serve([&] { check_side(reinterpret_cast<u64>(pointer), side); });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return serve_copy({to, SimSide::either}, {from, SimSide::either}, size);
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

CUresult cuMemsetD8(CUdeviceptr to, u8 value, size_t count) { return fill(to, 0, value, count, 1); }
CUresult cuMemsetD16(CUdeviceptr to, u16 value, size_t count) {
  return fill(to, 0, value, count, 1);
}
CUresult cuMemsetD32(CUdeviceptr to, u32 value, size_t count) {
  return fill(to, 0, value, count, 1);
}

CUresult cuMemsetD2D8(CUdeviceptr to, size_t pitch, u8 value, size_t width, size_t height) {
  return fill(to, pitch, value, width, height);
}
}

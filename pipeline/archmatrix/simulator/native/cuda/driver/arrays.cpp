// Arrays, and the texture and surface objects that view them.
#include "cuda/driver/arrays.h"

#include <algorithm>

#include "api/allocations.h"
#include "api/calls.h"
#include "core/text.h"

using namespace sim;

namespace {

// Returns an image of this format, with no place or size.
Image image_of(CUarray_format format, unsigned channels) {
  require(channels == 1 || channels == 2 || channels == 4);
  const auto of = [&](Image::Kind kind, u32 bytes) {
    return Image{0, {}, 0, kind, channels, bytes};
  };
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
      return of(Image::unsigned_integer, 1);
    case CU_AD_FORMAT_UNSIGNED_INT16:
      return of(Image::unsigned_integer, 2);
    case CU_AD_FORMAT_UNSIGNED_INT32:
      return of(Image::unsigned_integer, 4);
    case CU_AD_FORMAT_SIGNED_INT8:
      return of(Image::signed_integer, 1);
    case CU_AD_FORMAT_SIGNED_INT16:
      return of(Image::signed_integer, 2);
    case CU_AD_FORMAT_SIGNED_INT32:
      return of(Image::signed_integer, 4);
    case CU_AD_FORMAT_HALF:
      return of(Image::floating, 2);
    case CU_AD_FORMAT_FLOAT:
      return of(Image::floating, 4);
    default:
      refuse_as_not_simulated("this format of a texture's elements");
  }
}

Image image_of(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    require(resource.res.array.hArray, CUDA_ERROR_INVALID_HANDLE);
    return resource.res.array.hArray->image;
  }
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& given = resource.res.linear;
    Image image = image_of(given.format, given.numChannels);
    image.address = given.devPtr;
    image.size = {u32(given.sizeInBytes / image.element_bytes()), 1, 1};
    return image;
  }
  if (resource.resType != CU_RESOURCE_TYPE_PITCH2D) refuse_as_not_simulated("a mipmapped texture");
  const auto& given = resource.res.pitch2D;
  Image image = image_of(given.format, given.numChannels);
  image.address = given.devPtr;
  image.size = {u32(given.width), u32(given.height), 1};
  image.pitch = given.pitchInBytes;
  return image;
}

u64 new_handle(const Texture& texture) {
  static u64 last = 0;
  textures()[++last] = texture;
  return last;
}

}  // namespace

extern "C" {

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* given) {
  return serve([&] {
    require(array && given && given->Width);
    Image image = image_of(given->Format, given->NumChannels);
    image.size = {u32(given->Width), std::max<u32>(given->Height, 1),
                  std::max<u32>(given->Depth, 1)};
    image.pitch = given->Width * image.element_bytes();
    image.address =
        allocate_or_refuse(image.size.count() * image.element_bytes(), Allocation::device);
    *array = new CUarray_st{*given, image};
  });
}

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  const CUDA_ARRAY3D_DESCRIPTOR deep{flat->Width,  flat->Height,      0,
                                     flat->Format, flat->NumChannels, 0};
  return cuArray3DCreate(array, &deep);
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* descriptor, CUarray array) {
  return array ? answer(descriptor, array->descriptor) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuArrayDestroy(CUarray array) {
  return array ? cuMemFree(array->image.address) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuTexObjectCreate(CUtexObject* handle, const CUDA_RESOURCE_DESC* resource,
                           const CUDA_TEXTURE_DESC* given, const CUDA_RESOURCE_VIEW_DESC* view) {
  return serve([&] {
    require(handle && resource && given);
    if (view || given->flags & (CU_TRSF_SRGB | CU_TRSF_SEAMLESS_CUBEMAP)) {
      refuse_as_not_simulated("a texture with a view, sRGB or seamless cube faces");
    }
    Texture texture{};
    texture.image = image_of(*resource);
    for (u32 axis = 0; axis < 3; ++axis) {
      texture.outside[axis] = static_cast<Texture::Outside>(given->addressMode[axis]);
    }
    std::copy_n(given->borderColor, 4, texture.border_colour);
    texture.interpolates = given->filterMode == CU_TR_FILTER_MODE_LINEAR;
    texture.has_unit_coordinates = given->flags & CU_TRSF_NORMALIZED_COORDINATES;
    const bool is_narrow = texture.image.kind != Image::floating && texture.image.channel_bytes < 4;
    texture.has_unit_values = is_narrow && !(given->flags & CU_TRSF_READ_AS_INTEGER);
    *handle = new_handle(texture);
  });
}

CUresult cuSurfObjectCreate(CUsurfObject* handle, const CUDA_RESOURCE_DESC* resource) {
  return serve([&] {
    require(handle && resource && resource->resType == CU_RESOURCE_TYPE_ARRAY);
    Texture surface{};
    surface.image = image_of(*resource);
    *handle = new_handle(surface);
  });
}

CUresult cuTexObjectDestroy(CUtexObject handle) {
  return serve([&] { textures().erase(handle); });
}
}

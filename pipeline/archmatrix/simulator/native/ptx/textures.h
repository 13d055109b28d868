// Texture and surface objects.
#pragma once

#include <unordered_map>

#include "core/kernel.h"

namespace sim {

// Elements in device memory. Each layer, and each face of a cube, is one step of `size.z`.
struct Image {
  enum Kind { unsigned_integer, signed_integer, floating };

  u64 address;
  Dim size;
  u64 pitch;  // the bytes from one row to the next
  Kind kind;
  u32 channels, channel_bytes;

  u32 element_bytes() const { return channels * channel_bytes; }
  u64 row_address(u32 y, u32 z) const { return address + (u64{z} * size.y + y) * pitch; }
};

struct Texture {
  enum Outside { wrap, clamp, mirror, border };

  Image image;
  Outside outside[3];
  f32 border_colour[4];
  bool interpolates;
  bool has_unit_coordinates;
  bool has_unit_values;
};

// By handle. It doesn't change while a kernel runs.
std::unordered_map<u64, Texture>& textures();

}  // namespace sim

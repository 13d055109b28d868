#include "ptx/textures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/access.h"
#include "core/block.h"
#include "ptx/instructions.h"

namespace sim {
namespace {

using Colour = std::array<f64, 4>;

constexpr f64 kWeightSteps = 256;  // the hardware interpolates with eight bits of fraction
constexpr u64 kTexelCost = 30;     // in instructions

const Texture& texture_at(Thread& t, u64 handle, Site site) {
  const auto found = textures().find(handle);
  if (found != textures().end()) return found->second;
  fail_launch(t, "a texture or surface object that does not exist is used", site);
}

f64 channel_value(const Texture& texture, const u8* bytes) {
  const Image& image = texture.image;
  const u32 bits = 8 * image.channel_bytes;
  u32 raw = 0;
  std::memcpy(&raw, bytes, image.channel_bytes);
  if (image.kind == Image::floating) return bits == 16 ? decode(kF16, raw) : as_f32(raw);
  const bool is_signed = image.kind == Image::signed_integer;
  const f64 value = is_signed ? f64(bit_field<s32>(raw, 0, bits)) : f64(raw);
  if (!texture.has_unit_values) return value;
  return std::max(value / low_bits(bits - is_signed), -1.0);
}

// Returns the index of the element that stands for one which may be outside, or -1 for the border.
s64 index_within(s64 index, s64 size, Texture::Outside outside) {
  if (index >= 0 && index < size) return index;
  if (outside == Texture::border) return -1;
  if (outside == Texture::clamp) return std::clamp<s64>(index, 0, size - 1);
  const s64 period = outside == Texture::mirror ? 2 * size : size;
  const s64 folded = (index % period + period) % period;
  return folded < size ? folded : period - 1 - folded;
}

struct Sampler {
  Thread& t;
  const Texture& texture;
  Point point;
  Site site;

  Texture::Outside outside(u32 axis) const {
    if (point.is_direction) return Texture::clamp;
    if (point.is_index) return Texture::border;
    const Texture::Outside given = texture.outside[axis];
    // Only unit coordinates wrap.
    return texture.has_unit_coordinates || given == Texture::border ? given : Texture::clamp;
  }

  Colour texel(std::array<s64, 3> index) const {
    const Image& image = texture.image;
    const s64 sizes[] = {image.size.x, image.size.y, image.size.z};
    for (u32 axis = 0; axis < point.dimensions; ++axis) {
      index[axis] = index_within(index[axis], sizes[axis], outside(axis));
      const f32* colour = texture.border_colour;
      if (index[axis] < 0) return {colour[0], colour[1], colour[2], colour[3]};
    }
    if (point.dimensions < 3) index[2] = std::min(point.layer, image.size.z - 1);
    u8 bytes[16];
    const u64 address = image.row_address(index[1], index[2]) + index[0] * image.element_bytes();
    read(t, Space::global, address, bytes, image.element_bytes(), site);
    t.block->fuel -= kTexelCost;
    Colour colour{};
    for (u32 channel = 0; channel < image.channels; ++channel) {
      colour[channel] = channel_value(texture, bytes + channel * image.channel_bytes);
    }
    return colour;
  }

  Colour colour() const {
    const Dim size = texture.image.size;
    const f64 sizes[] = {f64(size.x), f64(size.y), f64(size.z)};
    const bool interpolates = texture.interpolates && !point.is_index;
    const bool is_scaled = point.is_direction || (texture.has_unit_coordinates && !point.is_index);
    std::array<s64, 3> first{};
    f64 weights[3] = {};
    for (u32 axis = 0; axis < point.dimensions; ++axis) {
      f64 place = is_scaled ? f32(point.at[axis] * sizes[axis]) : point.at[axis];
      if (interpolates) place -= 0.5;
      first[axis] = to_integer<s32>(std::floor(place), 0);
      weights[axis] = std::round((place - std::floor(place)) * kWeightSteps) / kWeightSteps;
    }
    if (!interpolates) return texel(first);

    Colour sum{};
    for (u32 corner = 0; corner < 1u << point.dimensions; ++corner) {
      std::array<s64, 3> index = first;
      f64 weight = 1;
      for (u32 axis = 0; axis < point.dimensions; ++axis) {
        const bool is_far = corner >> axis & 1;
        index[axis] += is_far;
        weight *= is_far ? weights[axis] : 1 - weights[axis];
      }
      if (weight == 0) continue;
      const Colour part = texel(index);
      for (u32 channel = 0; channel < 4; ++channel) sum[channel] += weight * part[channel];
    }
    return sum;
  }
};

// Returns the point on the face of a cube that a direction leads to.
Point on_cube(const Point& direction) {
  const auto [x, y, z] = direction.at;
  const f64 longest = std::max({std::abs(x), std::abs(y), std::abs(z)});
  u32 face = z >= 0 ? 4 : 5;
  if (std::abs(z) < longest) face = y >= 0 ? 2 : 3;
  if (std::abs(z) < longest && std::abs(y) < longest) face = x >= 0 ? 0 : 1;
  const f64 across[] = {-z, z, x, x, x, -x};
  const f64 down[] = {-y, -y, z, -z, -y, -y};
  const f64 s = (across[face] / longest + 1) / 2;
  const f64 t = (down[face] / longest + 1) / 2;
  return {{s, t}, 2, direction.layer * 6 + face, false, true};
}

}  // namespace

std::unordered_map<u64, Texture>& textures() {
  static auto* all = new std::unordered_map<u64, Texture>;
  return *all;
}

Vector<u32, 4> sample(Thread& t, u64 handle, const Point& point, Site site) {
  const Texture& texture = texture_at(t, handle, site);
  const Sampler sampler{t, texture, point.is_direction ? on_cube(point) : point, site};
  const Colour colour = sampler.colour();
  const bool gives_floats = texture.image.kind == Image::floating || texture.has_unit_values;
  Vector<u32, 4> result;
  for (u32 channel = 0; channel < 4; ++channel) {
    const f64 value = colour[channel];
    result.at[channel] = gives_floats ? bits_of(f32(value)) : s64(value);
  }
  return result;
}

void access_surface(Thread& t, u64 handle, const Point& point, Border border, void* value, u32 size,
                    bool writes, Site site) {
  const Image& image = texture_at(t, handle, site).image;
  const s64 last[] = {s64{image.size.x} * image.element_bytes() - size, image.size.y - 1,
                      image.size.z - 1};
  s64 index[] = {s64(point.at[0]), s64(point.at[1]), s64(point.at[2]) + point.layer};
  for (u32 axis = 0; axis < 3; ++axis) {
    const s64 nearest = std::max<s64>(std::min(index[axis], last[axis]), 0);
    if (nearest != index[axis] && border == Border::trap) trap(t, site);
    if (nearest != index[axis] && border == Border::zero) {
      std::memset(value, 0, size);
      return;
    }
    index[axis] = nearest;
  }
  const u64 address = image.row_address(index[1], index[2]) + index[0];
  if (writes) {
    write(t, Space::global, address, value, size, site);
  } else {
    read(t, Space::global, address, value, size, site);
  }
}

}  // namespace sim

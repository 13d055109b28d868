// The AMD chip that is simulated.
#pragma once

#include <string>

#include "core/settings.h"

namespace sim {

struct AmdChip {
  std::string name = setting("chip");
  // gfx90a is 9.0, and gfx1100 is 11.0.
  u32 major = std::stoul(name.substr(3, name.size() - 5));
  u32 minor = name[name.size() - 2] - '0';
  u32 warp_size = number_setting("warp_size");
  u32 processors = number_setting("processors");
  u32 processor_threads = number_setting("processor_threads");
  u32 processor_blocks = number_setting("processor_blocks");
  u32 processor_registers = number_setting("processor_registers");
  u32 shared_bytes = number_setting("shared_bytes");
};

inline const AmdChip& amd_chip() {
  static const auto* only = new AmdChip;
  return *only;
}

}  // namespace sim

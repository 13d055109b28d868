// The words of the simulator's messages.
#pragma once

#include <string>

#include "core/kernel.h"

namespace sim {

inline std::string to_text(const std::string& words) { return words; }
inline std::string to_text(const char* words) { return words; }
template <class Number>
std::string to_text(Number number) {
  return std::to_string(number);
}

template <class... Parts>
std::string text(const Parts&... parts) {
  return (to_text(parts) + ...);
}

inline std::string bytes_text(u64 count) { return text(count, count == 1 ? " byte" : " bytes"); }

inline std::string dim_text(Dim dim) { return text("(", dim.x, ", ", dim.y, ", ", dim.z, ")"); }

// Says where an access at `offset` lies, given that it leaves an object of `size` bytes.
inline std::string overrun_text(s64 offset, u64 size, const std::string& object) {
  return text("at offset ", offset, " of ", object, " of ", bytes_text(size));
}

}  // namespace sim

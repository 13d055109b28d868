// printf, which each compiler hands its arguments in another way.
#pragma once

#include <string>

#include "core/kernel.h"

namespace sim {

struct PrintArguments {
  // Returns the bits of the next number, which has 4 or 8 bytes.
  virtual u64 next_number(u32 size) = 0;
  virtual std::string next_string() = 0;
};

std::string read_string(Thread& t, u64 address, Site site);
// Adds to the launch's output, and returns how many bytes that was.
u64 print_formatted(Thread& t, const std::string& format, PrintArguments& arguments);

}  // namespace sim

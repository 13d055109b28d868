// Starts the simulator's own helpers.
#pragma once

#include <string>
#include <vector>

namespace sim {

struct Output {
  bool succeeded;
  std::string printed;
};

// Runs a program to its end, without the simulator's libraries preloaded.
Output run_program(const std::vector<std::string>& command);

}  // namespace sim

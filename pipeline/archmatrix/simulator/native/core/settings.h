// What the test session tells the simulator. simulator/simulation.py writes it.
#pragma once

#include <string>
#include <vector>

#include "core/kernel.h"

namespace sim {

// Returns every value that is given for a name.
const std::vector<std::string>& settings(const std::string& name);
const std::string& setting(const std::string& name);
u64 number_setting(const std::string& name);

}  // namespace sim

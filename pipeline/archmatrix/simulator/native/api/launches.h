// Runs a launch that its API has accepted.
#pragma once

#include <vector>

#include "api/modules.h"
#include "core/grid.h"

namespace sim {

// Lays out a kernel's arguments. They come as a pointer to each, or else in one buffer, which
// `extra` names in a list that ends with `end_of_extra`.
std::vector<u8> packed_parameters(const Function& function, void** values, void** extra,
                                  const void* end_of_extra);

// Runs a kernel, and leaves the error with which it ended. The caller fills in the launch's sizes
// and its parameters.
Outcome run_launch(Function& function, Launch launch, bool is_cooperative);

}  // namespace sim

#include "api/launches.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "api/allocations.h"
#include "api/calls.h"
#include "core/findings.h"

namespace sim {
namespace {

constexpr u32 kWorkspaceBytes = 64;
constexpr u64 kBufferPointer = 1, kBufferSize = 2;  // keys of `extra`

// Turns the way in which a kernel ended into what the program gets to see.
void conclude(const Outcome& outcome) {
  switch (outcome.ending) {
    case Ending::finished:
      return;
    case Ending::not_simulated:
      throw Status{Status::kNotSupported};
    case Ending::failed_assertion:
      std::fprintf(stderr, "%s\n", outcome.explanation.c_str());
      return leave_error(Status::kAssert, outcome.explanation);
    default:
      return leave_error(Status::kLaunchFailed, outcome.explanation);
  }
}

}  // namespace

std::vector<u8> packed_parameters(const Function& function, void** values, void** extra,
                                  const void* end_of_extra) {
  if (function.parameters.empty()) return {};
  const Range last = function.parameters.back();
  std::vector<u8> packed(last.start + last.size);
  if (values) {
    for (const Range& each : function.parameters)
      std::memcpy(&packed[each.start], *values++, each.size);
    return packed;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; extra && *extra != end_of_extra; extra += 2) {
    if (get<u64>(extra) == kBufferPointer) buffer = extra[1];
    if (get<u64>(extra) == kBufferSize) size = get<size_t>(extra[1]);
  }
  require(buffer);
  std::memcpy(packed.data(), buffer, std::min(size, packed.size()));
  return packed;
}

Outcome run_launch(Function& function, Launch launch, bool is_cooperative) {
  require(!has_given_up(), Status::kNotSupported);
  require(!is_cooperative || launch.grid.count() <= launch.resident_blocks,
          Status::kCooperativeLaunchTooLarge);
  launch.kernel = &function.kernel();
  launch.name = function.readable_name.c_str();
  launch.variables = function.module->addresses.data();
  if (is_cooperative) launch.workspace = allocate_or_refuse(kWorkspaceBytes, Allocation::managed);
  const Outcome outcome = run_grid(launch);
  if (is_cooperative) release(launch.workspace);
  conclude(outcome);
  return outcome;
}

}  // namespace sim

// Our libamdhip64. It is compiled against the headers of the release that it stands for.
#pragma once

#include <hip/hip_runtime_api.h>

#include "api/calls.h"
#include "api/modules.h"

// Keeps an error for hipGetLastError, and returns it.
hipError_t noted(int error);

// Runs the body of a call that works on the device.
template <class Body>
hipError_t on_device(Body body) {
  return noted(sim::serve(body));
}

inline sim::u64 address_of(const void* pointer) { return reinterpret_cast<sim::u64>(pointer); }

// These find what a function or variable of the host stands for, or else refuse the call.
sim::Function& find_function(const void* on_host);
sim::Module::Variable find_variable(const void* on_host);

// What all calls of the driver API share.
//
// Every call has finished its work when it returns, so streams and events order nothing.
#pragma once

#include <mutex>
#include <string>

#include "core/kernel.h"
#include "cuda/extensions.h"

namespace sim {

// Thrown to end a call with an error.
struct Refusal {
  CUresult error;
};

inline void require(bool holds, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw Refusal{error};
}

// These report a finding, and end the call.
[[noreturn]] void refuse_as_fault(const std::string& message);
[[noreturn]] void refuse_as_not_simulated(const std::string& reason);

// Makes every later call fail, as a kernel's error does. If the program makes none, the explanation
// is reported as a fault.
void leave_error(CUresult error, const std::string& explanation);
void clear_error();

// Starts the simulator if need be, and keeps other threads out of it.
std::unique_lock<std::recursive_mutex> enter();

// Runs the body of a call, whether or not a kernel has left an error.
template <class Body>
CUresult serve_regardless(Body body) {
  try {
    const auto lock = enter();
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.error;
  }
}

// Runs the body of a call that works on the device.
template <class Body>
CUresult serve(Body body) {
  return serve_regardless([&] {
    const CUresult error = simPendingError();
    require(!error, error);
    body();
  });
}

// Answers through a pointer.
template <class Result, class Value>
CUresult answer(Result* result, Value value) {
  if (!result) return CUDA_ERROR_INVALID_VALUE;
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace sim

// What all calls of CUDA and HIP share.
//
// Every call has finished its work when it returns, so streams and events order nothing.
#pragma once

#include <mutex>
#include <string>

#include "api/extensions.h"

namespace sim {

// Ends the call with an error, unless a condition holds.
inline void require(bool holds, int error = Status::kInvalidValue) {
  if (!holds) throw Status{error};
}

// These report a finding, and end the call.
[[noreturn]] void refuse_as_fault(const std::string& message);
[[noreturn]] void refuse_as_not_simulated(const std::string& reason);

// Makes every later call fail, as a kernel's error does. If the program makes none, the explanation
// is reported as a fault.
void leave_error(int error, const std::string& explanation);
void clear_error();

// Starts the simulator if need be, and keeps other threads out of it.
std::unique_lock<std::recursive_mutex> enter();

// Runs the body of a call, whether or not a kernel has left an error.
template <class Body>
Status serve_regardless(Body body) {
  try {
    const auto lock = enter();
    body();
    return {0};
  } catch (const Status& refusal) {
    return refusal;
  }
}

// Runs the body of a call that works on the device.
template <class Body>
Status serve(Body body) {
  return serve_regardless([&] {
    const int error = simPendingError();
    require(!error, error);
    body();
  });
}

// Answers through a pointer.
template <class Result, class Value>
Status answer(Result* result, Value value) {
  if (!result) return {Status::kInvalidValue};
  *result = value;
  return {0};
}

}  // namespace sim

// Streams and events, which have nothing to wait for.
#pragma once

#include <chrono>
#include <optional>

#include "api/calls.h"

namespace sim {

struct Stream {
  unsigned flags;
  int priority;
};

// Returns whether a handle is that of a default stream, which is a small number.
inline bool is_built_in(const Stream* stream) { return reinterpret_cast<u64>(stream) <= 2; }

struct Event {
  static constexpr unsigned kWithoutTiming = 2;

  unsigned flags;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

inline Status record(Event* event) {
  if (!event) return {Status::kInvalidHandle};
  event->recorded = std::chrono::steady_clock::now();
  return {0};
}

inline Status time_between(float* milliseconds, const Event* start, const Event* end) {
  for (const Event* event : {start, end}) {
    const bool has_time = event && event->recorded && !(event->flags & Event::kWithoutTiming);
    if (!has_time) return {Status::kInvalidHandle};
  }
  const std::chrono::duration<float, std::milli> elapsed = *end->recorded - *start->recorded;
  return answer(milliseconds, elapsed.count());
}

}  // namespace sim

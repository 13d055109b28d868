// What the simulator's library offers beyond the vendor's: to our other libraries, and to guest/.
#pragma once

#include "core/kernel.h"

namespace sim {

// An error of either vendor's API. They agree on the numbers of those that are named here.
struct Status {
  static constexpr int kInvalidValue = 1;
  static constexpr int kOutOfMemory = 2;
  static constexpr int kNoBinaryForGpu = 209;
  static constexpr int kFileNotFound = 301;
  static constexpr int kInvalidHandle = 400;
  static constexpr int kNotFound = 500;
  static constexpr int kAssert = 710;
  static constexpr int kAlreadyRegistered = 712;
  static constexpr int kNotRegistered = 713;
  static constexpr int kLaunchFailed = 719;
  static constexpr int kCooperativeLaunchTooLarge = 720;
  static constexpr int kNotSupported = 801;

  template <class Error>
  operator Error() const {
    return static_cast<Error>(number);
  }

  int number;
};

// Which side of the bus a caller has said that a pointer is on.
enum class Side { host, device, either };

}  // namespace sim

extern "C" {

// Reports that the running test can't be simulated. Returns the error for the call that found it.
sim::Status simGiveUp(const char* reason);
// Returns the error that a kernel has left, if any.
sim::Status simPendingError();
// Reports a fault unless the pointer is on that side.
sim::Status simCheckSide(const void* pointer, sim::Side side);

void simBeginTest();
// Reports a kernel's error that nobody has asked for, and clears it for the next test.
void simEndTest();
unsigned simTestsEnded();
// Returns where the host can reach the memory behind a device pointer, or 0 if that was freed.
sim::u64 simHostView(sim::u64 pointer);
void simMarkWritten(sim::u64 pointer, sim::u64 size);
}

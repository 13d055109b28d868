// Catches the host when it follows a device pointer.
#pragma once

namespace sim {

// From now on that is a fault of the running test, and not a crash that ends all tests.
void catch_host_accesses();

}  // namespace sim

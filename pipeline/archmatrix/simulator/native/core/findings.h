// What the simulator has to say of the running test, and how much more that test may do.
//
// Findings are appended to the file that ARCHMATRIX_FINDINGS names, which is another for each test.
// guest/findings.py reads them.
#pragma once

#include <string>

#include "core/kernel.h"

namespace sim {

enum class Finding { fault, warning, not_simulated };

// Records a finding. After `not_simulated` a program's results mean nothing, so the process ends,
// unless a test runner in it has called `begin_test`.
void report(Finding kind, const std::string& message);
void report_launch();

// Starts afresh for the next test of this process.
void begin_test();
bool has_given_up();

// Takes instructions from the test's budget. Returns why it must stop, or nothing.
std::string charge(u64 instructions);

// Ends the process if it is still running when the session's time is up.
void watch_the_time();

}  // namespace sim

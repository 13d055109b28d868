#include "api/calls.h"

#include <atomic>
#include <cstdlib>

#include "core/findings.h"
#include "core/host_access.h"
#include "core/memory.h"

using namespace sim;

namespace {

struct State {
  std::recursive_mutex mutex;
  bool has_started = false;
  int error = 0;
  std::string unseen_error;
  std::atomic<unsigned> tests_ended{0};
};

State& state() {
  static auto* all = new State;
  return *all;
}

void start() {
  if (!reserve_memory()) {
    refuse_as_not_simulated("this process may not map the simulator's 600 GB of address space");
  }
  catch_host_accesses();
  watch_the_time();
  std::atexit(simEndTest);
  state().has_started = true;
}

}  // namespace

std::unique_lock<std::recursive_mutex> sim::enter() {
  std::unique_lock lock(state().mutex);
  if (!state().has_started) start();
  return lock;
}

void sim::refuse_as_fault(const std::string& message) {
  report(Finding::fault, message);
  throw Status{Status::kInvalidValue};
}

void sim::refuse_as_not_simulated(const std::string& reason) { throw simGiveUp(reason.c_str()); }

void sim::leave_error(int error, const std::string& explanation) {
  state().error = error;
  state().unseen_error = explanation;
}

void sim::clear_error() {
  const std::lock_guard lock(state().mutex);
  state().error = 0;
}

Status simGiveUp(const char* reason) {
  report(Finding::not_simulated, reason);
  return {Status::kNotSupported};
}

Status simPendingError() {
  const std::lock_guard lock(state().mutex);
  state().unseen_error.clear();
  return {state().error};
}

void simBeginTest() { begin_test(); }

void simEndTest() {
  const std::lock_guard lock(state().mutex);
  if (!state().unseen_error.empty()) report(Finding::fault, state().unseen_error);
  leave_error(0, "");
  ++state().tests_ended;
}

unsigned simTestsEnded() { return state().tests_ended; }

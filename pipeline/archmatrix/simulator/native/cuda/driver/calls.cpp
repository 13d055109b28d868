#include "cuda/driver/calls.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/findings.h"
#include "core/host_access.h"
#include "core/memory.h"
#include "core/text.h"

using namespace sim;

namespace {

struct State {
  std::recursive_mutex mutex;
  bool has_started = false;
  CUresult error = CUDA_SUCCESS;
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

struct ErrorText {
  int number;
  const char *name, *description;
};

constexpr ErrorText kErrors[] = {
#include "driver_errors.inc"
};

CUresult find_error_text(CUresult error, const char* ErrorText::* part, const char** result) {
  for (const ErrorText& each : kErrors) {
    if (each.number == error) return answer(result, each.*part);
  }
  *result = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

// Returns the name of the function that a program of some CUDA version means by `name`.
std::string versioned_name(const std::string& name, int version, void* library) {
  if (name == "cuCtxCreate" && version >= 11040) return name + (version >= 13000 ? "_v4" : "_v3");
  if (name == "cuGetProcAddress" && version < 12000) return name;
  return dlsym(library, (name + "_v2").c_str()) ? name + "_v2" : name;
}

CUresult unknown_function() { return simGiveUp("a function of a newer CUDA driver"); }

}  // namespace

std::unique_lock<std::recursive_mutex> sim::enter() {
  std::unique_lock lock(state().mutex);
  if (!state().has_started) start();
  return lock;
}

void sim::refuse_as_fault(const std::string& message) {
  report(Finding::fault, message);
  throw Refusal{CUDA_ERROR_INVALID_VALUE};
}

void sim::refuse_as_not_simulated(const std::string& reason) {
  throw Refusal{simGiveUp(reason.c_str())};
}

void sim::leave_error(CUresult error, const std::string& explanation) {
  state().error = error;
  state().unseen_error = explanation;
}

void sim::clear_error() {
  const std::lock_guard lock(state().mutex);
  state().error = CUDA_SUCCESS;
}

extern "C" {

CUresult simGiveUp(const char* reason) {
  report(Finding::not_simulated, reason);
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult simPendingError() {
  const std::lock_guard lock(state().mutex);
  state().unseen_error.clear();
  return state().error;
}

void simBeginTest() { begin_test(); }

void simEndTest() {
  const std::lock_guard lock(state().mutex);
  if (!state().unseen_error.empty()) report(Finding::fault, state().unseen_error);
  leave_error(CUDA_SUCCESS, "");
  ++state().tests_ended;
}

unsigned simTestsEnded() { return state().tests_ended; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  return find_error_text(error, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult error, const char** description) {
  return find_error_text(error, &ErrorText::description, description);
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t,
                             CUdriverProcAddressQueryResult* status) {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* found = dlsym(library, versioned_name(name, version, library).c_str());
  if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return answer(function, found ? found : reinterpret_cast<void*>(unknown_function));
}

#undef cuGetProcAddress
CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}

// NVIDIA's own runtime starts with this call, for tables that are not documented.
CUresult cuGetExportTable(const void**, const CUuuid*) {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  const char* file = caller.dli_fname ? basename(caller.dli_fname) : "a library";
  return simGiveUp(text(file, " has a CUDA runtime of its own linked in").c_str());
}
}

// The calls by which a program finds the driver's other calls, and the texts of its errors.
#include "api/calls.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstring>

#include "core/text.h"

using namespace sim;

namespace {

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

extern "C" {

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

// Modules, from whatever a program hands over.
#include "api/modules.h"

#include <cuda.h>
#include <elf.h>

#include <cstring>

#include "api/calls.h"
#include "cuda/driver/chip.h"

using namespace sim;

namespace {

constexpr u32 kFatBinaryMagic = 0xba55ed50;
constexpr u32 kWrapperMagic = 0x466243b1;

// What nvcc's host code registers.
struct Wrapper {
  u32 magic, version;
  const char* fat_binary;
  const char* const* before_linking;  // in version 2: the parts that a device link has joined
};

std::string fat_binary_at(const char* start) {
  return {start, get<u16>(start + 6) + get<u64>(start + 8)};
}

// Returns the bytes of a fat binary, a cubin or PTX, whose size only its contents give.
std::string bytes_of_image(const void* image) {
  const char* start = static_cast<const char*>(image);
  if (get<u32>(start) == kFatBinaryMagic) return fat_binary_at(start);
  if (get<u32>(start) == kWrapperMagic) {
    const auto wrapper = get<Wrapper>(start);
    std::string all = fat_binary_at(wrapper.fat_binary);
    for (auto part = wrapper.before_linking; wrapper.version == 2 && *part; ++part) {
      all += fat_binary_at(*part);
    }
    return all;
  }
  return std::strncmp(start, ELFMAG, SELFMAG) == 0 ? bytes_of_elf(start) : start;
}

CUmodule load(const std::string& image) {
  return reinterpret_cast<CUmodule>(load_module(image, kSharedWithoutOptIn));
}

Module& module_of(CUmodule handle) {
  require(handle, CUDA_ERROR_INVALID_HANDLE);
  return *reinterpret_cast<Module*>(handle);
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return serve([&] {
    require(module && image);
    *module = load(bytes_of_image(image));
  });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return serve([&] { *module = load(bytes_of_file(path)); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return serve_regardless([&] {
    require(function);
    put(function, &module_of(module).function(name, CUDA_ERROR_NOT_FOUND));
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return serve_regardless([&] {
    const Module::Variable found = module_of(module).variable(name, CUDA_ERROR_NOT_FOUND);
    answer(address, found.address);
    answer(size, found.size);
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return answer(mode, CU_MODULE_LAZY_LOADING);
}
}

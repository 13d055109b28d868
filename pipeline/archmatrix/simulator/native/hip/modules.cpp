// Device code: that which Clang's host code registers, and that which a program loads itself.
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "api/allocations.h"
#include "api/registry.h"
#include "gcn/chip.h"
#include "hip/calls.h"

using namespace sim;

namespace {

constexpr std::string_view kBundle = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedBundle = "CCOB";

// What the host code registers.
struct Wrapper {
  u32 magic, version;
  const char* bundle;
};

bool starts_with(const char* start, std::string_view magic) {
  return std::strncmp(start, magic.data(), magic.size()) == 0;
}

// After a count, each entry has the offset and size of its code, and a name with its length first.
u64 size_of_bundle(const char* start) {
  const char* entry = start + kBundle.size() + 8;
  u64 end = 0;
  for (u64 left = get<u64>(start + kBundle.size()); left; --left) {
    end = std::max(end, get<u64>(entry) + get<u64>(entry + 8));
    entry += 24 + get<u64>(entry + 16);
  }
  return end;
}

// Returns the bytes of a bundle or a code object, whose size only its contents give.
std::string bytes_of_image(const char* start) {
  if (starts_with(start, kBundle)) return {start, size_of_bundle(start)};
  if (starts_with(start, ELFMAG)) return bytes_of_elf(start);
  require(starts_with(start, kCompressedBundle), hipErrorInvalidImage);
  const u16 version = get<u16>(start + 4);
  if (version < 2) refuse_as_not_simulated("a compressed offload bundle that gives no size");
  return {start, version == 2 ? get<u32>(start + 8) : get<u64>(start + 8)};
}

Module* load(const std::string& image) { return load_module(image, amd_chip().shared_bytes); }

Module& module_of(Source& source) {
  if (source.module) return *source.module;
  source.module = load(bytes_of_image(get<Wrapper>(source.wrapper).bundle));
  // Kernels reach a managed variable through a pointer of its name.
  for (const auto& [pointer, name] : source.managed) {
    const auto found = source.module->variables.find(name);
    if (found != source.module->variables.end()) put(bytes_at(found->second.address), *pointer);
  }
  return *source.module;
}

Module& module_of(hipModule_t handle) {
  require(handle, hipErrorInvalidHandle);
  return *reinterpret_cast<Module*>(handle);
}

Registry::Symbol symbol_of(const void* on_host, hipError_t if_unknown) {
  Registry& registry = Registry::only();
  const std::lock_guard lock(registry.mutex);
  require(registry.symbols.count(on_host), if_unknown);
  return registry.symbols.at(on_host);
}

}  // namespace

Function& find_function(const void* on_host) {
  const auto [source, name] = symbol_of(on_host, hipErrorInvalidDeviceFunction);
  return module_of(*source).function(name, hipErrorInvalidDeviceFunction);
}

Module::Variable find_variable(const void* on_host) {
  const auto [source, name] = symbol_of(on_host, hipErrorInvalidSymbol);
  return module_of(*source).variable(name, hipErrorInvalidSymbol);
}

extern "C" {

Source* __hipRegisterFatBinary(const void* wrapper) { return new Source{wrapper}; }
void __hipUnregisterFatBinary(Source* source) { Registry::only().remove(source); }

void __hipRegisterFunction(Source* source, const void* function, const char*, const char* name) {
  Registry::only().add(source, function, name);
}

void __hipRegisterVar(Source* source, const void* variable, const char*, const char* name) {
  Registry::only().add(source, variable, name);
}

void __hipRegisterManagedVar(Source* source, void** pointer, const void* initial, const char* name,
                             size_t size) {
  serve_regardless([&] {
    put(pointer, allocate_or_refuse(size, Allocation::managed, true));
    std::memcpy(*pointer, initial, size);
    source->managed.push_back({pointer, name});
  });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return on_device([&] {
    require(module && image);
    put(module, load(bytes_of_image(static_cast<const char*>(image))));
  });
}

hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
  return on_device([&] { put(module, load(bytes_of_file(path))); });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return on_device([&] { put(function, &module_of(module).function(name, hipErrorNotFound)); });
}

hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* on_host) {
  return on_device([&] { put(function, &find_function(on_host)); });
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* address, size_t* size, hipModule_t module,
                              const char* name) {
  return on_device([&] {
    const Module::Variable found = module_of(module).variable(name, hipErrorNotFound);
    answer(address, reinterpret_cast<void*>(found.address));
    answer(size, found.size);
  });
}
}

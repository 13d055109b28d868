#include "cuda/driver/modules.h"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

#include "core/programs.h"
#include "core/settings.h"
#include "core/text.h"
#include "cuda/driver/allocations.h"
#include "cuda/driver/calls.h"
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
  if (std::strncmp(start, ELFMAG, SELFMAG) != 0) return start;
  const auto elf = get<Elf64_Ehdr>(start);
  return {start, std::max(elf.e_shoff + elf.e_shnum * elf.e_shentsize,
                          elf.e_phoff + elf.e_phnum * elf.e_phentsize)};
}

// Has the translator make a file in a module's folder, unless it is there.
void make(const std::string& file, const std::vector<std::string>& arguments) {
  if (access(file.c_str(), R_OK) == 0) return;
  std::vector<std::string> command = settings("translator");
  command.insert(command.end(), arguments.begin(), arguments.end());
  const Output output = run_program(command);
  if (!output.succeeded)
    refuse_as_not_simulated(output.printed.substr(0, output.printed.find_last_not_of('\n') + 1));
}

void describe(const std::string& image, const std::string& folder) {
  if (access((folder + "/description").c_str(), R_OK) == 0) return;
  std::error_code ignored;  // the translator says what is wrong
  std::filesystem::create_directories(folder, ignored);
  const std::string copy = text(folder, "/image-", getpid());
  std::ofstream(copy, std::ios::binary) << image;
  make(folder + "/description", {"describe", folder, copy});
}

// Takes the figures of the machine code that is shipped, where the session has given them.
void use_shipped_figures(CUfunc_st& function) {
  for (const std::string& figures : settings("shipped " + function.name)) {
    std::istringstream(figures) >> function.is_shipped_for_the_chip >> function.registers;
  }
}

void add_kernel(CUmod_st& module, std::istream& words) {
  CUfunc_st function{};
  function.module = &module;
  function.number = module.functions.size();
  words >> function.name >> function.ptx_version >> function.registers >> function.static_shared >>
      function.local_bytes >> function.bound >> function.required.x >> function.required.y >>
      function.required.z;
  for (Range parameter; words >> parameter.start >> parameter.size;) {
    function.parameters.push_back(parameter);
  }
  function.dynamic_shared_limit = kSharedWithoutOptIn - function.static_shared;
  use_shipped_figures(function);
  module.functions[function.name] = function;
}

void add_variable(CUmod_st& module, std::istream& words) {
  std::string name, hexadecimal;
  u64 size;
  bool is_managed;
  words >> name >> size >> is_managed >> hexadecimal;
  const auto kind = is_managed ? Allocation::managed : Allocation::device;
  const u64 address = allocate_or_refuse(size, kind, true);
  for (size_t index = 0; index < hexadecimal.size() / 2; ++index) {
    bytes_at(address)[index] = std::stoul(hexadecimal.substr(2 * index, 2), nullptr, 16);
  }
  module.variables[name] = {address, size};
  module.addresses.push_back(address);
}

// Adds the address of one variable to a part of another's initial value.
void add_pointer(CUmod_st& module, std::istream& words) {
  u64 holder, offset, target;
  words >> holder >> offset >> target;
  u8* place = bytes_at(module.addresses.at(holder) + offset);
  put(place, get<u64>(place) + module.addresses.at(target));
}

// simulator/description.py says what the lines hold.
CUmodule load(const std::string& image) {
  auto module = std::make_unique<CUmod_st>();
  module->folder =
      text(setting("modules"), "/", std::hash<std::string>()(image), "-", image.size());
  describe(image, module->folder);
  std::ifstream description(module->folder + "/description");
  for (std::string line, kind; std::getline(description, line);) {
    std::istringstream words(line);
    words >> kind;
    require(kind != "nothing-for-the-chip", CUDA_ERROR_NO_BINARY_FOR_GPU);
    if (kind == "kernel") add_kernel(*module, words);
    if (kind == "variable") add_variable(*module, words);
    if (kind == "pointer") add_pointer(*module, words);
  }
  return module.release();
}

}  // namespace

const Kernel& CUfunc_st::kernel() {
  if (translated) return *translated;
  const std::string file = text(module->folder, "/", number, ".so");
  make(file, {"translate", module->folder, std::to_string(number)});
  void* library = dlopen(file.c_str(), RTLD_NOW);
  if (!library) refuse_as_not_simulated(dlerror());
  translated = static_cast<const Kernel*>(dlsym(library, "sim_kernel"));
  return *translated;
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return serve([&] {
    require(module && image);
    *module = load(bytes_of_image(image));
  });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return serve([&] {
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND);
    *module = load({std::istreambuf_iterator<char>(file), {}});
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (!module) return CUDA_ERROR_INVALID_HANDLE;
  const auto found = module->functions.find(name);
  if (found == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  if (!found->second.is_shipped_for_the_chip) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  return answer(function, &found->second);
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  if (!module) return CUDA_ERROR_INVALID_HANDLE;
  const auto found = module->variables.find(name);
  if (found == module->variables.end()) return CUDA_ERROR_NOT_FOUND;
  if (address) *address = found->second.address;
  if (size) *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return answer(mode, CU_MODULE_LAZY_LOADING);
}
}

#include "api/modules.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>
#include <utime.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

#include "api/allocations.h"
#include "api/calls.h"
#include "core/programs.h"
#include "core/settings.h"
#include "core/text.h"

namespace sim {
namespace {

constexpr u32 kLongestName = 200;

std::string readable(const std::string& symbol) {
  char* demangled = symbol.rfind("_Z", 0) == 0
                        ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                        : nullptr;
  const std::string name = demangled ? demangled : symbol;
  std::free(demangled);
  return name.size() <= kLongestName ? name : name.substr(0, kLongestName) + "...";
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
void use_shipped_figures(Function& function) {
  for (const std::string& figures : settings("shipped " + function.name)) {
    std::istringstream(figures) >> function.is_shipped_for_the_chip >> function.registers;
  }
}

void add_kernel(Module& module, std::istream& words, u32 shared_bytes) {
  Function function{};
  function.module = &module;
  function.number = module.functions.size();
  words >> function.name >> function.ptx_version >> function.registers >> function.static_shared >>
      function.local_bytes >> function.bound >> function.required.x >> function.required.y >>
      function.required.z;
  for (Range parameter; words >> parameter.start >> parameter.size;) {
    function.parameters.push_back(parameter);
  }
  function.dynamic_shared_limit = shared_bytes - function.static_shared;
  use_shipped_figures(function);
  module.functions[function.name] = function;
}

void add_variable(Module& module, std::istream& words) {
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
void add_pointer(Module& module, std::istream& words) {
  u64 holder, offset, target;
  words >> holder >> offset >> target;
  u8* place = bytes_at(module.addresses.at(holder) + offset);
  put(place, get<u64>(place) + module.addresses.at(target));
}

}  // namespace

// simulator/description.py says what the lines hold.
Module* load_module(const std::string& image, u32 shared_bytes) {
  auto module = std::make_unique<Module>();
  module->folder =
      text(setting("modules"), "/", std::hash<std::string>()(image), "-", image.size());
  describe(image, module->folder);
  utime(module->folder.c_str(), nullptr);  // so that it does not expire
  std::ifstream description(module->folder + "/description");
  for (std::string line, kind; std::getline(description, line);) {
    std::istringstream words(line);
    words >> kind;
    require(kind != "nothing-for-the-chip", Status::kNoBinaryForGpu);
    if (kind == "kernel") add_kernel(*module, words, shared_bytes);
    if (kind == "variable") add_variable(*module, words);
    if (kind == "pointer") add_pointer(*module, words);
  }
  return module.release();
}

const Kernel& Function::kernel() {
  if (translated) return *translated;
  const std::string file = text(module->folder, "/", number, ".so");
  make(file, {"translate", module->folder, std::to_string(number)});
  void* library = dlopen(file.c_str(), RTLD_NOW);
  if (!library) refuse_as_not_simulated(dlerror());
  readable_name = readable(name);
  translated = static_cast<const Kernel*>(dlsym(library, "sim_kernel"));
  return *translated;
}

Function& Module::function(const std::string& name, int if_absent) {
  require(functions.count(name), if_absent);
  Function& found = functions.at(name);
  require(found.is_shipped_for_the_chip, Status::kNoBinaryForGpu);
  return found;
}

Module::Variable Module::variable(const std::string& name, int if_absent) const {
  require(variables.count(name), if_absent);
  return variables.at(name);
}

std::string bytes_of_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), Status::kFileNotFound);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string bytes_of_elf(const char* start) {
  const auto elf = get<Elf64_Ehdr>(start);
  return {start, std::max(elf.e_shoff + elf.e_shnum * elf.e_shentsize,
                          elf.e_phoff + elf.e_phnum * elf.e_phentsize)};
}

}  // namespace sim

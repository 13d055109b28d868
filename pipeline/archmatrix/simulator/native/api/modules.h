// Modules of device code. simulator/__main__.py reads and translates them, once, into the cache.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/kernel.h"

namespace sim {

struct Module;

struct Function {
  Module* module;
  std::string name;
  std::string readable_name;
  u32 number;  // among its module's kernels
  std::vector<Range> parameters;
  u32 ptx_version;

  // What decides whether it can be launched.
  bool is_shipped_for_the_chip = true;
  u32 registers, static_shared, local_bytes;
  u32 bound;     // of the threads of a block, or 0
  Dim required;  // the only block that it takes, or zeros
  u32 dynamic_shared_limit;

  // Translates it, if this is the first time.
  const Kernel& kernel();
  const Kernel* translated = nullptr;
};

struct Module {
  struct Variable {
    u64 address, size;
  };

  // These refuse the call where it has no such thing.
  Function& function(const std::string& name, int if_absent);
  Variable variable(const std::string& name, int if_absent) const;

  std::string folder;
  std::map<std::string, Function> functions;
  std::map<std::string, Variable> variables;
  std::vector<u64> addresses;  // of the variables, in the order in which kernels number them
};

// `shared_bytes` is what a block may have of shared memory, unless its kernel asks for more.
Module* load_module(const std::string& image, u32 shared_bytes);
std::string bytes_of_file(const char* path);
// Returns an ELF file, whose size only its contents give.
std::string bytes_of_elf(const char* start);

}  // namespace sim

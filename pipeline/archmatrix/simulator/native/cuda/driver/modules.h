// Modules of device code. simulator/__main__.py reads and translates them, once, into the cache.
#pragma once

#include <cuda.h>

#include <map>
#include <string>
#include <vector>

#include "core/kernel.h"

struct CUfunc_st {
  CUmodule module;
  std::string name;
  sim::u32 number;  // among its module's kernels
  std::vector<sim::Range> parameters;
  sim::u32 ptx_version;

  // What decides whether it can be launched.
  bool is_shipped_for_the_chip = true;
  sim::u32 registers, static_shared, local_bytes;
  sim::u32 bound;     // of the threads of a block, or 0
  sim::Dim required;  // the only block that it takes, or zeros
  sim::u32 dynamic_shared_limit;

  // Translates it, if this is the first time.
  const sim::Kernel& kernel();
  const sim::Kernel* translated = nullptr;
};

struct CUmod_st {
  struct Variable {
    sim::u64 address, size;
  };

  std::string folder;
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, Variable> variables;
  std::vector<sim::u64> addresses;  // of the variables, in the order in which kernels number them
};

// What a program's host code registers of its device code, and the launches that it is setting up.
#pragma once

#include <iterator>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/kernel.h"

namespace sim {

struct Module;

// The device code of one source. torch registers thousands, so none is read until it is used.
struct Source {
  struct Managed {
    void** pointer;
    const char* name;
  };

  const void* wrapper;
  Module* module = nullptr;
  std::vector<const void*> symbols;
  std::vector<Managed> managed;
};

struct Registry {
  struct Symbol {
    Source* source;
    const char* name;
  };

  static Registry& only() {
    static auto* all = new Registry;
    return *all;
  }

  void add(Source* source, const void* on_host, const char* name) {
    const std::lock_guard lock(mutex);
    symbols.emplace(on_host, Symbol{source, name});
    source->symbols.push_back(on_host);
  }

  void remove(Source* source) {
    const std::lock_guard lock(mutex);
    for (const void* symbol : source->symbols) symbols.erase(symbol);
    delete source;
  }

  std::mutex mutex;
  std::unordered_map<const void*, Symbol> symbols;  // by the host's function or variable
};

// What stands between <<< and >>>. It is a stack, as an argument of one launch may make another.
class Configurations {
 public:
  static Configurations& of_this_thread() {
    static thread_local Configurations own;
    return own;
  }

  // These return false where there is no room, or nothing to take.
  template <class Dim3>
  bool push(Dim3 grid, Dim3 block, u64 shared, void* stream) {
    if (depth_ == std::size(all_)) return false;
    all_[depth_++] = {get<Dim>(&grid), get<Dim>(&block), shared, stream};
    return true;
  }

  bool pop(void* grid, void* block, u64* shared, void* stream) {
    if (!depth_) return false;
    const Configuration& top = all_[--depth_];
    put(grid, top.grid);
    put(block, top.block);
    put(shared, top.shared);
    put(stream, top.stream);
    return true;
  }

 private:
  struct Configuration {
    Dim grid, block;
    u64 shared;
    void* stream;
  };

  Configuration all_[16];
  u64 depth_;
};

}  // namespace sim

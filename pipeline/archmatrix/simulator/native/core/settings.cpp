#include "core/settings.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <unordered_map>

namespace sim {
namespace {

using Table = std::unordered_map<std::string, std::vector<std::string>>;

// Each name and each value ends with a zero byte.
Table* read_table() {
  const char* path = std::getenv("ARCHMATRIX_SIMULATOR");
  std::ifstream file(path ? path : "");
  if (!file) {
    std::fputs("archmatrix: the simulator runs only in a test session's environment\n", stderr);
    std::_Exit(1);
  }
  auto* table = new Table;  // never freed: programs make calls from their own static destructors
  std::string name, value;
  while (std::getline(file, name, '\0') && std::getline(file, value, '\0')) {
    (*table)[name].push_back(value);
  }
  return table;
}

}  // namespace

const std::vector<std::string>& settings(const std::string& name) {
  static const Table* table = read_table();
  static const auto* none = new std::vector<std::string>;
  const auto found = table->find(name);
  return found == table->end() ? *none : found->second;
}

const std::string& setting(const std::string& name) { return settings(name).at(0); }

u64 number_setting(const std::string& name) { return std::stoul(setting(name)); }

}  // namespace sim

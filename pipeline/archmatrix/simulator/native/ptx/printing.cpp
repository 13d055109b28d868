// vprintf, whose arguments lie in memory like the members of a struct.
#include "core/c_library.h"
#include "ptx/instructions.h"

namespace sim {
namespace {

struct InMemory : PrintArguments {
  InMemory(Thread& t, u64 address, Site site) : t(t), address(address), site(site) {}

  u64 next_number(u32 size) override {
    address = rounded_up(address, size);
    u64 bits = 0;
    read(t, Space::generic, address, &bits, size, site);
    address += size;
    ++count;
    return bits;
  }

  std::string next_string() override { return read_string(t, next_number(8), site); }

  Thread& t;
  u64 address;
  Site site;
  s32 count = 0;
};

}  // namespace

s32 print(Thread& t, u64 format, u64 arguments, Site site) {
  InMemory in_memory(t, arguments, site);
  print_formatted(t, read_string(t, format, site), in_memory);
  return in_memory.count;
}

}  // namespace sim

// printf, assert, malloc and free, as device code calls them.
#include "core/c_library.h"

#include <cstdio>
#include <cstring>
#include <string>

#include "core/block.h"
#include "core/memory.h"
#include "core/text.h"

namespace sim {
namespace {

template <class T>
std::string formatted(const std::string& conversion, T value) {
  std::string result(std::snprintf(nullptr, 0, conversion.c_str(), value), '\0');
  std::snprintf(result.data(), result.size() + 1, conversion.c_str(), value);
  return result;
}

// Returns the text for one conversion, such as "%8.3f".
std::string convert(std::string conversion, PrintArguments& arguments) {
  for (size_t star; (star = conversion.find('*')) != conversion.npos;) {
    conversion.replace(star, 1, std::to_string(s32(arguments.next_number(4))));
  }
  const char letter = conversion.back();
  if (letter == '%') return "%";
  if (letter == 's') return formatted(conversion, arguments.next_string().c_str());
  if (std::strchr("aAeEfFgG", letter)) {
    const u64 bits = arguments.next_number(8);
    return formatted(conversion, get<f64>(&bits));
  }
  if (!std::strchr("cdiouxXp", letter)) return conversion;
  const bool is_wide = conversion.find_first_of("lzjtp") != conversion.npos;
  return formatted(conversion, arguments.next_number(is_wide ? 8 : 4));
}

}  // namespace

std::string read_string(Thread& t, u64 address, Site site) {
  if (!address) return "(null)";
  std::string all;
  while (true) {
    char letter;
    read(t, Space::generic, address + all.size(), &letter, 1, site);
    if (!letter) return all;
    all += letter;
  }
}

u64 print_formatted(Thread& t, const std::string& format, PrintArguments& arguments) {
  std::string output;
  size_t done = 0;
  while (true) {
    const size_t start = format.find('%', done);
    if (start == format.npos) break;
    const size_t last = format.find_first_not_of("-+ #0123456789.*hlzjt", start + 1);
    if (last == format.npos) break;
    output += format.substr(done, start - done);
    output += convert(format.substr(start, last + 1 - start), arguments);
    done = last + 1;
  }
  output += format.substr(done);
  Block& block = block_of(t);
  block.grid->print(block.number, output);
  spend(t, 1000 * output.size());  // so that the budget also bounds the output
  return output.size();
}

void fail_assertion(Thread& t, u64 condition, u64 file, u32 line, u64 function, Site site) {
  Block& block = block_of(t);
  block.grid->explain(
      block.number,
      text(read_string(t, file, site), ":", line, ": ", read_string(t, function, site), ": block ",
           dim_text(block.id), ", thread ", dim_text(t.id), ": Assertion `",
           read_string(t, condition, site), "` failed."));
  block.end_launch(Ending::failed_assertion);
}

u64 heap_allocate(Thread& t, u64 size) {
  block_of(t).take_turn();
  const u64 address = allocate(size ? size : 1, Allocation::device);
  spend(t, 10000);
  return address;
}

void heap_free(Thread& t, u64 address, Site site) {
  if (!address) return;
  Block& block = block_of(t);
  block.take_turn();
  const auto allocation = allocation_of(address);
  if (allocation && allocation->address == address) return release(address);
  block.find(Finding::fault, "free", t, site,
             [&] { return text("a call of free ", describe_address(address)); });
}

}  // namespace sim

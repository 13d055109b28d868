#include "core/host_access.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "core/findings.h"
#include "core/memory.h"
#include "core/programs.h"
#include "core/text.h"

namespace sim {
namespace {

struct sigaction earlier_action;

// Returns the source line of a return address, or else its function or its file.
std::string describe_code(void* address, const link_map& library) {
  std::string file = library.l_name;
  if (file.empty()) file = std::filesystem::read_symlink("/proc/self/exe");
  char offset[24];
  std::snprintf(offset, sizeof offset, "%lx", reinterpret_cast<u64>(address) - library.l_addr);
  const Output found = run_program({"addr2line", "--functions", "--demangle", "-e", file, offset});
  std::istringstream lines(found.succeeded ? found.printed : "");
  std::string function, line;
  std::getline(lines, function);
  std::getline(lines, line);
  line = line.substr(0, line.find(" (discriminator"));
  if (!line.empty() && line.find('?') == line.npos) {
    return std::filesystem::path(line).lexically_normal();
  }
  return function.empty() || function == "??" ? file : function;
}

// Returns the place of the access: the innermost caller that is neither ours nor the C library's.
std::string find_culprit() {
  Dl_info own;
  dladdr(reinterpret_cast<void*>(&find_culprit), &own);
  void* callers[16];
  const int count = backtrace(callers, std::size(callers));
  for (int i = 0; i < count; ++i) {
    Dl_info info;
    link_map* library;
    if (!dladdr1(callers[i], &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP)) continue;
    if (info.dli_fbase == own.dli_fbase || std::strstr(info.dli_fname, "/libc.so")) continue;
    return describe_code(callers[i], *library);
  }
  return "the host";
}

// Lets the access go on, on a copy of the memory.
void open_copy(u64 address) {
  u64 start = address / kPageSize * kPageSize;
  u64 size = kPageSize;
  if (const auto allocation = allocation_of(address)) {
    start = allocation->address;
    size = allocation->size;
  }
  void* place = reinterpret_cast<void*>(start);
  mprotect(place, size, PROT_READ | PROT_WRITE);
  std::memcpy(place, bytes_at(start), size);
}

void on_segmentation_fault(int, siginfo_t* info, void*) {
  const u64 address = reinterpret_cast<u64>(info->si_addr);
  if (info->si_code <= 0 || !is_device_pointer(address)) {
    sigaction(SIGSEGV, &earlier_action, nullptr);
    if (info->si_code <= 0) raise(SIGSEGV);  // an access repeats by itself; a sent signal doesn't
    return;
  }
  report(Finding::fault,
         text(find_culprit(), ": the host touches device memory, ", describe_address(address)));
  open_copy(address);
}

}  // namespace

void catch_host_accesses() {
  struct sigaction action = {};
  action.sa_sigaction = on_segmentation_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &earlier_action);
}

}  // namespace sim

// What the device library would ask of the host or the hardware, and the ways in which a kernel
// ends.
#include <deque>
#include <string>

#include "core/block.h"
#include "core/c_library.h"
#include "gcn/intrinsics.h"

using namespace sim;

namespace {

constexpr u32 kRealTime = 131;  // a message of s_sendmsg_rtn

// One call of printf, which the compiler has turned into several. The first string is the format.
struct Message : PrintArguments {
  template <class T>
  static T take(std::deque<T>& all) {
    if (all.empty()) return {};
    T first = all.front();
    all.pop_front();
    return first;
  }

  u64 next_number(u32) override { return take(numbers); }
  std::string next_string() override { return take(strings); }

  std::deque<u64> numbers;
  std::deque<std::string> strings;
};

// Returns the message, or once it is printed what printf returns.
u64 go_on(Call call, Message* message, bool is_complete) {
  if (!is_complete) return reinterpret_cast<u64>(message);
  const u64 length = print_formatted(call.t, message->next_string(), *message);
  delete message;
  return length;
}

}  // namespace

LANE gcn_ockl_printf_begin(Call, Message*& message) { message = new Message; }

LANE gcn_ockl_printf_append_args(Call call, u64& result, Message*& message, u32& count, u64& a,
                                 u64& b, u64& c, u64& d, u64& e, u64& f, u64& g, u32& is_last) {
  const u64 all[] = {a, b, c, d, e, f, g};
  message->numbers.insert(message->numbers.end(), all, all + count);
  result = go_on(call, message, is_last);
}

LANE gcn_ockl_printf_append_string_n(Call call, u64& result, Message*& message, u64& address, u64&,
                                     u32& is_last) {
  message->strings.push_back(read_string(call.t, address, call.site));
  result = go_on(call, message, is_last);
}

LANE gcn_assert_fail(Call call, u64& condition, u64& file, u32& line, u64& function) {
  fail_assertion(call.t, condition, file, line, function, call.site);
}

LANE gcn_ockl_dm_alloc(Call call, u64& address, u64& size) {
  address = size ? heap_allocate(call.t, size) : 0;
}

LANE gcn_ockl_dm_dealloc(Call call, u64& address) { heap_free(call.t, address, call.site); }
LANE gcn_ockl_grid_is_valid(Call call, u32& is) { is = call.t.block->launch->workspace != 0; }

LANE gcn_llvm_readcyclecounter(Call call, u64& time) { time = read_clock(call.t); }
LANE gcn_llvm_readsteadycounter(Call call, u64& time) { time = read_clock(call.t); }
LANE gcn_s_memtime(Call call, u64& time) { time = read_clock(call.t); }
LANE gcn_s_memrealtime(Call call, u64& time) { time = read_clock(call.t); }

LANE gcn_s_sendmsg_rtn(Call call, u64& time, u32& message) {
  if (message != kRealTime) give_up(call.t, "a message to the hardware", call.site);
  time = read_clock(call.t);
}

LANE gcn_llvm_trap(Call call) { trap(call.t, call.site); }
LANE gcn_endpgm(Call call) { exit_thread(call.t); }
LANE gcn_check_stack(Call call) { check_stack(call.t, call.site); }

LANE gcn_check_callee(Call call, void*& function) {
  if (!function) bad_jump(call.t, call.site);
}

LANE gcn_give_up(Call call, const char*& reason) { give_up(call.t, reason, call.site); }

LANE gcn_unreachable(Call call) {
  fail_launch(call.t, "a thread gets where only undefined behaviour can take it", call.site);
}

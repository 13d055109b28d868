#include "core/findings.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <set>
#include <thread>

#include "core/settings.h"
#include "core/text.h"

namespace sim {
namespace {

constexpr int kNotSimulatedStatus = 77;
// A test runner stops its own test on time. It is ended only if that test can't be interrupted.
constexpr std::chrono::seconds kRunnersGrace{60};

struct Test {
  std::mutex mutex;
  std::set<std::string> said;
  std::atomic<u64> instructions{0};
  std::atomic<bool> has_runner{false};
  std::atomic<bool> has_given_up{false};
};

Test& test() {
  static auto* state = new Test;
  return *state;
}

// Appends a line to the test's file. Returns false if the test has had that line.
bool record(const char* kind, std::string message) {
  std::replace(message.begin(), message.end(), '\n', ' ');
  const std::string line = text(kind, "\t", message, "\n");
  const std::lock_guard lock(test().mutex);
  if (!test().said.insert(line).second) return false;
  const char* path = std::getenv("ARCHMATRIX_FINDINGS");
  FILE* file = std::fopen(path ? path : setting("findings").c_str(), "ae");
  if (!file || std::fputs(line.c_str(), file) < 0 || std::fclose(file) != 0) {
    std::perror("archmatrix: the simulator can't record its findings");
    std::_Exit(1);
  }
  return true;
}

[[noreturn]] void end_process() {
  std::fflush(stdout);
  std::_Exit(kNotSimulatedStatus);
}

}  // namespace

void report(Finding kind, const std::string& message) {
  static const char* const kWords[] = {"fault", "warning", "not simulated"};
  const char* word = kWords[static_cast<int>(kind)];
  if (record(word, message)) std::fprintf(stderr, "simulator: %s: %s\n", word, message.c_str());
  if (kind != Finding::not_simulated) return;
  test().has_given_up = true;
  if (!test().has_runner) end_process();
}

void report_launch() { record("launch", ""); }

void begin_test() {
  const std::lock_guard lock(test().mutex);
  test().said.clear();
  test().instructions = 0;
  test().has_runner = true;
  test().has_given_up = false;
}

bool has_given_up() { return test().has_given_up; }

std::string charge(u64 instructions) {
  static const u64 budget = number_setting("budget");
  static const u64 deadline = number_setting("deadline");
  if ((test().instructions += instructions) > budget) return setting("over_budget");
  if (static_cast<u64>(std::time(nullptr)) >= deadline) return setting("out_of_time");
  return "";
}

void watch_the_time() {
  const auto deadline = std::chrono::system_clock::from_time_t(number_setting("deadline"));
  std::thread([deadline] {
    std::this_thread::sleep_until(deadline);
    if (test().has_runner) std::this_thread::sleep_for(kRunnersGrace);
    report(Finding::not_simulated, setting("out_of_time"));
    end_process();
  }).detach();
}

}  // namespace sim

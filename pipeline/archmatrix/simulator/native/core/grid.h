// Runs the blocks of a launch on all cores, with the same results and findings every time.
//
// Blocks can only talk to each other through atomic and volatile accesses to global memory. Before
// its first such access a block waits for its turn, which goes to the blocks in their order. One
// that seems to wait for another passes the turn on, and goes to the end of the line. That line is
// as long as the chip has room for blocks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/findings.h"
#include "core/kernel.h"

namespace sim {

enum class Ending { finished, trapped, failed_assertion, faulted, not_simulated };

struct Outcome {
  Ending ending;
  std::string explanation;  // of a trap or a failed assertion
};

// Runs a kernel to its end, then prints its output and reports its findings.
Outcome run_grid(const Launch& launch);

class Grid {
 public:
  struct Note {
    Finding kind;
    const char* topic;
    Site site;
    u64 block;
    std::string message;
  };

  explicit Grid(const Launch& launch);
  Outcome run();

  // These return false where the launch has ended, and the block must too.
  bool wait_for_turn(u64 block);
  bool pass_turn(u64 block);

  // Ends the launch at this block. Earlier blocks still finish, and may end it sooner.
  void end(u64 block, Ending ending);
  bool has_ended_before(u64 block) const { return block >= limit_; }
  void charge(u64 instructions);

  void record(Note note);
  void print(u64 block, const std::string& output);
  void explain(u64 block, const std::string& explanation);

  const Launch& launch;

 private:
  void work();
  void add_worker();
  void stop_all(const std::string& reason);
  void wake_all();
  void finish(u64 block);
  void advance_line();
  bool wait_for_turn(u64 block, std::unique_lock<std::mutex>& lock);
  void publish();

  const u64 block_count_;
  u64 batch_;
  std::atomic<u64> next_to_start_{0};
  std::atomic<u64> limit_;  // no block from this one on goes further

  std::mutex mutex_;
  std::deque<std::thread> workers_;
  u64 last_block_;  // the last whose findings count
  Ending ending_ = Ending::finished;
  std::string stop_reason_;

  std::deque<u64> line_;
  u64 next_to_line_up_ = 0;
  std::set<u64> finished_early_;
  std::set<u64> have_passed_;
  std::map<u64, std::condition_variable*> sleepers_;

  std::vector<Note> notes_;
  std::map<u64, std::string> outputs_;
  std::map<u64, std::string> explanations_;
};

}  // namespace sim

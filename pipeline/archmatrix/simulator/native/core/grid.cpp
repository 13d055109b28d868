#include "core/grid.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/block.h"
#include "core/settings.h"
#include "core/text.h"

namespace sim {
namespace {

constexpr u64 kLargestBatch = 64;
constexpr u32 kIeeeArithmetic = 0x1f80;  // in MXCSR: round to nearest, and keep subnormals

u64 cores() {
  static const u64 count = number_setting("cores");
  return count;
}

// Blocks that have served, whose stacks are already in memory.
class Spares {
 public:
  std::unique_ptr<Block> take() {
    const std::lock_guard lock(mutex_);
    if (blocks_.empty()) return std::make_unique<Block>();
    std::unique_ptr<Block> block = std::move(blocks_.back());
    blocks_.pop_back();
    return block;
  }

  void give_back(std::unique_ptr<Block> block) {
    const std::lock_guard lock(mutex_);
    if (blocks_.size() < cores()) blocks_.push_back(std::move(block));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> blocks_;
};

Spares& spares() {
  static auto* all = new Spares;
  return *all;
}

}  // namespace

Outcome run_grid(const Launch& launch) { return Grid(launch).run(); }

Grid::Grid(const Launch& launch)
    : launch(launch),
      block_count_(launch.grid.count()),
      limit_(block_count_),
      last_block_(block_count_) {
  // Neighbouring blocks share lines of the cache, so they are best run by one core.
  batch_ = std::clamp<u64>(block_count_ / cores() / 16, 1, kLargestBatch);
  if (launch.kernel->takes_turns) {
    batch_ = 1;
    advance_line();
  }
}

Outcome Grid::run() {
  // A launch that is far too large is refused at once.
  charge(std::min(block_count_, u64{1} << 50) * launch.block.count());
  {
    const std::lock_guard lock(mutex_);
    for (u64 count = 1; count < std::min(cores(), block_count_); ++count) add_worker();
  }
  work();
  while (true) {
    std::unique_lock lock(mutex_);
    if (workers_.empty()) break;
    std::thread worker = std::move(workers_.front());
    workers_.pop_front();
    lock.unlock();
    worker.join();
  }
  publish();
  return {ending_, explanations_[last_block_]};
}

// Runs blocks until none is left to start.
void Grid::work() {
  std::unique_ptr<Block> block = spares().take();
  try {
    block->prepare(*this);
  } catch (const std::bad_alloc&) {
    const std::lock_guard lock(mutex_);
    return stop_all("this machine has too little memory for the stacks of its threads");
  }
  const u32 callers_arithmetic = _mm_getcsr();
  _mm_setcsr(kIeeeArithmetic);
  for (u64 first; (first = next_to_start_.fetch_add(batch_)) < limit_;) {
    for (u64 number = first; number < first + batch_ && number < limit_; ++number) {
      block->run(number);
      if (launch.kernel->takes_turns) finish(number);
    }
  }
  _mm_setcsr(callers_arithmetic);
  spares().give_back(std::move(block));
}

void Grid::add_worker() {
  try {
    workers_.emplace_back(&Grid::work, this);
  } catch (const std::system_error&) {
    stop_all("this machine can't start a thread for each of the blocks that wait for each other");
  }
}

void Grid::finish(u64 block) {
  const std::lock_guard lock(mutex_);
  finished_early_.insert(block);
  advance_line();
}

// Takes finished blocks off the front of the line, fills it up, and wakes the block at its front.
void Grid::advance_line() {
  while (true) {
    while (line_.size() < launch.resident_blocks && next_to_line_up_ < block_count_) {
      line_.push_back(next_to_line_up_++);
    }
    if (line_.empty()) return;
    if (!finished_early_.erase(line_.front())) break;
    line_.pop_front();
  }
  const auto sleeper = sleepers_.find(line_.front());
  if (sleeper != sleepers_.end()) sleeper->second->notify_one();
}

bool Grid::wait_for_turn(u64 block) {
  std::unique_lock lock(mutex_);
  return wait_for_turn(block, lock);
}

bool Grid::wait_for_turn(u64 block, std::unique_lock<std::mutex>& lock) {
  const auto must_end = [&] {
    // One that has passed the turn may be waiting for a block that will never answer.
    return has_ended_before(block) || (limit_ < block_count_ && have_passed_.count(block));
  };
  std::condition_variable woken;
  sleepers_[block] = &woken;
  woken.wait(lock, [&] { return must_end() || line_.front() == block; });
  sleepers_.erase(block);
  return !must_end();
}

bool Grid::pass_turn(u64 block) {
  std::unique_lock lock(mutex_);
  // It keeps its worker, so the blocks that it waits for need another.
  const bool is_first_time = have_passed_.insert(block).second;
  if (is_first_time && next_to_start_ < limit_) add_worker();
  line_.pop_front();
  line_.push_back(block);
  advance_line();
  return wait_for_turn(block, lock);
}

void Grid::end(u64 block, Ending ending) {
  const std::lock_guard lock(mutex_);
  if (block > last_block_) return;
  last_block_ = block;
  ending_ = ending;
  limit_ = std::min<u64>(limit_, block);
  wake_all();
}

void Grid::charge(u64 instructions) {
  const std::string reason = sim::charge(instructions);
  if (reason.empty()) return;
  const std::lock_guard lock(mutex_);
  stop_all(reason);
}

void Grid::stop_all(const std::string& reason) {
  if (stop_reason_.empty()) stop_reason_ = reason;
  limit_ = 0;
  wake_all();
}

void Grid::wake_all() {
  for (const auto& [block, sleeper] : sleepers_) sleeper->notify_one();
}

void Grid::record(Note note) {
  const std::lock_guard lock(mutex_);
  notes_.push_back(std::move(note));
}

void Grid::print(u64 block, const std::string& output) {
  const std::lock_guard lock(mutex_);
  outputs_[block] += output;
}

void Grid::explain(u64 block, const std::string& explanation) {
  const std::lock_guard lock(mutex_);
  explanations_[block] = explanation;
}

// Prints and reports all that a run of the blocks in their order would have.
void Grid::publish() {
  for (const auto& [block, output] : outputs_) {
    if (block <= last_block_) std::fputs(output.c_str(), stdout);
  }
  if (!outputs_.empty()) std::fflush(stdout);

  std::stable_sort(notes_.begin(), notes_.end(),
                   [](const Note& one, const Note& other) { return one.block < other.block; });
  std::set<std::pair<const char*, Site>> seen;
  for (const Note& note : notes_) {
    if (note.block <= last_block_ && seen.insert({note.topic, note.site}).second) {
      report(note.kind, note.message);
    }
  }
  if (!stop_reason_.empty()) {
    ending_ = Ending::not_simulated;
    report(Finding::not_simulated, stop_reason_);
  }
  if (ending_ != Ending::not_simulated) report_launch();
}

}  // namespace sim

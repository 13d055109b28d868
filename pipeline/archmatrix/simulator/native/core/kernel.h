// What a translated kernel sees of the simulator, whatever language it was translated from.
//
// Every kernel includes this, so it includes nothing: a standard header would double the time that
// a kernel takes to compile.
#pragma once

// Kernels call these functions in the simulator's library, which hides all else.
#pragma GCC visibility push(default)

namespace sim {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using u128 = unsigned __int128;
using s8 = signed char;
using s16 = short;
using s32 = int;
using s64 = long;
using s128 = __int128;
using f32 = float;
using f64 = double;

// A set of the lanes of a warp, which has 32 or 64.
using Mask = u64;

inline u64 rounded_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

struct Dim {
  u32 x, y, z;
  u64 count() const { return u64{x} * y * z; }
};

// A line of the user's source, as an index into Kernel::sites.
using Site = u32;

// ---- Addresses ----

// Allocations lie at the same offsets in two views. The program gets device pointers into the first
// one, which the host can't touch. The bytes are in the second, as are pinned and managed pointers.
constexpr u64 kViewSize = u64{1} << 38;
constexpr u64 kDeviceView = u64{1} << 45;
constexpr u64 kHostView = kDeviceView + kViewSize;
// A byte for every four of a view, which says whether they were ever written.
constexpr u64 kWrittenTable = kHostView + kViewSize;
// For each page of a view, the offset at which its allocation ends. Allocations start at pages.
constexpr u64 kEndsTable = kWrittenTable + kViewSize / 4;
constexpr u64 kPageSize = 1 << 16;

// Where shared memory, local memory and functions appear among generic addresses.
constexpr u64 kWindowSize = u64{1} << 32;
constexpr u64 kSharedWindow = kDeviceView - 2 * kWindowSize;
constexpr u64 kLocalWindow = kDeviceView - 4 * kWindowSize;
constexpr u64 kCodeWindow = kDeviceView - 6 * kWindowSize;

enum class Space { generic, global, shared, local };

inline Space space_of(u64 generic) {
  if (generic - kSharedWindow < kWindowSize) return Space::shared;
  if (generic - kLocalWindow < kWindowSize) return Space::local;
  return Space::global;
}

// ---- Kernels, blocks and threads ----

struct Thread;

struct Range {
  u32 start, size;
};

// What a translated library exports, under the name `sim_kernel`.
struct Kernel {
  void (*entry)(Thread&, u8* parameters);
  const char* const* sites;
  const Range* shared_variables;  // ends with one of no size
  u32 dynamic_shared_start;
  u32 cell_size;  // its narrowest access to shared memory, or 4
  u32 stack_bytes;
  u32 warp_size;
  bool takes_turns;  // whether its blocks may talk to each other; see grid.h
  // Whether its compiler has threads write copies of one sum, which each has rounded in its own
  // way.
  bool writes_copies;
};

struct Launch {
  const char* name;
  const Kernel* kernel;
  Dim grid, block;
  u32 dynamic_shared;
  u8* parameters;
  const u64* variables;  // the addresses of its module's variables
  u64 workspace;         // for the barrier of a cooperative grid, or 0
  u64 packet;            // where an AMD kernel reads its launch; see gcn/intrinsics.h
  u32 processors;
  u64 resident_blocks;  // how many the chip would hold at once
};

// When an access was made, at which site and by which thread; races.h has the fields. The time is
// the highest of them, so stamps compare with times.
using Stamp = u64;
constexpr u32 kStampSiteShift = 12;

// The accesses to a few bytes of shared memory that a later one could race with.
struct Cell {
  Stamp write, read;
};

struct BlockState {
  const Launch* launch;
  Dim id;
  s64 fuel;     // instructions until the budget is next consulted
  Stamp start;  // the time at which this block began
  Stamp now;
  u8* shared;
  Cell* cells;
  u32 shared_end;
  u64 clock;
};

struct Frame;

struct Thread {
  Dim id;
  u32 index;
  u32 warp, lane;
  BlockState* block;
  Stamp horizon;       // every access before this time is known to be over
  Stamp warp_horizon;  // the same for the accesses of its own warp; never the earlier of the two
  Frame* frame;

  Mask lane_bit() const { return Mask{1} << lane; }
  Stamp stamp(Site site) const { return block->now | site << kStampSiteShift | index; }
};

// Gives some bytes of a running function an address in local memory, with a gap around them.
struct Frame {
  static constexpr u32 kGap = 4096;

  Frame(Thread& thread, u8* bytes, u32 size)
      : thread(thread), outer(thread.frame), bytes(bytes), size(size) {
    start = outer ? (outer->start + outer->size) / kGap * kGap + 2 * kGap : kGap;
    thread.frame = this;
  }
  ~Frame() { thread.frame = outer; }

  Thread& thread;
  Frame* outer;
  u8* bytes;
  u32 start, size;
};

// ---- The budget, and ways to end ----

void refuel(Thread& t);

inline void spend(Thread& t, u64 instructions) {
  t.block->fuel -= instructions;
  if (__builtin_expect(t.block->fuel < 0, 0)) refuel(t);
}

void check_stack(Thread& t, Site site);
[[noreturn]] void exit_thread(Thread& t);
[[noreturn]] void trap(Thread& t, Site site);
[[noreturn]] void give_up(Thread& t, const char* reason, Site site);
[[noreturn]] void bad_jump(Thread& t, Site site);

// ---- Memory ----

// After a fault, these read zeros and write nothing, and the thread goes on.
void read(Thread& t, Space space, u64 address, void* into, u32 size, Site site);
void write(Thread& t, Space space, u64 address, const void* from, u32 size, Site site);

// Reports an access at `offset` that leaves an array of local memory, though not its frame.
void check_local_array(Thread& t, s64 offset, u32 size, u32 array_size, Site site);

// The accesses by which threads talk to each other. Only `sum` can take part in a race.
enum class Atomic { load, store, update, sum };
// Returns the bytes, which no other thread touches until this one waits or polls.
u8* locate_atomic(Thread& t, Space space, u64 address, u32 size, Atomic kind, Site site);
// Lets other threads run, since this one may be waiting for them to change that address.
void poll(Thread& t, Space space, u64 address);
void yield(Thread& t);
// Notes that the thread may have learnt of all that others have done so far.
void acquire(Thread& t);

template <class T, int count>
struct Vector {
  T at[count];
};

template <class T>
inline T get(const void* place) {
  T value;
  __builtin_memcpy(&value, place, sizeof value);
  return value;
}

template <class T>
inline void put(void* place, T value) {
  __builtin_memcpy(place, &value, sizeof value);
}

inline bool is_allocated(u64 address, u32 size) {
  const u64 offset = address % kViewSize;
  const u64 end = reinterpret_cast<u64*>(kEndsTable)[offset / kPageSize];
  return address - kDeviceView < 2 * kViewSize && offset + size <= end;
}

inline u8* bytes_at(u64 address) { return reinterpret_cast<u8*>(kHostView + address % kViewSize); }

inline u8* written_flag(u64 address) {
  return reinterpret_cast<u8*>(kWrittenTable + address % kViewSize / 4);
}

// ---- What C programs expect ----

[[noreturn]] void fail_assertion(Thread& t, u64 text, u64 file, u32 line, u64 function, Site site);
inline u64 read_clock(Thread& t) { return t.block->clock += 256; }
u64 heap_allocate(Thread& t, u64 size);
void heap_free(Thread& t, u64 address, Site site);

}  // namespace sim

#pragma GCC visibility pop

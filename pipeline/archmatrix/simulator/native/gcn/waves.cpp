// The operations of a wave. Only the lanes that reach one take part in it, and are called active.
#include <optional>

#include "core/meetings.h"
#include "core/small_floats.h"
#include "gcn/chip.h"
#include "gcn/intrinsics.h"

using namespace sim;

namespace {

constexpr u32 kRow = 16;
constexpr u32 kHalf = 32;
constexpr u32 kNoLane = 64;

void meet(Call call, Combine combine, void* operands) {
  step(call.t, call.position, combine, operands, call.site);
}

void do_nothing(Lanes) {}

struct Exchange {
  u64 given;
  u32 lane;
  std::optional<u64> taken;
};

void pull(Lanes lanes) {
  for (const u32 lane : Bits{lanes.mask}) {
    Exchange& own = lanes.of<Exchange>(lane);
    if (own.lane < kNoLane && lanes.has(own.lane)) own.taken = lanes.of<Exchange>(own.lane).given;
  }
}

// Of several that go to one lane, the last wins.
void push(Lanes lanes) {
  for (const u32 lane : Bits{lanes.mask}) {
    const Exchange& own = lanes.of<Exchange>(lane);
    if (lanes.has(own.lane)) lanes.of<Exchange>(own.lane).taken = own.given;
  }
}

void spread_first(Lanes lanes) {
  const u64 first = lanes.of<Exchange>(lanes.first().lane).given;
  for (const u32 lane : Bits{lanes.mask}) lanes.of<Exchange>(lane).taken = first;
}

void count_votes(Lanes lanes) {
  Mask votes = 0;
  for (const u32 lane : Bits{lanes.mask}) votes |= lanes.of<Exchange>(lane).given << lane;
  for (const u32 lane : Bits{lanes.mask}) lanes.of<Exchange>(lane).taken = votes;
}

// Returns what this lane gets, which is nothing if it was to come from a lane that is not active.
std::optional<u64> exchange(Call call, Combine how, u64 value, u32 lane = kNoLane) {
  Exchange operands{value, lane, {}};
  meet(call, how, &operands);
  return operands.taken;
}

Mask vote(Call call, bool in_favour) { return *exchange(call, count_votes, in_favour); }

// Returns the lane that an address of ds_permute or ds_bpermute means.
u32 addressed_lane(const Thread& t, u32 address) {
  const bool is_in_halves = amd_chip().major == 10 || amd_chip().major == 11;
  const u32 width = is_in_halves ? kHalf : block_of(t).warp_size;
  return t.lane / width * width + address / 4 % width;
}

u32 lane_in_quad(u32 lane, u32 choices) { return lane / 4 * 4 + (choices >> lane % 4 * 2) % 4; }

u32 swizzled_lane(Call call, u32 pattern) {
  const u32 lane = call.t.lane;
  const u32 half = lane & kHalf;
  const u32 first = pattern % 32, second = pattern >> 5 & 31, third = pattern >> 10 & 31;
  if (pattern < 0x8000) return half + (((lane & first) | second) ^ third);
  if (pattern < 0xc000) return lane_in_quad(lane, pattern);
  if (pattern >= 0xe000) give_up(call.t, "ds_swizzle in its FFT mode", call.site);
  const u32 rotated = third & 1 ? lane - second : lane + second;
  return half + ((lane & first) | (rotated & ~first)) % kHalf;
}

// Returns the lane that DPP reads, or kNoLane where that would lie outside the row or the wave.
u32 dpp_lane(Call call, u32 control) {
  const u32 lane = call.t.lane;
  const u32 column = lane % kRow, row = lane - column;
  const u32 count = control % kRow;
  if (control < 0x100) return lane_in_quad(lane, control);
  switch (control - count) {
    case 0x100:  // row_shl
      return column + count < kRow ? lane + count : kNoLane;
    case 0x110:  // row_shr
      return column >= count ? lane - count : kNoLane;
    case 0x120:  // row_ror
      return row + (column - count) % kRow;
    case 0x150:  // row_share, or row_newbcast
      return row + count;
    case 0x160:  // row_xmask
      return lane ^ count;
  }
  switch (control) {
    case 0x130:  // wave_shl
      return lane + 1;
    case 0x134:  // wave_rol
      return (lane + 1) % 64;
    case 0x138:  // wave_shr
      return lane ? lane - 1 : kNoLane;
    case 0x13c:  // wave_ror
      return (lane - 1) % 64;
    case 0x140:  // row_mirror
      return lane ^ 15;
    case 0x141:  // row_half_mirror
      return lane ^ 7;
    case 0x142:  // row_bcast:15
      return row ? row - 1 : kNoLane;
    case 0x143:  // row_bcast:31
      return lane >= kHalf ? kHalf - 1 : kNoLane;
  }
  give_up(call.t, "an unknown form of DPP", call.site);
}

// `choices` has four bits for each lane of a row.
u32 lane_in_row(const Thread& t, u64 choices) {
  return t.lane / kRow * kRow + (choices >> t.lane % kRow * 4) % kRow;
}

// Takes the value of a lane that the chip reads even if it is not active. We don't have that value.
u64 take_regardless(Call call, u64 value, u32 lane) {
  const std::optional<u64> taken = exchange(call, pull, value, lane);
  if (!taken) give_up(call.t, "a read from a lane that is not active", call.site);
  return *taken;
}

u64 permute(Call call, u64 old, u64 value, u32 lane, bool reads_inactive, bool gives_zero) {
  if (reads_inactive) return take_regardless(call, value, lane);
  return exchange(call, pull, value, lane).value_or(gives_zero ? 0 : old);
}

// `predicate` is one of LLVM's: eq, ne, and then gt, ge, lt and le without and with a sign.
template <class Signed, class Unsigned>
bool compare(Unsigned a, Unsigned b, u32 predicate) {
  const Signed x = a, y = b;
  const bool results[] = {a == b, a != b, a > b,  a >= b,  (a < b),
                          a <= b, x > y,  x >= y, (x < y), x <= y};
  return results[predicate - 32];
}

// The bits of LLVM's predicate stand for equal, greater, less and unordered.
bool compare_floats(f64 a, f64 b, u32 predicate) {
  return predicate & (a == b ? 1 : a > b ? 2 : a < b ? 4 : 8);
}

void barrier(Call call) {
  Arrival arrival{0, 0, true, false, 0, 0};
  meet(call, warp_arrives, &arrival);
}

}  // namespace

// ---- Where lanes join, at the start of a loop and around a call ----

WAVE gcn_join(Call call) { meet(call, do_nothing, nullptr); }

WAVE gcn_enter(Call call) {
  gcn_join(call);
  ++fiber_of(call.t).call_depth;
}

LANE gcn_leave(Call call) { --fiber_of(call.t).call_depth; }

// ---- Barriers ----

WAVE gcn_wave_barrier(Call call) { gcn_join(call); }
WAVE gcn_s_barrier(Call call) { barrier(call); }

WAVE gcn_s_barrier_wait(Call call, s16& number) {
  if (number != -1) give_up(call.t, "a named barrier", call.site);
  barrier(call);
}

WAVE gcn_ockl_grid_sync(Call call) {
  Thread& t = call.t;
  const Launch& launch = *t.block->launch;
  if (!launch.workspace) {
    fail_launch(t, "a barrier of the grid can't complete, as the launch is not cooperative",
                call.site);
  }
  barrier(call);
  if (t.index == 0) {
    u8* arrivals = locate_atomic(t, Space::global, launch.workspace, 8, Atomic::update, call.site);
    put(arrivals, get<u64>(arrivals) + 1);
    const u64 all = rounded_up(get<u64>(arrivals), launch.grid.count());
    while (get<u64>(arrivals) < all) {
      spend(t, 1);
      poll(t, Space::global, launch.workspace);
    }
  }
  barrier(call);
}

// ---- Votes ----

WAVE gcn_ballot(Call call, Mask& votes, bool& in_favour) { votes = vote(call, in_favour); }

WAVE gcn_icmp_i64_i1(Call call, Mask& votes, u8& a, u8& b, u32& predicate) {
  votes = vote(call, compare<s8, u8>(-a, -b, predicate));
}

WAVE gcn_icmp_i64_i32(Call call, Mask& votes, u32& a, u32& b, u32& predicate) {
  votes = vote(call, compare<s32>(a, b, predicate));
}

WAVE gcn_icmp_i64_i64(Call call, Mask& votes, u64& a, u64& b, u32& predicate) {
  votes = vote(call, compare<s64>(a, b, predicate));
}

WAVE gcn_icmp_i64_i16(Call call, Mask& votes, u16& a, u16& b, u32& predicate) {
  votes = vote(call, compare<s16>(a, b, predicate));
}

WAVE gcn_fcmp_i64_f16(Call call, Mask& votes, u16& a, u16& b, u32& predicate) {
  votes = vote(call, compare_floats(decode(kF16, a), decode(kF16, b), predicate));
}

WAVE gcn_fcmp_i64_f32(Call call, Mask& votes, f32& a, f32& b, u32& predicate) {
  votes = vote(call, compare_floats(a, b, predicate));
}

WAVE gcn_fcmp_i64_f64(Call call, Mask& votes, f64& a, f64& b, u32& predicate) {
  votes = vote(call, compare_floats(a, b, predicate));
}

// ---- Values that go from lane to lane ----

WAVE gcn_readfirstlane(Call call, u64& result, u64& value) {
  result = *exchange(call, spread_first, value);
}

// The lane is one number for the whole wave.
WAVE gcn_readlane(Call call, u64& result, u64& value, u32& lane) {
  const u32 chosen = *exchange(call, spread_first, lane);
  result = take_regardless(call, value, chosen % block_of(call.t).warp_size);
}

LANE gcn_writelane(Call call, u64& result, u64& value, u32& lane, u64& old) {
  result = call.t.lane == lane % block_of(call.t).warp_size ? value : old;
}

WAVE gcn_ds_bpermute(Call call, u64& result, u32& address, u64& value) {
  result = exchange(call, pull, value, addressed_lane(call.t, address)).value_or(0);
}

WAVE gcn_ds_permute(Call call, u64& result, u32& address, u64& value) {
  result = exchange(call, push, value, addressed_lane(call.t, address)).value_or(0);
}

WAVE gcn_ds_swizzle(Call call, u64& result, u64& value, u32& pattern) {
  result = exchange(call, pull, value, swizzled_lane(call, pattern)).value_or(0);
}

WAVE gcn_update_dpp(Call call, u64& result, u64& old, u64& value, u32& control, u32& rows,
                    u32& banks, bool& gives_zero) {
  const u64 moved = permute(call, old, value, dpp_lane(call, control), false, gives_zero);
  const u32 lane = call.t.lane;
  const bool is_written = rows >> lane / kRow & banks >> lane / 4 % 4 & 1;
  result = is_written ? moved : old;
}

WAVE gcn_mov_dpp(Call call, u64& result, u64& value, u32& control, u32& rows, u32& banks,
                 bool& gives_zero) {
  gcn_update_dpp(call, result, value, value, control, rows, banks, gives_zero);
}

WAVE gcn_mov_dpp8(Call call, u64& result, u64& value, u32& choices) {
  const u32 lane = call.t.lane;
  result = exchange(call, pull, value, lane / 8 * 8 + (choices >> lane % 8 * 3) % 8).value_or(0);
}

WAVE gcn_permlane16(Call call, u64& result, u64& old, u64& value, u32& low, u64& high,
                    bool& reads_inactive, bool& gives_zero) {
  const u32 lane = lane_in_row(call.t, high << 32 | low);
  result = permute(call, old, value, lane, reads_inactive, gives_zero);
}

WAVE gcn_permlanex16(Call call, u64& result, u64& old, u64& value, u32& low, u64& high,
                     bool& reads_inactive, bool& gives_zero) {
  const u32 lane = lane_in_row(call.t, high << 32 | low) ^ kRow;
  result = permute(call, old, value, lane, reads_inactive, gives_zero);
}

WAVE gcn_permlane64(Call call, u64& result, u64& value) {
  result = take_regardless(call, value, (call.t.lane ^ kHalf) % block_of(call.t).warp_size);
}

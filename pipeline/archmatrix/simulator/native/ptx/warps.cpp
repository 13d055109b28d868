// PTX's operations of a whole warp or block.
#include "core/meetings.h"
#include "ptx/instructions.h"

namespace sim {
namespace {

struct Exchange {
  u32 given, source, taken;
};

void exchange(Lanes lanes) {
  for (const u32 lane : Bits{lanes.mask}) {
    Exchange& own = lanes.of<Exchange>(lane);
    // PTX leaves the value of a lane that takes no part undefined.
    own.taken = lanes.has(own.source) ? lanes.of<Exchange>(own.source).given : 0;
  }
}

struct Ballot {
  u64 value;
  Votes votes;
};

void count_votes(Lanes lanes) {
  Votes votes{0, u32(lanes.mask)};
  for (const u32 lane : Bits{lanes.mask}) votes.in_favour |= lanes.of<Ballot>(lane).value << lane;
  for (const u32 lane : Bits{lanes.mask}) lanes.of<Ballot>(lane).votes = votes;
}

void find_matches(Lanes lanes) {
  for (const u32 lane : Bits{lanes.mask}) {
    Ballot& own = lanes.of<Ballot>(lane);
    own.votes = {0, u32(lanes.mask)};
    for (const u32 other : Bits{lanes.mask}) {
      if (lanes.of<Ballot>(other).value == own.value) own.votes.in_favour |= 1u << other;
    }
  }
}

struct Term {
  Reduction operation;
  s64 value;
};

s64 apply(Reduction operation, s64 a, s64 b) {
  switch (operation) {
    case Reduction::add:
      return a + b;
    case Reduction::min:
      return minimum(a, b);
    case Reduction::max:
      return maximum(a, b);
    case Reduction::all_bits:
      return a & b;
    case Reduction::any_bits:
      return a | b;
    default:
      return a ^ b;
  }
}

void reduce_terms(Lanes lanes) {
  Term total = lanes.of<Term>(lanes.first().lane);
  const u32 others = lanes.mask & (lanes.mask - 1);
  for (const u32 lane : Bits{others}) {
    total.value = apply(total.operation, total.value, lanes.of<Term>(lane).value);
  }
  for (const u32 lane : Bits{lanes.mask}) lanes.of<Term>(lane) = total;
}

}  // namespace

Shuffled shuffle(Thread& t, Shuffle mode, u32 value, u32 operand, u32 limits, u32 mask, Site site) {
  const s32 own = t.lane;
  const s32 given = operand % kWarpSize;
  const s32 segment = limits >> 8 & 31;
  const s32 bound = (own & segment) | (limits & 31 & ~segment);
  s32 source = (own & segment) | (given & ~segment);
  if (mode == Shuffle::up) source = own - given;
  if (mode == Shuffle::down) source = own + given;
  if (mode == Shuffle::bfly) source = own ^ given;
  const bool is_in_range = mode == Shuffle::up ? source >= bound : source <= bound;

  Exchange operands{value, static_cast<u32>(is_in_range ? source : own), 0};
  gather(t, mask, exchange, &operands, site);
  return {operands.taken, is_in_range};
}

Votes vote(Thread& t, bool in_favour, u32 mask, Site site) {
  Ballot ballot{in_favour, {}};
  gather(t, mask, count_votes, &ballot, site);
  return ballot.votes;
}

Votes match(Thread& t, u64 value, u32 mask, Site site) {
  Ballot ballot{value, {}};
  gather(t, mask, find_matches, &ballot, site);
  return ballot.votes;
}

u32 reduce(Thread& t, Reduction operation, s64 value, u32 mask, Site site) {
  Term term{operation, value};
  gather(t, mask, reduce_terms, &term, site);
  return term.value;
}

u32 active_mask(Thread& t) { return converge(t, __builtin_return_address(0)); }

Votes barrier(Thread& t, u32 number, u32 expected, bool waits, bool in_favour, Site site) {
  Arrival arrival{number, expected, waits, in_favour, 0, 0};
  gather(t, kAllLanes, warp_arrives, &arrival, site);
  return {arrival.votes, arrival.voters};
}

}  // namespace sim

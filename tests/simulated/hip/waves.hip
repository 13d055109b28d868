// The operations of a wave, whole and in divergent code.
#include "../cases.cuh"

using Mask = unsigned long long;

int width() {
  int lanes;
  hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0);
  return lanes;
}

// Returns the lanes of which something holds.
template <class Holds>
Mask lanes_where(Holds holds) {
  Mask mask = 0;
  for (int lane = 0; lane < width(); ++lane) mask |= Mask(bool(holds(lane))) << lane;
  return mask;
}

// Runs two waves, and checks what each lane returns.
template <class Body, class Expected>
void check_lanes(Body body, Expected expected, int line = __builtin_LINE()) {
  Mask* got = managed<Mask>(128);
  launch(1, 2 * width(), [=] __device__(int i) { got[i] = body(int(__lane_id())); });
  finish();
  for (int i = 0; i < 2 * width(); ++i) {
    const Mask wanted = expected(i % width());
    if (got[i] != wanted)
      std::printf("line %d, thread %d: %llx, not %llx\n", line, i, got[i], wanted);
    CHECK(got[i] == wanted);
  }
}

CASE(shuffles) {
  check_lanes(
      [] __device__(int i) {
        return __shfl_up(i, 3, 8) | __shfl_down(i, 20) << 8 | __shfl(i, 5, 4) << 16 |
               __shfl_xor(Mask(i) << 32, 17);
      },
      [](int i) {
        return (i % 8 < 3 ? i : i - 3) | (i + 20 < width() ? i + 20 : i) << 8 |
               (i / 4 * 4 + 1) << 16 | Mask(i ^ 17) << 32;
      });
}

CASE(lanes_part_at_a_branch_and_join_after_it) {
  int* counter = managed<int>(1);
  check_lanes(
      [=] __device__(int i) {
        Mask seen = 0;
        if (i % 3 == 0) {
          seen = __ballot(i > 4);
        } else if (i % 3 == 1) {
          while (atomicOr(counter, 0)) continue;     // the others must wait for these
          seen = __shfl(i + 100, 0) + __shfl(i, 4);  // lane 0 is not active, and gives 0
        }
        return seen ^ __ballot(true);
      },
      [](int i) {
        const Mask first = lanes_where([](int lane) { return lane % 3 == 0 && lane > 4; });
        const Mask seen = i % 3 == 0 ? first : i % 3 == 1 ? 4 : 0;
        return seen ^ lanes_where([](int) { return true; });
      });
}

// A lane that skips a vote must not get ahead, and join another round's.
CASE(lanes_keep_to_one_round_of_a_loop) {
  int* zero = managed<int>(1);
  const auto votes = [] __host__ __device__(int lane, int round) {
    return round < lane % 5 + 2 && (lane + round) % 3;
  };
  check_lanes(
      [=] __device__(int i) {
        Mask digest = 0;
        for (int outer = 0; outer < 2 + *zero; ++outer) {
          for (int round = *zero; round < i % 5 + 2; ++round) {
            if ((i + round) % 3) digest = digest * 31 + __ballot(true);
          }
          digest += __popcll(__ballot(true));
        }
        return digest;
      },
      [=](int i) {
        Mask digest = 0;
        for (int outer = 0; outer < 2; ++outer) {
          for (int round = 0; round < 6; ++round) {
            const Mask all = lanes_where([&](int lane) { return votes(lane, round); });
            if (votes(i, round)) digest = digest * 31 + all;
          }
          digest += width();
        }
        return digest;
      });
}

__device__ __noinline__ Mask active_at_each_depth(int depth) {
  if (!depth) return 0;
  const Mask deeper = active_at_each_depth(depth - 1);
  return deeper * 100 + __popcll(__ballot(true));
}

CASE(lanes_join_after_a_call) {
  check_lanes([] __device__(int i) { return active_at_each_depth(i % 4) * 100 + __all(i != 3); },
              [](int i) {
                Mask digits = 0;
                for (int level = i % 4; level; --level)
                  digits = digits * 100 + width() * (4 - level) / 4;
                return digits * 100;
              });
}

CASE(lanes_that_have_exited_take_no_part) {
  Mask* x = managed<Mask>(2);
  launch(1, 9, [=] __device__(int i) {
    if (i < 2 || i == 5) return;
    x[0] = __ballot(true);
    x[1] = __builtin_amdgcn_readfirstlane(i) * 10 + __builtin_amdgcn_readlane(i, 7);
  });
  finish();
  CHECK(x[0] == 0b111011100 && x[1] == 27);
}

template <int control, int rows = 15, int banks = 15, bool gives_zero = false>
__device__ Mask moved(int lane) {
  return __builtin_amdgcn_update_dpp(99, lane + 100, control, rows, banks, gives_zero);
}

CASE(dpp_swizzles_and_permutes) {
  check_lanes(
      [] __device__(int i) {
        return moved<0x1b>(i) | moved<0x102>(i) << 8 | moved<0x113, 15, 15, true>(i) << 16 |
               moved<0x125>(i) << 24 | moved<0x140, 5, 6>(i) << 32 | moved<0x141>(i) << 40;
      },
      [](int i) {
        const int row = i / 16 * 16, column = i % 16;
        const bool is_written = row % 32 == 0 && column >= 4 && column < 12;
        const Mask parts[] = {Mask(100 + i / 4 * 4 + 3 - i % 4),
                              Mask(column < 14 ? 102 + i : 99),
                              Mask(column >= 3 ? 97 + i : 0),
                              Mask(100 + row + (column + 11) % 16),
                              Mask(is_written ? 100 + row + 15 - column : 99),
                              Mask(100 + i / 8 * 8 + 7 - i % 8)};
        Mask all = 0;
        for (int part = 0; part < 6; ++part) all |= parts[part] << 8 * part;
        return all;
      });
  check_lanes(
      [] __device__(int i) {
        const int last_of_first_row = __builtin_amdgcn_ds_swizzle(i, 0x1e0);
        const int other_row = __builtin_amdgcn_ds_swizzle(i, 0x401f);
        const int pushed = __builtin_amdgcn_ds_permute(4 * (i / 2 * 2), i);
        return last_of_first_row | other_row << 8 | pushed << 16;
      },
      [](int i) { return (i / 32 * 32 + 15) | (i ^ 16) << 8 | (i % 2 ? 0 : i + 1) << 16; });
}

// AMD's device library has other code for each generation, and for a wave that is not whole.
extern "C" __device__ int __ockl_wfred_add_i32(int);
extern "C" __device__ int __ockl_wfscan_add_i32(int, bool inclusive);

CASE(the_device_librarys_sums) {
  const auto sum_below = [](int end) {
    int sum = 0;
    for (int lane = 0; lane < end; ++lane) sum += lane * lane;
    return sum;
  };
  check_lanes([] __device__(int i) { return __ockl_wfred_add_i32(i * i); },
              [&](int) { return sum_below(width()); });
  check_lanes([] __device__(int i) { return __ockl_wfscan_add_i32(i * i, false); },
              [&](int i) { return sum_below(i); });
  check_lanes([] __device__(int i) { return i < 40 ? __ockl_wfred_add_i32(i * i) : 0; },
              [&](int i) { return i < 40 ? sum_below(std::min(width(), 40)) : 0; });
}

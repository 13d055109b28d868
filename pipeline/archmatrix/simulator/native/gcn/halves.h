// The conversions that LLVM calls out for, and that the host's libgcc may be too old to have. Each
// kernel has its own copy.
#pragma once

#include "core/small_floats.h"

namespace sim {

// A half is passed in the low bits of the register that a float would take.
inline f32 in_register(u32 bits) { return get<f32>(&bits); }

#pragma GCC visibility push(hidden)
extern "C" {
f32 __extendhfsf2(f32 half) { return decode(kF16, get<u16>(&half)); }
f64 __extendhfdf2(f32 half) { return decode(kF16, get<u16>(&half)); }
f32 __truncsfhf2(f32 value) { return in_register(encode(kF16, value)); }
f32 __truncdfhf2(f64 value) { return in_register(encode(kF16, value)); }
f32 __truncsfbf2(f32 value) { return in_register(encode(kBf16, value)); }
f32 __truncdfbf2(f64 value) { return in_register(encode(kBf16, value)); }
}
#pragma GCC visibility pop

}  // namespace sim

// What must be quick. The toolkit's own Clang compiles this, and inlines it into each kernel.
#define SIM_LINKAGE __attribute__((always_inline))
#define HELPER extern "C" SIM_LINKAGE

#include "core/loads.h"
#include "gcn/intrinsics.h"

using namespace sim;

// ---- For the instructions that gcn/memory.py and gcn/function.py rewrite ----

namespace {

template <Space space, class T>
SIM_LINKAGE inline void access_as(Call call, void* value, u64 address, bool writes) {
  if (writes) return store<space>(call.t, address, get<T>(value), call.site);
  put(value, load<space, T>(call.t, address, call.site));
}

template <class T>
SIM_LINKAGE inline void access_as(Call call, void* value, u64 address, Space space, bool writes) {
  if (space == Space::shared) return access_as<Space::shared, T>(call, value, address, writes);
  if (space == Space::global) return access_as<Space::global, T>(call, value, address, writes);
  if (space == Space::local) return access_as<Space::local, T>(call, value, address, writes);
  access_as<Space::generic, T>(call, value, address, writes);
}

// The copy keeps the caller's value in a register.
template <class T>
SIM_LINKAGE inline void access(Call call, void* value, u64 address, Space space, u32 alignment,
                               bool writes) {
  if (sizeof(T) <= alignment || __builtin_expect(address % sizeof(T) == 0, 1)) {
    return access_as<T>(call, value, address, space, writes);
  }
  T copy = get<T>(value);
  if (writes) return gcn_write(call, &copy, address, space, sizeof copy, alignment);
  gcn_read(call, &copy, address, space, sizeof copy, alignment);
  put(value, copy);
}

}  // namespace

// All but the value and the address are constants, so little of this is left in the kernel.
HELPER void gcn_access(Call call, void* value, u64 address, Space space, u32 size, u32 alignment,
                       u32 writes) {
  if (size == 1) return access<u8>(call, value, address, space, alignment, writes);
  if (size == 2) return access<u16>(call, value, address, space, alignment, writes);
  if (size == 4) return access<u32>(call, value, address, space, alignment, writes);
  if (size == 8) return access<u64>(call, value, address, space, alignment, writes);
  if (size == 16) return access<u128>(call, value, address, space, alignment, writes);
  if (writes) return gcn_write(call, value, address, space, size, alignment);
  gcn_read(call, value, address, space, size, alignment);
}

// In shared and local memory, the null pointer has all its bits set.
HELPER u64 gcn_to_generic(u64 address, Space space) {
  if (address == ~0u) return 0;
  return address + (space == Space::shared ? kSharedWindow : kLocalWindow);
}

HELPER u32 gcn_from_generic(u64 address) { return address ? address : ~0u; }

HELPER u64 gcn_variable(Call call, u32 number) { return call.t.block->launch->variables[number]; }
HELPER void gcn_spend(Call call, u32 instructions) { spend(call.t, instructions); }

// ---- Where a thread is ----

LANE gcn_workitem_id_x(Call call, u32& id) { id = call.t.id.x; }
LANE gcn_workitem_id_y(Call call, u32& id) { id = call.t.id.y; }
LANE gcn_workitem_id_z(Call call, u32& id) { id = call.t.id.z; }
LANE gcn_workgroup_id_x(Call call, u32& id) { id = call.t.block->id.x; }
LANE gcn_workgroup_id_y(Call call, u32& id) { id = call.t.block->id.y; }
LANE gcn_workgroup_id_z(Call call, u32& id) { id = call.t.block->id.z; }
LANE gcn_wavefrontsize(Call call, u32& size) { size = call.t.block->launch->kernel->warp_size; }
LANE gcn_dispatch_ptr(Call call, u64& address) { address = call.t.block->launch->packet; }

LANE gcn_implicitarg_ptr(Call call, u64& address) {
  address = call.t.block->launch->packet + __builtin_offsetof(Packet, grid);
}

LANE gcn_mbcnt_lo(Call call, u32& count, u32& mask, u32& start) {
  count = start + __builtin_popcount(mask & u32(call.t.lane_bit() - 1));
}

LANE gcn_mbcnt_hi(Call call, u32& count, u32& mask, u32& start) {
  count = start + __builtin_popcount(mask & u32((call.t.lane_bit() - 1) >> 32));
}

LANE gcn_is_shared(Call, bool& is, u64& address) { is = space_of(address) == Space::shared; }
LANE gcn_is_private(Call, bool& is, u64& address) { is = space_of(address) == Space::local; }

// ---- What the device library's maths is made of. These are exact, where the chip's are not. ----

LANE gcn_llvm_canonicalize_f16(Call, u16& result, u16& x) { result = x; }
LANE gcn_llvm_canonicalize_f32(Call, f32& result, f32& x) { result = x; }
LANE gcn_llvm_canonicalize_f64(Call, f64& result, f64& x) { result = x; }
LANE gcn_rcp_f16(Call, _Float16& result, _Float16& x) { result = 1 / f32(x); }
LANE gcn_rcp_f32(Call, f32& result, f32& x) { result = 1 / x; }
LANE gcn_rcp_f64(Call, f64& result, f64& x) { result = 1 / x; }
LANE gcn_sqrt_f16(Call, _Float16& result, _Float16& x) { result = __builtin_sqrtf(x); }
LANE gcn_sqrt_f32(Call, f32& result, f32& x) { result = __builtin_sqrtf(x); }
LANE gcn_sqrt_f64(Call, f64& result, f64& x) { result = __builtin_sqrt(x); }
LANE gcn_rsq_f16(Call, _Float16& result, _Float16& x) { result = 1 / __builtin_sqrtf(x); }
LANE gcn_rsq_f32(Call, f32& result, f32& x) { result = 1 / __builtin_sqrt(x); }
LANE gcn_rsq_f64(Call, f64& result, f64& x) { result = 1 / __builtin_sqrt(x); }

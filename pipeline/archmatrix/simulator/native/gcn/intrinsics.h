// How a kernel that was compiled for an AMD GPU calls the simulator.
//
// A function that is defined with LANE or WAVE stands for the intrinsic, or the function of the
// device library, that has its name: gcn_ds_bpermute for llvm.amdgcn.ds.bpermute, gcn_llvm_trap
// for llvm.trap, and gcn_ockl_grid_sync for __ockl_grid_sync. A name without its types serves all
// of them. gcn/supplied.py finds these definitions by those two words.
//
// After the Call, it gets the place for its result if it has one, and that of each argument. Such a
// place has at least 8 bytes, of which those that the value does not fill are zeros.
#pragma once

#include "core/kernel.h"

#ifndef SIM_LINKAGE
#define SIM_LINKAGE __attribute__((visibility("default")))
#endif

// For what one lane does by itself.
#define LANE extern "C" SIM_LINKAGE void
// For what lanes do together. Those that reach it are brought into step; see core/meetings.h.
#define WAVE extern "C" SIM_LINKAGE void

namespace sim {

struct Call {
  Thread& t;
  Site site;
  u32 position;  // only for a WAVE
};

// What a kernel reads of its launch: HSA's dispatch packet, and then its hidden arguments as
// version 5 of the code object lays them out.
struct Packet {
  u16 header, dimensions;
  u16 block[3], unused_1;
  Dim threads;
  u32 local_bytes, shared_bytes;
  u8 unused_2[32];

  Dim grid;
  u16 block_again[3], remainder[3];
  u8 unused_3[40];
  u16 dimensions_again;
  u8 unused_4[54];
  u32 dynamic_shared;
  u8 unused_5[132];
};

// Accesses of any size, which need only the given alignment.
extern "C" __attribute__((visibility("default"))) void gcn_read(Call call, void* into, u64 address,
                                                                Space space, u32 size,
                                                                u32 alignment);
extern "C" __attribute__((visibility("default"))) void gcn_write(Call call, const void* from,
                                                                 u64 address, Space space, u32 size,
                                                                 u32 alignment);

}  // namespace sim

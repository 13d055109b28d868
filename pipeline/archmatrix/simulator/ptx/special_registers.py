"""The C++ for each of PTX's special registers."""

_BY_AXIS = {
    "%tid": "t.id.{}",
    "%ntid": "t.block->launch->block.{}",
    "%ctaid": "t.block->id.{}",
    "%nctaid": "t.block->launch->grid.{}",
    # Every block is a cluster of its own.
    "%clusterid": "t.block->id.{}",
    "%nclusterid": "t.block->launch->grid.{}",
    "%cluster_ctaid": "0",
    "%cluster_nctaid": "1",
}

SPECIAL_REGISTERS = {
    **{f"{name}.{axis}": code.format(axis) for name, code in _BY_AXIS.items() for axis in "xyz"},
    "%cluster_ctarank": "0",
    "%cluster_nctarank": "1",
    "%is_explicit_cluster": "0",
    "%laneid": "t.lane",
    "%warpid": "t.warp",
    "%nwarpid": "64",
    "%lanemask_eq": "1u << t.lane",
    "%lanemask_lt": "~(~0u << t.lane)",
    "%lanemask_le": "~(~1u << t.lane)",
    "%lanemask_ge": "~0u << t.lane",
    "%lanemask_gt": "~1u << t.lane",
    "%smid": "t.block->id.x % t.block->launch->processors",
    "%nsmid": "t.block->launch->processors",
    "%dynamic_smem_size": "t.block->launch->dynamic_shared",
    "%clock": "read_clock(t)",
    "%clock64": "read_clock(t)",
    "%globaltimer": "read_clock(t)",
    "%globaltimer_lo": "read_clock(t)",
    # Cooperative groups find the memory for the grid's barrier in these two.
    "%envreg1": "t.block->launch->workspace >> 32",
    "%envreg2": "t.block->launch->workspace",
}

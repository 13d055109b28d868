"""The handler of each opcode."""

from archmatrix.simulator.ptx.instructions import (
    arithmetic,
    asynchronous,
    atomics,
    collectives,
    comparisons,
    control,
    conversions,
    matrices,
    memory,
    textures,
)
from archmatrix.simulator.ptx.step import Handler

HANDLERS: dict[str, Handler] = {
    **arithmetic.HANDLERS,
    **asynchronous.HANDLERS,
    **atomics.HANDLERS,
    **collectives.HANDLERS,
    **comparisons.HANDLERS,
    **control.HANDLERS,
    **conversions.HANDLERS,
    **matrices.HANDLERS,
    **memory.HANDLERS,
    **textures.HANDLERS,
}

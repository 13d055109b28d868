"""Reads the kernels and the variables of an image."""

from __future__ import annotations

import re
from dataclasses import dataclass

from archmatrix.simulator import description
from archmatrix.simulator.compiler import Compiler
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import clang, constants, images
from archmatrix.simulator.gcn import module as modules
from archmatrix.simulator.gcn.module import SHARED, Module

_OLDEST_CODE_OBJECT = 500


@dataclass(frozen=True, kw_only=True)
class Program:
    """A module as its source was compiled, before any optimisation."""

    chip: str
    module: Module
    kernels: list[description.Kernel]
    warp_size: int
    variables: dict[str, int]
    """The number of each that is in global memory."""
    functions: dict[str, int]
    """The address of each whose address is taken."""


def read(data: bytes, chip: str, compiler: Compiler) -> tuple[Program, str] | None:
    image = images.read(data, chip)
    if not image:
        return None
    text = clang.as_text(compiler, image.bitcode)
    for version in re.findall(r'!"amd\w+_code_object_version", i32 (\d+)', text):
        if int(version) < _OLDEST_CODE_OBJECT:
            raise NotSimulated("a code object of a version before 5")
    module = modules.parse(text)
    in_memory = [name for name, each in module.variables.items() if each.space != SHARED]
    pointed_to = enumerate(module.pointed_to())
    program = Program(
        chip=chip,
        module=module,
        kernels=[_kernel(notes) for notes in image.kernels],
        warp_size=max((notes[".wavefront_size"] for notes in image.kernels), default=0),
        variables={name: number for number, name in enumerate(in_memory)},
        functions={name: description.address_of_function(number) for number, name in pointed_to},
    )
    encoder = constants.Encoder(module, program.variables, program.functions)
    variables = [encoder.variable(name) for name in in_memory]
    return program, description.text(variables, program.kernels)


def _kernel(notes: images.Notes) -> description.Kernel:
    given = [each for each in notes.get(".args", []) if "hidden" not in each[".value_kind"]]
    return description.Kernel(
        name=notes[".name"],
        registers=notes[".vgpr_count"],
        shared_bytes=notes[".group_segment_fixed_size"],
        local_bytes=notes[".private_segment_fixed_size"],
        bound=notes[".max_flat_workgroup_size"],
        parameters=[(each[".offset"], each[".size"]) for each in given],
    )

"""What is known of a kernel and of a function while their instructions are translated."""

from __future__ import annotations

import re

from archmatrix.simulator import description
from archmatrix.simulator.kernel_facts import FIRST_SHARED, SHARED_GAP, KernelFacts
from archmatrix.simulator.ptx import declarations
from archmatrix.simulator.ptx.declarations import Variable
from archmatrix.simulator.ptx.module import Function, Module

(RESERVED_SHARED,) = declarations.parse(".shared .b8 %reserved_smem_offset_1[512]")
"""Cooperative groups keep their state in shared memory that the driver reserves, and clears."""


def address_of(module: Module, function: Function) -> int:
    return description.address_of_function(module.functions.index(function))


class KernelContext(KernelFacts):
    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.functions: dict[Function, str] = {}
        """The C++ names of those that the kernel can reach."""
        self._variable_numbers = {each: number for number, each in enumerate(module.variables)}

    def function_name(self, function: Function) -> str:
        """Return a function's name in C++, and see to it that it is translated."""
        return self.functions.setdefault(function, f"function{len(self.functions)}")

    def shared_address(self, variable: Variable) -> str:
        if not variable.size:
            return "kDynamicShared"
        if variable is RESERVED_SHARED:
            end = FIRST_SHARED - SHARED_GAP
            self.shared[variable] = range(end - variable.size, end)
        return f"{self.place_shared(variable, variable.size, variable.alignment)}u"

    def global_address(self, variable: Variable) -> str:
        return f"t.block->launch->variables[{self._variable_numbers[variable]}]"


class FunctionContext:
    def __init__(self, kernel: KernelContext, function: Function, arrays: dict[str, range]) -> None:
        self.kernel = kernel
        self.function = function
        self.local_arrays = arrays
        self.declarations: list[str] = []
        """C++ allows no jump past one, so they all come first."""
        self.stack_bytes = 0
        self._names: dict[tuple[Variable, str], str] = {}
        self._frames: dict[Variable, str] = {}

    def register(self, variable: Variable, name: str) -> str:
        if (variable, name) not in self._names:
            own = self._new_name(variable, name)
            self.declarations.append(f"{variable.type.cxx} {own} = 0;")
            self.stack_bytes += 16
        return self._names[variable, name]

    def bytes_of(self, variable: Variable) -> str:
        """Return a pointer to the bytes of a parameter or a local variable."""
        if (variable, variable.name) not in self._names:
            own = self._new_name(variable, variable.name)
            given = self._given_place(variable)
            if given:
                self.declarations.append(f"u8* {own} = {given};")
            else:
                self.declarations.append(f"alignas(16) u8 {own}[{variable.size or 1}] = {{}};")
                self.stack_bytes += variable.size
        return self._names[variable, variable.name]

    def local_address(self, variable: Variable) -> str:
        """Return the address of a parameter or a local variable in local memory."""
        if variable not in self._frames:
            data = self.bytes_of(variable)
            self._frames[variable] = f"frame_of_{data}"
            self.declarations.append(f"Frame frame_of_{data}(t, {data}, {variable.size});")
        return f"{self._frames[variable]}.start"

    def local_block_address(self) -> str | None:
        """Return the address of the block that holds the local arrays, once that is known."""
        for variable, frame in self._frames.items():
            if variable.name.startswith("__local_depot"):
                return f"{frame}.start"
        return None

    def _new_name(self, variable: Variable, name: str) -> str:
        letters = re.sub(r"\W", "", name)[-24:]
        self._names[variable, name] = f"v{len(self._names)}_{letters}"
        return self._names[variable, name]

    def _given_place(self, variable: Variable) -> str | None:
        """Return where the caller has put a variable, if it is one of the function's parameters."""
        given = [*self.function.results, *self.function.parameters]
        if variable not in given:
            return None
        index = given.index(variable)
        if self.function.is_kernel:
            return f"parameters + {declarations.offsets(given)[index]}"
        return f"arguments[{index}]"

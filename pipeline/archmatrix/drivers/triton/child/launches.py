"""Records each launch of a Triton kernel: the binary that it made, or why it failed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton.runtime.jit import JITFunction

from archmatrix.drivers.triton.child import errors, limits
from archmatrix.drivers.triton.child.protocol import CompiledEntry, FailureEntry, Request, Result

# These say that a specialisation does not suit the chip, and an autotuner passes over them.
_MISFITS = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def _describe(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Return a launch's types, constants and options, as in `add(fp16, BLOCK=128, num_warps=4)`."""
    given = dict(zip(function.arg_names, arguments, strict=False)) | keywords
    constants = {parameter.name for parameter in function.params if parameter.is_constexpr}
    types = []
    settings = []
    for name, value in given.items():
        if hasattr(value, "data_ptr"):
            dtype = str(value.dtype).removeprefix("torch.")
            if dtype not in types:
                types.append(dtype)
        is_option = name not in function.arg_names
        if (name in constants or is_option) and value is not None:
            shown = getattr(value, "__name__", value)
            settings.append(f"{name}={shown}")
    listed = ", ".join(types + settings)
    return f"{function.__name__}({listed})"


def _referenced_values(function: Any) -> Iterator[object]:
    """Yield the globals that a kernel's source names, and what it may take from their modules."""
    code = function.fn.__code__
    scope = function.fn.__globals__ | inspect.getclosurevars(function.fn).nonlocals
    values = [scope[name] for name in (*code.co_names, *code.co_freevars) if name in scope]
    for value in values:  # grows as modules are found
        if isinstance(value, ModuleType):
            members = [vars(value)[name] for name in code.co_names if name in vars(value)]
            seen = {id(each) for each in values}
            values += [member for member in members if id(member) not in seen]
        yield value


class Recorder:
    """Watches Triton's kernels and their launches, from its making until the process ends."""

    def __init__(
        self, request: Request, folder: Path, result: Result, is_projects: Callable[[str], bool]
    ) -> None:
        self._request = request
        self._folder = folder
        self._result = result
        self._is_projects = is_projects
        self.functions: list[Any] = []
        self._saved: set[int] = set()
        self._original_init = JITFunction.__init__
        self._original_run = JITFunction.run
        self._patch_triton()

    def _patch_triton(self) -> None:
        def init(function: Any, *arguments: Any, **keywords: Any) -> None:
            self._original_init(function, *arguments, **keywords)
            self._note_definition(function)

        def run(function: Any, /, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
            return self._launch(function, arguments, keywords, grid=grid, warmup=warmup)

        JITFunction.__init__ = init
        JITFunction.run = run

    def _note_definition(self, function: Any) -> None:
        self.functions.append(function)
        if self._is_projects(function.fn.__code__.co_filename):
            place = str(errors.definition_of(function))
            self._result["imported"][place] = function.__name__

    def _note_reached(self, value: Any) -> None:
        """If the value is a kernel, note that a launch reaches it and those that it names."""
        if isinstance(value, triton.language.constexpr):
            value = getattr(value, "value", value)
        if not isinstance(value, JITFunction):
            return
        place = str(errors.definition_of(value))
        if place in self._result["reached"]:
            return
        self._result["reached"].append(place)
        for other in _referenced_values(value):
            self._note_reached(other)

    def _launch(
        self,
        function: Any,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        *,
        grid: Any,
        warmup: bool,
    ) -> Any:
        """Let Triton launch a kernel, and record what came of it."""
        about = _describe(function, arguments, keywords)
        for value in (function, *arguments, *keywords.values()):
            self._note_reached(value)
        try:
            kernel = self._original_run(function, *arguments, grid=grid, warmup=warmup, **keywords)
            if warmup:  # it may be all that the function does with this specialisation
                kernel._init_handles()
                limits.check_block(self._request["facts"], kernel.metadata, kernel.n_regs)
        except Exception as error:
            self._note_failure(error, errors.Launch(function=function, about=about))
            raise
        if id(kernel) not in self._saved:  # Triton keeps one object for each specialisation
            self._saved.add(id(kernel))
            self._save(kernel, about)
        return kernel

    def _note_failure(self, error: Exception, launch: errors.Launch) -> None:
        """Record an error now, since the project may catch it."""
        error.launch = launch  # type: ignore[attr-defined]
        reason = errors.reason(error)
        if type(error).__name__ in _MISFITS:
            self._result["misfits"][launch.about] = reason
            return
        place = errors.locate(error, launch.function, self.functions)
        entry = FailureEntry(about=launch.about, place=str(place), reason=reason)
        if entry not in self._result["caught"]:
            self._result["caught"].append(entry)

    def _save(self, kernel: Any, about: str) -> None:
        stem = self._folder / f"{len(self._saved)}-{kernel.name[:100]}"
        kind = "cubin" if "cubin" in kernel.asm else "hsaco"
        binary = f"{stem}.{kind}"
        Path(binary).write_bytes(kernel.asm[kind])
        ptx = ""
        if kind == "cubin":
            ptx = f"{stem}.ptx"
            Path(ptx).write_text(kernel.asm["ptx"])
        entry = CompiledEntry(
            about=about, binary=binary, ptx=ptx, shared_bytes=kernel.metadata.shared
        )
        self._result["compiled"].append(entry)

"""Puts an error of a launch into words, with the Python file and line that it belongs to."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources


class Launch(NamedTuple):
    function: Any
    about: str


def definition_of(function: Any) -> tuple[str, int]:
    """Return the file and line of a kernel's `def`, from which Triton counts its lines."""
    lines, first = inspect.getsourcelines(function.fn)
    return function.fn.__code__.co_filename, first + next(
        i for i, line in enumerate(lines) if "def " in line
    )


def _causes(error: BaseException) -> list[BaseException]:
    """Return an error and those that led to it, the first cause last."""
    return [error, *(_causes(error.__cause__) if error.__cause__ else [])]


def reason(error: BaseException) -> str:
    if isinstance(error, OutOfResources):
        return f"it needs {error.required:,} {error.name}, and the chip has {error.limit:,}"
    first = _causes(error)[-1]
    said = (
        first.error_message
        if isinstance(first, CompilationError)
        else f"{type(first).__name__}: {first}"
    )
    return str(said or "an assertion failed").strip()[-2000:]


def _place(error: BaseException, launched: Any, functions: Sequence[Any]) -> tuple[str, int]:
    """Return the innermost line of the project's kernels that an error names, or else the launched kernel's first."""
    for cause in reversed(_causes(error)):
        if isinstance(cause, CompilationError) and hasattr(cause.node, "lineno"):
            for function in (launched, *functions):
                if function.src == cause.src:
                    file, line = definition_of(function)
                    return file, line + cause.node.lineno - 1
    # Triton finds a missing `tl.name` while it hashes the kernel, where its errors have no line.
    if isinstance(error, AttributeError):
        for function in (launched, *functions):
            if use := re.search(rf"\.{error.name}\b", function.src):
                file, line = definition_of(function)
                return file, line + function.src.count("\n", 0, use.start())
    return definition_of(launched)


def describe(error: Exception, functions: Sequence[Any], is_projects: Callable[[str], bool]) -> str:
    """Return lines in the form of a compiler's. `functions` are the `@triton.jit` ones that were imported."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_projects(frame.filename)] or frames[-1:]
    if not hasattr(error, "launch"):
        lines = [f"{own[-1].filename}:{own[-1].lineno}: error: {type(error).__name__}: {error}"]
        return "\n".join(
            [*lines, *(f"  called from {frame.filename}:{frame.lineno}" for frame in own[-2::-1])]
        )
    lines = ["none of its autotune configs fits:"] if hasattr(error, "other_configs") else []
    for each in (error, *getattr(error, "other_configs", ())):
        function, about = vars(each)["launch"]
        file, line = _place(each, function, functions)
        lines.append(f"{file}:{line}: error: {about}: {reason(each)}")
    return "\n".join([*lines, f"  launched from {own[-1].filename}:{own[-1].lineno}"])

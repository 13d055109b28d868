"""Puts an error of a launch into words, with the Python file and line that it belongs to."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources

from archmatrix.drivers.triton.child import limits

_UNITS = {"shared memory": "bytes of shared memory", "tensor memory": "columns of tensor memory"}


@dataclass(frozen=True)
class Launch:
    """The launch in which an error arose. It is attached to the error as `launch`."""

    function: Any
    about: str


@dataclass(frozen=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def below(self, lines: int) -> Place:
        return Place(file=self.file, line=self.line + lines)


def definition_of(function: Any) -> Place:
    """Return the place of a kernel's `def`, from which Triton counts its lines."""
    lines, first_line = inspect.getsourcelines(function.fn)
    decorator_lines = next(index for index, line in enumerate(lines) if "def " in line)
    return Place(file=function.fn.__code__.co_filename, line=first_line + decorator_lines)


def _causes(error: BaseException) -> list[BaseException]:
    """Return the chain of errors that led to this one, from the root cause to itself."""
    if not error.__cause__:
        return [error]
    return [*_causes(error.__cause__), error]


def reason(error: BaseException) -> str:
    """Return why a launch failed, without the place."""
    if isinstance(error, OutOfResources):
        return limits.shortage(error.required, _UNITS.get(error.name, error.name), error.limit)
    if isinstance(error, limits.LaunchError):
        return str(error)
    root_cause = _causes(error)[0]
    if isinstance(root_cause, CompilationError):
        message = str(root_cause.error_message or "an assertion failed")
    else:
        message = f"{type(root_cause).__name__}: {root_cause}"
    return message.strip()[-2000:]


def locate(error: BaseException, launched: Any, functions: Sequence[Any]) -> Place:
    """Return the innermost kernel line that an error names, or else the launched kernel's `def`."""
    candidates = [launched, *functions]
    for cause in _causes(error):
        if isinstance(cause, CompilationError) and hasattr(cause.node, "lineno"):
            for function in candidates:
                if function.src == cause.src:
                    return definition_of(function).below(cause.node.lineno - 1)
    # Triton finds a missing `tl.name` while it hashes the kernel, where its errors have no line.
    if isinstance(error, AttributeError):
        for function in candidates:
            use = re.search(rf"\.{error.name}\b", function.src)
            if use:
                lines_before = function.src.count("\n", 0, use.start())
                return definition_of(function).below(lines_before)
    return definition_of(launched)


def describe(error: Exception, functions: Sequence[Any], is_projects: Callable[[str], bool]) -> str:
    """Format an error as a compiler would.

    `functions` are the `@triton.jit` functions that were imported.
    """
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if is_projects(frame.filename)] or frames[-1:]
    innermost, *callers = [f"{frame.filename}:{frame.lineno}" for frame in reversed(own_frames)]
    if hasattr(error, "launch"):
        lines = _describe_launch(error, functions)
        lines.append(f"  launched from {innermost}")
    else:
        lines = [f"{innermost}: error: {type(error).__name__}: {error}"]
        lines += [f"  called from {caller}" for caller in callers]
    return "\n".join(lines)


def _describe_launch(error: Exception, functions: Sequence[Any]) -> list[str]:
    """Return a line for a failed launch, or for each of an autotuner's failed configs."""
    lines = []
    failures = [error]
    if hasattr(error, "other_configs"):
        lines.append("none of its autotune configs fits:")
        failures += error.other_configs
    for failure in failures:
        launch: Launch = vars(failure)["launch"]
        place = locate(failure, launch.function, functions)
        lines.append(f"{place}: error: {launch.about}: {reason(failure)}")
    return lines

"""What a probe finds, and what it has to work with."""

import json
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...model.errors import UsageError
from ...system import files

if TYPE_CHECKING:
    from ...system.process import Result

DEFAULT_TIMEOUT = 5.0
_MOST_OUTPUT = 4 << 20


class Device(NamedTuple):
    name: str
    target: str | None
    modes: str = ""
    """Features that are on or off for this device, spelt as they follow a target: `:xnack-`."""
    uuid: str = ""
    real_target: str | None = None
    """Set where the environment makes the device pass for another."""

    @property
    def exact(self) -> str | None:
        """Return the target with its modes."""
        if not self.target:
            return self.target
        return self.target + self.modes


class Findings(NamedTuple):
    devices: tuple[Device, ...] = ()
    problems: tuple[str, ...] = ()
    driver: str | None = None
    runtime: str | None = None
    """The newest toolkit release that the driver supports, where it says."""
    broken: bool = False
    """There is hardware, and its driver does not work."""
    is_final: bool = False
    """The driver or the kernel itself has answered, so a tool could only add advice."""

    def with_problems(self, *problems: str) -> "Findings":
        """Return the findings with these problems after their own."""
        return self._replace(problems=(*self.problems, *problems))


def timeout(configured: float | None = None) -> float:
    """Return the seconds that one detection may take."""
    text = os.environ.get("ARCHMATRIX_PROBE_TIMEOUT")
    if not text:
        return configured or DEFAULT_TIMEOUT
    is_number = text.replace(".", "", 1).isdecimal()
    if not is_number or float(text) == 0:
        raise UsageError(
            f"ARCHMATRIX_PROBE_TIMEOUT is '{text}'", "Set it to a number of seconds, such as 5."
        )
    return float(text)


class Machine(NamedTuple):
    """Runs programs and reads files for one detection, within its time limit."""

    env: Mapping[str, str]
    seconds: float = DEFAULT_TIMEOUT
    cwd: Path | None = None
    deadline: float = float("inf")
    """When the whole detection must be over, by `time.monotonic`."""
    may_start_driver: bool = False
    """This process exists only to ask, so it may initialise a vendor's runtime."""

    @property
    def seconds_left(self) -> float:
        until_deadline = max(self.deadline - time.monotonic(), 0.1)
        return min(self.seconds, round(until_deadline, 1))

    def find(self, program: str, folders: Sequence[str] = ()) -> str | None:
        """Return the path of a program on PATH or in these folders, or None.

        An unexecutable file counts as found: that is a fault to report, and absence is not.
        """
        import shutil  # here, to keep `load` quick

        if "/" in program:
            path = os.path.join(self.cwd or "", program)
            return path if os.path.isfile(path) else None
        search = os.pathsep.join([self.env.get("PATH", os.defpath), *self.expand_all(folders)])
        return shutil.which(program, path=search) or shutil.which(program, os.F_OK, search)

    def run(self, command: Sequence[str]) -> "Result":
        # Imported here, as subprocess would slow every `load` that runs no tool.
        from ...system import process

        return process.run(
            command, env=self.env, cwd=self.cwd, timeout=self.seconds_left, limit=_MOST_OUTPUT
        )

    def expand(self, path: str) -> str | None:
        """Return the path with a leading `~` or `$NAME` replaced, or None where NAME is not set."""
        if not path.startswith("$"):
            return os.path.expanduser(path)
        name, slash, rest = path[1:].partition("/")
        value = self.env.get(name)
        return value + slash + rest if value else None

    def expand_all(self, paths: Sequence[str]) -> list[str]:
        """Return the paths expanded, without those whose variable is not set."""
        expanded = [self.expand(path) for path in paths]
        return [path for path in expanded if path]


def python() -> str | None:
    """Return this process's interpreter, or None in a frozen application or one that embeds it.

    There `sys.executable` is the application, which would start all over again.
    """
    program = sys.executable or ""
    is_named_so = os.path.basename(program).startswith(("python", "pypy"))
    if is_named_so and os.path.isfile(program) and not hasattr(sys, "frozen"):
        return program
    return None


def kernel_module_version(name: str) -> str | None:
    return files.peek(f"/sys/module/{name}/version").strip() or None


def json_in(text: str) -> Any:
    """Return the first JSON value that starts a line, or None. Tools print warnings before it."""
    start = 0
    for line in text.splitlines(keepends=True)[:50]:
        if line.lstrip().startswith(("[", "{")):
            try:
                value, _ = json.JSONDecoder().raw_decode(text[start:].lstrip())
                return value
            except (ValueError, RecursionError):
                pass
        start += len(line)
    return None


def captured(pattern: str, text: str, flags: int = 0) -> str | None:
    """Return what the pattern's first group captures where it first matches, or None."""
    match = re.search(pattern, text, flags)
    return match[1] if match else None

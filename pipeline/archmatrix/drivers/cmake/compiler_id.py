"""CMake's identification of the compilers, done once and copied into each new tree.

It takes seconds and gives the same answer for every target. Copying it is no documented interface.
So the key covers all that could change the answer, a configure that fails with a copy is tried
again without, pyproject.toml allows only the CMake versions on which this is tested, and
ARCHMATRIX_REUSE_COMPILER_ID=0 turns it off.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from archmatrix.drivers.cmake.configuration import Configuration, Project
from archmatrix.engine.inputs import environment
from archmatrix.engine.job import Job
from archmatrix.matrix import project_files
from archmatrix.model import switches
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import files, memo, signatures
from archmatrix.system.locks import locked
from archmatrix.system.suffixes import SOURCE_SUFFIXES
from archmatrix.toolchain import build_tools

_TOPIC = "compiler-ids"
_TOOLS = (
    "AR|RANLIB|STRIP|LINKER|NM|OBJDUMP|OBJCOPY|READELF|DLLTOOL|ADDR2LINE|TAPI|UNAME"
    "|EXECUTABLE_FORMAT"
)
_ENTRY = re.compile(
    rf"^(CMAKE_(?:{_TOOLS}|\w+_COMPILER_(?:AR|RANLIB|CLANG_SCAN_DEPS)):\w+)=(.*)$", re.M
)
_IRRELEVANT = re.compile(r"CMAKE_(\w+_ARCHITECTURES|PREFIX_PATH|MODULE_PATH|INSTALL_\w+)")


@dataclass(frozen=True)
class Shortcut:
    """What to put into a tree before configuring it."""

    files: Mapping[str, str]
    entries: Mapping[str, str]
    """For CMake's cache."""


def is_enabled() -> bool:
    return switches.is_on("ARCHMATRIX_REUSE_COMPILER_ID", default=True)


def key(job: Job, project: Project, configuration: Configuration) -> str:
    """Return a hash of all that could change how CMake identifies the compilers."""
    variables = {}
    for name, value in configuration.variables.items():
        if name.startswith("CMAKE_") and not _IRRELEVANT.fullmatch(name):
            variables[name] = re.sub(r"-march=\S+", "", value)

    # A project can pick compilers before its project() call, from any of its files or variables.
    scripts = []
    if not project.is_supplied:
        own_files = project_files.globbable(job.matrix, project.source)
        scripts = [path for path in own_files if not path.endswith(SOURCE_SUFFIXES)]
    scripts.append(variables.get("CMAKE_TOOLCHAIN_FILE", ""))
    contents = [signatures.content(path) for path in scripts]
    # The later layers put the placeholders back, so that the target plays no part.
    env = {**configuration.env, **job.backend.toolchain.env, **project.settings.env}
    given = project.languages if project.is_supplied else project.settings.variables
    choices = (given, env, contents)

    tools = signatures.take([build_tools.cmake(), *job.toolchain.programs])
    machine = (tools, signatures.of_variables(environment.OF_COMPILERS))
    return files.digest(variables, choices, machine, job.toolchain.version, project.knows_target)


@contextmanager
def cached(job: Job, id_key: str) -> Iterator[Shortcut | None]:
    """Yield the saved identification.

    Where there is none, other builds wait until the block ends, so as not to repeat the work.
    """
    with ExitStack() as stack:
        saved = _recall(id_key)
        if not saved:
            lock = job.layout.private("locks", f"compiler-id-{id_key[:16]}")
            on_wait = functools.partial(job.show, "waiting for the compiler to be identified")
            stack.enter_context(locked(lock, on_wait))
            saved = _recall(id_key)
            if saved:  # another build made it while we waited
                stack.close()
        yield saved


def _recall(id_key: str) -> Shortcut | None:
    saved = memo.recall(_TOPIC, id_key)
    return Shortcut(**saved) if saved else None


def for_first_time(job: Job) -> Shortcut | None:
    """Return what speeds up a compiler's first identification, if anything does."""
    entries = job.dialect.identification_entries
    return Shortcut(files={}, entries=entries) if entries else None


def restore(shortcut: Shortcut, tree: Path) -> dict[str, str]:
    """Write the shortcut's files into the tree, and return its cache entries."""
    for name, text in shortcut.files.items():
        files.write(tree / name, text)
    return dict(shortcut.entries)


def save(id_key: str, tree: Path) -> None:
    """Keep the identification of a configured tree, unless it names that tree."""
    with suppress(OSError, ValueError):
        found = {}
        for path in tree.glob("CMakeFiles/[0-9]*/*.cmake"):
            found[str(path.relative_to(tree))] = path.read_text()
        if any(str(tree) in text for text in found.values()):
            return
        entries = dict(_ENTRY.findall((tree / "CMakeCache.txt").read_text()))
        entries["CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL"] = "1"
        memo.remember(_TOPIC, id_key, {"files": found, "entries": entries})


def check(job: Job, tree: Path) -> None:
    """Raise unless CMake identified the compiler that we chose."""
    language = job.backend.language
    toolchain = job.toolchain
    setting = rf'set\(CMAKE_{language}_(COMPILER|COMPILER_ID) "(.*)"\)'
    for path in tree.glob(f"CMakeFiles/[0-9]*/CMake{language}Compiler.cmake"):
        known = dict(re.findall(setting, files.read_text(path)))
        if not known.get("COMPILER_ID") and language in ("CUDA", "HIP"):
            # CMake goes on in that case, without optimisation flags.
            raise MachineError(
                f"CMake cannot identify {toolchain.compiler}",
                "Check that the toolkit's runtime library is installed.",
            )
        used = known["COMPILER"]
        ours = [os.path.realpath(program) for program in toolchain.programs]
        if os.path.realpath(used) not in ours:
            raise BuildError(
                f"the project sets its own compiler, {used}, in place of {toolchain.compiler}",
                "Name that compiler with --toolchain or toolchain.compiler, "
                "so that it is checked and recorded.",
            )

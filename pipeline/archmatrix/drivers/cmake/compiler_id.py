"""CMake's identification of the compilers, done once and copied into each new tree.

It takes seconds and gives the same answer for every target. Copying it is no documented interface. So the key covers
all that could change the answer, a configure that fails with a copy is tried again without, pyproject.toml allows
only the CMake versions on which this is tested, and ARCHMATRIX_REUSE_COMPILER_ID=0 turns it off.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from archmatrix.drivers.cmake.configuration import Configuration, Project
from archmatrix.engine.inputs import environment, project_files
from archmatrix.engine.job import Job
from archmatrix.model import switches
from archmatrix.system import cache, files, signatures
from archmatrix.system.locks import locked
from archmatrix.system.suffixes import SOURCE_SUFFIXES
from archmatrix.toolchain import build_tools

_TOPIC = "compiler-ids"
_TOOLS = "AR|RANLIB|STRIP|LINKER|NM|OBJDUMP|OBJCOPY|READELF|DLLTOOL|ADDR2LINE|TAPI|UNAME|EXECUTABLE_FORMAT"
_ENTRY = re.compile(
    rf"^(CMAKE_(?:{_TOOLS}|\w+_COMPILER_(?:AR|RANLIB|CLANG_SCAN_DEPS)):\w+)=(.*)$", re.M
)
_IRRELEVANT = re.compile(r"CMAKE_(\w+_ARCHITECTURES|PREFIX_PATH|MODULE_PATH|INSTALL_\w+)")


class Shortcut(NamedTuple):
    """What to put into a tree before configuring it."""

    files: Mapping[str, str]
    entries: Mapping[str, str]
    """For CMake's cache."""


def is_enabled() -> bool:
    return switches.is_on("ARCHMATRIX_REUSE_COMPILER_ID", default=True)


def key(job: Job, project: Project, configuration: Configuration) -> str:
    """Return a hash of all that could change how CMake identifies the compilers."""
    variables = {
        name: re.sub(r"-march=\S+", "", value)
        for name, value in configuration.variables.items()
        if name.startswith("CMAKE_") and not _IRRELEVANT.fullmatch(name)
    }
    # A project can pick compilers before its project() call, from any of its files or variables.
    own = [] if project.is_supplied else project_files.globbable(job.matrix, project.source)
    scripts = [path for path in own if not path.endswith(SOURCE_SUFFIXES)]
    contents = [
        signatures.content(path) for path in (*scripts, variables.get("CMAKE_TOOLCHAIN_FILE", ""))
    ]
    env = {
        **configuration.env,
        **job.backend.toolchain.env,
        **project.settings.env,
    }  # without the target filled in
    choices = (project.languages or project.settings.variables, env, contents)
    tools = signatures.take([build_tools.cmake(), *job.toolchain.programs])
    machine = (tools, signatures.of_variables(environment.OF_COMPILERS))
    return files.digest(variables, choices, machine, job.toolchain.version, project.knows_target)


@contextmanager
def cached(job: Job, id_key: str) -> Iterator[Shortcut | None]:
    """Yield the saved identification. With none, other builds wait until the block ends, so as not to repeat it."""
    with ExitStack() as stack:
        if not (saved := cache.recall(_TOPIC, id_key)):
            lock = job.layout.private("locks", f"compiler-id-{id_key[:16]}")
            stack.enter_context(
                locked(lock, lambda: job.show("waiting for the compiler to be identified"))
            )
            if saved := cache.recall(_TOPIC, id_key):
                stack.close()
        yield Shortcut(**saved) if saved else None


def for_first_time(job: Job) -> Shortcut | None:
    """Return what speeds up a compiler's first identification, if anything does."""
    entries = job.dialect.identification_entries
    return Shortcut({}, entries) if entries else None


def restore(shortcut: Shortcut, tree: Path) -> dict[str, str]:
    """Write the shortcut's files into the tree, and return its cache entries."""
    for name, text in shortcut.files.items():
        files.write(tree / name, text)
    return dict(shortcut.entries)


def save(id_key: str, tree: Path) -> None:
    """Keep the identification of a configured tree, unless it names that tree."""
    with suppress(OSError, ValueError):
        found = {
            str(path.relative_to(tree)): path.read_text()
            for path in tree.glob("CMakeFiles/[0-9]*/*.cmake")
        }
        if not any(str(tree) in text for text in found.values()):
            entries = dict(_ENTRY.findall((tree / "CMakeCache.txt").read_text()))
            entries["CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL"] = "1"
            cache.remember(_TOPIC, id_key, Shortcut(found, entries)._asdict())

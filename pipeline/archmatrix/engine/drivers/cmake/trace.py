"""What a project reads and writes while CMake configures it, from CMake's trace of its commands."""

from __future__ import annotations

import glob
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from archmatrix.engine.drivers.cmake import graph, searches, variables
from archmatrix.engine.inputs import project_files
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job
from archmatrix.system import files, includes, signatures
from archmatrix.system.suffixes import HEADER_SUFFIXES

_FILE = "archmatrix/trace.json"
OPTIONS = ("--trace-expand", "--trace-format=json-v1", f"--trace-redirect={_FILE}")

_OF_INTEREST = re.compile(
    r'"frame":1,|"cmd":"(?i:file|configure_file|execute_process|if|elseif|include|aux_source_directory'
    r'|find_\w+|check_\w+|pkg_\w+)"'
)
_PKG_CONFIG_FOLDERS = (
    "usr/local/lib",
    "usr/local/share",
    "usr/lib/{machine}-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "usr/share",
)
_READING = re.compile(r"READ|STRINGS|SHA\w+|MD5|TIMESTAMP|SIZE|COPY_FILE")
_PROCESS_KEYWORD = re.compile(
    r"COMMAND(_\w+)?|WORKING_DIRECTORY|TIMEOUT|ENCODING|(ECHO_)?(RESULTS?|INPUT|OUTPUT|ERROR)_(VARIABLE|FILE|QUIET|STRIP\w+)"
)
_WRITING_FIRST = ("WRITE", "APPEND", "TOUCH", "TOUCH_NOCREATE")
_WRITING_SECOND = ("COPY_FILE", "RENAME", "CREATE_LINK", "DOWNLOAD")


@dataclass
class Trace:
    read: set[str] = field(default_factory=set)
    """Files, globs, tests of existence and environment variables, as `signatures` names them."""
    written: set[str] = field(default_factory=set)
    """The files that CMake itself was told to write, and the folders that it was told to copy into."""
    runs_programs: bool = False
    """Whether the project starts a program, which may read and write anything."""

    def looked_for(self, path: str) -> bool:
        """Return whether the project read a path, tested for it, or globbed for its like."""
        patterns = filter(None, map(signatures.pattern_of, self.read))
        return path in self.read or any(fnmatchcase(path, pattern) for pattern in patterns)


def take(job: Job, tree: Path, model: graph.Model, follower: Follower) -> Trace:
    """Read the trace of a configure with OPTIONS, and delete it."""
    reader = _Reader(job, tree, model, follower)
    folders: dict[int, str] = {}
    with open(tree / _FILE, errors="replace") as lines:
        for call in map(json.loads, filter(_OF_INTEREST.search, lines)):
            # Relative paths start from the folder of the CMakeLists.txt that is running, which is its own first frame.
            depth = call["global_frame"] - call["frame"]
            if (
                call["frame"] == 1
                and call["file"].endswith("/CMakeLists.txt")
                and not files.within(call["file"], tree)
            ):
                folders[depth] = os.path.dirname(call["file"])
            if any(call["args"]) and depth in folders:
                reader.note(call, folders[depth])
    read = reader.trace.read
    read.update(
        name
        for name in searches.inputs(tree)
        if follower.counts(signatures.pattern_of(name) or name)
    )
    read.update(map(signatures.variable, variables.read_by_project(tree / _FILE, model)))
    (tree / _FILE).unlink()
    return reader.trace


def _after(words: list[str], *keywords: str) -> list[str]:
    return [value for keyword, value in itertools.pairwise(words) if keyword in keywords]


class _Reader:
    def __init__(self, job: Job, tree: Path, model: graph.Model, follower: Follower) -> None:
        self._job, self._tree, self._model, self.trace = job, tree, model, Trace()
        self._follower = follower
        self._folder = ""
        self._in_project = False

    def note(self, call: dict[str, Any], folder: str) -> None:
        """Note what one command reads and writes. `folder` is where its relative paths start."""
        self._folder, self._in_project = folder, self._follower.is_own(call["file"])
        command = call["cmd"].lower()
        words = [word for argument in call["args"] for word in argument.split(";")]
        read = self.trace.read
        if command in ("if", "elseif"):
            asked = filter(
                os.path.isabs,
                _after(words, "EXISTS", "IS_DIRECTORY", "IS_READABLE", "IS_EXECUTABLE"),
            )
            read.update(
                signatures.existence(path) if os.path.exists(path) else path
                for path in self._inputs(asked)
            )
        elif command == "include" and "OPTIONAL" in words and self._in_project:
            read.update(self._inputs(words[:1]))
        elif command == "aux_source_directory":
            read.update(
                signatures.listing(f"{glob.escape(path)}/*.*") for path in self._inputs(words[:1])
            )
        elif command == "configure_file":
            for path in self._own(filter(os.path.isabs, words[1:2])):
                self.trace.written.add(
                    f"{path}/{os.path.basename(words[0])}" if os.path.isdir(path) else path
                )
        elif command == "execute_process":
            self._note_process(words)
        elif command == "file":
            self._note_file(words)
        elif command == "find_package":
            names = [
                f"{name}_{ending}"
                for name in (words[0], words[0].upper())
                for ending in ("ROOT", "DIR")
            ]
            read.update(signatures.variable(name) for name in names if name.isidentifier())
        elif command.startswith("find_"):
            read.update(
                signatures.variable(name) for name in _after(words, "ENV") if name != "PATH"
            )
        elif command.startswith(("check_", "pkg_")) and self._in_project:
            read.update(map(searches.presence, self._probed(command, words)))

    def _paths(self, names: Iterable[str]) -> list[str]:
        return [os.path.normpath(os.path.join(self._folder, name)) for name in names if name]

    def _own(self, names: Iterable[str]) -> list[str]:
        return list(filter(self._follower.is_own, self._paths(names)))

    def _inputs(self, names: Iterable[str]) -> list[str]:
        """Return those paths that count. Of what CMake's own modules read, only the project's files do."""
        return (
            list(filter(self._follower.counts, self._paths(names)))
            if self._in_project
            else self._own(names)
        )

    def _note_process(self, words: list[str]) -> None:
        self.trace.runs_programs |= self._in_project
        self.trace.written.update(
            self._own(filter(os.path.isabs, _after(words, "OUTPUT_FILE", "ERROR_FILE")))
        )
        started_in = next(iter(_after(words, "WORKING_DIRECTORY")), str(self._tree))
        self.trace.read.update(
            self._inputs(os.path.join(started_in, name) for name in _after(words, "INPUT_FILE"))
        )
        for start in (index + 1 for index, word in enumerate(words) if word == "COMMAND"):
            command = list(
                itertools.takewhile(
                    lambda word: not _PROCESS_KEYWORD.fullmatch(word), words[start:]
                )
            )
            named = self._follower.of_command(command, started_in) if command else set()
            self.trace.read.update(
                name for name in named if self._in_project or self._follower.is_own(name)
            )

    def _note_file(self, words: list[str]) -> None:
        read, written, mode = self.trace.read, self.trace.written, words[0]
        if mode in ("GLOB", "GLOB_RECURSE"):
            given = [word for word in words[2:] if word not in _after(words, "RELATIVE")]
            for pattern in self._inputs(
                word for word in given if glob.has_magic(word) or "." in word
            ):
                read.update(self._listings(pattern, mode == "GLOB_RECURSE"))
        elif mode in ("COPY", "INSTALL"):
            into = self._own(filter(os.path.isabs, _after(words, "DESTINATION")))
            for path in self._inputs(
                itertools.takewhile(lambda word: word != "DESTINATION", words[1:])
            ):
                read.update(project_files.whole(self._job.matrix, path))
                written.update(f"{top}/{os.path.basename(path)}" for top in into)
        else:
            if _READING.fullmatch(mode):
                read.update(self._inputs(words[1:2]))
            if mode in _WRITING_FIRST:
                written.update(self._inputs(words[1:2]))
            if mode in _WRITING_SECOND:
                written.update(self._inputs(words[2:3]))
            written.update(self._own(filter(os.path.isabs, _after(words, "OUTPUT"))))

    def _probed(self, command: str, words: list[str]) -> Iterator[str]:
        """Yield the paths that decide a probe such as check_include_file or pkg_check_modules."""
        if command.startswith("pkg_"):
            folders = [
                f"/{each.format(machine=os.uname().machine)}/pkgconfig"
                for each in _PKG_CONFIG_FOLDERS
            ]
            folders += filter(os.path.isabs, os.environ.get("PKG_CONFIG_PATH", "").split(":"))
            names = [re.split("[<>=]", word)[0] + ".pc" for word in words[1:] if not word.isupper()]
        elif command == "check_library_exists":
            folders, names = (
                self._model.implicit_link_dirs,
                [f"lib{words[0]}.so", f"lib{words[0]}.a"],
            )
        else:
            folders = list(set().union(*self._model.implicit_include_dirs.values()))
            is_of_headers = command.startswith("check_include_file")
            names = (
                words[:-1]
                if is_of_headers
                else [word for word in words if word.endswith(HEADER_SUFFIXES)]
            )
            names += includes.headers(";".join(words))
        return (os.path.join(folder, name) for folder in folders for name in names if name)

    def _listings(self, pattern: str, recursive: bool) -> Iterator[str]:
        if not recursive:
            yield signatures.listing(pattern)
            return
        tops, name = os.path.split(pattern)
        yield signatures.listing(f"{tops}/")
        for top in glob.glob(tops):
            yield from project_files.listings(self._job.matrix, Path(top), [name])

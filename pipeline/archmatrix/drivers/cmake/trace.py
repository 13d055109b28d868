"""What a project reads and writes while it is configured, from CMake's trace of its commands."""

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

from archmatrix.drivers.cmake import file_api, searches, variables
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job
from archmatrix.matrix import project_files
from archmatrix.system import files, includes, signatures
from archmatrix.system.suffixes import HEADER_SUFFIXES

FILE = "archmatrix/.trace.json"
"""Hidden, so that a tree counts as whole without it."""
OPTIONS = ("--trace-expand", "--trace-format=json-v1", f"--trace-redirect={FILE}")

_OF_INTEREST = re.compile(
    r'"frame":1,'
    r'|"cmd":"(?i:file|configure_file|execute_process|if|elseif|include|aux_source_directory'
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
_PROCESS_KEYWORD = re.compile(
    r"COMMAND(_\w+)?|WORKING_DIRECTORY|TIMEOUT|ENCODING"
    r"|(ECHO_)?(RESULTS?|INPUT|OUTPUT|ERROR)_(VARIABLE|FILE|QUIET|STRIP\w+)"
)

# The modes of file() that read their first operand, that write it, and that write their second.
_READING = re.compile(r"READ|STRINGS|SHA\w+|MD5|TIMESTAMP|SIZE|COPY_FILE")
_WRITING_FIRST = ("WRITE", "APPEND", "TOUCH", "TOUCH_NOCREATE")
_WRITING_SECOND = ("COPY_FILE", "RENAME", "CREATE_LINK", "DOWNLOAD")


@dataclass
class Trace:
    read: set[str] = field(default_factory=set)
    """Files, globs, tests of existence and environment variables, as `signatures` names them."""
    written: set[str] = field(default_factory=set)
    """The files that CMake itself was told to write, and the folders to copy into."""
    runs_programs: bool = False
    """Whether the project starts a program, which may read and write anything."""

    def looked_for(self, path: str) -> bool:
        """Return whether the project read a path, tested for it, or globbed for its like."""
        if path in self.read:
            return True
        for name in self.read:
            pattern = signatures.pattern_of(name)
            if pattern and fnmatchcase(path, pattern):
                return True
        return False


def take(job: Job, tree: Path, model: file_api.Model, follower: Follower) -> Trace:
    """Read the trace of a configure with OPTIONS.

    It is large, so it is then deleted, unless configuring is all that was asked for.
    """
    reader = _Reader(job, tree, model, follower)
    for call, folder in _calls(tree):
        reader.note(call, folder)
    trace = reader.trace
    for name in searches.inputs(tree):
        if follower.counts(signatures.pattern_of(name) or name):
            trace.read.add(name)
    for name in variables.read_by_project(tree / FILE, model):
        trace.read.add(signatures.variable(name))
    if not job.options.configure_only:
        (tree / FILE).unlink()
    return trace


def _calls(tree: Path) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each traced command of interest, with the folder where its relative paths start.

    That is the folder of the CMakeLists.txt that is running, which is its own first frame.
    """
    folder_by_depth: dict[int, str] = {}
    with open(tree / FILE, errors="replace") as lines:
        for line in lines:
            if not _OF_INTEREST.search(line):
                continue
            call = json.loads(line)
            depth = call["global_frame"] - call["frame"]
            in_lists_file = call["frame"] == 1 and call["file"].endswith("/CMakeLists.txt")
            if in_lists_file and not files.within(call["file"], tree):
                folder_by_depth[depth] = os.path.dirname(call["file"])
            if any(call["args"]) and depth in folder_by_depth:
                yield call, folder_by_depth[depth]


def _after(words: list[str], *keywords: str) -> list[str]:
    """Return each word that follows one of the keywords."""
    return [value for keyword, value in itertools.pairwise(words) if keyword in keywords]


def _absolute(names: Iterable[str]) -> list[str]:
    return [name for name in names if os.path.isabs(name)]


def _process_commands(words: list[str]) -> list[list[str]]:
    """Return the words of each COMMAND in a call of execute_process."""
    commands: list[list[str]] = []
    in_command = False
    for word in words:
        if word == "COMMAND":
            commands.append([])
            in_command = True
        elif _PROCESS_KEYWORD.fullmatch(word):
            in_command = False
        elif in_command:
            commands[-1].append(word)
    return [command for command in commands if command]


def _pkg_config_folders() -> list[str]:
    machine = os.uname().machine
    usual = [folder.format(machine=machine) for folder in _PKG_CONFIG_FOLDERS]
    given = os.environ.get("PKG_CONFIG_PATH", "").split(":")
    return [f"/{folder}/pkgconfig" for folder in usual] + _absolute(given)


class _Reader:
    """Fills a Trace, one command at a time."""

    def __init__(self, job: Job, tree: Path, model: file_api.Model, follower: Follower) -> None:
        self._job = job
        self._tree = tree
        self._model = model
        self._follower = follower
        self.trace = Trace()
        # Of the present command:
        self._folder = ""
        self._in_project = False

    def note(self, call: dict[str, Any], folder: str) -> None:
        """Note what one command reads and writes. `folder` is where its relative paths start."""
        self._folder = folder
        self._in_project = self._follower.is_own(call["file"])
        command = call["cmd"].lower()
        words = ";".join(call["args"]).split(";")
        if command in ("if", "elseif"):
            self._note_condition(words)
        elif command == "include" and "OPTIONAL" in words and self._in_project:
            self.trace.read.update(self._inputs(words[:1]))
        elif command == "aux_source_directory":
            for path in self._inputs(words[:1]):
                self.trace.read.add(signatures.listing(f"{glob.escape(path)}/*.*"))
        elif command == "configure_file":
            self._note_configure_file(words)
        elif command == "execute_process":
            self._note_process(words)
        elif command == "file":
            self._note_file(words)
        elif command == "find_package":
            self._note_package_variables(words[0])
        elif command.startswith("find_"):
            for name in _after(words, "ENV"):
                if name != "PATH":
                    self.trace.read.add(signatures.variable(name))
        elif command.startswith(("check_", "pkg_")) and self._in_project:
            self._note_probe(command, words)

    def _resolve(self, names: Iterable[str]) -> list[str]:
        return [os.path.normpath(os.path.join(self._folder, name)) for name in names if name]

    def _own(self, names: Iterable[str]) -> list[str]:
        """Return the paths of those names that are among the project's sources."""
        return [path for path in self._resolve(names) if self._follower.is_own(path)]

    def _inputs(self, names: Iterable[str]) -> list[str]:
        """Return the paths of those names that count as inputs.

        Of what CMake's own modules read, only the project's files do.
        """
        if not self._in_project:
            return self._own(names)
        return [path for path in self._resolve(names) if self._follower.counts(path)]

    def _own_outputs(self, words: list[str], *keywords: str) -> list[str]:
        """Return the absolute paths after these keywords that are among the project's sources."""
        return self._own(_absolute(_after(words, *keywords)))

    def _note_condition(self, words: list[str]) -> None:
        tested = _after(words, "EXISTS", "IS_DIRECTORY", "IS_READABLE", "IS_EXECUTABLE")
        for path in self._inputs(_absolute(tested)):
            if os.path.exists(path):
                self.trace.read.add(signatures.existence(path))
            else:
                self.trace.read.add(path)

    def _note_configure_file(self, words: list[str]) -> None:
        template_name = os.path.basename(words[0])
        for output in self._own(_absolute(words[1:2])):
            if os.path.isdir(output):
                self.trace.written.add(f"{output}/{template_name}")
            else:
                self.trace.written.add(output)

    def _note_package_variables(self, package: str) -> None:
        for spelling in (package, package.upper()):
            for name in (f"{spelling}_ROOT", f"{spelling}_DIR"):
                if name.isidentifier():
                    self.trace.read.add(signatures.variable(name))

    def _note_process(self, words: list[str]) -> None:
        if self._in_project:
            self.trace.runs_programs = True
        self.trace.written.update(self._own_outputs(words, "OUTPUT_FILE", "ERROR_FILE"))

        given_folders = _after(words, "WORKING_DIRECTORY")
        cwd = given_folders[0] if given_folders else str(self._tree)
        input_files = [os.path.join(cwd, name) for name in _after(words, "INPUT_FILE")]
        self.trace.read.update(self._inputs(input_files))
        for command in _process_commands(words):
            for name in self._follower.of_command(command, cwd):
                if self._in_project or self._follower.is_own(name):
                    self.trace.read.add(name)

    def _note_file(self, words: list[str]) -> None:
        mode = words[0]
        if mode in ("GLOB", "GLOB_RECURSE"):
            self._note_glob(words, recursive=mode == "GLOB_RECURSE")
            return
        if mode in ("COPY", "INSTALL"):
            self._note_copy(words)
            return
        first_operand = words[1:2]
        second_operand = words[2:3]
        if _READING.fullmatch(mode):
            self.trace.read.update(self._inputs(first_operand))
        if mode in _WRITING_FIRST:
            self.trace.written.update(self._inputs(first_operand))
        if mode in _WRITING_SECOND:
            self.trace.written.update(self._inputs(second_operand))
        self.trace.written.update(self._own_outputs(words, "OUTPUT"))

    def _note_glob(self, words: list[str], *, recursive: bool) -> None:
        relative_to = _after(words, "RELATIVE")
        operands = [word for word in words[2:] if word not in relative_to]
        patterns = [word for word in operands if glob.has_magic(word) or "." in word]
        for pattern in self._inputs(patterns):
            if recursive:
                self.trace.read.update(self._recursive_listings(pattern))
            else:
                self.trace.read.add(signatures.listing(pattern))

    def _recursive_listings(self, pattern: str) -> Iterator[str]:
        folder_pattern, name = os.path.split(pattern)
        yield signatures.listing(f"{folder_pattern}/")
        for top in glob.glob(folder_pattern):
            yield from project_files.listings(self._job.matrix, Path(top), [name])

    def _note_copy(self, words: list[str]) -> None:
        sources = words[1:]
        if "DESTINATION" in sources:
            sources = sources[: sources.index("DESTINATION")]
        destinations = self._own_outputs(words, "DESTINATION")
        for source in self._inputs(sources):
            self.trace.read.update(project_files.whole(self._job.matrix, source))
            for destination in destinations:
                self.trace.written.add(f"{destination}/{os.path.basename(source)}")

    def _note_probe(self, command: str, words: list[str]) -> None:
        """Note the paths that decide a probe such as check_include_file or pkg_check_modules."""
        if command.startswith("pkg_"):
            folders = _pkg_config_folders()
            modules = [word for word in words[1:] if not word.isupper()]
            names = [re.split("[<>=]", module)[0] + ".pc" for module in modules]
        elif command == "check_library_exists":
            folders = self._model.implicit_link_dirs
            names = [f"lib{words[0]}.so", f"lib{words[0]}.a"]
        else:
            folders = list(set().union(*self._model.implicit_include_dirs.values()))
            names = _probed_headers(command, words)
        for folder, name in itertools.product(folders, names):
            if name:
                self.trace.read.add(searches.presence(os.path.join(folder, name)))


def _probed_headers(command: str, words: list[str]) -> list[str]:
    """Return the headers that a check_ command is given, and those that its source includes."""
    if command.startswith("check_include_file"):
        given = words[:-1]  # the last is the variable for the result
    else:
        given = [word for word in words if word.endswith(HEADER_SUFFIXES)]
    return [*given, *includes.headers(";".join(words))]

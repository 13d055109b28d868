"""What a project reads and writes while CMake configures it, from CMake's trace of its commands."""

from __future__ import annotations

import glob
import itertools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import Job
from archmatrix.system import files, signatures

_FILE = "archmatrix/trace.json"
OPTIONS = ("--trace-expand", "--trace-format=json-v1", f"--trace-redirect={_FILE}")

_OF_INTEREST = re.compile(
    r'"frame":1,|"cmd":"(?i:file|configure_file|execute_process|if|elseif|include|aux_source_directory)"'
)
_READING = re.compile(r"READ|STRINGS|SHA\w+|MD5|TIMESTAMP|SIZE|COPY_FILE")
_WRITING_FIRST = ("WRITE", "APPEND", "TOUCH", "TOUCH_NOCREATE")
_WRITING_SECOND = ("COPY_FILE", "RENAME", "CREATE_LINK", "DOWNLOAD")


@dataclass
class Trace:
    read: set[str] = field(default_factory=set)
    """Files of the checkout, and the globs and tests of existence as `signatures` spells them."""
    written: set[str] = field(default_factory=set)
    """The files that CMake itself was told to write, and the folders that it was told to copy into."""
    runs_programs: bool = False
    """Whether the project starts a program, which may read and write anything."""


def take(job: Job, tree: Path) -> Trace:
    """Read the trace of a configure with OPTIONS, and delete it."""
    reader = _Reader(job, tree)
    folders: dict[int, str] = {}
    with open(tree / _FILE, errors="replace") as lines:
        for call in map(json.loads, filter(_OF_INTEREST.search, lines)):
            # Relative paths start from the folder of the CMakeLists.txt that is running, which is its own first frame.
            depth = call["global_frame"] - call["frame"]
            if call["frame"] == 1 and call["file"].endswith("/CMakeLists.txt") and not files.within(call["file"], tree):
                folders[depth] = os.path.dirname(call["file"])
            words = [word for argument in call["args"] for word in argument.split(";")]
            if words and depth in folders:
                reader.note(call["cmd"].lower(), words, folders[depth], in_project=reader.is_own(call["file"]))
    (tree / _FILE).unlink()
    return reader.trace


def _after(words: list[str], *keywords: str) -> list[str]:
    return [value for keyword, value in itertools.pairwise(words) if keyword in keywords]


class _Reader:
    def __init__(self, job: Job, tree: Path) -> None:
        self._job, self._tree, self.trace = job, tree, Trace()
        self._elsewhere = (tree, *job.matrix.outputs, files.PACKAGE, *project_files.environments(job.matrix))

    def is_own(self, path: str) -> bool:
        return files.within(path, self._job.checkout) and not files.within(path, *self._elsewhere)

    def note(self, command: str, words: list[str], folder: str, *, in_project: bool) -> None:
        def own(names: list[str]) -> list[str]:
            return list(filter(self.is_own, (os.path.normpath(os.path.join(folder, name)) for name in names if name)))

        read, written, mode = self.trace.read, self.trace.written, words[0]
        if command in ("if", "elseif"):
            asked = [name for name in _after(words, "EXISTS", "IS_DIRECTORY", "IS_READABLE") if os.path.isabs(name)]
            read.update(signatures.existence(path) if os.path.exists(path) else path for path in own(asked))
        elif command == "include" and "OPTIONAL" in words:
            read.update(own(words[:1]))
        elif command == "aux_source_directory":
            read.update(signatures.listing(f"{glob.escape(path)}/*.*") for path in own(words[:1]))
        elif command == "configure_file":
            outputs = own([name for name in words[1:2] if os.path.isabs(name)])
            written.update(f"{path}/{os.path.basename(mode)}" if os.path.isdir(path) else path for path in outputs)
        elif command == "execute_process":
            self.trace.runs_programs |= in_project
            written.update(own([name for name in _after(words, "OUTPUT_FILE", "ERROR_FILE") if os.path.isabs(name)]))
            started_in = next(iter(_after(words, "WORKING_DIRECTORY")), str(self._tree))
            read.update(filter(os.path.isfile, own([os.path.join(started_in, word) for word in words])))
        elif command == "file" and mode in ("GLOB", "GLOB_RECURSE"):
            patterns = own([word for word in words[2:] if glob.has_magic(word) or "." in word])
            read.update(each for pattern in patterns for each in self._listings(pattern, mode == "GLOB_RECURSE"))
        elif command == "file" and mode in ("COPY", "INSTALL"):
            for path in own(list(itertools.takewhile(lambda word: word != "DESTINATION", words[1:]))):
                read.update(project_files.whole(self._job.matrix, path))
                into = own([name for name in _after(words, "DESTINATION") if os.path.isabs(name)])
                written.update(f"{top}/{os.path.basename(path)}" for top in into)
        elif command == "file":
            read.update(own(words[1:2]) if _READING.fullmatch(mode) else ())
            written.update(own(words[1:2] if mode in _WRITING_FIRST else words[2:3] if mode in _WRITING_SECOND else []))
            written.update(own([name for name in _after(words, "OUTPUT") if os.path.isabs(name)]))

    def _listings(self, pattern: str, recursive: bool) -> Iterator[str]:
        if not recursive:
            yield signatures.listing(pattern)
            return
        tops, name = os.path.split(pattern)
        yield signatures.listing(f"{tops}/")
        for top in glob.glob(tops):
            yield from project_files.listings(self._job.matrix, Path(top), [name])

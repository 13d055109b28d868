"""What a command may read, as far as it names it: files, folders, globs, programs and environment variables.

No depfile says what a generator script reads. So its words are tried as paths, and so are those of the scripts among
them. That can take too much, which costs a needless run of the step, and never a stale result.
"""

from __future__ import annotations

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from archmatrix.engine.inputs import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.model.data import EMPTY, Data
from archmatrix.system import files, includes, signatures
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_Language = Literal["shell", "python", "other"]

_SCRIPTS = (
    ".py",
    ".sh",
    ".bash",
    ".cmake",
    ".pl",
    ".rb",
    ".awk",
    ".js",
    ".lua",
    ".m4",
    ".mk",
    "/Makefile",
)
_SOURCES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".s", ".S", ".asm", ".cl", ".glsl", ".comp")

_WORD = re.compile(r"[\w./*+-]+")
_QUOTED = re.compile(r"""["']([\w./*+ ${}%-]+)["']""")
_FILLED_IN = re.compile(r"\$?\{\w*\}|\$\w+|%\w|^(?=\.\w+$)")
_FILE_NAME = re.compile(r"[^\s$]*\w\.[A-Za-z]\w*")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_VARIABLE = re.compile(
    r"""\b(?:environ(?:\.get)?|getenv|ENV|ENVIRON)\s*[(\[{]\s*["']?([A-Za-z_]\w*)"""
)
_SET_BY_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL", "PATH")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|[\w., ]+)", re.M)

_OUTPUT_OPTION = re.compile(
    r"-o|-MF|-MT|(?i:(--?|-D(\w+_)?)(out|output|dest)([-_]?(file|dir|path))?(:\w+)?)"
)
_WRITING_THE_LAST = re.compile(r"cp|mv|ln|install|rsync|rename|copy\w*|create_\w*link")
_READING_NOTHING = re.compile(
    r":|echo\w*|printf|touch\w*|mkdir|make_directory|rm|remove\w*|tee|true|cmake_echo_color"
)


class Follower:
    """Collects the inputs of commands that run for a build in `tree`.

    `prefixes` hold its installed dependencies. `programs` has the sources of each program that it builds, by path.
    """

    def __init__(
        self,
        matrix: Matrix,
        checkout: Path,
        tree: Path,
        *,
        prefixes: Sequence[Path] = (),
        programs: Data = EMPTY,
    ) -> None:
        self._matrix, self._checkout, self._tree = matrix, checkout, tree
        self._prefixes, self._programs = prefixes, programs
        self._foreign = (
            files.PACKAGE,
            checkout / ".git",
            *prefixes,
            *project_files.environments(matrix),
        )
        self._inputs: set[str] = set()
        self._scanned: set[str] = set()
        self._bases: list[str] = []
        """The folders from which the present command may take a relative name."""

    def is_own(self, path: str) -> bool:
        """Return whether a path is among the project's sources."""
        return (
            files.within(path, self._checkout)
            and self.counts(path)
            and not files.within(path, *self._foreign)
        )

    def counts(self, path: str) -> bool:
        """Return whether a path can be an input, as what the build itself writes can't."""
        is_ours = files.within(path, self._tree, *self._matrix.outputs) and not files.within(
            path, *self._prefixes
        )
        return not is_ours and not files.within(path, *signatures.NOT_FILES)

    def of_shell_line(self, line: str, cwd: str, *, skipping: str) -> set[str]:
        """Return the inputs of a line of shell commands, apart from those commands that have the word `skipping`."""
        inputs: set[str] = set()
        for words in _simple_commands(line):
            if words[0] == "cd":
                cwd = os.path.join(cwd, words[-1])
            elif skipping not in words:
                inputs |= self.of_command(words, cwd)
                inputs.update(_variables_in(" ".join(words), "shell"))
        return inputs

    def of_command(self, words: Sequence[str], cwd: str) -> set[str]:
        """Return the inputs of one command, as `signatures` names them."""
        self._inputs, self._scanned, self._bases = set(), set(), [cwd]
        program, arguments = words[0], list(words[1:])
        if os.path.basename(program) == "cmake" and len(arguments) > 1 and arguments[0] == "-E":
            program, arguments = arguments[1], arguments[2:]
        if program == "chdir" and len(arguments) > 1:
            return self.of_command(arguments[1:], os.path.join(cwd, arguments[0]))
        if _READING_NOTHING.fullmatch(os.path.basename(program)):
            return set()
        if _WRITING_THE_LAST.fullmatch(os.path.basename(program)):
            arguments = arguments[:-1]
        if "/" not in program:
            self._inputs.add(signatures.program(program))

        names = [program] if "/" in program else []
        for previous, word in itertools.pairwise(["", *arguments]):
            if _OUTPUT_OPTION.fullmatch(previous) or _OUTPUT_OPTION.fullmatch(
                word.partition("=")[0]
            ):
                continue
            if include_dirs := re.findall(
                r"(?:^|,)-I([^,]+)", f"-I{word}" if previous in ("-I", "-isystem") else word
            ):
                self._bases += [os.path.join(cwd, folder) for folder in include_dirs]
            elif previous == "-m":
                self._module(word, [cwd], "__main__")
            else:
                names += [word, *re.split(r"[=,;:@]", word)]
        paths = [
            os.path.normpath(os.path.join(cwd, name))
            for name in dict.fromkeys(names)
            if name and name[0] != "-"
        ]
        self._bases += [path for path in paths if self.is_own(path) and os.path.isdir(path)]
        for path in paths:
            self._path(path, even_if_absent=True, even_a_folder=True)
            self._program(self._programs.get(path, ()))
        for previous, word in itertools.pairwise(arguments):
            if previous in ("-c", "-e"):  # a script, given in place
                self._script(word, cwd, "python" if "import" in word else "shell")
        if "git" in map(os.path.basename, words):
            self._repository(cwd)
        return self._inputs

    def _path(self, path: str, *, even_if_absent: bool, even_a_folder: bool) -> None:
        if os.path.isfile(path):
            if self.counts(path):
                self._inputs.add(path)
            if self.is_own(path) or files.within(path, self._tree):
                self._contents(path)
        elif not self.is_own(path):
            return
        elif os.path.isdir(path):
            if even_a_folder and self._is_data_folder(path):
                inputs = project_files.whole(self._matrix, path)
                self._inputs.update(
                    each for each in inputs if not os.path.basename(each).startswith(".")
                )
        elif "*" in path:
            if _FILE_NAME.fullmatch(path.replace("*", "x").rpartition("/")[2]):
                self._glob(path)
        elif even_if_absent and _FILE_NAME.fullmatch(os.path.basename(path)):
            self._inputs.add(path)

    def _is_data_folder(self, folder: str) -> bool:
        """Return whether a folder is likely to be read whole. The top of a project is named for other reasons."""
        is_a_top = files.within(self._matrix.root, folder) or os.path.exists(
            f"{folder}/CMakeLists.txt"
        )
        return not is_a_top and project_files.holds_sources(self._matrix, folder)

    def _glob(self, pattern: str) -> None:
        top, recursive, name = pattern.partition("/**/")
        if recursive:
            self._inputs.update(project_files.listings(self._matrix, Path(top), [name]))
        else:
            self._inputs.add(signatures.listing(pattern))
        self._inputs.update(
            path for path in glob.glob(pattern, recursive=True) if self.is_own(path)
        )

    def _contents(self, path: str) -> None:
        """Follow what a script or a source names in turn."""
        if path in self._scanned:
            return
        self._scanned.add(path)
        folder = os.path.dirname(path)
        if path.endswith(_SCRIPTS) or files.peek(path, 2) == "#!":
            text = includes.read(path)
            self._script(text, folder, _language_of(path, text))
        elif path.endswith(_SOURCES):
            for reference in includes.scan(includes.read(path)):
                if reference.name:
                    self._name(
                        reference.name,
                        folder,
                        even_if_absent=reference.is_quoted,
                        even_a_folder=False,
                    )

    def _script(self, text: str, folder: str, language: _Language) -> None:
        is_python = language == "python"
        self._inputs.update(_variables_in(text, language))
        text = re.sub(r"(?m)^\s*#.*", "", text)
        for name in dict.fromkeys(_QUOTED.findall(text)):
            self._string(name, folder)
        # Here are the names that follow a variable, as in "$here/table.csv", and a shell's, which need no quotes.
        for name in dict.fromkeys(_WORD.findall(text)):
            for spelling in {name, name.partition("/")[2]}:
                self._name(
                    spelling,
                    folder,
                    even_if_absent=False,
                    even_a_folder=not is_python and "/" in name,
                )
        if re.search(r"""(?i)["'\s(`{]git(_executable\})?["'\s]""", text):
            self._repository(folder)
        for package, names in _IMPORT.findall(text) if is_python else ():
            up = "../" * (len(package) - len(package.lstrip(".")) - 1)
            folders = [f"{folder}/{up}"] if package.startswith(".") else [folder, *self._bases]
            for name in re.findall(r"[\w.]+", names):
                self._module(f"{package}.{name}", folders, "__init__")

    def _string(self, text: str, folder: str) -> None:
        """Try a string as a path. What a program would add to it, as to "{name}.in" or ".in", can be anything."""
        pattern = _FILLED_IN.sub("*", text)
        for spelling in {
            pattern,
            pattern.removeprefix("*/").lstrip("/"),
        }:  # the folder often comes from a variable
            self._name(spelling, folder, even_if_absent=True, even_a_folder=True)

    def _program(self, sources: Sequence[str]) -> None:
        """Follow the strings and variables in the sources of a program that the project builds."""
        for source in (path for path in sources if self.is_own(path) and os.path.isfile(path)):
            text = includes.read(source)
            self._inputs.update(_variables_in(text, "other"))
            for string in includes.strings(text):
                self._string(string, os.path.dirname(source))

    def _name(self, name: str, folder: str, *, even_if_absent: bool, even_a_folder: bool) -> None:
        if not name.strip("./* "):
            return
        for base in dict.fromkeys([folder, *self._bases]):
            path = os.path.normpath(os.path.join(base, name))
            if (
                even_a_folder
                and path not in self._bases
                and self.is_own(path)
                and os.path.isdir(path)
            ):
                self._bases.append(path)
            self._path(path, even_if_absent=even_if_absent, even_a_folder=even_a_folder)

    def _module(self, name: str, folders: Sequence[str], entry: str) -> None:
        """Follow a Python module and its packages, where they are the project's."""
        for folder in folders:
            for part in filter(None, name.split(".")):
                folder = os.path.normpath(f"{folder}/{part}")
                for path in (f"{folder}.py", f"{folder}/__init__.py", f"{folder}/{entry}.py"):
                    self._path(path, even_if_absent=False, even_a_folder=False)

    def _repository(self, folder: str) -> None:
        """Add the files that say which commit is checked out, and which tags there are."""
        tops = (Path(folder), *Path(folder).parents, self._checkout)
        marker = next((top / ".git" for top in tops if (top / ".git").exists()), None)
        if not marker:
            return
        # In a work tree or a submodule, .git is a file that names the folder.
        own = (
            marker
            if marker.is_dir()
            else marker.parent / files.read_text(marker).removeprefix("gitdir:").strip()
        )
        shared = own / files.read_text(own / "commondir").strip()
        branch = files.read_text(own / "HEAD").partition("ref:")[2].strip()
        paths = [own / "HEAD", shared / "packed-refs", *([shared / branch] if branch else [])]
        self._inputs.update(map(os.path.normpath, paths))
        self._inputs.add(signatures.entries(os.path.normpath(shared / "refs/tags")))


def _language_of(path: str, text: str) -> _Language:
    first_line = text.partition("\n")[0] if text.startswith("#!") else ""
    if path.endswith(".py") or "python" in first_line:
        return "python"
    return "shell" if path.endswith(("sh", ".mk", "Makefile")) or "sh" in first_line else "other"


def _variables_in(text: str, language: _Language) -> set[str]:
    names = set(_VARIABLE.findall(text))
    if language == "shell":
        names.update(_SHELL_VARIABLE.findall(text))
    return set(map(signatures.variable, names.difference(_SET_BY_THE_SHELL)))


def _simple_commands(line: str) -> Iterator[list[str]]:
    """Yield the words of each command in a shell line, without the files that its output is sent to."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # an unbalanced quote, which the shell will report
        return
    words: list[str] = []
    for previous, token in itertools.pairwise(["", *tokens, ";"]):
        if token in ("&&", "||", ";", "|", "(", ")"):
            if words:
                yield words
            words = []
        elif token.strip("<>&") and previous not in (">", ">>", ">&", "&>"):
            words.append(token)

"""The files, folders, globs, programs and environment variables that a command names.

No depfile says what a generator script reads. So its words are tried as paths, and so are those of
the scripts among them. That can take too much, which costs a needless run of the step, and never a
stale result.
"""

from __future__ import annotations

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from archmatrix.engine.inputs import command_words
from archmatrix.matrix import project_files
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
_RUNS_GIT = re.compile(r"""(?i)["'\s(`{]git(_executable\})?["'\s]""")


class Follower:
    """Collects the inputs of commands that run for a build in `tree`.

    `prefixes` hold its installed dependencies. `programs` has the sources of each program that it
    builds, by path.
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
        self._matrix = matrix
        self._checkout = checkout
        self._tree = tree
        self._prefixes = prefixes
        self._programs = programs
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
        is_built = files.within(path, self._tree, *self._matrix.outputs)
        if is_built and not files.within(path, *self._prefixes):
            return False
        return not files.within(path, *signatures.NOT_FILES)

    def of_shell_line(self, line: str, cwd: str, *, skipping: str) -> set[str]:
        """Return the inputs of a shell line's commands, but for those with the word `skipping`."""
        inputs: set[str] = set()
        for words in command_words.split_shell_line(line):
            if words[0] == "cd":
                cwd = os.path.join(cwd, words[-1])
            elif skipping not in words:
                inputs |= self.of_command(words, cwd)
                inputs |= _variables_in(" ".join(words), "shell")
        return inputs

    def of_command(self, words: Sequence[str], cwd: str) -> set[str]:
        """Return the inputs of one command, as `signatures` names them."""
        self._inputs = set()
        self._scanned = set()
        self._bases = [cwd]
        program, arguments = command_words.program_and_arguments(words)
        if program == "chdir" and len(arguments) > 1:
            folder, *command = arguments
            return self.of_command(command, os.path.join(cwd, folder))
        if command_words.reads_nothing(program):
            return set()
        if command_words.writes_last_argument(program):
            arguments = arguments[:-1]

        names = self._read_arguments(arguments, cwd)
        if "/" in program:
            names.insert(0, program)
        else:
            self._inputs.add(signatures.program(program))
        self._follow_operands(names, cwd)
        for option, script in itertools.pairwise(arguments):
            if option in ("-c", "-e"):
                language: _Language = "python" if "import" in script else "shell"
                self._follow_script(script, cwd, language)
        if any(os.path.basename(word) == "git" for word in words):
            self._follow_repository(cwd)
        return self._inputs

    def _read_arguments(self, arguments: list[str], cwd: str) -> list[str]:
        """Follow the options `-I` and `-m`, and return the other words that may name inputs."""
        names = []
        for previous, word in itertools.pairwise(["", *arguments]):
            if command_words.names_output(previous, word):
                continue
            include_dirs = command_words.include_dirs(previous, word)
            if include_dirs:
                self._bases += [os.path.join(cwd, folder) for folder in include_dirs]
            elif previous == "-m":
                self._follow_module(word, [cwd], "__main__")
            else:
                names += [word, *re.split(r"[=,;:@]", word)]
        return names

    def _follow_operands(self, names: list[str], cwd: str) -> None:
        operands = [name for name in dict.fromkeys(names) if name and not name.startswith("-")]
        paths = [os.path.normpath(os.path.join(cwd, name)) for name in operands]
        self._bases += [path for path in paths if self._is_own_folder(path)]
        for path in paths:
            self._follow_path(path, even_if_absent=True, even_a_folder=True)
            self._follow_program_sources(self._programs.get(path, ()))

    def _follow_path(self, path: str, *, even_if_absent: bool, even_a_folder: bool) -> None:
        if os.path.isfile(path):
            if self.counts(path):
                self._inputs.add(path)
            if self.is_own(path) or files.within(path, self._tree):
                self._follow_contents(path)
            return
        if not self.is_own(path):
            return
        name = os.path.basename(path)
        if os.path.isdir(path):
            if even_a_folder and self._is_data_folder(path):
                self._add_folder(path)
        elif "*" in path:
            if _FILE_NAME.fullmatch(name.replace("*", "x")):
                self._add_glob(path)
        elif even_if_absent and _FILE_NAME.fullmatch(name):
            self._inputs.add(path)

    def _is_own_folder(self, path: str) -> bool:
        return self.is_own(path) and os.path.isdir(path)

    def _is_data_folder(self, folder: str) -> bool:
        """Return whether a folder is likely to be read whole."""
        # The top of a project is named for other reasons.
        if files.within(self._matrix.root, folder) or os.path.exists(f"{folder}/CMakeLists.txt"):
            return False
        return project_files.holds_sources(self._matrix, folder)

    def _add_folder(self, folder: str) -> None:
        for name in project_files.whole(self._matrix, folder):
            if not os.path.basename(name).startswith("."):
                self._inputs.add(name)

    def _add_glob(self, pattern: str) -> None:
        top, recursive, name = pattern.partition("/**/")
        if recursive:
            self._inputs.update(project_files.listings(self._matrix, Path(top), [name]))
        else:
            self._inputs.add(signatures.listing(pattern))
        matches = glob.glob(pattern, recursive=True)
        self._inputs.update(path for path in matches if self.is_own(path))

    def _follow_contents(self, path: str) -> None:
        """Follow what a script or a source names in turn."""
        if path in self._scanned:
            return
        self._scanned.add(path)
        folder = os.path.dirname(path)
        if path.endswith(_SCRIPTS) or files.peek(path, 2) == "#!":
            text = includes.read(path)
            self._follow_script(text, folder, _language_of(path, text))
        elif path.endswith(_SOURCES):
            for include in includes.scan(includes.read(path)):
                if include.name:
                    self._follow_name(
                        include.name, folder, even_if_absent=include.is_quoted, even_a_folder=False
                    )

    def _follow_script(self, text: str, folder: str, language: _Language) -> None:
        is_python = language == "python"
        self._inputs.update(_variables_in(text, language))
        code = re.sub(r"(?m)^\s*#.*", "", text)
        for string in dict.fromkeys(_QUOTED.findall(code)):
            self._follow_string(string, folder)
        # Here are the names that follow a variable, as in "$here/table.csv", and a shell's, which
        # need no quotes.
        for word in dict.fromkeys(_WORD.findall(code)):
            may_be_folder = not is_python and "/" in word
            after_variable = word.partition("/")[2]
            for name in {word, after_variable}:
                self._follow_name(name, folder, even_if_absent=False, even_a_folder=may_be_folder)
        if _RUNS_GIT.search(code):
            self._follow_repository(folder)
        if is_python:
            self._follow_imports(code, folder)

    def _follow_imports(self, code: str, folder: str) -> None:
        for package, names in _IMPORT.findall(code):
            leading_dots = len(package) - len(package.lstrip("."))
            if leading_dots:
                up = "../" * (leading_dots - 1)
                folders = [f"{folder}/{up}"]
            else:
                folders = [folder, *self._bases]
            for name in re.findall(r"[\w.]+", names):
                self._follow_module(f"{package}.{name}", folders, "__init__")

    def _follow_string(self, text: str, folder: str) -> None:
        """Try a string as a path.

        What a program would add to it, as to "{name}.in" or ".in", can be anything.
        """
        pattern = _FILLED_IN.sub("*", text)
        relative = pattern.removeprefix("*/").lstrip("/")  # the folder often comes from a variable
        for name in {pattern, relative}:
            self._follow_name(name, folder, even_if_absent=True, even_a_folder=True)

    def _follow_program_sources(self, sources: Sequence[str]) -> None:
        """Follow the strings and variables in the sources of a program that the project builds."""
        for source in sources:
            if not self.is_own(source) or not os.path.isfile(source):
                continue
            text = includes.read(source)
            self._inputs.update(_variables_in(text, "other"))
            for string in includes.strings(text):
                self._follow_string(string, os.path.dirname(source))

    def _follow_name(
        self, name: str, folder: str, *, even_if_absent: bool, even_a_folder: bool
    ) -> None:
        """Try a name as a path from `folder`, and from each base."""
        if not name.strip("./* "):
            return
        for base in dict.fromkeys([folder, *self._bases]):
            path = os.path.normpath(os.path.join(base, name))
            if even_a_folder and path not in self._bases and self._is_own_folder(path):
                self._bases.append(path)
            self._follow_path(path, even_if_absent=even_if_absent, even_a_folder=even_a_folder)

    def _follow_module(self, name: str, folders: Sequence[str], entry: str) -> None:
        """Follow a Python module and its packages, where they are the project's."""
        parts = [part for part in name.split(".") if part]
        for folder in folders:
            stem = folder
            for part in parts:
                stem = os.path.normpath(f"{stem}/{part}")
                for path in (f"{stem}.py", f"{stem}/__init__.py", f"{stem}/{entry}.py"):
                    self._follow_path(path, even_if_absent=False, even_a_folder=False)

    def _follow_repository(self, folder: str) -> None:
        for top in (Path(folder), *Path(folder).parents, self._checkout):
            if (top / ".git").exists():
                self._inputs.update(_git_inputs(top))
                return


def _git_inputs(top: Path) -> set[str]:
    """Return the inputs that say which commit is checked out, and which tags there are."""
    git_dir = top / ".git"
    if not git_dir.is_dir():
        # In a work tree or a submodule, .git is a file that names the folder.
        git_dir = top / files.read_text(git_dir).removeprefix("gitdir:").strip()
    common_dir = git_dir / files.read_text(git_dir / "commondir").strip()
    paths = [git_dir / "HEAD", common_dir / "packed-refs"]
    branch = files.read_text(git_dir / "HEAD").partition("ref:")[2].strip()
    if branch:
        paths.append(common_dir / branch)
    inputs = {os.path.normpath(path) for path in paths}
    inputs.add(signatures.entries(os.path.normpath(common_dir / "refs/tags")))
    return inputs


def _language_of(path: str, text: str) -> _Language:
    first_line = text.partition("\n")[0] if text.startswith("#!") else ""
    if path.endswith(".py") or "python" in first_line:
        return "python"
    if path.endswith(("sh", ".mk", "Makefile")) or "sh" in first_line:
        return "shell"
    return "other"


def _variables_in(text: str, language: _Language) -> set[str]:
    names = set(_VARIABLE.findall(text))
    if language == "shell":
        names.update(_SHELL_VARIABLE.findall(text))
    return {signatures.variable(name) for name in names if name not in _SET_BY_THE_SHELL}

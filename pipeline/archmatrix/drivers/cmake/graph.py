"""What CMake and Ninja know about a tree: its targets, its compile commands and the files that it reads."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.drivers.cmake.launcher import flags
from archmatrix.engine.compiled import Command
from archmatrix.system import files, process
from archmatrix.toolchain import build_tools

_API = ".cmake/api/v1"
_BINARY_KINDS = ("SHARED_LIBRARY", "MODULE_LIBRARY", "STATIC_LIBRARY", "EXECUTABLE")
_CUSTOM_COMMAND = re.compile(
    r"^build ((?:\$.|[^ :$])+).*: CUSTOM_COMMAND\b.*\n  COMMAND = (.*)", re.M
)
_NINJA_ESCAPE = re.compile(r"\$([$ :])")
_CLOCK_TICK = 10_000_000


class Product(NamedTuple):
    path: Path
    kind: str
    installed: bool

    @property
    def output(self) -> Path:
        """Return the file that the linker writes. For a versioned library, `path` is a link to it."""
        return self.path.with_name(self.path.resolve().name)


def request_replies(tree: Path) -> None:
    for name in ("codemodel-v2", "cmakeFiles-v1", "toolchains-v1"):
        files.write(tree / _API / "query" / name, "")


def _absolute(folder: str | Path, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


class Model:
    """CMake's file API. Raises OSError, ValueError or LookupError where the reply is damaged."""

    def __init__(self, tree: Path) -> None:
        self._reply = tree / _API / "reply"
        replies = self._read(max(path.name for path in self._reply.glob("index-*.json")))["reply"]
        codemodel, listing = (
            self._read(replies[name]["jsonFile"]) for name in ("codemodel-v2", "cmakeFiles-v1")
        )
        source, configuration = codemodel["paths"]["source"], codemodel["configurations"][0]
        self.build_type: str = configuration["name"]
        own = (
            entry["path"]
            for entry in listing["inputs"]
            if not entry.get("isCMake") and not entry.get("isGenerated")
        )
        self.scripts = [
            path
            for path in dict.fromkeys(_absolute(source, name) for name in own)
            if not files.within(path, tree)
        ]
        self.find_modules = [
            entry["path"]
            for entry in listing["inputs"]
            if entry.get("isCMake") and "/Modules/Find" in entry["path"]
        ]
        self._read_toolchains(tree, self._read(replies["toolchains-v1"]["jsonFile"])["toolchains"])
        targets = [self._read(target["jsonFile"]) for target in configuration["targets"]]
        self.products = [
            Product(tree / target["artifacts"][0]["path"], target["type"], "install" in target)
            for target in targets
            if target["type"] in _BINARY_KINDS
        ]
        self.program_sources = {
            _absolute(tree, target["artifacts"][0]["path"]): [
                _absolute(source, each["path"]) for each in target["sources"]
            ]
            for target in targets
            if target["type"] == "EXECUTABLE"
        }
        groups = [group for target in targets for group in target.get("compileGroups", [])]
        includes = [entry for group in groups for entry in group.get("includes", [])]
        self.include_dirs = {os.path.normpath(entry["path"]) for entry in includes}
        self.system_include_dirs = {
            os.path.normpath(entry["path"]) for entry in includes if entry.get("isSystem")
        }
        self.has_install_rules = configuration["directories"][0].get("hasInstallRule", False)
        installers = (
            rule
            for folder in configuration["directories"]
            for rule in self._read(folder["jsonFile"])["installers"]
        )
        copied = (
            path
            for rule in installers
            if rule["type"] in ("file", "directory", "fileSet")
            for path in rule["paths"]
        )
        self.installed = [
            _absolute(source, path if isinstance(path, str) else path["from"]) for path in copied
        ]

    def _read_toolchains(self, tree: Path, toolchains: list[Any]) -> None:
        """Note where the compilers look unasked. GCC does not mention a folder that is yet to be made."""
        self.implicit_include_dirs: dict[str, list[str]] = {}
        self.implicit_link_dirs = ["/usr/local/lib"]
        for toolchain in toolchains:
            implicit = toolchain["compiler"].get("implicit", {})
            folders = [*implicit.get("includeDirectories", ()), "/usr/local/include"]
            self.implicit_include_dirs[toolchain["language"]] = list(map(os.path.normpath, folders))
            self.implicit_link_dirs += implicit.get("linkDirectories", ())
        # The reply leaves out the folders that nvcc adds for its own toolkit.
        for path in tree.glob("CMakeFiles/[0-9]*/CMakeCUDACompiler.cmake"):
            for listing in re.findall(
                r'CUDA_TOOLKIT_INCLUDE_DIRECTORIES "(.+)"', files.read_text(path)
            ):
                self.implicit_include_dirs.setdefault("CUDA", []).extend(listing.split(";"))

    def _read(self, name: str) -> Any:
        return json.loads((self._reply / name).read_bytes())


def _ninja_tool(tree: Path, *arguments: str) -> str:
    return process.run([build_tools.ninja(), *arguments], cwd=tree).stdout


def headers_read(tree: Path) -> dict[str, list[str]]:
    """Return, for each output that has a depfile, the files that it names."""
    blocks = re.findall(
        r"^(\S.*): #deps .*\n((?:    .*\n)*)", _ninja_tool(tree, "-t", "deps"), re.M
    )
    absolute = functools.cache(functools.partial(_absolute, tree))
    return {
        absolute(name): [absolute(line[4:]) for line in listing.splitlines()]
        for name, listing in blocks
    }


def declared_inputs(tree: Path) -> dict[str, str]:
    """Return the path of every input that the build's rules name, with Ninja's name for it."""
    return {
        _absolute(tree, name): name
        for name in _ninja_tool(tree, "-t", "inputs", "--no-shell-escape", "all").splitlines()
    }


def users_of(tree: Path, names: list[str]) -> set[str]:
    """Return the outputs of the steps that name one of these as an input."""
    batches = (names[start : start + 500] for start in range(0, len(names), 500))
    text = "".join(_ninja_tool(tree, "-t", "query", *batch) for batch in batches)
    listings = re.findall(r"^  outputs:\n((?:    .*\n)*)", text, re.M)
    return {_absolute(tree, line[4:]) for listing in listings for line in listing.splitlines()}


def forget(tree: Path, outputs: set[str]) -> None:
    """Take outputs out of Ninja's log. It then makes them again whatever their dates, until it has once succeeded."""
    if outputs and (rows := _log_rows(tree)):
        kept = (row for row in rows if len(row) != 5 or _absolute(tree, row[3]) not in outputs)
        files.write(tree / ".ninja_log", "".join("\t".join(row) for row in kept))


def _log_rows(tree: Path) -> list[list[str]]:
    log = tree / ".ninja_log"
    lines = os.fsdecode(log.read_bytes()).splitlines(keepends=True) if log.exists() else []
    return [line.split("\t") for line in lines]


def files_generated(tree: Path) -> set[str]:
    rules = (
        line.rpartition(": ") for line in _ninja_tool(tree, "-t", "targets", "all").splitlines()
    )
    return {_absolute(tree, name) for name, _, rule in rules if rule != "phony"}


def direct_inputs(tree: Path, outputs: list[Path]) -> dict[Path, list[str]]:
    """Return the objects and libraries that each of these binaries is made of."""
    names = {
        str(path.relative_to(tree) if path.is_relative_to(tree) else path): path for path in outputs
    }
    found: dict[Path, list[str]] = {}
    for name, listing in re.findall(
        r"^(\S.*):\n  input: .*\n((?:    .*\n)*)", _ninja_tool(tree, "-t", "query", *names), re.M
    ):
        # A library is marked with one bar. Two mark what only has to be built first.
        inputs = re.findall(r"^    (?:\| )?([^|\n].*)", listing, re.M)
        found[names[name]] = [_absolute(tree, each) for each in inputs]
    return found


def command_lines(tree: Path) -> dict[str, str]:
    """Return the shell line of each step that a build runs, by the step's first output."""
    listing = _ninja_tool(tree, "-t", "compdb")
    if not listing:  # build.ninja is damaged, as the build will go on to say
        return {}
    lines = {entry["output"]: entry["command"] for entry in json.loads(listing)}
    # That leaves out a custom command that declares no input.
    for output, line in _CUSTOM_COMMAND.findall(os.fsdecode((tree / "build.ninja").read_bytes())):
        lines[_NINJA_ESCAPE.sub(r"\1", output)] = _NINJA_ESCAPE.sub(r"\1", line)
    run = set(_ninja_tool(tree, "-t", "commands", "all").splitlines())
    return {_absolute(tree, output): line for output, line in lines.items() if line and line in run}


def run_times(tree: Path) -> dict[str, tuple[int, int]]:
    """Return, by output, two moments of the file clock between which its step last ran."""
    times = {}
    for row in _log_rows(tree):
        if len(row) == 5:
            # The log has how long the step took, and one moment within that.
            moment, took = int(row[2]), (int(row[1]) - int(row[0])) * 1_000_000 + _CLOCK_TICK
            times[_absolute(tree, row[3])] = moment - took, moment + took
    return times


def ninja_has_no_work(tree: Path) -> bool:
    """Return whether Ninja would do nothing. That is never so for a project with a step that always runs."""
    return "no work to do" in _ninja_tool(tree, "-n")


def finalise_commands(
    tree: Path,
    required: dict[str, list[str]],
    removed: list[str],
    language: str,
    hip: flags.HipCompiler,
) -> list[Command]:
    """Give compile_commands.json the edits that the launcher makes to each line, and return its commands."""
    path = tree / "compile_commands.json"
    entries = json.loads(path.read_bytes()) if path.exists() else []
    commands = []
    for entry in entries:
        words = shlex.split(
            entry["command"].replace("\\$$", "$")
        )  # CMake leaves its escape for Ninja in
        on_device = any(
            pair == ("-x", kind) for pair in itertools.pairwise(words) for kind in ("cu", "hip")
        )
        own = language if on_device else "C" if entry["file"].endswith(".c") else "CXX"
        own, edited = flags.for_hip(own, words, hip)
        if (final := flags.final(edited, required.get(own, []), removed)) != words:
            entry["command"] = shlex.join(final)
        output = Path(
            entry["directory"],
            final[final.index("-o") + 1] if "-o" in final else entry.get("output", ""),
        )
        commands.append(
            Command(source=os.path.normpath(entry["file"]), output=output, arguments=final)
        )
    files.write(path, json.dumps(entries, indent=2, ensure_ascii=False))
    return commands

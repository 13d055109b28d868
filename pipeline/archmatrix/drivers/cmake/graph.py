"""What Ninja knows about a tree: its steps, the files that they read, and when they ran."""

from __future__ import annotations

import functools
import json
import os
import re
from pathlib import Path

from archmatrix.system import files, process, signatures
from archmatrix.toolchain import build_tools

# The listings of `ninja -t deps` and `ninja -t query`, whose lines are indented by four.
_DEPS = re.compile(r"^(\S.*): #deps .*\n((?:    .*\n)*)", re.M)
_QUERY_INPUTS = re.compile(r"^(\S.*):\n  input: .*\n((?:    .*\n)*)", re.M)
_QUERY_OUTPUTS = re.compile(r"^  outputs:\n((?:    .*\n)*)", re.M)
_INDENT = 4
# A library is marked with one bar. Two mark what only has to be built first.
_LINKED_INPUT = re.compile(r"^    (?:\| )?([^|\n].*)", re.M)
_NAMES_PER_QUERY = 500

_CUSTOM_COMMAND = re.compile(
    r"^build ((?:\$.|[^ :$])+).*: CUSTOM_COMMAND\b.*\n  COMMAND = (.*)", re.M
)
_NINJA_ESCAPE = re.compile(r"\$([$ :])")

_LOG = ".ninja_log"
_LOG_COLUMNS = 5
_CLOCK_TICK_NS = 10_000_000


def absolute(folder: str | Path, path: str) -> str:
    """Return the normalised form of a path that may be relative to a folder."""
    return os.path.normpath(os.path.join(folder, path))


def _ninja(tree: Path, *arguments: str) -> str:
    return process.run([build_tools.ninja(), *arguments], cwd=tree).stdout


def _of_rules(tree: Path, *arguments: str) -> str:
    """Return a listing that depends on the rules alone, and ask again only once they change."""
    return _listing(tree, signatures.signature(tree / "build.ninja"), arguments)


@functools.lru_cache(maxsize=128)
def _listing(tree: Path, _rules: str, arguments: tuple[str, ...]) -> str:
    return _ninja(tree, *arguments)


def headers_read(tree: Path) -> dict[str, list[str]]:
    """Return, for each output that has a depfile, the files that it names."""
    resolve = functools.cache(functools.partial(absolute, tree))  # most headers come up often
    headers = {}
    for output, listing in _DEPS.findall(_ninja(tree, "-t", "deps")):
        headers[resolve(output)] = [resolve(line[_INDENT:]) for line in listing.splitlines()]
    return headers


def declared_inputs(tree: Path) -> dict[str, str]:
    """Return the path of every input that the build's rules name, with Ninja's name for it."""
    names = _of_rules(tree, "-t", "inputs", "--no-shell-escape", "all").splitlines()
    return {absolute(tree, name): name for name in names}


def users_of(tree: Path, names: list[str]) -> set[str]:
    """Return the outputs of the steps that name one of these as an input."""
    text = ""
    for start in range(0, len(names), _NAMES_PER_QUERY):
        batch = names[start : start + _NAMES_PER_QUERY]
        text += _ninja(tree, "-t", "query", *batch)
    outputs: set[str] = set()
    for listing in _QUERY_OUTPUTS.findall(text):
        outputs.update(absolute(tree, line[_INDENT:]) for line in listing.splitlines())
    return outputs


def files_generated(tree: Path) -> set[str]:
    generated = set()
    for line in _of_rules(tree, "-t", "targets", "all").splitlines():
        name, _, rule = line.rpartition(": ")
        if rule != "phony":
            generated.add(absolute(tree, name))
    return generated


def direct_inputs(tree: Path, outputs: list[Path]) -> dict[Path, list[str]]:
    """Return the objects and libraries that each of these binaries is made of."""
    by_name = {}
    for output in outputs:
        name = output.relative_to(tree) if output.is_relative_to(tree) else output
        by_name[str(name)] = output
    found = {}
    for queried, listing in _QUERY_INPUTS.findall(_ninja(tree, "-t", "query", *by_name)):
        found[by_name[queried]] = [absolute(tree, each) for each in _LINKED_INPUT.findall(listing)]
    return found


def command_lines(tree: Path) -> dict[str, str]:
    """Return the shell line of each step that a build runs, by the step's first output."""
    listing = _of_rules(tree, "-t", "compdb")
    if not listing:  # build.ninja is damaged, as the build will go on to say
        return {}
    lines = {entry["output"]: entry["command"] for entry in json.loads(listing)}
    # That leaves out a custom command that declares no input.
    rules = os.fsdecode((tree / "build.ninja").read_bytes())
    for output, line in _CUSTOM_COMMAND.findall(rules):
        lines[_NINJA_ESCAPE.sub(r"\1", output)] = _NINJA_ESCAPE.sub(r"\1", line)
    run = set(_of_rules(tree, "-t", "commands", "all").splitlines())
    return {absolute(tree, output): line for output, line in lines.items() if line and line in run}


def ninja_has_no_work(tree: Path) -> bool:
    """Return whether Ninja would do nothing, which is never so if a step always runs."""
    return "no work to do" in _ninja(tree, "-n")


def forget(tree: Path, outputs: set[str]) -> None:
    """Take outputs out of Ninja's log.

    It then makes them again whatever their dates, until it has once succeeded.
    """
    if not outputs:
        return
    lines = _log_lines(tree)
    if not lines:
        return
    kept = []
    for line in lines:
        columns = line.split("\t")
        if len(columns) == _LOG_COLUMNS:
            _start, _end, _moment, output, _hash = columns
            if absolute(tree, output) in outputs:
                continue
        kept.append(line)
    files.write(tree / _LOG, "".join(kept))


def run_times(tree: Path) -> dict[str, tuple[int, int]]:
    """Return, by output, two moments of the file clock between which its step last ran."""
    times = {}
    for line in _log_lines(tree):
        columns = line.split("\t")
        if len(columns) != _LOG_COLUMNS:
            continue
        # The log has how long the step took, and one moment within that.
        start_ms, end_ms, moment_ns, output, _hash = columns
        moment = int(moment_ns)
        took = (int(end_ms) - int(start_ms)) * 1_000_000 + _CLOCK_TICK_NS
        times[absolute(tree, output)] = (moment - took, moment + took)
    return times


def _log_lines(tree: Path) -> list[str]:
    log = tree / _LOG
    if not log.exists():
        return []
    return os.fsdecode(log.read_bytes()).splitlines(keepends=True)

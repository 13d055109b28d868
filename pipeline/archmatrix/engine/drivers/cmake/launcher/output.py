"""What the launcher asked the compiler to print, sorted out from what the user should see."""

from __future__ import annotations

import os
import re

SPILL_REPORT = ".ptxas"


def take_spill_report(output: bytes, object_file: str) -> bytes:
    """Move ptxas's report from the output to a file beside the object.

    A compiler cache replays the output, so this works on hits too.
    """
    rest = []
    with open(object_file + SPILL_REPORT, "wb") as report:
        for line in output.splitlines(keepends=True):
            if line.startswith(b"ptxas info ") or b" bytes stack frame, " in line:
                report.write(line)
            else:
                rest.append(line)
    return b"".join(rest)


def take_headers(output: bytes, depfile: str) -> bytes:
    """Move the headers that -H listed from the output to the depfile.

    Clang's depfile comes from the host pass alone, while -H lists the headers of every pass.
    """
    rest, headers = [], set()
    for line in output.splitlines(keepends=True):
        dots, _, path = line.rstrip(b"\n").partition(b" ")
        if dots and path and not dots.strip(b"."):
            if os.path.exists(path):  # DPC++ also lists temporary files of its own
                headers.add(path.replace(b" ", b"\\ ").replace(b"#", b"\\#").replace(b"$", b"$$"))
        else:
            rest.append(line)
    if os.path.exists(depfile):
        with open(depfile, "rb") as file:
            rule = file.read().partition(b"\n\n")[0].rstrip()
        with open(depfile, "wb") as file:
            file.write(b" \\\n  ".join([rule, *sorted(headers)]) + b"\n")
    return b"".join(rest)


def compiler_inputs(depfile: str) -> list[str]:
    """Return the files that a compiler's depfile names."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        _, _, after_target = os.fsdecode(file.read()).partition(": ")
    words = re.findall(r"(?:\\ |\S)+", after_target)
    return [absolute(_unescaped(word)) for word in words if word != "\\" and not word.endswith(":")]


def _unescaped(name: str) -> str:
    return name.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$")


def linker_inputs(depfile: str) -> list[str]:
    """Return the files that a linker's depfile names, less the temporary ones, which are gone."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        # Each input has an empty rule on a line of its own. GNU ld writes the name as it is, and lld escapes it.
        names = [os.fsdecode(line[:-1]) for line in file.read().splitlines() if line.endswith(b":")]
    names += [_unescaped(name) for name in names]
    return [path for path in dict.fromkeys(map(absolute, names)) if os.path.isfile(path)]


def absolute(path: str) -> str:
    """Return a path without `..`, which after a link to a folder leads elsewhere than it seems to."""
    before, up, after = path.rpartition("../")
    return os.path.abspath(os.path.join(os.path.realpath(before + up), after) if up else path)


def with_absolute_paths(output: bytes) -> bytes:
    """Return the compiler's messages with absolute paths, which editors need, for those relative to the tree."""
    if b"../" not in output:
        return output
    return re.sub(
        rb"(?<![\w/.])(?:\.\./)+", lambda up: os.path.abspath(up[0]).rstrip(b"/") + b"/", output
    )

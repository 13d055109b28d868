"""Line coverage from GCC's counters, as an lcov file and a table."""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import console, files, process


def reset(tree: Path) -> None:
    for counters in tree.rglob("*.gcda"):
        counters.unlink()


def write(tree: Path, root: Path, sources: list[str], compiler: str) -> Path:
    """Write the lcov file and return its path.

    `sources` are the project's files, relative to `root`; system headers are left out.
    """
    notes = [str(path) for path in tree.rglob("*.gcno") if "CompilerId" not in str(path)]
    if not notes or not any(tree.rglob("*.gcda")):
        raise BuildError(
            f"the tests left no coverage counters in {files.shown(tree)}",
            "They must run on the machine that built them.",
        )
    folder, name = os.path.split(compiler)
    gcov = os.path.join(
        folder, re.sub(r"[gc]\+\+|gcc", "gcov", name)
    )  # counters can be read only by their own version
    result = process.run(
        [
            gcov if gcov != compiler and os.path.exists(gcov) else "gcov",
            "--json-format",
            "--stdout",
            *notes,
        ],
        cwd=tree,
    )
    if result.code != 0:
        raise MachineError(
            f"gcov {result.describe()}", "Coverage needs GCC 9 or later, with its gcov."
        )
    hits: dict[str, Counter[int]] = defaultdict(Counter)
    for report in (json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")):
        for entry in report["files"]:
            if (source := os.path.relpath(tree / entry["file"], root)) in sources:
                for line in entry["lines"]:
                    hits[source][line["line_number"]] += line["count"]
    text, rows = "", []
    for source, lines in sorted(hits.items()):
        covered = sum(map(bool, lines.values()))
        counts = "".join(f"DA:{number},{count}\n" for number, count in sorted(lines.items()))
        text += f"SF:{os.path.normpath(root / source)}\n{counts}LF:{len(lines)}\nLH:{covered}\nend_of_record\n"
        rows.append((source, covered, len(lines)))
    rows.append(("total", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    files.write(path := tree / "coverage.lcov", text)
    cells = [
        [source, f"{covered} of {total}", f"{covered / max(total, 1):.0%}"]
        for source, covered, total in rows
    ]
    console.say(
        f"\n{console.table(['file', 'lines run', 'coverage'], cells)}\nWrote {files.shown(path)}"
    )
    return path

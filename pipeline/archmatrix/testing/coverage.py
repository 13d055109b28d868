"""Line coverage from GCC's counters, as an lcov file and a table."""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import console, files, process

_Hits = dict[str, Counter[int]]
"""How often each line ran, by source and line number."""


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
    reports = _run_gcov(_gcov_for(compiler), notes, tree)
    hits = _count_hits(reports, tree, root, sources)
    path = tree / "coverage.lcov"
    files.write(path, _lcov(hits, root))
    console.say(f"\n{_table(hits)}\nWrote {files.shown(path)}")
    return path


def _gcov_for(compiler: str) -> str:
    """Return the compiler's own gcov, as counters can be read only by their own version."""
    folder, name = os.path.split(compiler)
    gcov = os.path.join(folder, re.sub(r"[gc]\+\+|gcc", "gcov", name))
    if gcov != compiler and os.path.exists(gcov):
        return gcov
    return "gcov"


def _run_gcov(gcov: str, notes: list[str], tree: Path) -> Iterator[dict[str, Any]]:
    """Yield gcov's report for each compiled source."""
    result = process.run([gcov, "--json-format", "--stdout", *notes], cwd=tree)
    if result.code != 0:
        raise MachineError(
            f"gcov {result.describe()}", "Coverage needs GCC 9 or later, with its gcov."
        )
    for line in result.stdout.splitlines():
        if line.startswith("{"):
            yield json.loads(line)


def _count_hits(
    reports: Iterable[dict[str, Any]], tree: Path, root: Path, sources: list[str]
) -> _Hits:
    hits: _Hits = defaultdict(Counter)
    for report in reports:
        for entry in report["files"]:
            source = os.path.relpath(tree / entry["file"], root)
            if source not in sources:
                continue
            for line in entry["lines"]:
                hits[source][line["line_number"]] += line["count"]
    return dict(sorted(hits.items()))


def _lines_run(counts: Counter[int]) -> int:
    return sum(1 for count in counts.values() if count)


def _lcov(hits: _Hits, root: Path) -> str:
    text = ""
    for source, counts in hits.items():
        text += f"SF:{os.path.normpath(root / source)}\n"
        for number, count in sorted(counts.items()):
            text += f"DA:{number},{count}\n"
        text += f"LF:{len(counts)}\nLH:{_lines_run(counts)}\nend_of_record\n"
    return text


def _table(hits: _Hits) -> str:
    rows = [_row(source, _lines_run(counts), len(counts)) for source, counts in hits.items()]
    all_run = sum(_lines_run(counts) for counts in hits.values())
    all_lines = sum(len(counts) for counts in hits.values())
    rows.append(_row("total", all_run, all_lines))
    return console.table(["file", "lines run", "coverage"], rows)


def _row(name: str, run: int, total: int) -> list[str]:
    share = run / max(total, 1)
    return [name, f"{run} of {total}", f"{share:.0%}"]

"""The report as GitHub-flavoured Markdown."""

from __future__ import annotations

import html
import re

from archmatrix.report import views
from archmatrix.report.document import Report

_MOST_SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary that is over 1 MiB
# An underscore within a word means nothing to Markdown, and is left readable.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


def render(report: Report) -> str:
    parts = [f"# {_escape(report['project'])}", views.headline(report), _table(views.grid(report))]
    notes = [f"- ({number}) {_escape(reason)}" for reason, number in views.notes(report).items()]
    if notes:
        parts.append("\n".join(notes))

    if report["worse"]:
        parts += ["## Worse than the baseline", _table(views.worse(report))]
    elif report["worse"] is not None:
        parts += ["## Worse than the baseline", "Nothing."]

    failures = views.failures(report)
    if failures:
        parts.append("## Failures")
    for name, message in failures:
        parts += [f"### {_escape(name)}", f"<pre>{html.escape(message, quote=False)}</pre>"]

    tables = {
        "Builds": views.builds(report),
        "Warnings": views.warnings(report),
        "Floors": views.floors(report),
        "Kernel resources": views.resources(report),
    }
    for heading, table in tables.items():
        if table.rows:
            parts += [f"## {heading}", _table(table)]
    return "\n\n".join(parts) + "\n"


def for_step_summary(text: str) -> str:
    """Return the text to append to GitHub's step summary, cut at a line's end if it is too long."""
    data = text.encode()
    if len(data) <= _MOST_SUMMARY_BYTES:
        return f"\n{text}"
    whole_lines, _, _ = data[:_MOST_SUMMARY_BYTES].rpartition(b"\n")
    return f"\n{whole_lines.decode()}\n\nThe rest is in report.md.\n"


def _escape(text: str) -> str:
    """Return the text as one line, with nothing that Markdown would take for markup."""
    line = " ".join(text.split())
    return _MARKUP.sub(r"\\\g<0>", html.escape(line, quote=False))


def _table(table: views.Table) -> str:
    rule = ["---"] * len(table.header)
    lines = []
    for row in [table.header, rule, *table.rows]:
        cells = " | ".join(_escape(text) for text in row)
        lines.append(f"| {cells} |")
    return "\n".join(lines)

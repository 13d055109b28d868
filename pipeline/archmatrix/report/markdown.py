"""The report as GitHub-flavoured Markdown."""

from __future__ import annotations

import html
import re

from archmatrix.report import views
from archmatrix.report.document import Report

_MOST_SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary that is over 1 MiB


def _text(text: str) -> str:
    """Escape text for Markdown. An underscore within a word means nothing to Markdown, and is left readable."""
    line = html.escape(" ".join(text.split()), quote=False)
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def _table(table: views.Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)


def render(report: Report) -> str:
    parts = [f"# {_text(report['project'])}", views.headline(report), _table(views.grid(report))]
    parts.append(
        "\n".join(f"- ({number}) {_text(reason)}" for reason, number in views.notes(report).items())
    )
    if report["worse"] is not None:
        parts += [
            "## Worse than the baseline",
            _table(views.worse(report)) if report["worse"] else "Nothing.",
        ]
    if failures := views.failures(report):
        parts.append("## Failures")
        for name, message in failures:
            parts += [f"### {_text(name)}", f"<pre>{html.escape(message, quote=False)}</pre>"]
    for heading, view in (
        ("Builds", views.builds),
        ("Warnings", views.warnings),
        ("Floors", views.floors),
        ("Kernel resources", views.resources),
    ):
        if (table := view(report)).rows:
            parts += [f"## {heading}", _table(table)]
    return "\n\n".join(filter(None, parts)) + "\n"


def for_step_summary(text: str) -> str:
    if len(data := text.encode()) > _MOST_SUMMARY_BYTES:
        text = (
            data[:_MOST_SUMMARY_BYTES].rpartition(b"\n")[0].decode()
            + "\n\nThe rest is in report.md.\n"
        )
    return f"\n{text}"

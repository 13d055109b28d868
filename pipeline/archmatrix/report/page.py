"""The report as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import jinja2

from archmatrix.report import views
from archmatrix.report.document import Report
from archmatrix.report.states import FIGURES, STATES


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    peaks = views.peaks(report)
    scales = _scales(report, peaks)
    template = environment.get_template("page.html")
    return template.render(report=report, views=views, states=STATES, peaks=peaks, scales=scales)


def _scales(report: Report, peaks: dict[str, list[views.Peak]]) -> dict[str, float]:
    """Return the value that fills a bar, for each figure and for the build time.

    All kernels share one scale, so that their bars can be compared.
    """
    all_peaks = []
    for own in peaks.values():
        all_peaks += own
    scales: dict[str, float] = {}
    for figure in FIGURES:
        scales[figure] = _highest(peak[figure] for peak in all_peaks)
    scales["seconds"] = _highest(entry["build"]["seconds"] for entry in report["builds"])
    return scales


def _highest(values: Iterable[float | None]) -> float:
    """Return the highest value, or 1 where that would be nothing to divide by."""
    return max((value for value in values if value), default=1)

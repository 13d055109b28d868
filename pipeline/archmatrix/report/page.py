"""The report as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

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
    # One scale for all kernels, so that their bars can be compared.
    scales: dict[str, float] = {
        figure: max((peak[figure] or 0 for own in peaks.values() for peak in own), default=0) or 1
        for figure in FIGURES
    }
    scales["seconds"] = (
        max((entry["build"]["seconds"] or 0 for entry in report["builds"]), default=0) or 1
    )
    template = environment.get_template("page.html")
    return template.render(report=report, views=views, states=STATES, peaks=peaks, scales=scales)

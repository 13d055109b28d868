"""Merge the results of any number of jobs into Markdown, JSON, JUnit and one HTML page."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from archmatrix.cli import shared
from archmatrix.model.errors import BuildError, UsageError
from archmatrix.report import baseline, collect, junit, markdown, merge, page, views
from archmatrix.system import console, files


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="DIR", help="folders of records (default: build)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="where to write (default: build/report)"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help="an earlier report or its records: show what got worse",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help=(
            "exit with 1 if anything failed, is out of date, not proved, never reported "
            "or got worse"
        ),
    )


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    for folder in (*args.folders, args.baseline):
        if folder and not folder.is_dir():
            raise UsageError(
                f"{folder} is not a folder",
                "Name a folder that holds records, such as a job's build/.",
            )
    folders = args.folders or [matrix.root / "build"]
    results = collect.read([*folders, matrix.root / "artifacts"])
    report = merge.merge(matrix, results)
    if args.baseline:
        earlier = baseline.read(matrix, args.baseline)
        report["worse"] = baseline.compare(earlier, report)

    output = args.output or matrix.root / "build" / "report"
    summary = markdown.render(report)
    files.write(output / "report.md", summary)
    files.write(output / "report.json", files.to_json(report, indent=1) + "\n")
    files.write(output / "junit.xml", junit.render(report))
    files.write(output / "index.html", page.render(report))
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if step_summary:
        with open(step_summary, "a", encoding="utf-8") as stream:
            stream.write(markdown.for_step_summary(summary))
    console.say(views.for_terminal(report))
    console.say(
        f"\nWrote index.html, report.md, report.json and junit.xml in {files.shown(output)}"
    )

    if not args.strict:
        return
    faults = views.faults(report)
    if faults:
        index = files.shown(output / "index.html")
        raise BuildError("the report is not clean: " + "; ".join(faults), f"See {index}.")

"""The report as JUnit XML: a suite for each session. What did not run is skipped or an error, never a pass."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from archmatrix.report import views
from archmatrix.report.document import Report
from archmatrix.report.states import STATUSES

_PASSES = ("built", "hardware", "emulated", "proved", "passed")
_ELEMENTS = {"failed": "failure", "stale": "error"}


def _case(
    suite: Element, group: str, name: str, status: str, message: str, seconds: float | None
) -> None:
    case = SubElement(suite, "testcase", classname=group, name=name, time=f"{seconds or 0:.3f}")
    if status not in _PASSES:
        first = message.partition("\n")[0] or STATUSES.get(status, status)
        SubElement(case, _ELEMENTS.get(status, "skipped"), message=first).text = message


def _count(element: Element) -> None:
    for attribute, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    element.set(
        "time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}"
    )


def render(report: Report) -> str:
    root = Element("testsuites", name=report["project"])
    tests = {f"test-{entry['id']}": entry["test"] for entry in report["builds"]}
    for name, verdict in views.sessions(report):
        suite, cases = (
            SubElement(root, "testsuite", name=name),
            tests[name]["cases"] if name in tests else [],
        )
        SubElement(
            SubElement(suite, "properties"),
            "property",
            name="result",
            value=STATUSES[verdict["status"]],
        )
        for case in cases:
            group = f"{name}.emulated" if tests[name]["venue"] == "emulated" else name
            _case(
                suite,
                f"{group}.{case['suite']}",
                case["case"],
                case["outcome"],
                case["message"],
                case["seconds"],
            )
        if not cases or (verdict["status"] == "failed" and suite.find(".//failure") is None):
            _case(suite, name, name, verdict["status"], verdict["message"], verdict["seconds"])
        _count(suite)
    _count(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'

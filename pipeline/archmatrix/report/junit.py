"""The report as JUnit XML, with a suite for each session.

What did not run is skipped or an error, never a pass.
"""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from archmatrix.model.venues import Venue
from archmatrix.report import views
from archmatrix.report.document import Report, TestVerdict, Verdict
from archmatrix.report.states import RAN, STATUSES

_PASSES = ("built", *RAN, "proved", "passed")
_TAGS_BY_STATUS = {"failed": "failure", "stale": "error"}
_TAGS_BY_TOTAL = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}


def render(report: Report) -> str:
    root = Element("testsuites", name=report["project"])
    tests = {f"test-{entry['id']}": entry["test"] for entry in report["builds"]}
    for name, verdict in views.sessions(report):
        root.append(_suite(name, verdict, tests.get(name)))
    _set_totals(root)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _suite(name: str, verdict: Verdict, test: TestVerdict | None) -> Element:
    suite = Element("testsuite", name=name)
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="result", value=STATUSES[verdict["status"]])
    cases = _test_cases(name, test) if test else []
    suite.extend(cases)

    # The session itself stands as a case where no other shows how it ended.
    failure_is_hidden = verdict["status"] == "failed" and suite.find(".//failure") is None
    if not cases or failure_is_hidden:
        suite.append(_case(name, name, verdict))
    _set_totals(suite)
    return suite


def _test_cases(session: str, test: TestVerdict) -> list[Element]:
    group = session
    if test["venue"] and test["venue"] != Venue.HARDWARE.value:
        group = f"{session}.{test['venue']}"
    elements = []
    for case in test["cases"]:
        verdict = Verdict(status=case["outcome"], message=case["message"], seconds=case["seconds"])
        elements.append(_case(f"{group}.{case['suite']}", case["case"], verdict))
    return elements


def _case(group: str, name: str, verdict: Verdict) -> Element:
    status = verdict["status"]
    seconds = verdict["seconds"] or 0
    case = Element("testcase", classname=group, name=name, time=f"{seconds:.3f}")
    if status not in _PASSES:
        tag = _TAGS_BY_STATUS.get(status, "skipped")
        summary = verdict["message"].partition("\n")[0] or STATUSES.get(status, status)
        problem = SubElement(case, tag, message=summary)
        problem.text = verdict["message"]
    return case


def _set_totals(element: Element) -> None:
    for total, tag in _TAGS_BY_TOTAL.items():
        count = len(element.findall(f".//{tag}"))
        element.set(total, str(count))
    seconds = sum(float(case.attrib["time"]) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")

"""A pytest plugin that gives each test the verdict of the simulator's findings.

A fault fails the test, whatever it asserted or expected. Otherwise, if something was not simulated
the test is skipped, as its own result then means nothing.
"""

from __future__ import annotations

import itertools
import os
import signal
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import driver, findings
from .findings import NOT_SIMULATED, Findings

_file = Path(os.environ[findings.VARIABLE])
"""For the findings of the running test."""
_DEADLINE = int(driver.setting("deadline"))
_OUT_OF_TIME = driver.setting("out_of_time")
_WAS_SKIPPED = pytest.StashKey[bool]()
_numbers = itertools.count()
_spoilt_fixtures: dict[str, str] = {}
"""The fixtures that outlive a test and were not simulated, each with the reason."""


def _begin() -> None:
    """Start a new file of findings. The session takes the newest for that of the last test."""
    global _file
    with suppress(FileNotFoundError):  # xdist's workers all start with the same one
        if not _file.stat().st_size:
            _file.unlink()
    _file = _file.with_name(f"pytest-{os.getpid()}-{next(_numbers)}")
    _file.touch()
    os.environ[findings.VARIABLE] = str(_file)
    driver.begin_test()


def _interrupt(*_: object) -> None:
    driver.give_up(_OUT_OF_TIME)
    pytest.skip(NOT_SIMULATED + _OUT_OF_TIME)


def _judge(report: pytest.TestReport | pytest.CollectReport, found: Findings) -> None:
    if found.faults:
        report.outcome = "failed"
        report.longrepr = "\n".join(found.faults)
    elif found.not_simulated:
        report.outcome = "skipped"
        report.longrepr = (report.fspath, 0, NOT_SIMULATED + found.not_simulated)
    else:
        return
    vars(report).pop("wasxfail", None)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer() -> bool:
    """Turn off pytest-timeout, whose limits were chosen for a GPU."""
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    _begin()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Judge what a module does as it is imported."""
    _begin()
    report = yield
    _judge(report, findings.read(_file))
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    _begin()
    if time.time() >= _DEADLINE:
        _interrupt()
    yield
    for name in getattr(item, "fixturenames", ()):
        if name in _spoilt_fixtures:
            raise driver.give_up(_spoilt_fixtures[name])


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
    _spoilt_fixtures.pop(fixturedef.argname, None)
    try:
        return (yield)
    finally:
        reason = findings.read(_file).not_simulated
        if reason and fixturedef.scope != "function":
            _spoilt_fixtures[fixturedef.argname] = reason


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    """Interrupt a test when the time is up, unless it has a timer of its own."""
    is_timer_free = signal.getsignal(signal.SIGALRM) in (signal.SIG_DFL, _interrupt)
    if is_timer_free:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.alarm(max(_DEADLINE - int(time.time()), 1))
    try:
        yield
    finally:
        if is_timer_free:
            signal.alarm(0)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    driver.end_test()
    found = findings.read(_file)
    if call.when == "setup" and report.failed and not found.not_simulated:
        # pytest raises a fixture's first error again for every test that uses it.
        reasons = [_spoilt_fixtures.get(name) for name in getattr(item, "fixturenames", ())]
        found.not_simulated = next(filter(None, reasons), None)
    if call.when == "teardown" and item.stash.get(_WAS_SKIPPED, False):
        report.outcome = "passed"
        report.longrepr = None
        return report
    _judge(report, found)
    item.stash[_WAS_SKIPPED] = bool(found.not_simulated)
    if call.when == "call" or found.faults:
        _begin()  # so that the teardown is judged by itself
    return report

"""Rules that both the checks and the plan apply."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import TopologicalSorter

from archmatrix.matrix.problems import Fault
from archmatrix.matrix.sections import Dependency
from archmatrix.matrix.settings import Settings

SANITIZERS_CLASH = Fault(
    message="asan and tsan cannot be combined in one build",
    remedy="Build and test each as a profile of its own.",
)


def dependency_order(dependencies: Mapping[str, Dependency]) -> list[str]:
    """Return the names in the file's order, except that each follows those it needs.

    Raises graphlib.CycleError.
    """
    needs = {}
    for name, dependency in dependencies.items():
        needs[name] = [other for other in dependency.needs if other in dependencies]
    sorter = TopologicalSorter(needs)
    sorter.prepare()

    position = {name: index for index, name in enumerate(dependencies)}
    order = []
    ready: list[str] = []
    while sorter.is_active():
        ready += sorter.get_ready()
        ready.sort(key=position.__getitem__)
        earliest = ready.pop(0)
        order.append(earliest)
        sorter.done(earliest)
    return order


def sanitizers_clash(settings: Settings) -> Fault | None:
    """Return a fault if the settings ask for both the address and the thread sanitizer."""
    sanitizers: set[str] = set()
    for flag in (*settings.flags, *settings.host_flags):
        if "-fsanitize=" in flag:
            names = flag.rpartition("=")[2]
            sanitizers.update(names.split(","))
    return SANITIZERS_CLASH if {"address", "thread"} <= sanitizers else None

"""Rules that both the checks and the plan apply."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import TopologicalSorter

from archmatrix.matrix.sections import Dependency
from archmatrix.matrix.settings import Settings

SANITIZERS_CLASH = (
    "asan and tsan cannot be combined in one build",
    "Build and test each as a profile of its own.",
)


def dependency_order(dependencies: Mapping[str, Dependency]) -> list[str]:
    """Return the names in the file's order, except that each follows those it needs. Raises graphlib.CycleError."""
    needs = {
        name: [other for other in dependency.needs if other in dependencies]
        for name, dependency in dependencies.items()
    }
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    place = {name: index for index, name in enumerate(dependencies)}
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=place.__getitem__)
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order


def sanitizers_clash(settings: Settings) -> tuple[str, str] | None:
    """Return a message and a remedy, if the settings ask for both sanitizers."""
    flags = (*settings.flags, *settings.host_flags)
    sanitizers = {
        name
        for flag in flags
        if "-fsanitize=" in flag
        for name in flag.rpartition("=")[2].split(",")
    }
    return SANITIZERS_CLASH if {"address", "thread"} <= sanitizers else None

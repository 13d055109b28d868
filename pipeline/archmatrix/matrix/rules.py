"""Rules that both the checks and the plan apply."""

from __future__ import annotations

from graphlib import TopologicalSorter

from archmatrix.matrix.objects import Settings
from archmatrix.model.data import Data

SANITIZERS_CLASH = (
    "asan and tsan cannot be combined in one build",
    "Build and test each as a profile of its own.",
)


def dependency_order(dependencies: Data) -> list[str]:
    """Return the names in the file's order, except that each follows those it needs. Raises graphlib.CycleError."""
    needs = {
        name: [other for other in data.get("needs", ()) if other in dependencies]
        for name, data in dependencies.items()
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

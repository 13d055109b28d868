"""Which versions of the system libraries' symbols a manylinux wheel may need.

manylinux.json holds auditwheel's policies, and pipeline/make_manylinux_table.py writes it.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable
from pathlib import Path

from . import manylinux, versions

_MARKERS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


@functools.cache
def _first_allowed(machine: str) -> dict[str, str]:
    """Return, for each symbol version, the glibc of the oldest policy that allows it."""
    table = json.loads(Path(__file__).with_name("manylinux.json").read_bytes())
    first = {}
    for glibc, names in table.get(machine, {}).items():
        for name in names.split():
            first[name] = glibc
    return first


def split(name: str) -> tuple[str, str] | None:
    """Return the family and number of a symbol version such as GLIBC_2.34, if it has a number."""
    family, _, number = _MARKERS.get(name, name).partition("_")
    return (family, number) if versions.is_version(number) else None


def least_glibc(name: str, machine: str) -> str | None:
    """Return the oldest glibc whose machines all have a symbol version.

    None where there is no such glibc, as for GLIBC_PRIVATE.
    """
    family, number = split(name) or ("", "")
    if family == "GLIBC":  # also for a release that is newer than the table
        return max(number, manylinux.OLDEST, key=versions.key)
    known = _first_allowed(machine)
    if name in known:
        return known[name]
    governed_families = {each.partition("_")[0] for each in known}
    if name.partition("_")[0] in governed_families:
        return None
    return manylinux.OLDEST


def is_allowed(name: str, machine: str, glibc: str) -> bool:
    """Return whether every machine with this glibc has a symbol version."""
    least = least_glibc(name, machine)
    return least is not None and versions.meets(glibc, least)


def oldest_glibc(needed: Iterable[str], machine: str) -> str | None:
    """Return the oldest glibc that allows all these symbol versions, or None where none does."""
    oldest = manylinux.OLDEST
    for name in needed:
        least = least_glibc(name, machine)
        if not least:
            return None
        oldest = max(oldest, least, key=versions.key)
    return oldest

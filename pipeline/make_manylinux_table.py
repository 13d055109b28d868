"""Writes archmatrix/model/manylinux.json from the installed auditwheel's policies."""

from __future__ import annotations

import json
from importlib import resources
from pathlib import Path
from typing import Any

TABLE = Path(__file__).with_name("archmatrix") / "model" / "manylinux.json"

_MACHINES = ("x86_64", "aarch64", "ppc64le", "s390x", "riscv64", "loongarch64")
_OLDEST_MINOR = 17


def policies() -> dict[str, Any]:
    """Return auditwheel's policies by glibc, in order, from the oldest that archmatrix supports."""
    listing = resources.files("auditwheel").joinpath("policy/manylinux-policy.json")
    by_minor = {}
    for policy in json.loads(listing.read_bytes()):
        if policy["name"] != "linux":
            minor = int(policy["name"].rpartition("_")[2])
            by_minor[minor] = policy
    return {f"2.{minor}": by_minor[minor] for minor in sorted(by_minor) if minor >= _OLDEST_MINOR}


def _allowed_by(policy: dict[str, Any], machine: str) -> set[str]:
    allowed: set[str] = set()
    for family, numbers in policy["symbol_versions"].get(machine, {}).items():
        allowed.update(f"{family}_{number}" for number in numbers)
    return allowed


def _first_allowed(machine: str) -> dict[str, str]:
    """Return, for each glibc, the symbol versions that its policy is the first to allow."""
    by_glibc = {}
    earlier: set[str] = set()
    for glibc, policy in policies().items():
        new = _allowed_by(policy, machine) - earlier
        if new:
            by_glibc[glibc] = " ".join(sorted(new))
        earlier |= new
    return by_glibc


def render() -> str:
    """Return the text of the table."""
    table = {machine: _first_allowed(machine) for machine in _MACHINES}
    return json.dumps(table, indent=1) + "\n"


if __name__ == "__main__":
    TABLE.write_text(render(), encoding="utf-8")

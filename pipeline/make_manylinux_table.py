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
    """Return auditwheel's policies by their glibc, oldest first, from the oldest that archmatrix builds for."""
    listed = json.loads(
        resources.files("auditwheel").joinpath("policy/manylinux-policy.json").read_bytes()
    )
    by_minor = {
        int(each["name"].rpartition("_")[2]): each for each in listed if each["name"] != "linux"
    }
    return {f"2.{minor}": by_minor[minor] for minor in sorted(by_minor) if minor >= _OLDEST_MINOR}


def render() -> str:
    """Return, for each machine and glibc, the symbol versions that its policy is the first to allow."""
    table: dict[str, dict[str, str]] = {machine: {} for machine in _MACHINES}
    for machine in _MACHINES:
        earlier: set[str] = set()
        for glibc, policy in policies().items():
            families = policy["symbol_versions"].get(machine, {})
            allowed = {f"{family}_{number}" for family in families for number in families[family]}
            if allowed - earlier:
                table[machine][glibc] = " ".join(sorted(allowed - earlier))
            earlier |= allowed
    return json.dumps(table, indent=1) + "\n"


if __name__ == "__main__":
    TABLE.write_text(render(), encoding="utf-8")

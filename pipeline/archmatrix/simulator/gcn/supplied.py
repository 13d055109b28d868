"""Finds the functions of native/gcn that stand for intrinsics and for parts of the device library.

native/gcn/intrinsics.h says how they are named and called.
"""

from __future__ import annotations

import functools
import re

from archmatrix.simulator.compiler import NATIVE

_PREFIX = re.compile(r"llvm\.amdgcn\.|(?=llvm\.)|__(?=ockl_|assert_fail$)")
_TYPE = re.compile(r"_(v\d+)?(b?f|[ip])\d+$")
# rocPRIM has assembly for these, on which its scans of 64-bit values depend.
_OF_ROCPRIM = re.compile(r"_ZN7rocprim\w*6detail\d+(atomic_load(?=EPKo$)|atomic_store(?=EPoo$))")
# These would wait for the host or for other devices.
_LEFT_OUT = re.compile(r"__ockl_(hostcall|fprintf|multi_grid|gws)_\w+|__printf_alloc")


@functools.cache
def _kinds() -> dict[str, str]:
    """Return LANE or WAVE, for the name of each."""
    sources = "".join(path.read_text() for path in NATIVE.glob("gcn/*.cpp"))
    return {name: kind for kind, name in re.findall(r"(?m)^(LANE|WAVE) gcn_(\w+)\(", sources)}


def find(name: str) -> str | None:
    """Return our name for a function of the device's, without its `gcn_`, if we supply it."""
    of_rocprim = _OF_ROCPRIM.match(name)
    if of_rocprim:
        return f"rocprim_{of_rocprim[1]}"
    prefix = _PREFIX.match(name)
    if not prefix:
        return None
    ours = name[prefix.end() :].replace(".", "_")
    while ours not in _kinds() and _TYPE.search(ours):
        ours = _TYPE.sub("", ours)
    return ours if ours in _kinds() else None


def is_of_a_wave(ours: str) -> bool:
    return _kinds()[ours] == "WAVE"


def is_replaced(name: str) -> bool:
    """Return whether a function's own definition is not to be used."""
    return bool(find(name) or _LEFT_OUT.fullmatch(name))

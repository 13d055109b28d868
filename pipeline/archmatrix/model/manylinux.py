"""What a manylinux wheel may ask of the machine: which libraries, and which versions of their symbols."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from . import versions

LIBRARIES = (
    *("libc.so.6", "libm.so.6", "libmvec.so.1", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1"),
    *("libanl.so.1", "libnsl.so.1", "libresolv.so.2", "libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1"),
    *("libz.so.1", "libexpat.so.1", "libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0", "libGL.so.1"),
    *("libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6"),
    *("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"),
)
OLDEST = "2.17"
_FAMILIES = ("GLIBCXX", "CXXABI", "GCC", "ZLIB")
# By glibc, the newest version of each family that all the distributions with that glibc have.
_POLICIES = {
    "2.17": ("3.4.19", "1.3.7", "4.8.0", "1.2.5.2"),
    "2.24": ("3.4.22", "1.3.10", "4.8.0", "1.2.5.2"),
    "2.27": ("3.4.24", "1.3.11", "7.0.0", "1.2.9"),
    "2.31": ("3.4.28", "1.3.12", "7.0.0", "1.2.9"),
    "2.34": ("3.4.29", "1.3.13", "7.0.0", "1.2.9"),
    "2.35": ("3.4.30", "1.3.13", "12.0.0", "1.2.9"),
    "2.37": ("3.4.30", "1.3.13", "12.0.0", "1.2.12"),
    "2.39": ("3.4.33", "1.3.15", "14.0.0", "1.2.12"),
}
_MARKERS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


def limits(glibc: str) -> dict[str, str]:
    """Return the newest version of each family of symbols that a machine with this glibc is sure to have."""
    policy = max((each for each in _POLICIES if versions.meets(glibc, each)), key=versions.key, default=OLDEST)
    return {"GLIBC": glibc, **dict(zip(_FAMILIES, _POLICIES[policy], strict=True))}


def split(name: str) -> tuple[str, str] | None:
    """Return the family and the number of a symbol version such as GLIBC_2.34, if a policy speaks of it."""
    family, _, number = _MARKERS.get(name, name).partition("_")
    return (family, number) if family in ("GLIBC", *_FAMILIES) and versions.is_version(number) else None


def exceeds(name: str, allowed: Mapping[str, str]) -> bool:
    """Return whether a symbol version is newer than the limits allow."""
    found = split(name)
    return bool(found and versions.key(found[1]) > versions.key(allowed[found[0]]))


def oldest_glibc(needed: Iterable[str]) -> str | None:
    """Return the glibc of the oldest policy that allows all these symbol versions, or None where none does."""
    names = set(needed)
    own = [
        found[1] for found in map(split, names) if found and found[0] == "GLIBC" and versions.meets(found[1], OLDEST)
    ]
    for glibc in sorted({*_POLICIES, *own}, key=versions.key):
        if not any(exceeds(name, limits(glibc)) for name in names):
            return glibc
    return None

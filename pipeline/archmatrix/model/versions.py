"""Vendors' version numbers, which are not PEP 440, and ranges over them."""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")
Key = tuple[tuple[int, int], ...]
"""For each part of a version, the rank of its stage and its number."""

# CANN orders 8.0.RC1 < 8.0.T63 < 8.0.0. A plain number ranks 0.
_RANKS = {
    "dev": -5,
    "a": -4,
    "alpha": -4,
    "b": -3,
    "beta": -3,
    "rc": -2,
    "t": -1,
    "post": 1,
    "spc": 1,
}
_PARTS = 8
# After a dash only a whole word is a stage: `-ab12` is a build hash.
_STAGE = rf"\.?(?:{'|'.join(_RANKS)})|-(?:dev|alpha|beta|rc)"
_VERSION = re.compile(
    rf"v?(\d{{1,12}}(?:\.\d{{1,12}}|(?:{_STAGE})\d{{0,12}})*)(?:[-+_~][\w.+~-]*|git)?", re.A
)
_CLAUSE = r"(>=|<=|==|!=|~=|>|<|=)?\s*(\S+?)(\.\*)?"
_OPERATORS: dict[str, Callable[[Key, Key], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}


@functools.lru_cache
def _parts(version: str) -> Key:
    found = _VERSION.fullmatch(version.strip().lower())
    if not found:
        raise ValueError(f"'{version}' is not a version")
    pieces = re.findall(r"(?=\w)([a-z]*)(\d*)", found[1])
    return tuple((_RANKS.get(word, 0), int(number or 0)) for word, number in pieces)


def _sized(parts: Key, size: int) -> Key:
    """Return the parts cut to a size, or padded to it with zeros."""
    padding = ((0, 0),) * size
    return (parts + padding)[:size]


def key(version: str) -> Key:
    """Return a key for sorting. Build numbers and hashes after `-` or `+` have no order."""
    return _sized(_parts(version), _PARTS)


def is_version(text: str) -> bool:
    return bool(_VERSION.fullmatch(text.strip().lower()))


def major_and_minor(version: str) -> str:
    """Return a version's first two parts, such as 2.14 for 2.14.1."""
    return ".".join(version.split(".")[:2])


def major(version: str) -> int:
    _, number = _parts(version)[0]
    return number


def clauses(wanted: str) -> list[tuple[str, str]]:
    """Parse a range into comparisons.

    `12.4` means `>=12.4`, and `12.*` means `==12`. Raises ValueError for a range that is not well
    formed.
    """
    result = []
    for text in wanted.split(","):
        found = re.fullmatch(_CLAUSE, text.strip())
        if not found or not is_version(found[2]):
            raise ValueError(f"'{wanted}' is not a version or a range")
        comparison, bound, wildcard = found.groups()
        if comparison == "~=":
            leading_parts = bound.rpartition(".")[0] or bound
            result += [(">=", bound), ("==", leading_parts)]
        elif comparison == "=" or (wildcard and not comparison):
            result.append(("==", bound))
        else:
            result.append((comparison or ">=", bound))
    return result


def meets(version: str | None, wanted: str) -> bool:
    """Return whether a version is in a range.

    Compares as many parts as the bound has: 8.0.RC1 meets 8.0, and 12.8.93 is `==12.8` and
    `<=12.8`.
    """
    if not wanted:
        return True
    if not version or not is_version(version):
        return False
    found = _parts(version)
    for comparison, text in clauses(wanted):
        bound = _parts(text)
        last_stage, _ = bound[-1]
        size = _PARTS if last_stage else len(bound)  # 8.2.RC1.alpha002 comes before 8.2.RC1
        compare = _OPERATORS[comparison]
        if not compare(_sized(found, size), _sized(bound, size)):
            return False
    return True


def spell(wanted: str) -> str:
    """Return a range with its comparisons written out."""
    return ",".join(comparison + bound for comparison, bound in clauses(wanted))


def lowest(wanted: str) -> str | None:
    """Return the oldest version that a range names as allowed, if it names one."""
    if not wanted:
        return None
    bounds = [bound for comparison, bound in clauses(wanted) if comparison in (">=", "==")]
    return max(bounds, key=key, default=None)


def series(text: str) -> str:
    """Return a range in which a bare version means that release alone, as under `toolkits`."""
    return f"=={text}" if is_version(text) else text


def overlap(*ranges: str) -> bool:
    """Return whether some version is in all these ranges."""
    candidates = ["0"]
    for _, bound in clauses(",".join(ranges)):
        start, dot, last = bound.rpartition(".")
        candidates.append(bound)
        if last.isdecimal():
            candidates.append(f"{start}{dot}{int(last) + 1}")
    return any(all(meets(version, each) for each in ranges) for version in candidates)


def allows_major(wanted: str, version: str) -> bool:
    """Return whether a range holds some release with this one's major version."""
    return overlap(wanted, f"=={major(version)}")


def python_abi(version: str) -> str:
    """Return a Python's ABI as wheels spell it: cp312 for 3.12, and cp313t for 3.13t."""
    return "cp" + version.replace(".", "")


def lookup(table: Mapping[str, T], version: str | None) -> T | None:
    """Return the entry for the first range that holds the version."""
    for wanted, value in table.items():
        if meets(version, wanted):
            return value
    return None

"""The questions that every family of targets answers, with the answers for targets that are only names."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

Rank = tuple[int, ...]

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}


class Scheme:
    """Targets that are only names: code runs on a device of the same name. Subclasses know more."""

    example = "a100x"
    is_host = False
    portable_name = "portable code"

    def canonical(self, text: str) -> str:
        """Return the target's standard spelling.

        Raises ValueError for a target that cannot exist. One newer than our tables is the compiler's to judge.
        """
        if not re.fullmatch(r"[A-Za-z0-9][\w.+:-]{0,79}", text, re.A):
            raise ValueError(f"'{text}' is not a target: use letters, digits and . _ + : -")
        return text

    def rank(self, code: str, device: str | None) -> Rank | None:
        """Return how well the code suits the device, higher being better, or None where it cannot run there."""
        return (1,) if device and code.lower() == device.lower() else None

    def best_rank(self, codes: Iterable[str], device: str | None) -> Rank | None:
        return max(filter(None, (self.rank(code, device) for code in codes)), default=None)

    def order(self, target: str) -> Rank | None:
        """Return a key that sorts targets by age, or None where the family has no order.

        Keys are comparable where their first items are equal.
        """
        return None

    def chip(self, target: str) -> str:
        """Return the target without its optional features."""
        return target

    def forms(self, target: str) -> list[str]:
        """Return the pieces of code that a binary built for this target holds."""
        return [target]

    def is_portable(self, form: str) -> bool:
        """Return whether the driver must finish compiling this form."""
        return False

    def is_older(self, form: str, target: str) -> bool:
        """Return whether a form that runs on the target was made for an earlier chip."""
        return False

    def runs_only_portable(self, targets: Sequence[str], device: str | None) -> bool:
        """Return whether the driver must finish compiling every form of these targets that the device can run."""
        forms = (form for target in targets for form in self.forms(target))
        return all(self.is_portable(form) for form in forms if self.rank(form, device))

    def serves(self, form: str, target: str) -> bool:
        """Return whether a form found in a binary runs wherever the target does."""
        return self.rank(form, target) is not None

    def split(self, text: str) -> list[str]:
        """Return the targets in an environment variable."""
        return [self.canonical(word) for word in re.split(r"[\s;,]+", text) if word]

    def placeholders(self, targets: Sequence[str]) -> dict[str, str]:
        listed = ";".join(targets)
        return {
            "target": listed,
            "targets": ",".join(targets),
            "cmake_archs": listed,
            "torch_arch": "",
            "march": "",
        }

    def machine(self, target: str) -> str | None:
        """Return the CPU that the host code is for, as `uname -m` names it. None for the building machine's."""
        return None

    def matches(self, pattern: str, target: str) -> bool:
        """Return whether a target fits a pattern: a target, a glob, a comparison or a range.

        Raises ValueError for one that can never match.
        """
        if pattern.startswith(("<", ">")) and "," in pattern:
            verdicts = [self.matches(part.strip(), target) for part in pattern.split(",")]
            return all(verdicts)
        if found := re.fullmatch(r"(>=|<=|==|>|<)\s*(.+)", pattern):
            bound, own = self.order(self.canonical(found[2])), self.order(target)
            if bound is None:
                raise ValueError(f"'{pattern}' compares targets, but these have no order")
            return own is not None and own[0] == bound[0] and _COMPARISONS[found[1]](own, bound)
        if not re.fullmatch(r"(?:[\w.+:*?-]|\[!?[\w-]+\])+", pattern):
            raise ValueError(f"'{pattern}' is not a target pattern")
        if not re.search(r"[*?[]", pattern):
            pattern = self.canonical(pattern)
        return any(
            fnmatchcase(name.lower(), pattern.lower()) for name in (target, self.chip(target))
        )

    def known(self, text: str | None) -> str | None:
        """Return the canonical spelling of something a tool printed, if it is a target."""
        with suppress(ValueError):
            return self.canonical(text or "")
        return None

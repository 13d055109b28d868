"""The questions that every family of targets answers."""

import operator
import re
from collections.abc import Iterable, Sequence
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

        Raises ValueError for a target that cannot exist. One newer than our tables is the
        compiler's to judge.
        """
        if not re.fullmatch(r"[A-Za-z0-9][\w.+:-]{0,79}", text, re.A):
            raise ValueError(f"'{text}' is not a target: use letters, digits and . _ + : -")
        return text

    def rank(self, code: str, device: str | None) -> Rank | None:
        """Return how well the code suits the device, or None where it cannot run there.

        Higher is better.
        """
        if device and code.lower() == device.lower():
            return (1,)
        return None

    def best_rank(self, codes: Iterable[str], device: str | None) -> Rank | None:
        ranks = [self.rank(code, device) for code in codes]
        return max((rank for rank in ranks if rank), default=None)

    def best_for(self, codes: Sequence[str], target: str) -> list[str]:
        """Return those of a kernel's own targets that are compiled for one of a build's."""
        best = self.best_rank(codes, target)
        if not best:
            return []
        return [next(code for code in codes if self.rank(code, target) == best)]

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
        """Return whether all the targets' forms that run on the device are portable ones."""
        for target in targets:
            for form in self.forms(target):
                if self.rank(form, device) and not self.is_portable(form):
                    return False
        return True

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
        """Return the CPU that the host code is for, as `uname -m` names it.

        None stands for the building machine's.
        """
        return None

    def matches(self, pattern: str, target: str) -> bool:
        """Return whether a target fits a pattern: a target, a glob, a comparison or a range.

        Raises ValueError for one that can never match.
        """
        if pattern.startswith(("<", ">")) and "," in pattern:
            # Every part is tried, so that a wrong one always raises.
            verdicts = [self.matches(part.strip(), target) for part in pattern.split(",")]
            return all(verdicts)
        comparison = re.fullmatch(r"(>=|<=|==|>|<)\s*(.+)", pattern)
        if comparison:
            return self._compare(comparison, target)
        if not re.fullmatch(r"(?:[\w.+:*?-]|\[!?[\w-]+\])+", pattern):
            raise ValueError(f"'{pattern}' is not a target pattern")
        if not re.search(r"[*?[]", pattern):
            pattern = self.canonical(pattern)
        names = (target, self.chip(target))
        return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)

    def _compare(self, comparison: re.Match[str], target: str) -> bool:
        """Return whether a target fits a pattern such as `>=sm_80`."""
        pattern = comparison[0]
        symbol, other = comparison.groups()
        bound = self.order(self.canonical(other))
        own = self.order(target)
        if bound is None:
            raise ValueError(f"'{pattern}' compares targets, but these have no order")
        if own is None or own[0] != bound[0]:
            return False
        return bool(_COMPARISONS[symbol](own, bound))

    def known(self, text: str | None) -> str | None:
        """Return the canonical spelling of something a tool printed, if it is a target."""
        try:
            return self.canonical(text or "")
        except ValueError:
            return None

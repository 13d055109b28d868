"""Python's own list of its stable ABI."""

from __future__ import annotations


def added_in(symbol: str) -> int:
    """Return the minor version of Python 3 from which a symbol is stable, or 0 where it is not."""
    # Slow to import, and few builds need it.
    import abi3info
    from abi3info.models import Symbol

    entry = abi3info.FUNCTIONS.get(Symbol(symbol)) or abi3info.DATAS.get(Symbol(symbol))
    return entry.added.minor if entry else 0

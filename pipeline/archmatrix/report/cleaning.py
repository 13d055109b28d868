"""Makes what tools and tests printed safe to publish."""

from __future__ import annotations

import re
from typing import Any

from archmatrix.system.secrets import redacted

_UNPRINTABLE = re.compile(
    "\x1b\\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
)
_MAY_HOLD_SECRETS = ("message", "reason", "case", "unverified", "warnings", "compiler_warnings")
_LONGEST_TEXT = 8000


def clean(value: Any, key: str = "") -> Any:
    """Return JSON without secrets, or characters that XML forbids or a terminal would obey.

    `key` is the name of the field that holds the value.
    """
    if isinstance(value, dict):
        return {clean(name): clean(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item, key) for item in value]
    if not isinstance(value, str):
        return value
    text = _UNPRINTABLE.sub("", value)
    if key in _MAY_HOLD_SECRETS:
        text = redacted(text)
    return text[:_LONGEST_TEXT]

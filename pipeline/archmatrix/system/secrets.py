"""Knows which texts are secrets, and takes them out of all that is printed, recorded or shipped.

A secret is a credential in a URL, or the value of a variable or a `-D` option with a name such as HF_TOKEN.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

MASK = "***"

_SHORTEST = 6
"""A shorter value, such as 1 or off, would match ordinary words."""
_SHORTEST_PIECE = 12
_SHORTEST_PIECE_AT_A_CUT = 4
_ROUNDS = 100_000
_ELLIPSIS = re.compile(r"\.\.\.|…")

_PASSWORD_WORD = re.compile(r"\w*(PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL)S?")
_TOKEN_WORD = re.compile(r"\w*TOKEN|APIKEY|AUTH|AUTHORIZATION")
_SECRET_LAST_WORDS = ("KEY", "PASS", "PAT", "PWD", "COOKIE")
_ORDINARY_LAST_WORDS = (
    "DIR",
    "FILE",
    "PATH",
    "SOCK",
    "NAME",
    "TYPE",
    "MODE",
    "METHOD",
    "HELPER",
    "PROVIDER",
    "ENABLED",
)

_URL = re.compile(r"""://[^\s"'<>]+""")
_CREDENTIALS_IN_A_URL = (
    re.compile(r"^://([^/]*:[^/]*)@"),  # user:password
    re.compile(r"^://((?=[^/@]*\d)[^/@]{6,}|[^/@]{20,})@"),  # a token in the user's place
    re.compile(
        r"^://[^/:@]*:(?!\d*/)([^@]*/[^@]*)@"
    ),  # a password with a slash that nobody escaped
    re.compile(r"/t/([\w-]{8,})/"),  # conda's place for a token
    re.compile(
        r"(?i)[?&;#][\w.-]*(?:token|secret|passw\w*|credential|key|auth|sig|signature|code)=([^&;#]+)"
    ),
)

_given: dict[str, str] = {}


def learn(settings: Mapping[str, str]) -> None:
    """Note named values from outside the environment, such as `-D` options, since some may be secrets."""
    _given.update({name.partition(":")[0]: value for name, value in settings.items()})


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable's name and value say that it is a secret as a whole."""
    words = re.split(r"[^A-Z0-9]+", name.partition(":")[0].upper())
    if len(value) < _SHORTEST or words[-1] in _ORDINARY_LAST_WORDS:
        return False
    if value.startswith("/") and os.path.exists(value):
        return False
    if any(map(_PASSWORD_WORD.fullmatch, words)):
        return True
    is_a_count = value.isdecimal() and len(value) < _SHORTEST_PIECE
    named_so = any(map(_TOKEN_WORD.fullmatch, words)) or (
        len(words) > 1 and words[-1] in _SECRET_LAST_WORDS
    )
    return named_so and not is_a_count


@functools.cache
def holds_one(name: str, value: str) -> bool:
    """Return whether a variable is a secret, or a URL with one in it."""
    return is_secret(name, value) or any(_credentials(value))


@functools.cache
def fit_to_hash(name: str, value: str) -> str:
    """Return a value for a hash that will be published. A secret is stretched, so that guessing it is slow."""
    if not holds_one(name, value):
        return value
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), _ROUNDS).hex()


def variables() -> dict[str, str]:
    """Return the variables and options that hold a secret."""
    return {
        name: value for name, value in {**os.environ, **_given}.items() if holds_one(name, value)
    }


def value_of(name: str) -> str | None:
    """Return the value of an option that was learnt, or else of an environment variable."""
    return _given.get(name, os.environ.get(name))


def redacted(text: str) -> str:
    """Return the text with a mask for each secret, also where it was escaped, shortened or wrapped."""
    return _masked(text, [*_credentials(text), *_places_of_known(text)])


def without_known(text: str) -> str:
    """Return the text without the secrets of `variables`. The credentials of other URLs stay."""
    return _masked(text, _places_of_known(text))


def _places_of_known(text: str) -> Iterator[tuple[int, int]]:
    for secret in _known():
        for spelling in _spellings(secret):
            yield from _occurrences(spelling, text)


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _credentials(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each credential in the text's URLs. One such as $TOKEN only names a variable."""
    for url in _URL.finditer(text):
        for pattern in _CREDENTIALS_IN_A_URL:
            for found in pattern.finditer(url[0]):
                if not re.fullmatch(r"(.*:)?(\$\w+|\$\{\w+\})", found[1]):
                    yield url.start() + found.start(1), url.start() + found.end(1)


def _known() -> set[str]:
    """Return the secrets' texts. Tools print a URL's password apart from its URL, so that counts by itself."""
    known: set[str] = set()
    for name, value in variables().items():
        if is_secret(name, value):
            known.add(value.strip())
        for start, end in _credentials(value):
            user, _, password = value[start:end].partition(":")
            secret = (
                user if len(user) > len(password) + _SHORTEST_PIECE or not password else password
            )
            known.update((secret, unquote(secret)))
            known.add(
                base64.b64encode(os.fsencode(unquote(value[start:end]))).decode()
            )  # as in an HTTP header
    return {text for text in known if len(text) >= _SHORTEST}


def _spellings(secret: str) -> set[str]:
    """Return a secret as Python, JSON, a shell, a URL and XML would write it."""
    in_python = repr(secret)[1:-1]
    return {
        secret,
        in_python,
        repr(in_python)[1:-1],
        json.dumps(secret)[1:-1],
        secret.replace("'", "'\"'\"'"),
        quote(os.fsencode(secret), safe=""),
        html.escape(secret),
    }


def _occurrences(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each place where the text has the secret, or a telling piece of it."""
    least = min(len(secret), _SHORTEST_PIECE)
    step = least // 2
    # Any piece of that length holds one of these chunks whole.
    for offset in range(0, len(secret) - step + 1, step):
        for chunk in re.finditer(f"(?={re.escape(secret[offset : offset + step])})", text):
            at = chunk.start()
            before = _same_start(secret[:offset][::-1], text[max(at - offset, 0) : at][::-1])
            after = _same_start(secret[offset:], text[at : at + len(secret)])
            if before + after >= least:
                yield at - before, at + after
    # pytest and others show a long value as its start, three dots, and its end.
    for cut in _ELLIPSIS.finditer(text):
        for length in range(_SHORTEST_PIECE_AT_A_CUT, least):
            if text.endswith(secret[:length], 0, cut.start()):
                yield cut.start() - length, cut.start()
            if text.startswith(secret[-length:], cut.end()):
                yield cut.end(), cut.end() + length


def _same_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071  # these are not paths

"""Knows which texts are secrets, and takes them out of all that is printed, recorded or shipped.

A secret is a credential in a URL, or the value of a variable or a `-D` option with a name such as
HF_TOKEN.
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
"""A part of a secret is masked from this length on."""
_SHORTEST_PIECE_AT_A_CUT = 4
_HASH_ROUNDS = 100_000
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
_SECRET_PARAMETER = r"[\w.-]*(?:token|secret|passw\w*|credential|key|auth|sig|signature|code)"
_CREDENTIALS_IN_A_URL = (
    # user:password
    re.compile(r"^://([^/]*:[^/]*)@"),
    # a token in the user's place
    re.compile(r"^://((?=[^/@]*\d)[^/@]{6,}|[^/@]{20,})@"),
    # a password with a slash that nobody escaped
    re.compile(r"^://[^/:@]*:(?!\d*/)([^@]*/[^@]*)@"),
    # conda's place for a token
    re.compile(r"/t/([\w-]{8,})/"),
    # a parameter of the query or the fragment
    re.compile(rf"(?i)[?&;#]{_SECRET_PARAMETER}=([^&;#]+)"),
)
_VARIABLE_REFERENCE = re.compile(r"(.*:)?(\$\w+|\$\{\w+\})")

_Place = tuple[int, int]
"""The start and the end of a part of a text."""

_learnt: dict[str, str] = {}


def learn(settings: Mapping[str, str]) -> None:
    """Note named values from outside the environment, such as `-D` options: some may be secrets."""
    _learnt.update({_without_type(name): value for name, value in settings.items()})


def _without_type(name: str) -> str:
    """Return NAME for CMake's NAME:TYPE."""
    return name.partition(":")[0]


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable's name and value say that it is a secret as a whole."""
    words = re.split(r"[^A-Z0-9]+", _without_type(name).upper())
    if len(value) < _SHORTEST or words[-1] in _ORDINARY_LAST_WORDS:
        return False
    if value.startswith("/") and os.path.exists(value):
        return False
    if any(_PASSWORD_WORD.fullmatch(word) for word in words):
        return True
    is_a_count = value.isdecimal() and len(value) < _SHORTEST_PIECE
    if is_a_count:
        return False
    if any(_TOKEN_WORD.fullmatch(word) for word in words):
        return True
    return len(words) > 1 and words[-1] in _SECRET_LAST_WORDS


@functools.cache
def holds_one(name: str, value: str) -> bool:
    """Return whether a variable is a secret, or a URL with one in it."""
    return is_secret(name, value) or any(_places_of_credentials(value))


@functools.cache
def fit_to_hash(name: str, value: str) -> str:
    """Return a value for a hash that will be published.

    A secret is stretched, so that guessing it is slow.
    """
    if not holds_one(name, value):
        return value
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), _HASH_ROUNDS).hex()


def variables() -> dict[str, str]:
    """Return the variables and options that hold a secret."""
    everything = {**os.environ, **_learnt}
    return {name: value for name, value in everything.items() if holds_one(name, value)}


def value_of(name: str) -> str | None:
    """Return the value of an option that was learnt, or else of an environment variable."""
    return _learnt.get(name, os.environ.get(name))


def redacted(text: str) -> str:
    """Return the text with each secret masked, also where it was escaped, shortened or wrapped."""
    return _masked(text, [*_places_of_credentials(text), *_places_of_known(text)])


def without_known(text: str) -> str:
    """Return the text without the secrets of `variables`. The credentials of other URLs stay."""
    return _masked(text, _places_of_known(text))


def _masked(text: str, places: Iterable[_Place]) -> str:
    """Return the text with a mask at each place. Places that touch or overlap share one."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(places):
        if start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    pieces.append(text[position:])
    return "".join(pieces)


def _places_of_credentials(text: str) -> Iterator[_Place]:
    """Yield each credential in the text's URLs. One such as $TOKEN only names a variable."""
    for url in _URL.finditer(text):
        for pattern in _CREDENTIALS_IN_A_URL:
            for found in pattern.finditer(url[0]):
                if not _VARIABLE_REFERENCE.fullmatch(found[1]):
                    yield url.start() + found.start(1), url.start() + found.end(1)


def _places_of_known(text: str) -> Iterator[_Place]:
    """Yield each place where the text has a secret of `variables`, or a telling piece of one."""
    for spelling in _known_spellings():
        yield from _places_of_pieces(spelling, text)
        yield from _places_at_cuts(spelling, text)


def _known_spellings() -> set[str]:
    """Return every spelling of every secret.

    This runs for each line of a log. The variables are read each time, as they may have changed,
    but the spellings of each value are worked out only once.
    """
    spellings: set[str] = set()
    for name, value in variables().items():
        if is_secret(name, value):
            spellings |= _spellings(value.strip())
        spellings |= _spellings_of_credentials(value)
    return spellings


@functools.cache
def _spellings_of_credentials(value: str) -> frozenset[str]:
    """Return the spellings of the credentials in a value's URLs.

    Tools print a URL's password apart from its URL, so that counts by itself.
    """
    spellings: set[str] = set()
    for start, end in _places_of_credentials(value):
        credential = value[start:end]
        secret = _secret_half(credential)
        in_http_header = base64.b64encode(os.fsencode(unquote(credential))).decode()
        for text in (secret, unquote(secret), in_http_header):
            spellings |= _spellings(text)
    return frozenset(spellings)


def _secret_half(credential: str) -> str:
    """Return the password of `user:password`, or the user where that looks like a token."""
    user, _, password = credential.partition(":")
    if not password or len(user) > len(password) + _SHORTEST_PIECE:
        return user
    return password


@functools.cache
def _spellings(secret: str) -> frozenset[str]:
    """Return a secret as Python, JSON, a shell, a URL and XML would write it."""
    if len(secret) < _SHORTEST:
        return frozenset()
    in_python = repr(secret)[1:-1]
    spellings = {
        secret,
        in_python,
        repr(in_python)[1:-1],
        json.dumps(secret)[1:-1],
        secret.replace("'", "'\"'\"'"),
        quote(os.fsencode(secret), safe=""),
        html.escape(secret),
    }
    return frozenset(spellings)


def _places_of_pieces(secret: str, text: str) -> Iterator[_Place]:
    """Yield each place where the text has the secret, or a long enough piece of it."""
    least = min(len(secret), _SHORTEST_PIECE)
    # Any piece of that length holds one whole chunk of half the length. So find each chunk, and see
    # how far the text agrees with the secret on either side.
    step = least // 2
    for offset in range(0, len(secret) - step + 1, step):
        chunk = secret[offset : offset + step]
        at = text.find(chunk)
        while at >= 0:
            before = _length_of_same_end(secret[:offset], text[max(at - offset, 0) : at])
            after = _length_of_same_start(secret[offset:], text[at : at + len(secret)])
            if before + after >= least:
                yield at - before, at + after
            at = text.find(chunk, at + 1)


def _places_at_cuts(secret: str, text: str) -> Iterator[_Place]:
    """Yield each short start or end of the secret that stands beside three dots.

    pytest and others show a long value as its start, three dots, and its end.
    """
    lengths = range(_SHORTEST_PIECE_AT_A_CUT, min(len(secret), _SHORTEST_PIECE))
    for cut in _ELLIPSIS.finditer(text):
        for length in lengths:
            if text.endswith(secret[:length], 0, cut.start()):
                yield cut.start() - length, cut.start()
            if text.startswith(secret[-length:], cut.end()):
                yield cut.end(), cut.end() + length


def _length_of_same_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071  # these are not paths


def _length_of_same_end(one: str, other: str) -> int:
    return _length_of_same_start(one[::-1], other[::-1])

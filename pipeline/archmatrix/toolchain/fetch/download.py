"""Downloads every package: with a time-out, with retries, and resuming where a transfer was cut."""

from __future__ import annotations

import os
import re
import shutil
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from archmatrix.system import files, pip_settings, process
from archmatrix.system.pip_settings import PipSettings

TIMEOUT_VARIABLE = "ARCHMATRIX_DOWNLOAD_TIMEOUT"

_SECONDS = 30.0
_TRIES = 3
"""How many attempts in a row may bring nothing new. Each waits longer than the one before."""
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_RANGE_REFUSED = 416
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")


class DownloadError(Exception):
    """A file could not be had from an address, for the reason given."""


class _Interrupted(Exception):
    """A transfer ended early, and another may do better."""


def timeout(default: float | None = None) -> float:
    """Return the seconds for which a server may stay silent at the first attempt."""
    text = os.environ.get(TIMEOUT_VARIABLE, "").strip()
    if not text:
        return default or _SECONDS
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise DownloadError(
            f"{TIMEOUT_VARIABLE} is '{text}'. Set it to a number of seconds, or unset it."
        )
    return float(text)


class Downloader:
    """Fills a folder with files. What is there from an earlier run, whole or in part, is not fetched again."""

    def __init__(
        self, folder: Path, on_progress: Callable[[int], None], on_retry: Callable[[str], None]
    ) -> None:
        self.folder = folder
        self._on_progress, self._on_retry = on_progress, on_retry
        self._pip = pip_settings.read()
        self._sizes: dict[Path, int] = {}

    def get(self, url: str, name: str, sha256: str | None, *, seconds: float | None = None) -> Path:
        """Return the file at an address, once it has this hash. Raises DownloadError."""
        path = self.folder / (sha256 or "unchecked") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and files.sha256(path) == sha256:
            return path
        while True:
            resumed = self._transfer(url, path, timeout(seconds))
            if sha256 in (None, files.sha256(path)):
                return path
            path.unlink()
            if not resumed:  # otherwise its parts may be of two files, as after a change of mirror
                raise DownloadError(
                    f"{url}: it came whole, and does not have the sha256 hash that was recorded for it"
                )

    def _transfer(self, url: str, path: Path, seconds: float) -> bool:
        """Complete the file, and return whether a part of it was there before this call."""
        if url.startswith("file:"):
            try:
                shutil.copyfile(unquote(urlsplit(url).path), path)
            except FileNotFoundError:
                raise DownloadError(f"{url}: there is no such file") from None
            return False
        path.touch()
        most = at_first = path.stat().st_size
        failures = 0
        while True:
            try:
                self._attempt(url, path, seconds * (failures + 1))
                return at_first > 0
            except _Interrupted as reason:
                size = path.stat().st_size
                failures = 0 if size > most else failures + 1
                most = max(most, size)
                if failures == _TRIES:
                    raise DownloadError(
                        f"{url}: {reason}, after {size} bytes and several tries"
                    ) from None
                self._on_retry(f"{path.name}: {reason}; trying again")
                time.sleep(min(failures, seconds))

    def _attempt(self, url: str, path: Path, seconds: float) -> None:
        """Ask for what the file lacks, and add it."""
        have = path.stat().st_size
        headers = {"Accept-Encoding": "identity"}
        if have:
            headers["Range"] = f"bytes={have}-"
        try:
            with (
                _client(url, self._pip, seconds) as client,
                client.stream("GET", url, headers=headers) as response,
            ):
                if have and response.status_code == _RANGE_REFUSED:
                    return  # nothing is lacking, and the hash will tell whether it is the right file
                _check_status(url, response)
                with open(
                    path, "ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb"
                ) as file:
                    for block in response.iter_raw():
                        file.write(block)
                        self._sizes[path] = file.tell()
                        self._on_progress(sum(list(self._sizes.values())))
        except httpx.TimeoutException:
            raise _Interrupted(f"the server sent nothing for {seconds:g} s") from None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            raise _Interrupted("the transfer was cut") from None
        except httpx.ConnectError as error:
            if "CERTIFICATE" in str(error):
                raise DownloadError(
                    f"{url}: {error}. Name its authority's file in PIP_CERT."
                ) from None
            raise _Interrupted(f"the server cannot be reached ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise DownloadError(f"{url}: {error}") from None


def _check_status(url: str, response: httpx.Response) -> None:
    answer = f"the server answered {response.status_code} {response.reason_phrase}"
    if response.status_code in _WORTH_RETRYING:
        raise _Interrupted(answer)
    if not response.is_success:
        raise DownloadError(f"{url}: {answer}")


def _client(url: str, pip: PipSettings, seconds: float) -> httpx.Client:
    address = urlsplit(url)
    context = httpx.create_ssl_context(
        verify=not {address.hostname, _host(url)} & set(pip.trusted_hosts)
    )
    if pip.cert and context.verify_mode != ssl.CERT_NONE:
        context.load_verify_locations(pip.cert)
    if pip.client_cert:
        context.load_cert_chain(pip.client_cert)
    auth = _credentials(url, pip)
    return httpx.Client(
        auth=auth, verify=context, proxy=pip.proxy or None, timeout=seconds, follow_redirects=True
    )


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _credentials(url: str, pip: PipSettings) -> httpx.Auth | None:
    """Return the password for an address: its own, that of an index on the same server, or one from ~/.netrc."""
    indexes = [address for variable in _INDEX_VARIABLES for address in _addresses_in(variable)]
    for known in (url, *indexes, pip.index_url, *pip.extra_index_urls, *pip.find_links):
        parts = urlsplit(known)
        if parts.username and (parts.scheme, _host(known)) == (urlsplit(url).scheme, _host(url)):
            user = unquote(parts.username)
            return httpx.BasicAuth(
                user, unquote(parts.password or "") or _from_keyring(_host(url), user, pip)
            )
    with suppress(FileNotFoundError):
        return httpx.NetRCAuth(os.environ.get("NETRC"))
    return None


def _addresses_in(variable: str) -> list[str]:
    """Return the addresses in one of uv's variables, where each may follow a name and `=`."""
    return [re.sub(r"^[\w-]+=", "", word) for word in os.environ.get(variable, "").split()]


def _from_keyring(host: str, user: str, pip: PipSettings) -> str:
    if pip.keyring_provider == "disabled":
        return ""
    result = process.run(["keyring", "get", host, user], timeout=_SECONDS)
    return result.stdout.rstrip("\n") if result.code == 0 else ""

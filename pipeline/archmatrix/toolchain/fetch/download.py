"""Downloads every package: with a time-out, with retries, and resuming a transfer that was cut."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx

from archmatrix.system import files, pip_settings
from archmatrix.toolchain.fetch.connection import client_for

TIMEOUT_VARIABLE = "ARCHMATRIX_DOWNLOAD_TIMEOUT"

_DEFAULT_TIMEOUT = 30.0
_TRIES = 3
"""How many attempts in a row may bring nothing new. Each waits longer than the one before."""
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_RANGE_REFUSED = 416


class DownloadError(Exception):
    """A file could not be had from an address, for the reason given."""


class _Interrupted(Exception):
    """A transfer ended early, and another may do better."""


def timeout(default: float | None = None) -> float:
    """Return the seconds for which a server may stay silent at the first attempt."""
    text = os.environ.get(TIMEOUT_VARIABLE, "").strip()
    if not text:
        return default or _DEFAULT_TIMEOUT
    is_number = text.replace(".", "", 1).isdecimal()
    if not is_number or float(text) == 0:
        raise DownloadError(
            f"{TIMEOUT_VARIABLE} is '{text}'. Set it to a number of seconds, or unset it."
        )
    return float(text)


class Downloader:
    """Fills a folder with files.

    What is there from an earlier run, whole or in part, is not fetched again.
    """

    def __init__(
        self, folder: Path, on_progress: Callable[[int], None], on_retry: Callable[[str], None]
    ) -> None:
        self.folder = folder
        self._on_progress = on_progress
        self._on_retry = on_retry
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
            # The parts of a resumed file may be of two files, as after a change of mirror. So that
            # one is fetched once more, from its start.
            if not resumed:
                raise DownloadError(
                    f"{url}: it came whole, "
                    "and does not have the sha256 hash that was recorded for it"
                )

    def _transfer(self, url: str, path: Path, seconds: float) -> bool:
        """Complete the file, and return whether a part of it was there before this call."""
        if url.startswith("file:"):
            _copy_local(url, path)
            return False
        path.touch()
        largest = path.stat().st_size
        resumed = largest > 0
        failures = 0
        while True:
            try:
                self._attempt(url, path, seconds * (failures + 1))
                return resumed
            except _Interrupted as reason:
                size = path.stat().st_size
                if size > largest:
                    largest = size
                    failures = 0
                else:
                    failures += 1
                if failures == _TRIES:
                    message = f"{url}: {reason}, after {size} bytes and several tries"
                    raise DownloadError(message) from None
                self._on_retry(f"{path.name}: {reason}; trying again")
                time.sleep(min(failures, seconds))

    def _attempt(self, url: str, path: Path, seconds: float) -> None:
        """Make one request. Raises _Interrupted where another is worth a try."""
        try:
            self._request_rest(url, path, seconds)
        except httpx.TimeoutException:
            raise _Interrupted(f"the server sent nothing for {seconds:g} s") from None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            raise _Interrupted("the transfer was cut") from None
        except httpx.ConnectError as error:
            if "CERTIFICATE" in str(error):
                message = f"{url}: {error}. Name its authority's file in PIP_CERT."
                raise DownloadError(message) from None
            raise _Interrupted(f"the server cannot be reached ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise DownloadError(f"{url}: {error}") from None

    def _request_rest(self, url: str, path: Path, seconds: float) -> None:
        """Ask for what the file lacks, and add it."""
        size = path.stat().st_size
        headers = {"Accept-Encoding": "identity"}
        if size:
            headers["Range"] = f"bytes={size}-"
        with (
            client_for(url, self._pip, seconds) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            if size and response.status_code == _RANGE_REFUSED:
                return  # nothing is lacking, and the hash will tell whether it is the right file
            _check_status(url, response)
            self._save(response, path)

    def _save(self, response: httpx.Response, path: Path) -> None:
        # A server that ignores the range sends the whole file.
        mode = "ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb"
        with open(path, mode) as file:
            for block in response.iter_raw():
                file.write(block)
                self._sizes[path] = file.tell()
                sizes = list(self._sizes.values())  # a copy, as other threads add to them
                self._on_progress(sum(sizes))


def _copy_local(url: str, path: Path) -> None:
    source = unquote(urlsplit(url).path)
    try:
        shutil.copyfile(source, path)
    except FileNotFoundError:
        raise DownloadError(f"{url}: there is no such file") from None


def _check_status(url: str, response: httpx.Response) -> None:
    answer = f"the server answered {response.status_code} {response.reason_phrase}"
    if response.status_code in _WORTH_RETRYING:
        raise _Interrupted(answer)
    if not response.is_success:
        raise DownloadError(f"{url}: {answer}")

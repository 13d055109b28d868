"""Runs uv, which finds and installs Python packages for us.

It is given the index and the certificates that pip would use.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from . import pip_settings, process
from .pip_settings import PipSettings


def run(
    arguments: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    main_index_first: bool = False,
) -> process.Result:
    """Run uv. Its own variables win over pip's settings, and `env` is set on top of all.

    `main_index_first` turns to pip's other sources only if the main index fails. They often hold a
    torch for the CPU alone, which would win as the later version.
    """
    pip = pip_settings.read()

    def attempt(sources: dict[str, str], *options: str) -> process.Result:
        variables = _connection(pip) | sources
        variables.update(os.environ)
        variables.update(_certificates(pip))
        variables.update(env or {})
        return process.run([find_uv_bin(), *arguments, *options], env=variables, cwd=cwd)

    other_sources = _other_sources(pip)
    if pip.no_index:
        return attempt(other_sources, "--no-index")
    if main_index_first and other_sources:
        result = attempt({})
        if result.code == 0:
            return result
    return attempt(other_sources)


def _connection(pip: PipSettings) -> dict[str, str]:
    """Return uv's variables for pip's main index, and for how to reach it."""
    variables = {}
    if pip.index_url:
        variables["UV_DEFAULT_INDEX"] = pip.index_url
    if pip.trusted_hosts:
        variables["UV_INSECURE_HOST"] = " ".join(pip.trusted_hosts)
    if pip.timeout:
        variables["UV_HTTP_TIMEOUT"] = str(math.ceil(pip.timeout))
    if pip.keyring_provider != "disabled":
        variables["UV_KEYRING_PROVIDER"] = "subprocess"
    if pip.proxy:
        variables["HTTP_PROXY"] = pip.proxy
        variables["HTTPS_PROXY"] = pip.proxy
    return variables


def _certificates(pip: PipSettings) -> dict[str, str]:
    variables = {}
    if pip.cert:
        variables["SSL_CERT_FILE"] = pip.cert
    if pip.client_cert:
        variables["SSL_CLIENT_CERT"] = pip.client_cert
    return variables


def _other_sources(pip: PipSettings) -> dict[str, str]:
    """Return uv's variables for pip's extra indexes and its `find-links`."""
    variables = {}
    if pip.extra_index_urls:
        variables["UV_EXTRA_INDEX_URL"] = " ".join(pip.extra_index_urls)
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip chooses among indexes
    links = []
    for place in pip.find_links:
        if "://" in place:
            links.append(place)
        elif os.path.exists(place):  # pip passes over a folder that is not there; uv would fail
            links.append(os.path.abspath(place))
    if links:
        variables["UV_FIND_LINKS"] = ",".join(links)
    return variables

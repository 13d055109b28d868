"""Connects to a server as pip would: with its certificates, its proxy and its passwords."""

from __future__ import annotations

import os
import re
import ssl
from urllib.parse import unquote, urlsplit

import httpx

from archmatrix.system import process
from archmatrix.system.pip_settings import PipSettings

_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")
_KEYRING_TIMEOUT = 30.0


def client_for(url: str, pip: PipSettings, seconds: float) -> httpx.Client:
    """Return a client for one address, which gives up after so many seconds of silence."""
    return httpx.Client(
        verify=_ssl_context(url, pip),
        auth=_credentials(url, pip),
        proxy=pip.proxy or None,
        timeout=seconds,
        follow_redirects=True,
    )


def _ssl_context(url: str, pip: PipSettings) -> ssl.SSLContext:
    is_trusted = urlsplit(url).hostname in pip.trusted_hosts or _host(url) in pip.trusted_hosts
    context = httpx.create_ssl_context(verify=not is_trusted)
    if pip.cert and context.verify_mode != ssl.CERT_NONE:
        context.load_verify_locations(pip.cert)
    if pip.client_cert:
        context.load_cert_chain(pip.client_cert)
    return context


def _host(url: str) -> str:
    """Return an address's host, with its port if it gives one."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _credentials(url: str, pip: PipSettings) -> httpx.Auth | None:
    """Return an address's own password, or that of an index on its server, or one from ~/.netrc."""
    scheme = urlsplit(url).scheme
    host = _host(url)
    for known in (url, *_index_urls(pip)):
        parts = urlsplit(known)
        if parts.username and parts.scheme == scheme and _host(known) == host:
            user = unquote(parts.username)
            if parts.password:
                return httpx.BasicAuth(user, unquote(parts.password))
            return httpx.BasicAuth(user, _from_keyring(host, user, pip))
    try:
        return httpx.NetRCAuth(os.environ.get("NETRC"))
    except FileNotFoundError:
        return None


def _index_urls(pip: PipSettings) -> list[str]:
    """Return the addresses of uv's sources of packages, and then pip's."""
    of_uv = []
    for variable in _UV_INDEX_VARIABLES:
        for word in os.environ.get(variable, "").split():
            of_uv.append(re.sub(r"^[\w-]+=", "", word))  # an address may follow a name and `=`
    return [*of_uv, pip.index_url, *pip.extra_index_urls, *pip.find_links]


def _from_keyring(host: str, user: str, pip: PipSettings) -> str:
    if pip.keyring_provider == "disabled":
        return ""
    result = process.run(["keyring", "get", host, user], timeout=_KEYRING_TIMEOUT)
    if result.code != 0:
        return ""
    return result.stdout.rstrip("\n")

"""How pip reaches its package index here, from its configuration files and PIP_ variables."""

from __future__ import annotations

import configparser
import os
import ssl
import sys
from dataclasses import dataclass

from . import secrets

_SECTIONS = ("global", "install")


@dataclass(frozen=True, kw_only=True)
class PipSettings:
    index_url: str
    extra_index_urls: list[str]
    find_links: list[str]
    no_index: bool
    cert: str
    """A file of the authorities to trust. Where pip names none, it is the system's."""
    client_cert: str
    trusted_hosts: list[str]
    proxy: str
    timeout: float | None
    keyring_provider: str


def read() -> PipSettings:
    """Return the settings that `pip install` would use in this environment."""
    values = _from_files()
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            values[_normalised(name.removeprefix("PIP_"))] = value
    secrets.learn({f"pip.{name}": value for name, value in values.items()})
    cert = os.path.expanduser(values.get("cert", "")) or _usual_authorities()
    timeout = values.get("timeout") or values.get("default-timeout")
    return PipSettings(
        index_url=values.get("index-url", ""),
        extra_index_urls=values.get("extra-index-url", "").split(),
        find_links=values.get("find-links", "").split(),
        no_index=values.get("no-index", "").lower() in ("1", "on", "true", "yes"),
        cert=cert,
        client_cert=os.path.expanduser(values.get("client-cert", "")),
        trusted_hosts=values.get("trusted-host", "").split(),
        proxy=values.get("proxy", ""),
        timeout=float(timeout) if timeout else None,
        keyring_provider=values.get("keyring-provider", ""),
    )


def _normalised(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _usual_authorities() -> str:
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return named or ssl.get_default_verify_paths().cafile or ""


def _files() -> list[str]:
    """Return pip's configuration files. A later one wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    system_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    found = [f"{folder}/pip/pip.conf" for folder in system_folders]
    found.append("/etc/pip.conf")
    if not os.path.exists(named):
        config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        found += ["~/.pip/pip.conf", f"{config_home}/pip/pip.conf"]
    found += [f"{sys.prefix}/pip.conf", named]
    return [os.path.expanduser(path) for path in found]


def _from_files() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(), encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise OSError(f"pip's configuration cannot be read: {error}") from None
    values = {}
    for section in _SECTIONS:
        if parser.has_section(section):
            for name, value in parser.items(section):
                values[_normalised(name)] = value
    return values

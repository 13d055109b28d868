"""Copies the package's metadata from setup.py into pyproject.toml, where that lacks it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from tomlkit.exceptions import TOMLKitError

from archmatrix.model.errors import UsageError
from archmatrix.system import files

Metadata = Mapping[str, Any]
"""The arguments of `setup`, with those of the configuration files."""

_SCRIPT_GROUPS = {"console_scripts": "scripts", "gui_scripts": "gui-scripts"}
_LONGEST_ON_ONE_LINE = 70


def with_metadata(root: Path, metadata: Metadata) -> str:
    """Return the text of pyproject.toml with all that would be lost with setup.py."""
    try:
        document = tomlkit.parse(files.read_text(root / "pyproject.toml"))
    except TOMLKitError as error:
        raise UsageError(f"pyproject.toml: {error}", "Correct that line.") from None
    had_project = "project" in document
    project = document.setdefault("project", tomlkit.table())
    tool = _setuptools_table(root, metadata)

    fields = _project_table(root, metadata)
    version_attribute = _version_attribute(root, metadata)
    if had_project:
        # setuptools has taken from setup.py only what the table calls dynamic.
        fields = {key: value for key, value in fields.items() if key in project.get("dynamic", ())}
    elif version_attribute:
        del fields["version"]
        fields["dynamic"] = ["version"]
        tool["dynamic"] = {"version": {"attr": version_attribute}}
    present = document.get("tool", {}).get("setuptools", {})
    for key, value in fields.items():
        if key in present.get("dynamic", ()):
            continue
        project[key] = _laid_out(value)
        if had_project:
            project["dynamic"].remove(key)

    for key, value in tool.items():
        if key not in present:
            tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
            tools.setdefault("setuptools", tomlkit.table())[key] = _laid_out(value)
    return tomlkit.dumps(document)


def _laid_out(value: Any) -> Any:
    """Return a value as people write it: a table on one line if short, and a long list on many."""
    is_short = len(str(value)) <= _LONGEST_ON_ONE_LINE
    if isinstance(value, dict) and is_short:
        return _inline(value)
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(_inline(each) for each in value)
        return array.multiline(not is_short)
    return value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _project_table(root: Path, metadata: Metadata) -> dict[str, Any]:
    keywords = metadata.get("keywords", [])
    urls = {"Homepage": metadata.get("url"), "Download": metadata.get("download_url")}
    groups = _entry_points(metadata)
    table = {
        "name": metadata.get("name", root.name),
        "version": metadata.get("version", "0.0.0"),
        "description": metadata.get("description"),
        "readme": _readme(root, metadata),
        "license": _license(metadata),
        "authors": _people(metadata, "author"),
        "maintainers": _people(metadata, "maintainer"),
        "keywords": [word.strip() for word in keywords],
        "classifiers": metadata.get("classifiers"),
        "requires-python": metadata.get("python_requires"),
        "dependencies": metadata.get("install_requires"),
        "optional-dependencies": metadata.get("extras_require"),
        "urls": {name: url for name, url in urls.items() if url} | metadata.get("project_urls", {}),
        **{key: groups.pop(group, None) for group, key in _SCRIPT_GROUPS.items()},
        "entry-points": groups,
    }
    return {key: value for key, value in table.items() if value}


def _readme(root: Path, metadata: Metadata) -> Any:
    text = metadata.get("long_description", "").strip()
    if not text:
        return None
    for path in sorted(root.glob("README.*")):
        if path.suffix in (".md", ".rst", ".txt") and files.read_text(path).strip() == text:
            return path.name
    content_type = metadata.get("long_description_content_type", "text/plain")
    return {"text": text, "content-type": content_type}


def _license(metadata: Metadata) -> str | None:
    """Return the licence as an SPDX expression, which is all that pyproject.toml may have."""
    # setuptools refuses one beside a classifier for the licence.
    if any(each.startswith("License ::") for each in metadata.get("classifiers", ())):
        return None
    try:
        return str(canonicalize_license_expression(metadata.get("license", "")))
    except InvalidLicenseExpression:
        return None


def _people(metadata: Metadata, role: str) -> list[dict[str, str]]:
    addresses = re.findall(r"[^\s,;<>]+@[^\s,;<>]+", metadata.get(f"{role}_email", ""))
    people = [{"email": address} for address in addresses]
    if role not in metadata:
        return people
    if len(people) == 1 and "," not in metadata[role]:
        return [{"name": metadata[role], **people[0]}]
    return [{"name": name.strip()} for name in metadata[role].split(",")] + people


def _entry_points(metadata: Metadata) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {}
    for group, name, target in metadata.get("entry_points", ()):
        groups.setdefault(group, {})[name] = target
    return groups


def top_packages(metadata: Metadata) -> list[str]:
    """Return the packages that lie in no other."""
    packages = metadata.get("packages", [])
    return [name for name in packages if name.rpartition(".")[0] not in packages]


def _setuptools_table(root: Path, metadata: Metadata) -> dict[str, Any]:
    table = {
        "package-dir": metadata.get("package_dir"),
        "py-modules": metadata.get("py_modules"),
        "script-files": metadata.get("scripts"),
        "package-data": _by_package(metadata.get("package_data", {})),
        "exclude-package-data": _by_package(metadata.get("exclude_package_data", {})),
    }
    table = {key: value for key, value in table.items() if value}
    # Their defaults differ in pyproject.toml.
    table["include-package-data"] = bool(metadata.get("include_package_data"))
    table["packages"] = _packages(root, metadata)
    return table


def _by_package(patterns: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {package or "*": each for package, each in patterns.items()}


def _packages(root: Path, metadata: Metadata) -> Any:
    """Return a search, which also finds later packages, if it gives the same. Else the list."""
    from setuptools import find_packages  # slow to import

    listed = sorted(metadata.get("packages", []))
    where = metadata.get("package_dir", {}).get("", ".")
    include = [pattern for name in top_packages(metadata) for pattern in (name, f"{name}.*")]
    if not listed or sorted(find_packages(str(root / where), include=include)) != listed:
        return listed
    search = {"include": include, "namespaces": False}
    if where != ".":
        search["where"] = [where]
    return {"find": search}


def _version_attribute(root: Path, metadata: Metadata) -> str | None:
    """Return the `__version__` of a package that has the version, so that it stands only once."""
    where = root / metadata.get("package_dir", {}).get("", ".")
    assignment = rf"""(?m)^__version__ *= *["']{re.escape(metadata.get("version", "?"))}["']"""
    for package in top_packages(metadata):
        for module in ("__init__", "version", "_version"):
            path = where.joinpath(*package.split("."), f"{module}.py")
            if re.search(assignment, files.read_text(path)):
                return f"{package}.{module}.__version__".replace(".__init__.", ".")
    return None

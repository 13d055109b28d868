"""A static package index for each label of split wheels, as PyTorch has one for each toolkit."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from packaging.utils import parse_wheel_filename

from archmatrix.system import files

FOLDER = "index"


def write(dist: Path, by_label: Mapping[str, Sequence[Path]]) -> None:
    """Write dist/index/<label>/, whose pages lead to these wheels in dist/."""
    top = dist / FOLDER
    _write_page(top, {label: f"{label}/" for label in by_label})
    for label, wheels in by_label.items():
        projects: dict[str, dict[str, str]] = {}
        for wheel in wheels:
            project, *_ = parse_wheel_filename(wheel.name)
            address = f"../../../{quote(wheel.name)}#sha256={files.sha256(wheel)}"
            projects.setdefault(project, {})[wheel.name] = address
        _write_page(top / label, {name: f"{name}/" for name in projects})
        for name, links in projects.items():
            _write_page(top / label / name, links)


def _write_page(folder: Path, links: Mapping[str, str]) -> None:
    lines = ["<!DOCTYPE html>", '<meta name="generator" content="archmatrix">']
    for text, address in sorted(links.items()):
        lines.append(f'<a href="{html.escape(address)}">{html.escape(text)}</a><br>')
    files.write(folder / "index.html", "\n".join(lines) + "\n")


def remove(dist: Path) -> None:
    """Delete the pages that we wrote, and nothing else that their folders hold."""
    for page in sorted((dist / FOLDER).rglob("index.html"), key=lambda path: -len(path.parts)):
        if 'content="archmatrix"' in files.read_text(page):
            page.unlink()
            if not any(page.parent.iterdir()):
                page.parent.rmdir()

"""What the jobs of every service share: where things are, and the shell lines that they run."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.model.load_rules import Words
from archmatrix.system import files

EXCHANGE = "build/_ci"
"""Tar files go between jobs through here.

The services' own archives lose file modes and refuse a `:`.
"""
PYPI_FILES = "build/_publish/pypi"
RELEASE_FILES = "build/_publish/release"
NO_BUILD = "ARCHMATRIX_NO_BUILD"
REQUIRE_DEVICE = "ARCHMATRIX_REQUIRE_DEVICE"

_STARTED = f"{EXCHANGE}/started"
STARTING_A_SHARD = f'mkdir -p {EXCHANGE} "$CCACHE_DIR" && touch {_STARTED}'
UNPACKING_COMPILED = (
    f'mkdir -p "$CCACHE_DIR"; for file in {EXCHANGE}/compiled-*.tar; '
    'do if [ -e "$file" ]; then tar -xf "$file" -C "$CCACHE_DIR"; rm "$file"; fi; done'
)

_OUR_PROJECT_NAME = re.compile(r"""^name\s*=\s*["']archmatrix["']""", re.MULTILINE)
_CREDENTIALS = re.compile(r"://(?!git@)[^/]*@")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Where a workflow finds things.

    Paths are relative to the top of the repository, where every job starts.
    """

    matrix: str
    noxfile: str
    install: Words
    """Empty where the runners already have archmatrix."""
    test_requirements: Words
    matrix_requirements: bool
    commands: Words
    runner: Words
    python: str
    image: str
    allow_forks: bool
    prefix: str
    """What the noxfile puts before the name of each of our sessions."""
    changed_since: str
    plan_arguments: Words
    """The options that the plan job must pass on."""
    is_release: bool

    @property
    def root(self) -> str:
        return os.path.dirname(self.matrix) or "."

    @property
    def dist(self) -> str:
        return self._in_root("dist")

    @property
    def report(self) -> str:
        return self._in_root("build/report")

    def _in_root(self, path: str) -> str:
        return os.path.normpath(f"{self.root}/{path}")

    @property
    def nox(self) -> str:
        """Return the start of a Nox command, as shell text."""
        if self.noxfile == "noxfile.py":
            return "nox"
        return shlex.join(["nox", f"--noxfile={self.noxfile}"])

    def archmatrix(self, *arguments: str) -> str:
        """Return an archmatrix command for this matrix, as shell text."""
        words = ["archmatrix", *arguments]
        if self.matrix != "matrix.yaml":
            words.append(f"--matrix={self.matrix}")
        return shlex.join(words)

    def installing(self, venv: str) -> list[str]:
        """Return the shell lines that install archmatrix.

        `venv` is shell text, to go within double quotes.
        """
        if not self.install:
            return []
        return [f'python3 -m venv "{venv}"', f'export PATH="{venv}/bin:$PATH"', _pip(self.install)]

    def installing_for_tests(self, backend: str) -> list[str]:
        """Return the shell lines that install what the tests need. `backend` is shell text."""
        lines = []
        wanted = list(self.test_requirements)
        if self.matrix_requirements:
            listing = f"{EXCHANGE}/requirements.txt"
            command = self.archmatrix("requirements")
            lines += [f"mkdir -p {EXCHANGE}", f"{command} --backend {backend} > {listing}"]
            wanted += ["-r", listing]
        if wanted:
            lines.append(_pip(wanted))
        return lines

    def packing(self, kind: str, key: str) -> list[str]:
        """Return the shell lines that pack the results of a job of this kind.

        `key` is shell text, to go within double quotes. Logs stay behind: they may hold secrets.
        """
        tars = tar_files(kind, key)
        if kind == "shard":  # what it has put into ccache, or found there
            used = f'find . -type f -newer "$OLDPWD/{_STARTED}"'
            return [f'(cd "$CCACHE_DIR" && {used} | tar -cf - -T -) > "{tars["compiled"]}"']
        root = shlex.quote(self.root)
        folders = [EXCHANGE, self._in_root("build/_records"), self._in_root("artifacts")]
        records = f"(cd {root} && find build/_records -name '*.json' | tar -cf - -T -)"
        lines = [shlex.join(["mkdir", "-p", *folders]), f'{records} > "{tars["records"]}"']
        if "artifacts" in tars:
            lines.append(f'tar -cf "{tars["artifacts"]}" -C {root} artifacts')
        return lines

    def unpacking(self, what: str) -> str:
        """Return the shell line that unpacks the other jobs' "records" or "artifacts"."""
        tars = f"{EXCHANGE}/{what}-*.tar"
        extract = f'tar -xf "$file" -C {shlex.quote(self.root)}'
        return f'for file in {tars}; do if [ -e "$file" ]; then {extract}; fi; done'

    def packing_wheel(self) -> list[str]:
        """Return the shell lines that pack the wheels from the build jobs' artifacts.

        They also test them, except in a release, which has jobs for that.
        """
        session = "wheel" if self.is_release else "test-wheel"
        return [self.unpacking("artifacts"), f"{self.nox} -s {self.prefix}{session}"]

    def testing_packed_wheels(self, options: str) -> str:
        """Return the shell line that tests what dist/ holds. `options` is shell text."""
        return f"{self.nox} -s {self.prefix}test-wheel -- --packed {options}"

    def reporting(self) -> list[str]:
        """Return the shell lines that make the report, from the other jobs' records."""
        return [self.unpacking("records"), f"{self.nox} -s {self.prefix}report"]


def tar_files(kind: str, key: str) -> dict[str, str]:
    """Return the files that a job of this kind hands on, by what they hold."""
    if kind == "shard":
        return {"compiled": f"{EXCHANGE}/compiled-{key}.tar"}
    tars = {"records": f"{EXCHANGE}/records-{key}.tar"}
    if kind == "build":
        tars["artifacts"] = f"{EXCHANGE}/artifacts-{key}.tar"
    return tars


def gathering(dist: str) -> list[str]:
    """Return the shell lines that fill RELEASE_FILES, and PYPI_FILES with what PyPI takes."""
    folder = shlex.quote(f"./{dist}")
    packages = f"find {folder} -maxdepth 1 -type f '(' -name '*.whl' -o -name '*.tar.gz' ')'"
    pack_debug = f"tar -czf {RELEASE_FILES}/debug-information.tar.gz -C {folder} debug"
    return [
        f"mkdir -p {PYPI_FILES} {RELEASE_FILES}",
        f"{packages} -exec cp {{}} {RELEASE_FILES} ';'",
        f"{packages} ! -name '*+*' -exec cp {{}} {PYPI_FILES} ';'",
        f"if [ -d {folder}/debug ]; then {pack_debug}; fi",
    ]


def _pip(wanted: Sequence[str]) -> str:
    return shlex.join(["python3", "-m", "pip", "install", "--quiet", *wanted])


def installing_ccache(as_root: str = "") -> str:
    """Return the shell line that tries to get ccache. `as_root` goes before each apt command."""
    apt = f"{as_root}apt-get update -q && {as_root}apt-get install -qy ccache"
    return f"command -v ccache || {{ {apt}; }} || echo 'Building without ccache.'"


def repository(matrix: Matrix) -> Path:
    """Return the top of the checkout.

    Before `git init`, the working folder stands for it if it holds the matrix.
    """
    for folder in (matrix.root, *matrix.root.parents):
        if (folder / ".git").exists():
            return folder
    if files.within(matrix.root, Path.cwd()):
        return Path.cwd()
    return matrix.root


def noxfile(matrix: Matrix) -> Path:
    """Return the checkout's nearest noxfile at or above the matrix, or else where one belongs."""
    top = repository(matrix)
    for folder in (matrix.root, *matrix.root.parents):
        path = folder / "noxfile.py"
        if files.within(folder, top) and path.is_file():
            return path
    return matrix.root / "noxfile.py"


def default_install(top: Path) -> str:
    """Return what pip should install to get archmatrix.

    Never the bare name: it is not on PyPI, so that would install whatever a stranger puts there.
    """
    if _OUR_PROJECT_NAME.search(files.read_text(top / "pyproject.toml")):
        return "."
    requirement = _git_requirement(_installed_from())
    if not requirement:
        raise UsageError(
            "the jobs must install archmatrix, "
            "and this copy did not come from a git URL that they could use",
            "Give --install with a git URL, a wheel or a folder in the repository; "
            "or --preinstalled.",
        )
    return requirement


def _installed_from() -> dict[str, Any]:
    """Return pip's record of where this copy of archmatrix came from. Empty if there is none."""
    try:
        text = metadata.distribution("archmatrix").read_text("direct_url.json")
        origin: dict[str, Any] = json.loads(text or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return {}
    return origin


def _git_requirement(origin: dict[str, Any]) -> str | None:
    """Return a requirement for the same commit, if the origin is a git URL that others can use."""
    vcs = origin.get("vcs_info", {})
    url = origin.get("url", "")
    if vcs.get("vcs") != "git" or url.startswith("file:"):
        return None
    url = _CREDENTIALS.sub("://", url)
    requirement = f"archmatrix @ git+{url}@{vcs['commit_id']}"
    if origin.get("subdirectory"):
        requirement += f"#subdirectory={origin['subdirectory']}"
    return requirement

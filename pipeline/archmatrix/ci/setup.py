"""What the jobs of every service share: where things are, and the shell lines that install, run and pack."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.model.load_rules import Words
from archmatrix.system import files

EXCHANGE = "build/_ci"
"""Tar files go between jobs through here. The services' own archives lose file modes and refuse a `:`."""
NO_BUILD = "ARCHMATRIX_NO_BUILD"
TEST_VARIABLES = {"ARCHMATRIX_REQUIRE_DEVICE": "1", NO_BUILD: "1"}


class Setup(NamedTuple):
    """Where a workflow finds things. Paths are relative to the top of the repository, where every job starts."""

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

    @property
    def root(self) -> str:
        return os.path.dirname(self.matrix) or "."

    @property
    def dist(self) -> str:
        return os.path.normpath(f"{self.root}/dist")

    @property
    def packing_wheel(self) -> list[str]:
        """Return the shell lines that pack and test the wheel, from the build jobs' artifacts."""
        return [self.unpacking("artifacts"), f"{self.nox} -s {self.prefix}test-wheel"]

    @property
    def report(self) -> str:
        return os.path.normpath(f"{self.root}/build/report")

    def archmatrix(self, *arguments: str) -> str:
        chosen = [] if self.matrix == "matrix.yaml" else [f"--matrix={self.matrix}"]
        return shlex.join(["archmatrix", *arguments, *chosen])

    @property
    def nox(self) -> str:
        return (
            "nox"
            if self.noxfile == "noxfile.py"
            else shlex.join(["nox", f"--noxfile={self.noxfile}"])
        )

    def installing(self, venv: str) -> list[str]:
        """Return the shell lines that install archmatrix. `venv` is shell text, to go within double quotes."""
        if not self.install:
            return []
        return [f'python3 -m venv "{venv}"', f'export PATH="{venv}/bin:$PATH"', _pip(self.install)]

    def installing_for_tests(self, backend: str) -> list[str]:
        """Return the shell lines that install what the tests need. `backend` is shell text."""
        wanted, lines = list(self.test_requirements), []
        if self.matrix_requirements:
            listing = f"{EXCHANGE}/requirements.txt"
            lines = [
                f"mkdir -p {EXCHANGE}",
                f"{self.archmatrix('requirements')} --backend {backend} > {listing}",
            ]
            wanted += ["-r", listing]
        return [*lines, _pip(wanted)] if wanted else []

    def packing(self, key: str, *, artifacts: bool) -> list[str]:
        """Return the shell lines that pack a job's results.

        `key` is shell text, to go within double quotes. Logs stay behind: they may hold secrets.
        """
        root = shlex.quote(self.root)
        folders = [
            os.path.normpath(f"{self.root}/{name}") for name in ("build/_records", "artifacts")
        ]
        records = f"(cd {root} && find build/_records -name '*.json' | tar -cf - -T -)"
        lines = [
            shlex.join(["mkdir", "-p", EXCHANGE, *folders]),
            f'{records} > "{EXCHANGE}/records-{key}.tar"',
        ]
        return (
            [*lines, f'tar -cf "{EXCHANGE}/artifacts-{key}.tar" -C {root} artifacts']
            if artifacts
            else lines
        )

    def unpacking(self, what: str) -> str:
        extract = f'tar -xf "$file" -C {shlex.quote(self.root)}'
        return (
            f'for file in {EXCHANGE}/{what}-*.tar; do if [ -e "$file" ]; then {extract}; fi; done'
        )


def _pip(wanted: Sequence[str]) -> str:
    return shlex.join(["python3", "-m", "pip", "install", "--quiet", *wanted])


def installing_ccache(as_root: str = "") -> str:
    apt = f"{as_root}apt-get update -q && {as_root}apt-get install -qy ccache"
    return f"command -v ccache || {{ {apt}; }} || echo 'Building without ccache.'"


def repository(matrix: Matrix) -> Path:
    """Return the top of the checkout. Before `git init`, the working folder stands for it if it holds the matrix."""
    fallback = Path.cwd() if files.within(matrix.root, Path.cwd()) else matrix.root
    return next(
        (folder for folder in (matrix.root, *matrix.root.parents) if (folder / ".git").exists()),
        fallback,
    )


def noxfile(matrix: Matrix) -> Path:
    top = repository(matrix)
    folders = [
        folder for folder in (matrix.root, *matrix.root.parents) if files.within(folder, top)
    ]
    return (
        next((folder for folder in folders if (folder / "noxfile.py").is_file()), matrix.root)
        / "noxfile.py"
    )


def default_install(top: Path) -> str:
    """Return what pip should install to get archmatrix.

    Never the bare name: it is not on PyPI, so that would install whatever a stranger puts there.
    """
    if re.search(
        r"""^name\s*=\s*["']archmatrix["']""", files.read_text(top / "pyproject.toml"), re.M
    ):
        return "."
    try:
        origin = json.loads(
            metadata.distribution("archmatrix").read_text("direct_url.json") or "{}"
        )
    except (metadata.PackageNotFoundError, ValueError):
        origin = {}
    if requirement := _from_git(origin):
        return requirement
    raise UsageError(
        "the jobs must install archmatrix, and this copy did not come from a git URL that they could use",
        "Give --install with a git URL, a wheel or a folder in the repository; or --preinstalled.",
    )


def _from_git(origin: dict[str, Any]) -> str | None:
    vcs, url = origin.get("vcs_info", {}), origin.get("url", "")
    if vcs.get("vcs") != "git" or url.startswith("file:"):
        return None
    url = re.sub(r"://(?!git@)[^/]*@", "://", url)
    folder = f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""
    return f"archmatrix @ git+{url}@{vcs['commit_id']}{folder}"

"""Installs the pre-commit hook that validates the matrix."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from archmatrix.model.errors import MachineError, UsageError
from archmatrix.system import console, files, process

CONFIG = ".pre-commit-config.yaml"
_HOOK = """\
  - repo: local
    hooks:
      - id: archmatrix-validate
        name: validate matrix.yaml
        entry: archmatrix validate
        language: system
        files: (^|/)matrix\\.ya?ml$
"""


def _pre_commit_command() -> list[str]:
    if importlib.util.find_spec("pre_commit"):
        return [sys.executable, "-m", "pre_commit"]
    program = shutil.which("pre-commit")
    if program:
        return [program]
    raise MachineError("pre-commit is not installed", "Run `pip install pre-commit`.")


def _git(folder: Path, *arguments: str) -> str:
    return process.run(["git", *arguments], cwd=folder).stdout.rstrip("\n")


class Hooks:
    """The git hooks of a repository.

    The constructor raises if ours can't be installed, and changes nothing.
    """

    def __init__(self, folder: Path) -> None:
        top = _git(folder, "rev-parse", "--show-toplevel")
        if not top:
            raise UsageError(
                f"{folder} is not in a git repository",
                "Run `git init` first, or leave out --hooks.",
            )
        self._top = Path(top)
        self._scopes: set[str] = set()
        """The scopes of git's settings in which core.hooksPath is set."""
        listed = _git(self._top, "config", "--show-scope", "--get-all", "core.hooksPath")
        for line in listed.splitlines():
            scope, _, value = line.partition("\t")
            self._refuse_unless_default(scope, value)
            self._scopes.add(scope)
        self._pre_commit = _pre_commit_command()

    def _refuse_unless_default(self, scope: str, value: str) -> None:
        """Raise unless git's hooks are in their usual place.

        A setting outside the repository is refused whatever it says: other repositories depend on
        it.
        """
        git_dir = self._top / _git(self._top, "rev-parse", "--git-common-dir")
        default = os.path.realpath(git_dir / "hooks")
        given = os.path.realpath(self._top / os.path.expanduser(value))
        if given != default or scope not in ("local", "worktree"):
            raise UsageError(
                f"git's {scope} core.hooksPath is set to {value}, where pre-commit cannot install",
                "Nothing was changed. Call `archmatrix validate` from the hooks there, "
                f"or run `git config --{scope} --unset core.hooksPath`.",
            )

    def install(self) -> None:
        for scope in self._scopes:
            _git(self._top, "config", f"--{scope}", "--unset-all", "core.hooksPath")
            console.say("Cleared core.hooksPath, which only named the default.")
        config = self._top / CONFIG
        if not config.exists():
            files.write(config, f"repos:\n{_HOOK}")
            console.say(f"Wrote {CONFIG}")
        elif "archmatrix" not in files.read_text(config):
            console.say(f"Kept {CONFIG}. Add this under its 'repos':\n{_HOOK}")
        result = process.run([*self._pre_commit, "install"], cwd=self._top)
        if result.code != 0:
            raise MachineError(
                f"pre-commit {result.describe()}", "Run `pre-commit install` to see more."
            )
        console.say(result.stdout.strip())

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


def _pre_commit() -> list[str]:
    if importlib.util.find_spec("pre_commit"):
        return [sys.executable, "-m", "pre_commit"]
    if program := shutil.which("pre-commit"):
        return [program]
    raise MachineError("pre-commit is not installed", "Run `pip install pre-commit`.")


class Hooks:
    """The git hooks of a repository. The constructor raises if ours can't be installed, and changes nothing."""

    def __init__(self, folder: Path) -> None:
        self._top = folder
        if not (top := self._git("rev-parse", "--show-toplevel")):
            raise UsageError(
                f"{folder} is not in a git repository",
                "Run `git init` first, or leave out --hooks.",
            )
        self._top = Path(top)
        listed = self._git("config", "--show-scope", "--get-all", "core.hooksPath")
        self._settings = [line.partition("\t")[::2] for line in listed.splitlines()]
        for scope, value in self._settings:
            self._refuse_unless_default(scope, value)
        self._pre_commit = _pre_commit()

    def _refuse_unless_default(self, scope: str, value: str) -> None:
        """Raise unless git's hooks are in their usual place.

        A setting outside the repository is refused whatever it says: other repositories depend on it.
        """
        default = os.path.realpath(self._top / self._git("rev-parse", "--git-common-dir") / "hooks")
        if os.path.realpath(self._top / os.path.expanduser(value)) != default or scope not in (
            "local",
            "worktree",
        ):
            raise UsageError(
                f"git's {scope} core.hooksPath is set to {value}, where pre-commit cannot install",
                "Nothing was changed. Call `archmatrix validate` from the hooks there, "
                f"or run `git config --{scope} --unset core.hooksPath`.",
            )

    def _git(self, *arguments: str) -> str:
        return process.run(["git", *arguments], cwd=self._top).stdout.rstrip("\n")

    def install(self) -> None:
        for scope in {scope for scope, _ in self._settings}:
            self._git("config", f"--{scope}", "--unset-all", "core.hooksPath")
            console.say("Cleared core.hooksPath, which only named the default.")
        config = self._top / CONFIG
        if not config.exists():
            files.write(config, f"repos:\n{_HOOK}")
            console.say(f"Wrote {CONFIG}")
        elif "archmatrix" not in files.read_text(config):
            console.say(f"Kept {CONFIG}. Add this under its 'repos':\n{_HOOK}")
        if (result := process.run([*self._pre_commit, "install"], cwd=self._top)).code != 0:
            raise MachineError(
                f"pre-commit {result.describe()}", "Run `pre-commit install` to see more."
            )
        console.say(result.stdout.strip())

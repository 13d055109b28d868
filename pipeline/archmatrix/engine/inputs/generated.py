"""Runs a build's `generate` steps. What they write is an input of the build.

Nothing tells us what a step reads. So all run again once anything in the project or the environment
has changed, and the build is stale only if they then write something else.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import sysconfig
from collections.abc import Callable
from pathlib import Path

from archmatrix.engine import diagnostics
from archmatrix.engine.inputs import values
from archmatrix.engine.layout import Layout
from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.units import Unit
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError, raise_if_disk_full
from archmatrix.plan.builds import Build
from archmatrix.system import files, process, signatures
from archmatrix.system.locks import locked

_FILES_SHOWN = 5


class Generated:
    """The generated files of one build."""

    def __init__(self, matrix: Matrix, build: Build, layout: Layout) -> None:
        self._matrix = matrix
        self._build = build
        self._layout = layout
        self._folder = layout.generated(build.id)
        self._scratch = layout.private("generating", build.id)
        self._state_file = self._scratch / "_state"  # no step's name starts like this
        self._checkout = project_files.checkout(matrix, build.backend)

        known = values.of_build(matrix, build, layout)
        self._commands = {}
        for name, step in matrix.generators(build.backend).items():
            own = known | {"output_dir": str(self._scratch / name)}
            self._commands[name] = placeholders.fill_all(step.run, own)
        self._env = {
            **os.environ,
            # Python would take the bytecode of a helper that is edited again within a second.
            "PYTHONDONTWRITEBYTECODE": "1",
            **placeholders.fill_map(build.settings.env, known),
        }

    def refresh(self, on_line: Callable[[str], None] | None = None, *, force: bool = False) -> str:
        """Bring the files up to date, and return their hash. Raises BuildError if a step fails."""
        with locked(self._scratch / "_lock"):
            before = self._surroundings()
            state = files.load_state(self._state_file)
            is_current = (
                state.get("surroundings") == before and state["files"] == self._signatures()
            )
            if is_current and not force:
                return str(state["hash"])

            self._state_file.unlink(missing_ok=True)
            self._folder.mkdir(parents=True, exist_ok=True)
            for old in self._folder.iterdir():
                if old.name not in self._commands:
                    files.remove(old)
            for name, command in self._commands.items():
                self._run(name, command, on_line)
            content = self._content_hash()
            state = {"surroundings": before, "files": self._signatures(), "hash": content}
            files.save_state(self._state_file, state)
            return content

    def check_sources(self, units: list[Unit]) -> None:
        """Raise BuildError for a generated source or include folder that no step has written."""
        for unit in units:
            for pattern in unit.sources:
                inner = sources.within_generated(pattern)
                if inner and not sources.expand(self._matrix, self._folder, inner):
                    raise self._missing(f"{unit.name}: no generated file matches '{pattern}'")
            for name in unit.include_dirs:
                inner = sources.within_generated(name)
                if inner and not (self._folder / inner).is_dir():
                    raise self._missing(f"{unit.name}: no step made the include folder '{name}'")

    def _missing(self, message: str) -> BuildError:
        names = [os.path.relpath(path, self._folder) for path in self._files()]
        written = ", ".join(names[:_FILES_SHOWN]) or "nothing"
        if len(names) > _FILES_SHOWN:
            written += f", and others in {files.shown(self._folder)}"
        return BuildError(message, f"Into {{output_dir}}, the steps wrote {written}.")

    def _run(self, name: str, command: list[str], on_line: Callable[[str], None] | None) -> None:
        """Run a step in an empty folder, and copy over only the files that came out otherwise."""
        output_dir = self._scratch / name
        files.remove(output_dir)
        output_dir.mkdir()
        typed = shlex.join(command)
        if on_line:
            on_line(f"$ {typed}")
        result = process.run(command, env=self._env, cwd=self._matrix.root, on_line=on_line)
        if result.code != 0:
            raise_if_disk_full(result.output)
            lines = [
                f"generate.{name} failed: {command[0]} {result._replace(output='').describe()}"
            ]
            if result.output.strip():
                lines.append(diagnostics.excerpt(result.output))
            remedy = f"To try it, run this in {self._matrix.root}: {typed}"
            raise BuildError("\n".join(lines), remedy)
        output_dir.mkdir(exist_ok=True)  # the step may have removed it
        files.mirror(output_dir, self._folder / name)

    def _surroundings(self) -> str:
        """Return a hash that changes with anything that the steps may read, as far as we look."""
        avoided = [*self._matrix.outputs, self._layout.build, self._layout.artifacts]
        top = self._checkout
        inputs = [
            *sources.once(("everything", top), lambda: project_files.everything(top, avoided))
        ]
        inputs.append(signatures.entries(sysconfig.get_path("purelib")))  # pip changes this
        for program, *arguments in self._commands.values():
            inputs.append(signatures.program(program))
            # A script may lie outside the checkout.
            named = [str(self._matrix.root / word) for word in (program, *arguments)]
            inputs += [path for path in named if os.path.isfile(path)]
        return files.digest(list(self._commands.items()), self._env, signatures.take(inputs))

    def _files(self) -> list[Path]:
        return sorted(path for path in self._folder.rglob("*") if path.is_file())

    def _signatures(self) -> dict[str, str]:
        return signatures.take([*self._files(), *(self._folder / name for name in self._commands)])

    def _content_hash(self) -> str:
        """Return a hash of the files that is the same in every checkout."""
        hashes = {}
        for path in self._files():
            content = path.read_bytes()
            for folder in (self._scratch, self._folder, self._checkout):
                content = content.replace(os.fsencode(folder), b"")
            hashes[os.path.relpath(path, self._folder)] = hashlib.sha256(content).hexdigest()
        return files.digest(hashes)

"""Builds a tree, and builds it again if a source changed meanwhile.

Sources change under a build in two ways. A user saves a file, and we go round again. Or the project writes into its own
source folder, perhaps the target's name: once that is seen, its builds take turns for good.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from archmatrix.engine.drivers.cmake import graph
from archmatrix.engine.drivers.cmake.configuration import Project
from archmatrix.engine.drivers.cmake.tree import Tree
from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import Layout
from archmatrix.model.errors import BuildError
from archmatrix.system import console, files, signatures
from archmatrix.system.locks import locked
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_MOST_ROUNDS = 6
_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)
_DAMAGED_TREE = re.compile(
    r"^ninja: (error|fatal)|FAILED: .*build\.ninja|file (format not recognized|truncated|too short)|malformed archive",
    re.M,
)


class _Source:
    """A source folder, and the files that its project is known to write there."""

    def __init__(self, job: Job, project: Project) -> None:
        self._job, self._project = job, project
        name = files.digest(project.source)[:16]
        self.lock = Layout(job.layout.root).private("locks", f"source-{name}")
        self._note = Layout(job.layout.root).private("written", name)

    def snapshot(self) -> dict[str, str]:
        if self._project.is_supplied:
            return {}
        return signatures.take(
            path
            for path in project_files.walk(self._job.matrix, self._project.source)
            if not path.endswith((".log", ".out"))
        )

    def written(self, *, certain: bool = False) -> set[str]:
        """Return the files that the project writes there. Without `certain`, also those that it only may have made."""
        saved = files.load_state(self._note)
        return {*saved.get("certain", ()), *(() if certain else saved.get("suspected", ()))}

    def add(self, certain: set[str], suspected: Collection[str] = ()) -> None:
        if certain - self.written(certain=True) or set(suspected) - self.written():
            with locked(self._note.with_suffix(".lock")):
                if certain and not self.written(certain=True):
                    first = files.shown(min(certain))
                    console.notice(f"note: the project writes {first} into its sources, so its builds take turns")
                certain = certain | self.written(certain=True)
                files.save_state(
                    self._note, {"certain": sorted(certain), "suspected": sorted({*suspected, *self.written()})}
                )


@contextmanager
def built(job: Job, project: Project, check: Callable[[Tree], None] | None = None) -> Iterator[tuple[Tree, set[str]]]:
    """Build the tree, then yield it and the files that the project generates among its sources.

    They stay as they are within the block. `check` sees the tree between configuring and compiling.
    """
    source, tree = _Source(job, project), Tree(job, project)
    waiting = f"{job.build.id}: waiting for another build of {files.shown(project.source)}"
    earlier: dict[str, tuple[str, str]] = {}
    for round_number in range(_MOST_ROUNDS):
        alone = bool(source.written())
        with locked(source.lock, lambda: console.notice(waiting), shared=not alone):
            try:
                _configure(tree, source, force=round_number > 0 and not job.options.no_configure)
                if source.written() and not alone:
                    continue
                if check:
                    check(tree)
                changed = {} if job.options.configure_only else tree.compile()
            except StepFailed as failure:
                if source.written() and not alone:
                    continue
                if tree.is_new or not _DAMAGED_TREE.search(failure.output):
                    raise
                job.note("The tree is damaged; starting again from an empty one.")
                tree.reset()
                continue
            now = {path: (signature, signatures.content(path)) for path, signature in changed.items()}
            rewritten = {
                path
                for path in now.keys() & earlier.keys()
                if now[path] != earlier[path] and now[path][1] == earlier[path][1]
            }
            source.add(rewritten | (now.keys() & graph.files_generated(tree.path) if now else set()))
            # A file dated in the future seems changed each time, but then its signature stays the same.
            moving = {path for path in now if now[path] != earlier.get(path)} - source.written(certain=True)
            earlier = now
            if not moving and alone == bool(source.written()):
                yield tree, source.written(certain=True)
                return
    raise BuildError("the sources kept changing during the build", "Run it again once they hold still.")


def _configure(tree: Tree, source: _Source, force: bool) -> None:
    def generated() -> str:
        return files.digest({path: signatures.content(path) for path in source.written()})

    if force or not tree.is_configured() or tree.state.generated != generated():
        before = source.snapshot()
        traced = tree.configure()
        changed = _changed(before, after := source.snapshot()) - source.written(certain=True)
        by_cmake = {path for path in changed if files.within(path, *traced.written)}
        source.add(by_cmake)
        if others := changed - by_cmake:
            tree.configure()  # the user may have saved them, and this takes in the edit
            if traced.runs_programs:
                # One that changes in two configures is a program's work. One that only appeared may be the user's,
                # so it stays among the sources; builds take turns in case it is not.
                likely = {path for path in others if path.endswith(_CODE) or path in traced.read}
                source.add(likely & (_changed(after, source.snapshot()) | source.written()), likely - before.keys())
        tree.state.generated = generated()
        tree.save()


def _changed(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {path for path, signature in after.items() if before.get(path) != signature}

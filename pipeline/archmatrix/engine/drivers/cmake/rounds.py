"""Builds a tree, and builds it again if a source changed meanwhile.

Sources change under a build in two ways. A user saves a file, and we go round again. Or the project writes into its own
source folder, perhaps the target's name: once that is seen, its builds take turns for good.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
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

    def written(self) -> set[str]:
        return set(files.load_state(self._note).get("paths", []))

    def add(self, paths: set[str]) -> None:
        if paths - self.written():
            with locked(self._note.with_suffix(".lock")):
                if not self.written():
                    console.notice(
                        f"note: the project writes {files.shown(min(paths))} into its sources, so its builds take turns"
                    )
                files.save_state(self._note, {"paths": sorted(paths | self.written())})


@contextmanager
def built(job: Job, project: Project, check: Callable[[Tree], None] | None = None) -> Iterator[tuple[Tree, set[str]]]:
    """Build the tree, then yield it and the files that the project generates among its sources.

    They stay as they are within the block.

    `check` sees the tree between configuring and compiling.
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
            moving = {path for path in now if now[path] != earlier.get(path)} - source.written()
            earlier = now
            if not moving and alone == bool(source.written()):
                yield tree, source.written()
                return
    raise BuildError("the sources kept changing during the build", "Run it again once they hold still.")


def _configure(tree: Tree, source: _Source, force: bool) -> None:
    def generated() -> str:
        return files.digest({path: signatures.content(path) for path in source.written()})

    if force or not tree.is_configured() or tree.state.generated != generated():
        before = source.snapshot()
        tree.configure()
        if suspects := _changed(before, after := source.snapshot()) - source.written():
            # The user may have saved them. Configuring again takes in such an edit, and shows what the project writes.
            tree.configure(trace=True)
            named, again = graph.names_written(tree.path), _changed(after, source.snapshot())
            code = {path for path in suspects if path.endswith((*SOURCE_SUFFIXES, *HEADER_SUFFIXES))}
            source.add(
                {path for path in suspects if os.path.basename(path) in named} | (code & again) | (code - before.keys())
            )
        tree.state.generated = generated()
        tree.save()


def _changed(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {path for path, signature in after.items() if before.get(path) != signature}

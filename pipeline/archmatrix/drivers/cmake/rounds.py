"""Builds a tree once, and raises GoAgain if a source changed meanwhile.

Sources change under a build in two ways. A user saves a file, and the build goes round again. Or the project writes
into its own source folder, perhaps the target's name: once that is seen, its builds take turns for good.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from archmatrix.drivers.cmake import compiling, graph
from archmatrix.drivers.cmake.configuration import Project
from archmatrix.drivers.cmake.tree import Tree
from archmatrix.engine.again import GoAgain
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import Layout
from archmatrix.system import console, files, signatures
from archmatrix.system.locks import locked
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_RESTLESS = 3
"""After this many rounds, an input that never holds still is not waited for, and the next build runs its step again."""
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
                    console.notice(
                        f"note: the project writes {first} into its sources, so its builds take turns"
                    )
                certain = certain | self.written(certain=True)
                files.save_state(
                    self._note,
                    {
                        "certain": sorted(certain),
                        "suspected": sorted({*suspected, *self.written()}),
                    },
                )


@contextmanager
def built(
    job: Job, project: Project, check: Callable[[Tree], None] | None = None
) -> Iterator[tuple[Tree, Compiled]]:
    """Build the tree, then yield it and what went into it.

    The files that the project generates among its sources stay as they are within the block. `check` sees the tree
    between configuring and compiling.
    """
    source, tree = _Source(job, project), Tree(job, project)
    waiting = f"{job.build.id}: waiting for another build of {files.shown(project.source)}"
    alone = bool(source.written())

    def go_again_to_take_turns() -> None:
        if source.written() and not alone:
            tree.history.must_configure = True
            raise GoAgain("the project writes into its sources")

    with locked(source.lock, lambda: console.notice(waiting), shared=not alone):
        try:
            _go_again_if_moving(tree, source, _configure(tree, source))
            go_again_to_take_turns()
            if check:
                check(tree)
            run = None if job.options.configure_only else compiling.run(tree)
        except StepFailed as failure:
            go_again_to_take_turns()
            if tree.history.is_new or not _DAMAGED_TREE.search(failure.output):
                raise
            job.note("The tree is damaged; starting again from an empty one.")
            tree.reset()
            raise GoAgain("the build tree was damaged") from None
        if run and run.changed:
            source.add(run.changed & graph.files_generated(tree.path))
            _note_by_products(tree, source, run)
            _go_again_if_moving(tree, source, run.changed)
        go_again_to_take_turns()
        yield tree, _what_went_in(tree, source, run) if run else Compiled()


def _what_went_in(tree: Tree, source: _Source, run: compiling.Run) -> Compiled:
    has_work = not tree.project.is_supplied and not graph.ninja_has_no_work(tree.path)
    generated = source.written(certain=True)
    is_unsettled = any(_is_restless(tree, source, name) for name in run.changed - generated)
    messages = compiling.messages(tree)
    return Compiled(
        inputs=run.inputs,
        generated=generated,
        messages=messages,
        always_runs=has_work or is_unsettled,
    )


def _is_restless(tree: Tree, source: _Source, name: str) -> bool:
    """Return whether an input has changed round after round, and no user's save would explain that."""
    if len(tree.history.changes.get(name, ())) < _RESTLESS:
        return False
    pattern = signatures.pattern_of(name)
    is_outside = not files.within(pattern or name, tree.job.checkout)
    return is_outside or bool(pattern and fnmatch.filter(source.written(certain=True), pattern))


def _go_again_if_moving(tree: Tree, source: _Source, changed: set[str]) -> None:
    """Raise GoAgain for inputs that changed under a step, unless it is the project that writes them."""
    moving, rewritten = set(), set()
    for name in changed:
        signature, content = signatures.signature(name), signatures.content(name)
        earlier = tree.history.changes.setdefault(name, [])
        if earlier and earlier[-1] == (signature, content):
            continue  # a file dated in the future seems changed each time
        if content and earlier and earlier[-1][1] == content:
            rewritten.add(name)
        earlier.append((signature, content))
        if not _is_restless(tree, source, name):
            moving.add(name)
    source.add(rewritten)
    if moving := moving - source.written(certain=True):
        tree.history.must_configure = True
        raise GoAgain(f"{files.shown(min(moving))} changed")


def _note_by_products(tree: Tree, source: _Source, run: compiling.Run) -> None:
    """Note the files that a custom command names because it writes them.

    Such a file appears while that very command runs, or changes then in a second round too.
    """
    times, clock = graph.run_times(tree.path), signatures.Clock()
    for output in times.keys() & tree.state.named.keys():
        start, end = times[output]
        for path in run.changed.intersection(tree.state.named[output]):
            if os.path.isfile(path) and start <= clock.last_change(path) <= end:
                if not run.named_before.get(path) or path in tree.history.changed_under_a_command:
                    source.add({path})
                tree.history.changed_under_a_command.add(path)


def _configure(tree: Tree, source: _Source) -> set[str]:
    """Configure the tree if need be, and return the inputs that were saved meanwhile."""

    def generated() -> str:
        return files.digest({path: signatures.content(path) for path in source.written()})

    is_forced = tree.history.must_configure and not tree.job.options.no_configure
    tree.history.must_configure = False
    if not is_forced and tree.is_configured() and tree.state.generated == generated():
        return set()
    before = source.snapshot()
    traced, saved = tree.configure()
    after = source.snapshot()
    changed = _changed(before, after) - source.written(certain=True)
    by_cmake = {path for path in changed if files.within(path, *traced.written)}
    source.add(by_cmake)
    if others := changed - by_cmake:
        new = after.keys() - before.keys()
        before = after
        traced, saved = tree.configure()  # the user may have saved them, and this takes in the edit
        after = source.snapshot()
        if traced.runs_programs:
            # One that changes in two configures is a program's work. One that only appeared may be the user's,
            # so it stays among the sources; builds take turns in case it is not.
            likely = {path for path in others if path.endswith(_CODE) or path in traced.read}
            source.add(likely & (_changed(before, after) | source.written()), likely & new)
    # CMake may have looked for such a file a moment before it came or went.
    saved |= {path for path in before.keys() ^ after.keys() if traced.looked_for(path)} - by_cmake
    tree.state.generated = generated()
    tree.state.is_in_doubt = bool(saved - source.written(certain=True))
    tree.save()
    return saved


def _changed(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {path for path, signature in after.items() if before.get(path) != signature}

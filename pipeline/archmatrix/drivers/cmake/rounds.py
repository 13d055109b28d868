"""Builds a tree once, and raises GoAgain if a source changed meanwhile.

Sources change under a build in two ways. A user saves a file, and the build goes round again. Or
the project writes into its own source folder, perhaps the target's name: once that is seen, its
builds take turns for good.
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
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import Layout
from archmatrix.matrix import project_files
from archmatrix.system import console, files, signatures
from archmatrix.system.locks import locked
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

_RESTLESS = 3
"""After this many rounds, an input that never holds still is not waited for.

The next build runs its step again.
"""
_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)
_DAMAGED_TREE = re.compile(
    r"^ninja: (error|fatal)"
    r"|FAILED: .*build\.ninja"
    r"|file (format not recognized|truncated|too short)"
    r"|malformed archive",
    re.M,
)


class _SourceFolder:
    """A source folder, and the files that its project is known to write there."""

    def __init__(self, job: Job, project: Project) -> None:
        self._job = job
        self._project = project
        name = files.digest(project.source)[:16]
        shared = Layout(job.layout.root)
        self.lock = shared.private("locks", f"source-{name}")
        self._note = shared.private("written", name)

    def snapshot(self) -> dict[str, str]:
        """Return the signatures of the folder's files, less logs."""
        if self._project.is_supplied:
            return {}
        paths = project_files.walk(self._job.matrix, self._project.source)
        return signatures.take(path for path in paths if not path.endswith((".log", ".out")))

    def certainly_written(self) -> set[str]:
        return set(files.load_state(self._note).get("certain", ()))

    def possibly_written(self) -> set[str]:
        """Return the files that the project writes, and those that it only may have made."""
        saved = files.load_state(self._note)
        return {*saved.get("certain", ()), *saved.get("suspected", ())}

    def note_written(self, certain: set[str], suspected: Collection[str] = ()) -> None:
        if certain <= self.certainly_written() and set(suspected) <= self.possibly_written():
            return
        with locked(self._note.with_suffix(".lock")):
            if certain and not self.certainly_written():
                first = files.shown(min(certain))
                console.notice(
                    f"note: the project writes {first} into its sources, so its builds take turns"
                )
            note = {
                "certain": sorted(certain | self.certainly_written()),
                "suspected": sorted({*suspected, *self.possibly_written()}),
            }
            files.save_state(self._note, note)


@contextmanager
def built(
    job: Job, project: Project, check: Callable[[Tree], None] | None = None
) -> Iterator[tuple[Tree, Compiled]]:
    """Build the tree, then yield it and what went into it.

    The files that the project generates among its sources stay as they are within the block.
    `check` sees the tree between configuring and compiling.
    """
    source = _SourceFolder(job, project)
    tree = Tree(job, project)
    waiting = f"{job.build.id}: waiting for another build of {files.shown(project.source)}"
    takes_turns = bool(source.possibly_written())

    def go_again_to_take_turns() -> None:
        if source.possibly_written() and not takes_turns:
            tree.history.must_configure = True
            raise GoAgain("the project writes into its sources")

    with locked(source.lock, lambda: console.notice(waiting), shared=not takes_turns):
        try:
            saved = _configure(tree, source)
            _go_again_if_moving(tree, source, saved)
            go_again_to_take_turns()
            if check:
                check(tree)
            if job.options.shard:
                compiling.run_share(tree, job.options.shard)
            run = None if job.options.configure_only else compiling.run(tree)
        except StepFailed as failure:
            go_again_to_take_turns()
            if tree.history.is_new or not _DAMAGED_TREE.search(failure.output):
                raise
            job.note("The tree is damaged; starting again from an empty one.")
            tree.reset()
            raise GoAgain("the build tree was damaged") from None
        if run and run.changed:
            source.note_written(run.changed & graph.files_generated(tree.path))
            _note_by_products(tree, source, run)
            _go_again_if_moving(tree, source, run.changed)
        go_again_to_take_turns()
        compiled = _what_went_in(tree, source, run) if run else Compiled()
        yield tree, compiled


def _what_went_in(tree: Tree, source: _SourceFolder, run: compiling.Run) -> Compiled:
    has_work = not tree.project.is_supplied and not graph.ninja_has_no_work(tree.path)
    generated = source.certainly_written()
    is_unsettled = any(_is_restless(tree, source, name) for name in run.changed - generated)
    return Compiled(
        inputs=run.inputs,
        generated=generated,
        messages=compiling.messages(tree),
        always_runs=has_work or is_unsettled,
    )


def _is_restless(tree: Tree, source: _SourceFolder, name: str) -> bool:
    """Return whether an input has changed round after round, and no user's save explains that."""
    if len(tree.history.changes.get(name, ())) < _RESTLESS:
        return False
    pattern = signatures.pattern_of(name)
    if not files.within(pattern or name, tree.job.checkout):
        return True
    if not pattern:
        return False
    return bool(fnmatch.filter(source.certainly_written(), pattern))


def _go_again_if_moving(tree: Tree, source: _SourceFolder, changed: set[str]) -> None:
    """Raise GoAgain for inputs that changed under a step, unless the project writes them."""
    moving = set()
    rewritten = set()
    for name in changed:
        signature = signatures.signature(name)
        content = signatures.content(name)
        earlier = tree.history.changes.setdefault(name, [])
        if earlier:
            last_signature, last_content = earlier[-1]
            if signature == last_signature and content == last_content:
                continue  # a file dated in the future seems changed each time
            if content and content == last_content:
                rewritten.add(name)
        earlier.append((signature, content))
        if not _is_restless(tree, source, name):
            moving.add(name)
    source.note_written(rewritten)
    moving -= source.certainly_written()
    if moving:
        tree.history.must_configure = True
        first = files.shown(min(moving))
        raise GoAgain(f"{first} changed")


def _note_by_products(tree: Tree, source: _SourceFolder, run: compiling.Run) -> None:
    """Note the files that a custom command names because it writes them.

    Such a file appears while that very command runs, or changes then in a second round too.
    """
    times = graph.run_times(tree.path)
    clock = signatures.Clock()
    seen_before = tree.history.changed_under_a_command
    for output in times.keys() & tree.state.named.keys():
        start, end = times[output]
        for path in run.changed.intersection(tree.state.named[output]):
            if os.path.isfile(path) and start <= clock.last_change(path) <= end:
                has_appeared = not run.named_before.get(path)
                if has_appeared or path in seen_before:
                    source.note_written({path})
                seen_before.add(path)


def _configure(tree: Tree, source: _SourceFolder) -> set[str]:
    """Configure the tree if need be, and return the inputs that were saved meanwhile."""
    is_forced = tree.history.must_configure and not tree.job.options.no_configure
    tree.history.must_configure = False
    if not is_forced and tree.is_configured() and tree.state.generated == _generated_key(source):
        return set()

    before = source.snapshot()
    traced, saved = tree.configure()
    after = source.snapshot()
    changed = _changed(before, after) - source.certainly_written()
    by_cmake = {path for path in changed if files.within(path, *traced.written)}
    source.note_written(by_cmake)

    unexplained = changed - by_cmake
    if unexplained:
        appeared = after.keys() - before.keys()
        before = after
        traced, saved = tree.configure()  # the user may have saved them, and this takes in the edit
        after = source.snapshot()
        if traced.runs_programs:
            # One that changes in two configures is a program's work. One that only appeared may be
            # the user's, so it stays among the sources; builds take turns in case it is not.
            likely = {path for path in unexplained if path.endswith(_CODE) or path in traced.read}
            changed_again = _changed(before, after) | source.possibly_written()
            source.note_written(certain=likely & changed_again, suspected=likely & appeared)

    # CMake may have looked for such a file a moment before it came or went.
    came_or_went = before.keys() ^ after.keys()
    saved |= {path for path in came_or_went if traced.looked_for(path)} - by_cmake
    tree.state.generated = _generated_key(source)
    tree.state.is_in_doubt = bool(saved - source.certainly_written())
    tree.save()
    return saved


def _generated_key(source: _SourceFolder) -> str:
    """Return a hash of the files that the project may have written among its sources."""
    return files.digest({path: signatures.content(path) for path in source.possibly_written()})


def _changed(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {path for path, signature in after.items() if before.get(path) != signature}

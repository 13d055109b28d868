"""The sessions that CI runs, packed into as many jobs as a service allows."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.load_rules import Words
from archmatrix.plan.builds import Build, in_wheel
from archmatrix.plan.sessions import Session, all_sessions
from archmatrix.system import files, signatures
from archmatrix.toolchain.recipes import Needs

KINDS = ("build", "floor", "test")


class Filters(NamedTuple):
    """The conditions that choose sessions. A session must pass each filter that is given, by any one of its values."""

    backends: Words = ()
    kinds: Words = ()
    tags: Words = ()

    def keeps(self, session: Session) -> bool:
        pairs = (
            (self.backends, [session.backend]),
            (self.kinds, [session.kind]),
            (self.tags, session.tags),
        )
        return all(not wanted or set(wanted) & set(own) for wanted, own in pairs)


class Job(NamedTuple):
    sessions: tuple[Session, ...]

    @property
    def kind(self) -> str:
        return self.sessions[0].kind

    @property
    def backend(self) -> str:
        return self.sessions[0].backend or ""

    @property
    def runner(self) -> Words:
        return runner(self.sessions[0])

    @property
    def needs_tree(self) -> bool:
        return _needs_tree(self.sessions[0])

    @property
    def names(self) -> list[str]:
        return [session.name for session in self.sessions]

    @property
    def title(self) -> str:
        return self.names[0] + (f" and {len(self.names) - 1} more" if self.names[1:] else "")

    @property
    def key(self) -> str:
        """Return a name for the job that is safe in a file name, a glob and a cache key.

        The hash keeps `xnack+` and `xnack-` apart.
        """
        name = self.names[0]
        safe = re.sub(r"[^a-z0-9_.-]", "-", name.lower())[:100]
        return safe if safe == name else f"{safe}-{files.digest(name)[:6]}"

    def producers(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that build what this one tests."""
        wanted = {
            f"build-{session.build.id}"
            for session in self.sessions
            if session.kind == "test" and session.build
        }
        return [job for job in jobs if wanted and not wanted.isdisjoint(job.names)]

    def toolchain_key(self, matrix: Matrix) -> str:
        """Return a cache key that jobs share if they are likely to fetch the same toolchain, since caches are small."""
        backend = matrix.backends[self.backend]
        builds = [session.build for session in self.sessions if session.build]
        wanted = {
            files.digest(b.wanted_versions, backend.specialised(b.targets).toolchain.recipes)
            for b in builds
        }
        if torch := matrix.torch_of(backend):
            wanted |= {files.digest(build.torch, torch.stable_abi) for build in builds}
        if matrix.triton.version:
            wanted.add(files.digest(matrix.triton))
        floors = sorted({unit.floor for unit in matrix.units(backend)})
        packages = (
            backend.toolchain.recipes,
            backend.needed_libraries,
            signatures.content(matrix.lock_file),
        )
        digest = files.digest(
            sorted(wanted),
            floors,
            backend.floors,
            packages,
            sorted(_recipe_versions(matrix, builds)),
        )
        return f"{self.backend}-{digest[:12]}"

    def as_json(self, matrix: Matrix) -> dict[str, Any]:
        return {
            "session": " ".join(self.names),
            "name": self.title,
            "key": self.key,
            "kind": self.kind,
            "backend": self.backend,
            "runner": self.runner,
            "needs_tree": self.needs_tree,
            "toolchain": self.toolchain_key(matrix),
        }


def _recipe_versions(matrix: Matrix, builds: Sequence[Build]) -> set[str]:
    """Return the versions that these builds would fetch, which can differ from target to target."""
    return {
        recipe.version
        for build in builds
        for recipe in Needs.of_build(matrix, build).ranked_recipes()[:1]
    }


def runner(session: Session) -> Words:
    return session.build.settings.runner if session.build and session.kind == "test" else ()


def _needs_tree(session: Session) -> bool:
    """Return whether a test must compile where it runs, as with coverage, whose counters land in the build tree."""
    return bool(session.kind == "test" and session.build and session.build.settings.test.coverage)


def _belongs(matrix: Matrix, session: Session) -> bool:
    if not session.tags or not session.backend:
        return False  # it stands for other sessions
    if session.kind == "floor":
        return bool(matrix.floors_to_prove(matrix.backends[session.backend]))
    return session.kind == "build" or bool(runner(session))


def choose(matrix: Matrix, filters: Filters) -> list[Session]:
    sessions = all_sessions(matrix)
    tags = sorted({*KINDS, *(tag for session in sessions for tag in session.tags)})
    checks: Sequence[tuple[str, Words, Collection[str]]] = (
        ("backend", filters.backends, matrix.backends),
        ("kind", filters.kinds, KINDS),
        ("tag", filters.tags, tags),
    )
    for what, given, known in checks:
        for word in given:
            if word not in known:
                raise UsageError(
                    f"'{word}' is no {what} of this matrix's CI sessions", nearest(word, known)
                )
    return [session for session in sessions if _belongs(matrix, session) and filters.keeps(session)]


def with_builds(matrix: Matrix, sessions: Sequence[Session]) -> list[Session]:
    """Return the sessions, with the build that each test needs, since a test job compiles nothing."""
    names = {session.name for session in sessions} | {
        f"build-{s.build.id}" for s in sessions if s.build
    }
    return [session for session in all_sessions(matrix) if session.name in names]


def pack(sessions: Sequence[Session], limit: int) -> list[Job]:
    """Divide the sessions into at most `limit` jobs.

    Each has its own while they fit; past that, neighbours of one kind, backend and runner share one.
    """
    groups: dict[object, list[Session]] = {}
    for session in sessions:
        groups.setdefault(
            (session.kind, session.backend, frozenset(runner(session)), _needs_tree(session)), []
        ).append(session)
    if len(groups) > limit:
        raise UsageError(
            f"these sessions need {len(groups)} jobs, one for each kind, backend and runner, and the limit is {limit}",
            "Raise --max-jobs, or split the matrix between workflows with --backend, --kind or --tag.",
        )
    shares = dict.fromkeys(groups, 1)
    for _ in range(min(limit, len(sessions)) - len(groups)):
        shares[max(groups, key=lambda group: len(groups[group]) / shares[group])] += 1
    return [
        Job(tuple(members[len(members) * index // count : len(members) * (index + 1) // count]))
        for members, count in zip(groups.values(), shares.values(), strict=True)
        for index in range(count)
    ]


def packs_a_wheel(matrix: Matrix, jobs: dict[str, list[Job]]) -> bool:
    """Return whether the matrix has a wheel, and these jobs make all its builds. A narrowed run may not."""
    made = {name for job in jobs["build"] for name in job.names}
    return bool(matrix.wheel) and all(f"build-{build.id}" in made for build in in_wheel(matrix))


def by_kind(sessions: Sequence[Session], limit: int) -> dict[str, list[Job]]:
    return {
        kind: pack([session for session in sessions if session.kind == kind], limit)
        for kind in KINDS
    }

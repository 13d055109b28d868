"""The sessions that CI runs, packed into as many jobs as a service allows."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from archmatrix.engine.options import Shard
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.load_rules import Words
from archmatrix.plan.builds import Build, in_wheel, is_simulated
from archmatrix.plan.sessions import Session, all_sessions
from archmatrix.system import files, signatures
from archmatrix.toolchain import dependencies
from archmatrix.toolchain.recipes import Needs

KINDS = ("build", "floor", "test", "simulate")


@dataclass(frozen=True)
class Filters:
    """The conditions that choose sessions.

    A session must pass each filter that is given, by any one of its values.
    """

    backends: Words = ()
    kinds: Words = ()
    tags: Words = ()

    def keeps(self, session: Session) -> bool:
        if self.backends and session.backend not in self.backends:
            return False
        if self.kinds and _kind(session) not in self.kinds:
            return False
        return not self.tags or any(tag in session.tags for tag in self.tags)


@dataclass(frozen=True)
class Job:
    sessions: tuple[Session, ...]
    """All of one kind, backend and runner."""
    shard: Shard | None = None
    """Set where it compiles only a share of one build."""

    @property
    def kind(self) -> str:
        return "shard" if self.shard else _kind(self.sessions[0])

    @property
    def backend(self) -> str:
        return self.sessions[0].backend or ""

    @property
    def runner(self) -> Words:
        return _runner(self.sessions[0])

    @property
    def needs_tree(self) -> bool:
        return _needs_tree(self.sessions[0])

    @property
    def names(self) -> list[str]:
        return [session.name for session in self.sessions]

    @property
    def builds(self) -> list[Build]:
        return [session.build for session in self.sessions if session.build]

    @property
    def title(self) -> str:
        first, *others = self.names
        if self.shard:
            return f"{first} shard {self.shard.number} of {self.shard.count}"
        return f"{first} and {len(others)} more" if others else first

    @property
    def key(self) -> str:
        """Return a name for the job that is safe in a file name, a glob and a cache key."""
        name = self.names[0]
        if self.shard:
            name = f"shard-{self.shard.number}-{name}"
        safe = re.sub(r"[^a-z0-9_.-]", "-", name.lower())[:100]
        if safe == name:
            return name
        # The hash keeps `xnack+` and `xnack-` apart.
        return f"{safe}-{files.digest(name)[:6]}"

    def producers(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that build what this one tests."""
        if self.sessions[0].kind != "test":
            return []
        wanted = {_build_session(build) for build in self.builds}
        return [job for job in jobs if not wanted.isdisjoint(job.names)]

    @property
    def shards(self) -> list[Job]:
        """Return the jobs that compile for this one."""
        jobs = []
        for session in self.sessions:
            count = session.build.settings.shards if session.build else 1
            if self.kind == "build" and count > 1:
                jobs += [Job((session,), Shard(number + 1, count)) for number in range(count)]
        return jobs

    def toolchain_key(self, matrix: Matrix) -> str:
        """Return a cache key that jobs share if they are likely to fetch the same toolchain.

        They share it because the services' caches are small.
        """
        backend = matrix.backends[self.backend]
        torch = matrix.torch_of(backend)
        wanted = set()
        for build in self.builds:
            recipes = backend.specialised(build.targets).toolchain.recipes
            wanted.add(files.digest(build.wanted_versions, recipes))
            if build.python:
                wanted.add(build.python)
            if torch:
                wanted.add(files.digest(build.torch, torch.stable_abi))
        wanted.update(part.key for part in dependencies.parts_of(matrix, [backend]))
        if matrix.triton.version:
            wanted.add(files.digest(matrix.triton))

        unit_floors = {unit.floor for unit in matrix.units(backend)}
        lock = signatures.content(matrix.lock_file)
        packages = (backend.toolchain.recipes, backend.needed_libraries, lock)
        versions = _recipe_versions(matrix, self.builds)
        digest = files.digest(
            sorted(wanted), sorted(unit_floors), backend.floors, packages, sorted(versions)
        )
        return f"{self.backend}-{digest[:12]}"


def _build_session(build: Build) -> str:
    return f"build-{build.id}"


def _recipe_versions(matrix: Matrix, builds: Sequence[Build]) -> set[str]:
    """Return the versions that these builds would fetch, which can differ from target to target."""
    versions = set()
    for build in builds:
        ranked = Needs.of_build(matrix, build).ranked_recipes()
        if ranked:
            versions.add(ranked[0].version)
    return versions


def _kind(session: Session) -> str:
    """Return the kind of a session's job. A test with no runner of its own is simulated."""
    return "simulate" if session.kind == "test" and not _runner(session) else session.kind


def _runner(session: Session) -> Words:
    """Return the labels of the runner that a session asks for. Only a test asks for one."""
    if session.kind != "test" or not session.build:
        return ()
    return session.build.settings.runner


def _needs_tree(session: Session) -> bool:
    """Return whether a test must compile where it runs.

    With coverage it must, since the counters land in the build tree.
    """
    if session.kind != "test" or not session.build:
        return False
    return bool(session.build.settings.test.coverage)


def choose(matrix: Matrix, filters: Filters) -> list[Session]:
    """Return the sessions that CI runs and that pass the filters."""
    sessions = all_sessions(matrix)
    tags = set(KINDS)
    for session in sessions:
        tags.update(session.tags)
    _refuse_unknown("backend", filters.backends, matrix.backends)
    _refuse_unknown("kind", filters.kinds, KINDS)
    _refuse_unknown("tag", filters.tags, sorted(tags))
    in_ci = [session for session in sessions if _runs_in_ci(matrix, session)]
    return [session for session in in_ci if filters.keeps(session)]


def for_release(matrix: Matrix) -> list[Session]:
    """Return the session that makes each of the wheels' builds, and one for each to be tested."""
    if not matrix.wheel:
        raise UsageError("a release is of wheels, and the matrix has no `wheel:`", "Add that key.")
    shipped = {build.id: build for build in in_wheel(matrix)}
    if not any(build.settings.test.pytest for build in shipped.values()):
        raise UsageError(
            "a release publishes only wheels that were tested, and the matrix has no test.pytest",
            "Name some tests there, if only one that imports the package.",
        )
    sessions = []
    for session in all_sessions(matrix):
        if not session.tags or not session.build or session.build.id not in shipped:
            continue
        if session.kind == "build" or session.build.settings.test.pytest:
            sessions.append(session)
    return sessions


def _refuse_unknown(what: str, given: Words, known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            message = f"'{word}' is no {what} of this matrix's CI sessions"
            raise UsageError(message, nearest(word, known))


def _runs_in_ci(matrix: Matrix, session: Session) -> bool:
    if not session.tags or not session.backend:
        return False  # it stands for other sessions
    if session.kind == "floor":
        return bool(matrix.floors_to_prove(matrix.backends[session.backend]))
    if _kind(session) == "simulate":
        return bool(session.build and is_simulated(matrix, session.build))
    return session.kind in KINDS


def with_builds(matrix: Matrix, sessions: Sequence[Session]) -> list[Session]:
    """Return the sessions, with the build that each test needs: a test job compiles nothing."""
    names = set()
    for session in sessions:
        names.add(session.name)
        if session.build:
            names.add(_build_session(session.build))
    return [session for session in all_sessions(matrix) if session.name in names]


def by_kind(sessions: Sequence[Session], limit: int) -> dict[str, list[Job]]:
    """Divide the sessions into at most `limit` jobs of each kind."""
    jobs = {}
    for kind in KINDS:
        own = [session for session in sessions if _kind(session) == kind]
        jobs[kind] = pack(own, limit)
    jobs["shard"] = [shard for job in jobs["build"] for shard in job.shards]
    if len(jobs["shard"]) > limit:
        raise UsageError(
            f"these builds have {len(jobs['shard'])} shards, and the limit is {limit} jobs",
            "Lower cmake.shards, or raise --max-jobs.",
        )
    return jobs


def pack(sessions: Sequence[Session], limit: int) -> list[Job]:
    """Divide the sessions into at most `limit` jobs.

    Each has its own while they fit. Past that, neighbours of one kind, backend and runner share.
    """
    groups = _groups_that_may_share(sessions)
    if len(groups) > limit:
        raise UsageError(
            f"these sessions need {len(groups)} jobs, one for each kind, backend and runner, "
            f"and the limit is {limit}",
            "Raise --max-jobs, or split the matrix between workflows "
            "with --backend, --kind or --tag.",
        )
    counts = _jobs_per_group(groups, min(limit, len(sessions)))
    jobs = []
    for group, count in zip(groups, counts, strict=True):
        for index in range(count):
            start = len(group) * index // count
            end = len(group) * (index + 1) // count
            jobs.append(Job(tuple(group[start:end])))
    return jobs


def _groups_that_may_share(sessions: Sequence[Session]) -> list[list[Session]]:
    groups: dict[object, list[Session]] = {}
    for session in sessions:
        key = (session.kind, session.backend, frozenset(_runner(session)), _needs_tree(session))
        groups.setdefault(key, []).append(session)
    return list(groups.values())


def _jobs_per_group(groups: list[list[Session]], total: int) -> list[int]:
    """Give each group one job, and each further job to the group whose jobs are then fullest."""
    counts = [1] * len(groups)
    for _ in range(total - len(groups)):
        loads = [len(group) / count for group, count in zip(groups, counts, strict=True)]
        fullest = loads.index(max(loads))
        counts[fullest] += 1
    return counts


def packs_a_wheel(matrix: Matrix, jobs: dict[str, list[Job]]) -> bool:
    """Return whether the matrix has a wheel, and these jobs make all its builds.

    A narrowed run may not.
    """
    if not matrix.wheel:
        return False
    made = set()
    for job in jobs["build"]:
        made.update(job.names)
    return all(_build_session(build) in made for build in in_wheel(matrix))

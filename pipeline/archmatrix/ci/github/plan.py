"""What the plan job tells the others: a job matrix for each kind."""

from __future__ import annotations

import json
from collections.abc import Sequence

from archmatrix.ci.document import Node
from archmatrix.ci.jobs import Job, packs_a_wheel
from archmatrix.matrix.objects import Matrix

MOST_JOBS = 256


def job_matrix(matrix: Matrix, jobs: Sequence[Job], builds: Sequence[Job] = ()) -> str:
    """Return the jobs as the JSON of a strategy matrix.

    `builds` are the jobs whose artifacts these download.
    """
    entries = [_matrix_entry(matrix, job, builds) for job in jobs]
    return json.dumps({"include": entries})


def _matrix_entry(matrix: Matrix, job: Job, builds: Sequence[Job]) -> Node:
    entry = {
        "session": " ".join(job.names),
        "name": job.title,
        "key": job.key,
        "kind": job.kind,
        "backend": job.backend,
        "runner": job.runner,
        "needs_tree": job.needs_tree,
        "toolchain": job.toolchain_key(matrix),
    }
    if job.shard:
        entry["shard"] = str(job.shard)
    if builds and job.shards:
        entry["download"] = _pattern("compiled", job.shards)
    elif job.producers(builds):
        entry["download"] = _pattern("artifacts", job.producers(builds))
    return entry


def _pattern(what: str, jobs: Sequence[Job]) -> str:
    """Return a pattern for what these jobs have uploaded."""
    keys = ",".join(job.key for job in jobs)
    return f"{what}-{keys}" if len(jobs) == 1 else f"{what}-{{{keys}}}"


def outputs(matrix: Matrix, jobs: dict[str, list[Job]]) -> str:
    """Return the lines for $GITHUB_OUTPUT."""
    lines = []
    for kind, own in jobs.items():
        # GitHub fails on an empty matrix, so a kind with no job gets an empty value to skip on.
        value = job_matrix(matrix, own, jobs["build"]) if own else ""
        lines.append(f"{kind}={value}\n")
    if packs_a_wheel(matrix, jobs):
        lines.append("wheel=true\n")
    return "".join(lines)

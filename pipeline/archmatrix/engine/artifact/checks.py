"""The audit of what a backend's toolchain made: each check in turn, and last each kernel's."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from archmatrix.audit import read
from archmatrix.audit.code import Binary
from archmatrix.audit.faults import some
from archmatrix.engine.artifact import (
    assembling,
    cpu_level,
    device_code,
    driver_need,
    hollow,
    kernel_code,
    linking,
    page_size,
    python_abi,
    runtimes,
    stacks,
    stamps,
    thread_local,
    twin_kernels,
)
from archmatrix.engine.artifact.asked import Asked
from archmatrix.engine.artifact.attribution import Attribution
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import glibc_floor
from archmatrix.engine.artifact.result import AuditResult, function_entry
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit
from archmatrix.system import files


def check_linked_code(
    job: Job, kernels: list[Unit], compiled: Compiled, contents: Contents, result: AuditResult
) -> None:
    """Read back the objects and the binaries to be shipped. Raises BuildError for a fault."""
    commands = [command for command in compiled.commands if command.output.is_file()]
    objects: dict[Path, list[Binary]] = {}
    if job.backend.device_code:
        for command in commands:
            objects[command.output] = read.read(command.output, files.shown(command.source))
    by_file = {name: read.read(contents.folder / name, name) for name in contents.binaries}
    shipped = _flattened(by_file.values())

    attribution = Attribution(job.dialect, commands, objects, shipped)
    shares = [attribution.claim(unit, job.paths_of(unit)) for unit in kernels if unit.sources]

    stamps.check(job, compiled, contents, objects, result)
    device_code.check(job, Asked(job, kernels, shares), objects, shipped, result)
    embedding = [by_file[name] for name in by_file if contents.role(name) not in ("test", "device")]
    result.code_forms = device_code.forms_of(job, _flattened(embedding))
    used = [by_file[name] for name in by_file if contents.role(name) != "test"]
    driver_need.check(job, _flattened(used), result)
    assembling.check(job, objects, shipped, result)
    hollow.check(job, compiled, _flattened(objects.values()), shipped, result)
    _warn_of_sources(job, objects, result)

    cpu_level.check(job, compiled, contents, result)
    _check_opening(job, compiled, contents, by_file, result)

    kernel_code.check(job, kernels, shares, result)
    unclaimed = attribution.unclaimed()
    stacks.check(shares, unclaimed, result)
    result.functions += [function_entry(function, None) for function in unclaimed]


def _check_opening(
    job: Job,
    compiled: Compiled,
    contents: Contents,
    by_file: dict[str, list[Binary]],
    result: AuditResult,
) -> None:
    """Check that each library can be opened, also in a process that has others."""
    paths = [contents.folder / entry["path"] for entry in contents.files]
    finder = LibraryFinder(job, compiled, {path.name: str(path) for path in paths})
    linking.check(job, compiled, contents, finder, result)
    thread_local.check(job, contents, finder, result)
    runtimes.check(job, compiled, contents, result)
    twin_kernels.check(job, contents, by_file, finder, result)
    glibc_floor.check(job, contents)
    page_size.check(contents, result)
    python_abi.check(job, compiled, contents, result)
    result.unverified += job.sdk.check(contents.libraries)


def _flattened(groups: Iterable[list[Binary]]) -> list[Binary]:
    binaries = []
    for group in groups:
        binaries += group
    return binaries


def _warn_of_sources(job: Job, objects: Iterable[Path], result: AuditResult) -> None:
    """Warn of what only the compiler could see, with the lines at which it did."""
    for finding, places in job.dialect.findings(objects).items():
        result.warnings.append(f"{some(job.shown(place) for place in places)}: {finding}")

"""Writes down what an artifact is: its manifest."""

from __future__ import annotations

from archmatrix.dialects import lines
from archmatrix.engine import diagnostics
from archmatrix.engine.artifact import modules, needs
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import provenance
from archmatrix.engine.inputs.resolved import ResolvedBuild
from archmatrix.engine.job import Job
from archmatrix.plan import builds
from archmatrix.plan.selection import Selection
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest, ToolchainEntry
from archmatrix.system.secrets import redacted


def describe(
    job: Job,
    resolved: ResolvedBuild,
    selection: Selection,
    compiled: Compiled,
    contents: Contents,
    audit: AuditResult,
) -> Manifest:
    """Return the manifest of an artifact that has passed its audit."""
    matrix = job.matrix
    build = job.build
    needed = needs.find(contents)
    manifest: Manifest = {
        "format": manifests.FORMAT,
        "project": matrix.name,
        "id": build.id,
        "backend": build.backend.name,
        "targets": list(build.targets),
        "profile": build.profile,
        "toolchain": _toolchain(job),
        "source_digest": "",
        "audit": "unverified" if audit.unverified else "verified",
        "unverified": [redacted(reason) for reason in audit.unverified],
        "unchecked_budgets": audit.unchecked_budgets,
        "warnings": [redacted(warning) for warning in audit.warnings],
        "compiler_warnings": _compiler_warnings(job, compiled),
        "inexact_code": audit.inexact_code,
        "code_forms": audit.code_forms,
        "kernels": [unit.name for unit in selection.kernels],
        "kernel_archs": selection.kernel_archs(),
        "excluded": selection.excluded(),
        "modules": modules.find(matrix, selection.modules, contents),
        "excluded_modules": [
            {"name": name, "reason": reason} for name, reason in selection.modules_left_out.items()
        ],
        "precision_flags": _precision_flags(compiled),
        "files": contents.files,
        "needs": needed.libraries,
        "program_needs": needed.only_for_programs,
        "symbol_versions": needed.symbol_versions,
        "libraries": list(build.backend.libraries),
        "functions": audit.functions,
        "sources": [],
        "absent": [],
        "globs": {},
        "variables": {},
        "resolved": {},
        "loaders": builds.load_rules(matrix, build),
    }
    if builds.has_sessions(matrix, build):
        manifest["listed_in"] = matrix.file.name
    if contents.with_role("library", "executable", "static"):
        manifest["machine"] = job.backend.host_machine(build.targets)
    if audit.driver_need:
        manifest["driver_need"] = audit.driver_need
    if audit.host_level:
        manifest["host_level"] = audit.host_level
    job.sdk.describe(manifest, contents.libraries)
    if audit.python_abi:
        manifest["python_abi"] = audit.python_abi
    foreign = [str(job.tree)]
    if job.backend.device_code:
        # A vendor's toolkit may lie inside the checkout. Any other compiler there is the project's
        # own script, and so a source.
        foreign.append(job.toolchain.root)
    provenance.note(manifest, matrix, build, resolved, compiled, foreign)
    return manifest


def _compiler_warnings(job: Job, compiled: Compiled) -> list[str]:
    printed = (redacted(text).replace(f"{job.matrix.root}/", "") for text in compiled.messages)
    return diagnostics.warnings_in(printed)


def _precision_flags(compiled: Compiled) -> list[str]:
    arguments: set[str] = set()
    for command in compiled.commands:
        arguments.update(command.arguments)
    return lines.imprecise_flags(arguments)


def _toolchain(job: Job) -> ToolchainEntry:
    toolchain = job.toolchain
    entry: ToolchainEntry = {
        "name": toolchain.name,
        "version": toolchain.version,
        "origin": toolchain.origin,
    }
    if toolchain.recipe and toolchain.recipe.description:
        entry["description"] = toolchain.recipe.description
    return entry

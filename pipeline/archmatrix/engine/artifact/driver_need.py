"""Records the driver that an artifact's device code needs, beyond what its toolkit does."""

from __future__ import annotations

from archmatrix.audit import read
from archmatrix.audit.code import Binary
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job
from archmatrix.model import versions


def check(job: Job, binaries: list[Binary], result: AuditResult) -> None:
    """Note the need for the manifest, and warn if `floors.driver` promises an older driver."""
    need = read.driver_need(binaries)
    if not need or not job.backend.device_code:
        return
    for_toolkit = versions.lookup(job.backend.runtime.least_driver, job.toolchain.version)
    if versions.meets(versions.lowest(for_toolkit or ""), need.driver):
        return
    result.driver_need = {"driver": need.driver, "toolkit": need.toolkit, "reason": need.reason}

    floor = versions.lowest(job.backend.floors.get("driver", ""))
    if floor and versions.major(floor) < versions.major(need.driver):
        result.warnings.append(
            f"backends.{job.backend.name}.floors.driver allows {floor}, "
            f"but {need.reason}, which needs driver {need.driver}"
        )

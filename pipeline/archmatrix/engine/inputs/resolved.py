"""A resolved build: all that decides a result, apart from the contents of the files that it reads.

Every field is hashed, and within the matrix every key counts that is not named here as making no
difference. So what is added later counts without anyone remembering to add it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from archmatrix.engine import python_packages
from archmatrix.engine.inputs import environment
from archmatrix.engine.inputs.verdict import Part
from archmatrix.engine.layout import Layout
from archmatrix.engine.options import Options
from archmatrix.frameworks import installed
from archmatrix.frameworks.hub import namespace
from archmatrix.frameworks.installed import InstalledRelease
from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Dependency
from archmatrix.matrix.settings import SETTINGS
from archmatrix.model.data import EMPTY, Data, without
from archmatrix.model.errors import BuildError
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.system import files, memo, secrets

_ONLY_FOR_TESTS = ("test", "launcher", "emulated", "runner", "precision", "emulator", "simulator")
_ONLY_FOR_SPEED = ("compiler_cache", "shards", "memory_per_job", "probe_timeout")
_ONLY_FOR_PYTHON = ("requirements", "extras", "python_packages", "builds", "test_requirements")
_ONLY_FOR_PACKING = ("source", "build_backend", "split", "pypi")
_OF_OTHER_BUILDS = ("targets", "exclude_targets", "toolkits", "profiles", "versions")
_NO_DIFFERENCE = (*_ONLY_FOR_TESTS, *_ONLY_FOR_SPEED, *_ONLY_FOR_PYTHON, *_OF_OTHER_BUILDS)
_IN_OTHER_FIELDS = (
    *SETTINGS,
    "backends",
    "kernels",
    "programs",
    "modules",
    "support",
    "dependencies",
    "floors",
)


def _about(if_changed: str, *, portable: bool = True) -> Data:
    return {"if_changed": if_changed, "portable": portable}


@dataclass(frozen=True, kw_only=True)
class ResolvedBuild:
    identity: Data = field(
        metadata=_about("its targets, its toolkit or its place in the matrix changed")
    )
    project: Data = field(metadata=_about("the matrix changed"))
    backend: Data = field(metadata=_about("its backend's floors or definition changed"))
    settings: Data = field(
        metadata=_about("its settings changed, in the matrix or on the command line")
    )
    units: list[Data] = field(metadata=_about("its kernels or their lists of sources changed"))
    generated: str | None = field(
        metadata=_about("its `generate` steps now write something else, or fail")
    )
    """The hash of what they write, where it has any."""
    dependencies: list[tuple[str, Dependency]] = field(metadata=_about("its dependencies changed"))
    loaders: list[tuple[str, Data]] = field(
        metadata=_about("the matrix's rules for loading changed")
    )
    named_toolchain: str = field(metadata=_about("--toolchain changed"))
    lock: str | None = field(metadata=_about("the lock changed, or whether it is used"))
    flags: Data = field(
        metadata=_about("the environment's compiler flags changed, such as CXXFLAGS")
    )
    absent_packages: Data = field(
        metadata=_about("one of the matrix's Python packages was installed or removed")
    )
    python: str = field(metadata=_about("it was built for another Python"))
    framework: InstalledRelease | None = field(
        metadata=_about("it was built for another {value.framework} than the one installed")
    )
    """The installed release, where the matrix names none."""
    namespace: str | None = field(metadata=_about("its code changed, and with that its namespace"))
    """For a kernel of the hub."""
    machine: Data = field(
        metadata=_about(
            "archmatrix, its Python, the build's folder or the list of sources changed",
            portable=False,
        )
    )

    def parts(self) -> list[Part]:
        """Return the hash of every field, to compare with a record on this machine."""
        return [self._hashed(each) for each in fields(self)]

    def portable_parts(self) -> list[Part]:
        """Return the hashes that are the same in every checkout, to compare with a manifest."""
        return [self._hashed(each) for each in fields(self) if each.metadata["portable"]]

    def _hashed(self, part: Field[Any]) -> Part:
        value = getattr(self, part.name)
        if value is None:
            return Part(name=part.name, hash=None, if_changed="")
        reason = part.metadata["if_changed"].format(value=value)
        return Part(name=part.name, hash=files.digest(value)[:16], if_changed=reason)


def resolve(
    matrix: Matrix,
    build: Build,
    options: Options,
    *,
    compiler: str = "",
    layout: Layout | None = None,
) -> ResolvedBuild:
    """Return the build as it is wanted now. Starts no process, other than `generate` steps.

    `compiler` is set where the caller has chosen one.
    """
    backend = build.backend
    flags = environment.flags(project_files.checkout(matrix, backend))
    return ResolvedBuild(
        identity=_identity(matrix, build),
        project=_project(matrix, build),
        backend=without(backend.definition, (*_NO_DIFFERENCE, *SETTINGS)),
        settings=_settings(build),
        units=_units(matrix, build),
        generated=_generated(matrix, build, layout or Layout(matrix.root)),
        dependencies=_dependencies(matrix, build),
        # A list, as their order is their preference.
        loaders=list(builds.load_rules(matrix, build).items()),
        named_toolchain=options.toolchain,
        lock=_lock(matrix),
        flags=without(flags, tuple(build.settings.env)),
        absent_packages=python_packages.variables_for_absent(matrix),
        python=installed.python_abi(build),
        framework=installed.release_for(matrix, build),
        namespace=namespace.of(matrix, backend),
        machine=_machine(matrix, build, options, compiler),
    )


def _identity(matrix: Matrix, build: Build) -> Data:
    return {
        "id": build.id,
        "backend": build.backend.lineage,
        "targets": build.targets,
        "versions": build.wanted_versions,
        "variant": build.variant,
        "listed": builds.has_sessions(matrix, build),
        "bundles": builds.bundles_libraries(matrix, build),
    }


def _machine(matrix: Matrix, build: Build, options: Options, compiler: str) -> Data:
    """Return what decides a result and means nothing in another checkout."""
    folders = project_files.cmake_folders(matrix, build.backend)
    return {
        "archmatrix": memo.own_version(),
        "python": sys.prefix,
        "matrix": matrix.file,
        "build_dir": options.build_dir,
        "compiler": compiler,
        "names": [project_files.globbable(matrix, folder) for folder in folders],
    }


def _project(matrix: Matrix, build: Build) -> Data:
    """Return what the matrix says of the project as a whole."""
    project = without(matrix.data, (*_NO_DIFFERENCE, *_IN_OTHER_FIELDS))
    project["has_cmake"] = sources.has_own_project(matrix, build.backend)
    for key, value in project.items():
        if isinstance(value, Mapping):
            project[key] = without(value, _NO_DIFFERENCE)
    project["wheel"] = without(project.get("wheel", EMPTY), _ONLY_FOR_PACKING)
    project["modules"] = list(matrix.modules.values())
    return project


def _settings(build: Build) -> Data:
    settings = without(vars(build.settings), _NO_DIFFERENCE)
    for key in ("variables", "env"):
        values = settings[key]
        settings[key] = {name: secrets.fit_to_hash(name, values[name]) for name in values}
    return settings


def _units(matrix: Matrix, build: Build) -> list[Data]:
    units: list[Data] = []
    for unit in matrix.units(build.backend):
        paths = sources.files_of(matrix, build.backend, unit)
        names = [os.path.relpath(path, matrix.root) for path in paths]
        units.append(without(vars(unit), _ONLY_FOR_SPEED) | {"files": names})
    return units


def _dependencies(matrix: Matrix, build: Build) -> list[tuple[str, Dependency]]:
    """Return the dependencies without their addresses: a pin means the same behind any mirror."""
    declared = project_files.dependencies(matrix, build.backend)
    return [(name, replace(each, git="", url="")) for name, each in declared.items()]


def _generated(matrix: Matrix, build: Build, layout: Layout) -> str | None:
    if not matrix.generators(build.backend):
        return None
    # Imported here, so that other matrices don't pay for it when there is nothing to build.
    from archmatrix.engine.inputs.generated import Generated

    try:
        return Generated(matrix, build, layout).refresh()
    except (BuildError, OSError):
        # This equals no other hash. So the build is stale, and its own attempt reports why.
        return os.urandom(16).hex()


def _lock(matrix: Matrix) -> str | None:
    """Return the lock's text, or None where it is set aside.

    Blanks are left out, as they differ with how it was saved.
    """
    # Only the first look at all builds shares a reading, so a lock saved during a build is noticed.
    lock_file = matrix.lock_file
    words = sources.once(("lock", lock_file), lambda: files.read_text(lock_file).split())
    text = "".join(words)
    if text and os.environ.get("ARCHMATRIX_TOOLCHAIN") == "system":
        return None
    return text

"""Installs a scikit-build-core package editable, against one build, into the running Python."""

from __future__ import annotations

import dataclasses
import importlib.util
import json
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from archmatrix.builder.shares import Shares
from archmatrix.drivers.cmake import configuration, dependencies
from archmatrix.drivers.cmake.configuration import Project
from archmatrix.engine import again, layout
from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error, MachineError, explaining_os_errors
from archmatrix.plan.builds import Build
from archmatrix.system import console, files
from archmatrix.system.locks import locked
from archmatrix.toolchain import build_tools

# Without isolation, it compiles against the torch and the rest that are installed.
_INSTALL = ("pip", "install", "--no-build-isolation", "--no-deps", "--reinstall", "--no-cache")
# scikit-build-core fills these itself, which is how pybind11, nanobind and torch are found in
# site-packages.
_SEARCH_PATHS = ("CMAKE_PREFIX_PATH", "CMAKE_MODULE_PATH")


def _installed_for(folders: Layout, name: str) -> str | None:
    """Return the id of the build that the package was last installed against."""
    return files.load_state(folders.private("python", name) / "installed").get("build")


def refresh(workspace: Workspace, builds: Sequence[Build]) -> None:
    """Install each editable package again, if the build that it was installed for is among these.

    One that was installed for no known build follows the only one that was just made.
    """
    for name in workspace.matrix.python_packages:
        if not _is_editable_from_here(workspace.matrix, name):
            continue
        wanted = _installed_for(workspace.layout, name)
        if wanted:
            matching = [build for build in builds if build.id == wanted]
        else:
            matching = [build for build in builds if not build.profile]
        if len(matching) != 1:
            state = f"it is installed for {wanted or 'an unknown build'}"
            console.notice(
                f"{name}: not refreshed, as {state}; `nox -s develop -- ID` changes that"
            )
            continue
        try:
            with explaining_os_errors():
                install(workspace, matching[0], name)
        except Error as error:
            console.notice(f"warning: {name} could not be refreshed: {error}")


def _is_editable_from_here(matrix: Matrix, name: str) -> bool:
    """Return whether the package is installed editable from this checkout, and not from another."""
    installed = next(iter(metadata.distributions(name=name)), None)
    if not installed:
        return False
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        return False
    source = matrix.root / matrix.python_packages[name].source
    return Path(unquote(urlsplit(origin["url"]).path)).resolve() == source.resolve()


def install(workspace: Workspace, build: Build, name: str) -> None:
    if not importlib.util.find_spec("scikit_build_core"):
        remedy = "Run `pip install scikit-build-core`."
        raise MachineError(f"{name} needs scikit-build-core, which is not installed", remedy)
    home = workspace.layout.private("python", name)
    waiting = f"{name}: waiting for another run that is installing it"
    with locked(home / "lock", lambda: console.notice(waiting)):
        job = _job(workspace, build, home / "install.log")
        project = _project(job, name, home)
        config = configuration.compose(job, project)
        variables = config.variables | {"CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON"}
        if workspace.options.clean or files.load_state(home / "configured") != variables:
            files.remove(project.tree)  # its cache would keep what was found for another build
        files.save_state(home / "configured", variables)
        env = job.environment(config.env)
        env |= _cmake_environment(job, env, _write_cache(home, variables))
        options = ["--python", sys.executable, f"-Cbuild-dir={project.tree}", "--editable", "."]
        job.run(f"installing {name}", [find_uv_bin(), *_INSTALL, *options], env, project.source)
        files.save_state(home / "installed", {"build": build.id})
    console.say(f"{name}: installed editable for {build.id}")


def _job(workspace: Workspace, build: Build, log: Path) -> Job:
    files.write(log, "")
    options = dataclasses.replace(workspace.options, clean=False, no_configure=False, quiet=True)
    return Shares(dataclasses.replace(workspace, options=options), build, log).job


def _project(job: Job, name: str, home: Path) -> Project:
    package = job.matrix.python_packages[name]
    artifact = job.layout.artifacts / job.build.id
    plain = layout.slug(job.build.id)
    if plain != job.build.id:  # a colon would split the module's RPATH
        files.remove(home / plain)
        (home / plain).symlink_to(os.path.relpath(artifact.resolve(), home))
        artifact = home / plain
    variables = {**job.settings.variables, **package.variables}
    settings = dataclasses.replace(job.settings, preset="", variables=variables)
    installed, _ = again.until_settled(lambda: dependencies.install_all(job))
    return Project(
        label=name,
        source=(job.matrix.root / package.source).resolve(),
        tree=home / "tree",
        settings=settings,
        install_prefix=home,
        prefixes=[artifact, *installed],
    )


def _write_cache(home: Path, variables: dict[str, str]) -> Path:
    """Write CMake's initial cache, which adds to the search paths and sets all else."""
    outright = {key: value for key, value in variables.items() if key not in _SEARCH_PATHS}
    text = configuration.initial_cache(outright)
    for key in _SEARCH_PATHS:
        text += f"list(PREPEND {key} {configuration.bracket(variables[key])})\n"
        text += f"list(REMOVE_DUPLICATES {key})\n"
        text += f'set({key} "${{{key}}}" CACHE STRING "" FORCE)\n'
    path = home / "cache.cmake"
    files.write(path, text)
    return path


def _cmake_environment(job: Job, env: dict[str, str], cache: Path) -> dict[str, str]:
    given_arguments = env.get("CMAKE_ARGS", "")
    cache_argument = shlex.quote(f"-C{cache}")
    ninja_folder = os.path.dirname(build_tools.ninja())
    return {
        # Unlike the setting cmake.args, this adds to the arguments in the package's pyproject.toml.
        "CMAKE_ARGS": f"{given_arguments} {cache_argument}",
        "CMAKE_EXECUTABLE": build_tools.cmake(),
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_BUILD_PARALLEL_LEVEL": str(job.budget.jobs),
        "PATH": ninja_folder + os.pathsep + env.get("PATH", os.defpath),
    }

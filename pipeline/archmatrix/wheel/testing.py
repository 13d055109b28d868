"""Runs the project's tests against a wheel, in a new environment that has no archmatrix."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import placeholder_values
from archmatrix.engine.workspace import Workspace
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.model.venues import Venue
from archmatrix.plan import builds
from archmatrix.runtime import manifest as manifests
from archmatrix.simulator.simulation import FINDINGS
from archmatrix.system import console, files, process
from archmatrix.testing import environments, narrowing, variables, verdicts
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place, Unavailable
from archmatrix.testing.suites import Suites
from archmatrix.wheel import isolation, simulated
from archmatrix.wheel.backend import section_of, source_of
from archmatrix.wheel.pack import Wheel

_NOTHING_FITS = 3
_ASK = f"""\
import sys
try:
    from {{package}}._kernels import load
    from {{package}}._kernels.runtime.choose import choose
    folder = load().path
except ImportError as error:
    print(error, file=sys.stderr)
    sys.exit({_NOTHING_FITS} if type(error).__name__ == "UnavailableError" else 1)
no_device = choose(folder.parent).no_device
if no_device:
    print(no_device, file=sys.stderr)
    sys.exit({_NOTHING_FITS})
print(folder)
"""


def test(workspace: Workspace, wheel: Wheel, pytest_arguments: Sequence[str]) -> list[Venue]:
    """Test the wheel under each torch that it has a build for, and return how each run went."""
    torches = _torch_requirements(wheel)
    if not torches:
        return [_test_with(workspace, wheel, [], pytest_arguments)]
    return [_test_with(workspace, wheel, [torch], pytest_arguments) for torch in torches]


def _torch_requirements(wheel: Wheel) -> list[str]:
    """Return a requirement for each release of torch that one of the wheel's builds is tied to."""
    requirements = []
    for manifest in wheel.manifests:
        if "torch" in manifest and not manifest["torch"]["stable_abi"]:
            version = manifest["torch"]["version"]
            requirements.append(f"torch=={version}")
    return list(dict.fromkeys(requirements))


def _test_with(
    workspace: Workspace, wheel: Wheel, pinned: list[str], pytest_arguments: Sequence[str]
) -> Venue:
    """Install the wheel beside the `pinned` requirements, and test the build that it loads."""
    matrix = workspace.matrix
    section = section_of(matrix)
    name = " with ".join([wheel.path.name, *pinned])
    scratch = workspace.layout.private("tests", "_wheel")
    environment = scratch / "environment"
    python = str(environment / "bin/python")

    files.remove(scratch)
    console.say(f"Installing {name} in a new environment")
    requirements = [str(wheel.path), "pytest", *section.test_requirements, *pinned]
    environments.create(environment, requirements, name)
    try:
        place, folder = _locate(workspace, wheel, scratch, python, name)
    except Unavailable as reason:
        console.say(f"{name}: {locations.nowhere(str(reason)).about}")
        return Venue.NOT_RUN
    manifest = manifests.read(folder)
    build = builds.find(matrix, manifest["id"])

    values = placeholder_values(matrix, build, workspace.layout, workspace.tree(build), None)
    values |= {"artifact": str(folder), "python": python}
    env = {**os.environ, **placeholders.fill_map(build.settings.env, values), **place.env}
    env["PATH"] = os.pathsep.join([os.path.dirname(python), env.get("PATH", os.defpath)])
    env |= variables.for_plugin(build, manifest, place, folder, scratch)

    _install_fixture(environment, section.package)
    suites = Suites(
        root=matrix.root,
        artifact=folder,
        scratch=scratch,
        env=env,
        python=python,
        launcher=(),
        native=True,
        start_pytest=("-I", "-m", "pytest", "-p", "archmatrix_fixture"),
        findings=scratch / FINDINGS if place.venue is Venue.SIMULATED else None,
    )
    paths = placeholders.fill_all(build.settings.test.pytest, values)
    _isolate(workspace, wheel, environment, paths)
    cases = []
    if paths:
        words = narrowing.pytest_words(matrix.root, paths, pytest_arguments)
        cases = suites.pytest(words, ())
    cases += verdicts.stray_faults(cases, suites.findings)
    verdict = verdicts.judge(build, cases, place, suites.findings)
    how = f"; {verdict.venue.words}, {verdict.about}" if suites.findings else ""
    console.say(f"{name}: {verdict.counts}, on its build {build.id}{how}")
    return verdict.venue


def _locate(
    workspace: Workspace, wheel: Wheel, scratch: Path, python: str, name: str
) -> tuple[Place, Path]:
    """Return where the tests run, and the installed build that they get. Raises Unavailable."""
    package = section_of(workspace.matrix).package
    try:
        folder = _loaded_artifact(python, package, name, os.environ)
        return Place(venue=Venue.HARDWARE, about=""), folder
    except Unavailable as no_device:
        place = simulated.set_up(workspace, wheel, scratch, str(no_device))
    return place, _loaded_artifact(python, package, name, {**os.environ, **place.env})


def _loaded_artifact(python: str, package: str, name: str, env: Mapping[str, str]) -> Path:
    """Return the folder of the build that the installed wheel loads.

    Raises Unavailable where none can run.
    """
    asked = process.run([python, "-I", "-c", _ASK.format(package=package)], env=env)
    if asked.code == _NOTHING_FITS:
        raise Unavailable(asked.output.strip())
    if asked.code != 0:
        message = f"{name} installs, and cannot be loaded:\n{asked.output[-3000:]}"
        raise BuildError(message, "Check its dependencies.")
    return Path(asked.stdout.splitlines()[-1])


def _install_fixture(environment: Path, package: str) -> None:
    """Copy our pytest plugin into the environment, with its imports from the wheel's loader."""
    plugin = files.read_text(files.PACKAGE / "pytest_plugin.py")
    redirected = plugin.replace("from archmatrix.", f"from {package}._kernels.")
    files.write(environments.site_packages(environment) / "archmatrix_fixture.py", redirected)


def _isolate(
    workspace: Workspace, wheel: Wheel, environment: Path, test_paths: Sequence[str]
) -> None:
    """Let nothing in the environment import from the checkout, apart from the tests' own code."""
    matrix = workspace.matrix
    site = environments.site_packages(environment)
    source = source_of(matrix)
    checkouts = [project_files.checkout(matrix, backend) for backend in matrix.backends.values()]
    checkout = os.path.commonpath([source, *checkouts])
    tests = _test_folders(matrix.root, test_paths)
    with zipfile.ZipFile(wheel.path) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    packages = sorted(str(site / top) for top in tops)

    shutil.copyfile(isolation.__file__, site / "archmatrix_isolation.py")
    call = f"archmatrix_isolation.install({checkout!a}, {tests!a}, {packages!a})"
    files.write(site / "archmatrix_isolation.pth", f"import archmatrix_isolation; {call}\n")


def _test_folders(root: Path, test_paths: Sequence[str]) -> list[str]:
    """Return the folder of each of pytest's paths, which may also be FILE or FILE::TEST."""
    folders = []
    for word in test_paths:
        path = (root / word.partition("::")[0]).resolve()
        if path.is_dir():
            folders.append(str(path))
        elif path.exists():
            folders.append(str(path.parent))
    return folders

"""Runs the project's tests against a wheel, in a new environment that has no archmatrix."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename

from archmatrix.engine.job import placeholder_values
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders, versions
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.model.venues import Venue
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.simulator.simulation import FINDINGS
from archmatrix.system import console, files, process
from archmatrix.testing import environments, narrowing, variables, verdicts
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place, Unavailable
from archmatrix.testing.suites import Suites
from archmatrix.toolchain import pythons
from archmatrix.wheel import isolation, simulated
from archmatrix.wheel.backend import section_of, source_of
from archmatrix.wheel.pack import Wheel
from archmatrix.wheel.shares import Member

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


@dataclass(frozen=True, kw_only=True)
class _Trial:
    """One environment in which a wheel is tested."""

    wheel: Wheel
    python: str | None
    torch: tuple[str, ...]
    """uv's arguments for installing it."""
    wanted: Build | None
    """A build that no other backend's may stand in for."""

    def __str__(self) -> str:
        beside = [f"Python {self.python}"] if self.python else []
        beside += self.torch[:1]
        name = self.wheel.path.name
        return f"{name} with {' and '.join(beside)}" if beside else name


def test(
    workspace: Workspace, wheel: Wheel, only: Build | None, pytest_arguments: Sequence[str]
) -> list[Venue]:
    """Test the wheel under each Python and torch that it is for, and return how each run went.

    With `only`, it is tested as the users of that build would have it.
    """
    members = [each for each in wheel.share.members if not only or each.build.id == only.id]
    wanted = only or (members[0].build if wheel.share.hardware else None)
    venues = []
    for python in _pythons(workspace.matrix, wheel):
        for torch in _torches(members, is_narrowed=bool(wanted)):
            trial = _Trial(wheel=wheel, python=python, torch=torch, wanted=wanted)
            venues.append(_test(workspace, trial, pytest_arguments))
    return venues


def _pythons(matrix: Matrix, wheel: Wheel) -> list[str | None]:
    """Return the listed Pythons that can install the wheel, or else None for this one."""
    *_, tags = parse_wheel_filename(wheel.path.name)
    abis = {tag.abi for tag in tags}
    suits_all = not abis.isdisjoint({"none", "abi3"})
    listed = matrix.python.versions
    return [each for each in listed if suits_all or versions.python_abi(each) in abis] or [None]


def _torches(members: Sequence[Member], *, is_narrowed: bool) -> list[tuple[str, ...]]:
    """Return uv's arguments for each release of torch that one of these builds is tied to.

    Of one release's flavours, PyPI's is taken if it serves, unless the first build's is wanted.
    """
    by_version: dict[str, list[list[str]]] = {}
    for member in members:
        entry = member.manifest.get("torch")
        if entry and not entry["stable_abi"]:
            arguments = environments.torch_requirements(member.build, member.manifest)
            by_version.setdefault(entry["version"], []).append(arguments)
    chosen = [ways[0] if is_narrowed else min(ways, key=len) for ways in by_version.values()]
    return [tuple(arguments) for arguments in chosen] or [()]


def _test(workspace: Workspace, trial: _Trial, pytest_arguments: Sequence[str]) -> Venue:
    """Install the wheel in a new environment, and test the build that it loads."""
    matrix = workspace.matrix
    section = section_of(matrix)
    wheel = trial.wheel
    name = str(trial)
    scratch = workspace.layout.private("tests", "_wheel")
    environment = scratch / "environment"
    python = str(environment / "bin/python")

    files.remove(scratch)
    console.say(f"Installing {name} in a new environment")
    try:
        _install(matrix, trial, environment)
        place, folder = _locate(workspace, trial, scratch, python)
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


def _install(matrix: Matrix, trial: _Trial, environment: Path) -> None:
    """Make the trial's environment. Raises Unavailable where its torch is out of reach."""
    python = pythons.get(matrix, trial.python)
    requirements = [str(trial.wheel.path), "pytest", *section_of(matrix).test_requirements]
    _, *index_options = trial.torch or [""]
    if not index_options:
        environments.create(environment, python, [*requirements, *trial.torch], str(trial))
        return
    try:
        environments.create(environment, python, list(trial.torch), " ".join(trial.torch))
    except MachineError as error:
        raise Unavailable(str(error)) from None
    environments.install(environment, requirements, str(trial))


def _locate(workspace: Workspace, trial: _Trial, scratch: Path, python: str) -> tuple[Place, Path]:
    """Return where the tests run, and the installed build that they get. Raises Unavailable."""
    package = section_of(workspace.matrix).package

    def loaded(env: Mapping[str, str]) -> Path:
        folder = _loaded_artifact(python, package, str(trial), {**os.environ, **env})
        manifest = manifests.read(folder)
        if trial.wanted and manifest["backend"] != trial.wanted.backend.name:
            raise Unavailable(f"it loads {manifest['id']} here, and not {trial.wanted.id}")
        return folder

    try:
        return Place(venue=Venue.HARDWARE, about=""), loaded({})
    except Unavailable as no_device:
        place = simulated.set_up(workspace, trial.wheel, trial.wanted, scratch, str(no_device))
    return place, loaded(place.env)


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

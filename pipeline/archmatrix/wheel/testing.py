"""Installs a wheel in a new environment, which has no archmatrix, and runs the project's tests against it."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.engine.job import placeholder_values
from archmatrix.engine.workspace import Workspace
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.model.venues import Venue
from archmatrix.plan import builds
from archmatrix.runtime import manifest as manifests
from archmatrix.system import console, files, process
from archmatrix.testing import environments, session
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place
from archmatrix.testing.suites import Suites
from archmatrix.wheel import isolation
from archmatrix.wheel.pack import Wheel
from archmatrix.wheel.package import section_of

_NOTHING_FITS = 3
_ASK = f"""\
import sys
try:
    from {{package}}._kernels import load
    print(load().path)
except ImportError as error:
    print(error, file=sys.stderr)
    sys.exit({_NOTHING_FITS} if type(error).__name__ == "UnavailableError" else 1)
"""


def test(workspace: Workspace, wheel: Wheel, pytest_arguments: Sequence[str]) -> bool:
    """Test the wheel under each torch that it has a build for. Returns False where none of its builds runs here."""
    entries = (manifest["torch"] for manifest in wheel.manifests if "torch" in manifest)
    torches = dict.fromkeys(
        f"torch=={entry['version']}" for entry in entries if not entry["stable_abi"]
    )
    ran = [
        _test_with(workspace, wheel, more, pytest_arguments)
        for more in [[each] for each in torches] or [[]]
    ]
    return any(ran)


def _test_with(
    workspace: Workspace, wheel: Wheel, more: list[str], pytest_arguments: Sequence[str]
) -> bool:
    matrix, name = workspace.matrix, " with ".join([wheel.path.name, *more])
    package = section_of(matrix).package
    files.remove(scratch := workspace.layout.private("tests", "_wheel"))
    console.say(f"Installing {name} in a new environment")
    requirements = [
        str(wheel.path),
        "pytest",
        *section_of(matrix).test_requirements,
        *more,
    ]
    environments.create(scratch / "environment", requirements, name)
    python = str(scratch / "environment/bin/python")

    asked = process.run([python, "-I", "-c", _ASK.format(package=package)])
    if asked.code == _NOTHING_FITS:
        console.say(f"{name}: {locations.nowhere(asked.output.strip()).about}")
        return False
    if asked.code != 0:
        raise BuildError(
            f"{name} installs, and cannot be loaded:\n{asked.output[-3000:]}",
            "Check its dependencies.",
        )
    folder = Path(asked.stdout.splitlines()[-1])
    manifest = manifests.read(folder)
    build = builds.find(matrix, manifest["id"])

    values = placeholder_values(matrix, build, workspace.layout, workspace.tree(build), None)
    values |= {"artifact": str(folder), "python": python}
    env = {**os.environ, **placeholders.fill_map(build.settings.env, values)}
    env["PATH"] = os.pathsep.join([os.path.dirname(python), env.get("PATH", os.defpath)])
    env |= session.plugin_variables(
        build, manifest, Place(venue=Venue.HARDWARE, about=""), folder, scratch
    )
    fixture = files.read_text(files.PACKAGE / "pytest_plugin.py").replace(
        "from archmatrix.", f"from {package}._kernels."
    )
    files.write(
        environments.site_packages(scratch / "environment") / "archmatrix_fixture.py", fixture
    )
    start = ("-I", "-m", "pytest", "-p", "archmatrix_fixture")
    suites = Suites(matrix.root, folder, scratch, env, python, (), native=True, start_pytest=start)
    paths = placeholders.fill_all(build.settings.test.pytest, values)
    _isolate(workspace, wheel, scratch / "environment", paths)
    cases = (
        suites.pytest(session.pytest_words(matrix.root, paths, pytest_arguments), ())
        if paths
        else []
    )
    console.say(f"{name}: {session.tally(build, cases)}, on its build {build.id}")
    return True


def _isolate(
    workspace: Workspace, wheel: Wheel, environment: Path, test_paths: Sequence[str]
) -> None:
    """Let nothing in the environment import from the checkout, apart from the tests' own code."""
    matrix, site = workspace.matrix, environments.site_packages(environment)
    source = section_of(matrix).folder(matrix.root)
    checkouts = [project_files.checkout(matrix, backend) for backend in matrix.backends.values()]
    checkout = os.path.commonpath([source, *checkouts])
    places = [(matrix.root / word.partition("::")[0]).resolve() for word in test_paths]
    tests = [str(place if place.is_dir() else place.parent) for place in places if place.exists()]
    with zipfile.ZipFile(wheel.path) as archive:
        packages = sorted({str(site / name.partition("/")[0]) for name in archive.namelist()})
    shutil.copyfile(isolation.__file__, site / "archmatrix_isolation.py")
    call = f"archmatrix_isolation.install({checkout!a}, {tests!a}, {packages!a})"
    files.write(site / "archmatrix_isolation.pth", f"import archmatrix_isolation; {call}\n")

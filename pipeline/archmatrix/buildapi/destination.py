"""The environment that a package is being installed into, and its torch.

No installer tells a backend which that is. pip runs us with that environment's own Python, and only
hides its packages. uv and build make a new environment, from which the other can't be found.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Sequence
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from archmatrix.buildapi.request import Request
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.runtime import torch_builds
from archmatrix.runtime.torch_builds import Torch
from archmatrix.system import files, process
from archmatrix.wheel import backend

_SIGN_OF_PIPS_ISOLATION = "/pip-build-env-"
_ASK = """\
import importlib.util, json, sys
del sys.path[0]  # the working folder
torch = importlib.util.find_spec("torch")
abi = "cp%d%d%s" % (*sys.version_info[:2], sys.abiflags)
print(json.dumps({"abi": abi, "path": sys.path, "torch": torch and torch.origin}))
"""
_WHAT_TO_PASS = (
    "With pip, install torch first. With uv or build, which hide that environment, "
    "pass -C python=/path/to/its/bin/python. Or name the release, as in -C torch=2.14."
)


def enter(request: Request) -> Torch | None:
    """Make the destination's torch the installed one, for this process and its children.

    Returns None where the project needs no torch, or the user or the matrix has named its release.
    """
    matrix = request.matrix
    if not matrix.torch or request.torch_versions:
        return None
    if not request.python:
        _refuse_torch_among_build_requirements(request)
    python = request.python or sys.executable
    torch, path = _ask(python)
    if torch:
        _add_to_python_path(path, first=os.path.dirname(torch.folder))
        return torch
    sections = [matrix.torch_of(each) for each in matrix.backends.values()]
    if all(section.stable_abi for section in sections if section):
        return None
    if request.python:
        raise MachineError(f"{python} has no torch to build for", "Install torch there first.")
    raise MachineError("can't tell which torch this is being installed for", _WHAT_TO_PASS)


def _refuse_torch_among_build_requirements(request: Request) -> None:
    for requirement in backend.build_requirements(request.matrix).values():
        if canonicalize_name(requirement.name) == "torch":
            raise UsageError(
                "pyproject.toml lists torch under [build-system], "
                "which gives the newest release and not the one that is being installed for",
                "Take it out of `requires`: archmatrix finds the right one.",
            )


def _ask(python: str) -> tuple[Torch | None, list[str]]:
    """Return the torch of an interpreter's environment, and its `sys.path`."""
    env = dict(os.environ)
    if _SIGN_OF_PIPS_ISOLATION in env.get("PYTHONPATH", ""):
        del env["PYTHONPATH"]
        env.pop("PYTHONNOUSERSITE", None)
    env.pop("PYTHONSAFEPATH", None)
    result = process.run([python, "-c", _ASK], env=env)
    if result.code != 0:
        remedy = "Give -C python= the whole path of the environment's interpreter."
        raise UsageError(f"{python} {result.describe()}", remedy)

    answer = json.loads(result.stdout.splitlines()[-1])
    if answer["abi"] != torch_builds.python_abi():
        raise UsageError(
            f"{python} is {answer['abi']}, and this build runs under {torch_builds.python_abi()}",
            "Run the installer with the same version of Python.",
        )
    if not answer["torch"]:
        return None, []
    return torch_builds.read(os.path.dirname(answer["torch"])), answer["path"]


def _add_to_python_path(theirs: Sequence[str], first: str) -> None:
    """Put another environment's packages behind ours. `first` is the folder of its torch."""
    ours = [folder for folder in sys.path if _holds_packages(folder)]
    ours.append(str(files.PACKAGE.parent))
    if first in ours:
        return
    added = [first, *(folder for folder in theirs if _holds_packages(folder))]
    sys.path.extend(added)
    importlib.invalidate_caches()
    # This also ends pip's isolation, which would take those folders out again.
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*ours, *added]))

    seen = torch_builds.installed()
    if not seen or not files.within(seen.folder, first):
        raise UsageError(
            f"the build's own environment has {seen}, which hides the one in {first}",
            "Take torch, and whatever needs it, out of [build-system] requires.",
        )


def _holds_packages(folder: str) -> bool:
    return os.path.isabs(folder) and any(Path(folder).glob("*.dist-info"))


def check_it_stays(torch: Torch, unpacked_wheel: Path) -> None:
    """Raise if the package's requirements would have the installer replace this torch."""
    (metadata,) = unpacked_wheel.glob("*.dist-info")
    for text in PathDistribution(metadata).requires or ():
        requirement = Requirement(text)
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if canonicalize_name(requirement.name) != "torch" or not applies:
            continue
        whole_version = torch_builds.version_values(torch.folder)["__version__"]
        if not requirement.specifier.contains(whole_version, prereleases=True):
            raise UsageError(
                f"the package needs {text}, so installing it would replace {torch} after the build",
                f'Run `pip install "{text}"` first.',
            )

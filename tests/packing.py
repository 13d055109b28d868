"""Small Python packages to pack, and empty environments to install their wheels in."""

import sys

from support import finished

PYPROJECT = """
    [build-system]
    requires = ["{requirement}"]
    build-backend = "{backend}"
    [project]
    name = "{name}"
    version = "1.0"
"""
BACKENDS = {
    "hatchling": "hatchling.build",
    "setuptools": "setuptools.build_meta",
    "flit_core": "flit_core.buildapi",
}


def package(project, name="demo", backend="hatchling"):
    """Write a package in python/ whose `answer` calls its best build. Return its matrix line."""
    text = PYPROJECT.format(requirement=backend, backend=BACKENDS[backend], name=name)
    project.write("python/pyproject.toml", text + '    description = "A test"\n')
    project.write(
        f"python/{name}/__init__.py",
        "from ._kernels import load\ndef answer(): return load().cdll.answer()\n",
    )
    return f"wheel: {{package: {name}, source: python}}"


def wheel_of(project, pattern="*.whl"):
    (path,) = (project.root / "dist").glob(pattern)
    return path


def installed(folder, *wheels):
    """Return a function that runs a script where only these wheels are installed.

    No program is on its PATH.
    """
    finished([sys.executable, "-m", "venv", "--without-pip", folder])
    finished(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            folder / "bin/python",
            "install",
            "--quiet",
            *wheels,
        ]
    )
    return lambda script, expect=0, **env: finished(
        [folder / "bin/python", "-I", "-c", script], expect=expect, env={"PATH": "/nowhere", **env}
    )

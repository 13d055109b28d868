"""Small CMake projects, copies of the examples, and the matrices in the docs."""

import json
import re
import shutil
import site
import sys
import textwrap
import venv
from pathlib import Path

from support import REPO, Project, finished

CPU = "x86-64-v2"
CPU_BACKEND = f"backends: {{cpu: {{targets: [{CPU}]}}}}\n"


def example(name, root):
    leftovers = shutil.ignore_patterns("build", "artifacts", "build_info.h", "__pycache__", ".*")
    return Project(shutil.copytree(REPO / "examples" / name, root, ignore=leftovers))


def cmake_lists(project, text, folder=".", languages="CXX"):
    head = f"cmake_minimum_required(VERSION 3.25)\nproject(Demo LANGUAGES {languages})\n"
    project.write(f"{folder}/CMakeLists.txt", head + textwrap.dedent(text))


def cpu_matrix(project, text=""):
    project.matrix(CPU_BACKEND + textwrap.dedent(text))


def documented(page, language="yaml"):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / "docs" / page).read_text(), re.S)


def roles(project, build):
    return {entry["path"]: entry["role"] for entry in project.manifest(build)["files"]}


def compile_lines(project, build):
    entries = json.loads((project.root / "build" / build / "compile_commands.json").read_text())
    return [entry.get("arguments") or entry["command"].split() for entry in entries]


def last_record(project, session):
    return json.loads(max((project.root / "build/_records" / session).glob("*.json")).read_text())


class ScratchPython:
    """An environment that sees the running one's packages, and keeps its installs to itself."""

    def __init__(self, root):
        venv.create(root, symlinks=True)
        self.program = root / "bin/python"
        (self.site_packages,) = root.glob("lib/python*/site-packages")
        lines = (f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
        (self.site_packages / "outer.pth").write_text("".join(lines))
        for tool in ("ninja", "uv"):  # their packages look for them beside the interpreter
            (root / "bin" / tool).symlink_to(Path(sys.executable).with_name(tool))

    def run(self, project, *arguments, expect=0):
        return finished(
            [self.program, *arguments], expect=expect, cwd=project.root, env=project.env
        )

    def value(self, project, module, expression):
        return self.run(
            project, "-c", f"import {module}; print({module}.{expression})"
        ).stdout.strip()


def reporting(*names):
    """CMake lines that write what the project sees into its tree."""
    lines = "".join(
        f"${name}\\n" if name.startswith("ENV{") else f"${{{name}}}\\n" for name in names
    )
    return f'file(WRITE "${{CMAKE_BINARY_DIR}}/seen" "{lines}")\n'


def seen(project, build=CPU):
    return (project.root / "build" / build / "seen").read_text().splitlines()

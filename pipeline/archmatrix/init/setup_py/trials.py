"""Runs setup.py in a copy of the project, once for each kind of machine."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archmatrix.init import sources
from archmatrix.matrix import project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.runtime import torch_builds
from archmatrix.system import files, process
from archmatrix.system.suffixes import HEADER_SUFFIXES

_SECONDS = 120
_ROCM = "7.2"
_NVCC_BANNER = "nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release {0}, V{0}.0"
_STAND_IN_COMPILERS = {"cuda": ("nvcc", _NVCC_BANNER), "rocm": ("hipcc", "HIP version: {0}.0")}
_OF_TOOLKITS = ("CUDA_HOME", "CUDA_PATH", "ROCM_HOME", "ROCM_PATH", "HIP_PATH", "FORCE_CUDA")
_OF_TARGETS = ("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH")


@dataclass(frozen=True, kw_only=True)
class Extension:
    """One of `ext_modules`, as setup.py gave it."""

    name: str
    uses_torch: bool
    sources: list[str]
    include_dirs: list[str]
    macros: list[str]
    host_flags: list[str]
    device_flags: list[str]
    link: list[str]
    is_limited_api: bool

    @property
    def device_sources(self) -> list[str]:
        return [path for path in self.sources if path.endswith((".cu", ".hip"))]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What setup.py gave to `setup` on one kind of machine."""

    extensions: dict[str, Extension]
    metadata: dict[str, Any]
    not_carried: list[str]
    unknown_names: list[str]
    removed_flags: list[str]


class Failed(Exception):
    """setup.py ended before it called `setup`. The message says how."""


class Trials:
    """A copy of the project in `scratch`, where setup.py may write what it likes."""

    def __init__(self, machine: Matrix, scratch: Path, torch_version: str) -> None:
        self._machine = machine
        self._scratch = scratch
        self._torch_version = torch_version
        self.copy = scratch / machine.root.name
        self.stand_ins = scratch / ".stand-ins"
        shutil.copytree(machine.root, self.copy, ignore=self._not_to_copy, symlinks=True)
        self._copied = self._files()

    def _not_to_copy(self, folder: str, names: list[str]) -> list[str]:
        skipped = []
        for name in names:
            path = f"{folder}/{name}"
            if os.path.isdir(path) and not project_files.holds_sources(self._machine, path):
                skipped.append(name)
        return skipped

    def _files(self) -> set[str]:
        paths = project_files.walk(self._machine, self.copy)
        return {os.path.relpath(path, self.copy) for path in paths}

    def code_of(self, extensions: Iterable[Extension]) -> dict[str, str]:
        """Return the text of these extensions' sources, and of the project's headers in them."""
        paths = []
        for extension in extensions:
            paths += [os.path.relpath(self.copy / path, self.copy) for path in extension.sources]
        headers = [path for path in self._files() if path.endswith(HEADER_SUFFIXES)]
        texts = {path: files.read_text(self.copy / path) for path in (*paths, *headers)}
        return {path: texts[path] for path in sources.with_headers(paths, texts)}

    def written(self) -> list[str]:
        """Return the files that setup.py has made."""
        return sorted(self._files() - self._copied)

    def toolkit(self, flavour: str) -> str:
        """Return the version of the toolkit that goes with the matrix's torch."""
        installed = torch_builds.installed()
        if installed and installed.flavour == flavour and installed.toolkit:
            return versions.major_and_minor(installed.toolkit)
        if flavour == "rocm":
            return _ROCM
        return "13.0" if versions.meets(self._torch_version, "2.11") else "12.8"

    def run(self, flavour: str, chips: Sequence[str]) -> Answer:
        """Return setup.py's answer on a machine with this torch and these GPUs, or raise Failed."""
        home = self.stand_ins / flavour
        torch = {
            "version": f"{self._torch_version}.0",
            "flavour": flavour,
            "toolkit": self.toolkit(flavour),
            "home": str(home),
            "chips": chips,
        }
        answer = self._scratch / ".answer.json"
        answer.unlink(missing_ok=True)
        child = f"{__package__}.child"
        command = [sys.executable, "-B", "-m", child, json.dumps(torch), str(answer)]
        env = self._environment(flavour, chips, home)
        result = process.run(command, env=env, cwd=self.copy, timeout=_SECONDS)
        if not answer.exists():
            last_line = result.output.strip().rpartition("\n")[2]
            ending = result.failure or f"stops with: {last_line}"
            raise Failed(f"setup.py {ending}")

        data = json.loads(answer.read_text())
        extensions = {each["name"]: Extension(**each) for each in data.pop("extensions")}
        return Answer(extensions=extensions, **data)

    def _environment(self, flavour: str, chips: Sequence[str], home: Path) -> dict[str, str]:
        ours = (*_OF_TOOLKITS, *_OF_TARGETS)
        env = {name: value for name, value in os.environ.items() if name not in ours}
        folders = [folder for folder in os.get_exec_path() if not _is_a_toolkits(folder)]
        env["PATH"] = os.pathsep.join([f"{home}/bin", *folders])
        if flavour == "cpu":
            return env
        self._write_compiler(flavour, home)
        env["FORCE_CUDA"] = "1"
        if flavour == "cuda":
            spelt = [re.sub(r"sm_(\d+)(\d)", r"\1.\2", chip) for chip in chips]
            return env | {"CUDA_HOME": str(home), "TORCH_CUDA_ARCH_LIST": ";".join(spelt)}
        places = dict.fromkeys(("ROCM_HOME", "ROCM_PATH"), str(home))
        return env | places | {"PYTORCH_ROCM_ARCH": ";".join(chips)}

    def _write_compiler(self, flavour: str, home: Path) -> None:
        """Write a compiler that only tells its version."""
        name, banner = _STAND_IN_COMPILERS[flavour]
        program = home / "bin" / name
        files.write(program, f"#!/bin/sh\necho '{banner.format(self.toolkit(flavour))}'\n")
        program.chmod(0o755)


def _is_a_toolkits(folder: str) -> bool:
    """Return whether a folder of programs is that of a real toolkit, and not the system's own."""
    names = [name for name, _ in _STAND_IN_COMPILERS.values()]
    has_compiler = any(os.path.exists(f"{folder}/{name}") for name in names)
    return has_compiler and not os.path.exists(f"{folder}/sh")

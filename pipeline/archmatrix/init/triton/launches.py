"""Writes a launch for each Triton kernel, and lists in the matrix those that compile."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.drivers.triton import toolchain
from archmatrix.init import scratch, sections
from archmatrix.init.scratch import Scratch
from archmatrix.init.sources import BackendPlan, name_from
from archmatrix.init.triton.kernels import Kernel
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.system import console, files

FILE = "triton_launches.py"

_WITHOUT_TRITON = "3.9"
_BACKENDS = ("cuda", "rocm")
_MOST_TRIED = 12
_HEAD = '''\
"""Launches of the Triton kernels, which matrix.yaml names. They are compiled, and never run.

The types, constants and sizes are guesses. Replace each launch with calls that your users make.
"""

import torch


def tensor(dtype):
    return torch.empty(4096, dtype=dtype, device="cuda")
'''


@dataclass(frozen=True, kw_only=True)
class Offer:
    lines: list[str]
    notes: list[str]
    files: dict[str, str]


def note_for_mixed_project(kernels: Sequence[Kernel]) -> str:
    """Return what to tell the owner of a project whose matrix is for its other sources."""
    first = kernels[0]
    more = f" and {len(kernels) - 1} more" if len(kernels) > 1 else ""
    return (
        f"The Triton kernel {first.name} in {first.path}{more} will not be compiled yet. "
        "Write a function that takes no arguments and launches them as users do, "
        f"and add it under 'kernels': `{name_from(first.name)}: {{triton: \"FILE.py:FUNCTION\"}}`."
    )


def offer(machine: Matrix, kernels: Sequence[Kernel]) -> Offer:
    """Return the matrix's lines for a project that has only Triton kernels."""
    by_name = _named(kernels)
    functions = [_function(machine.root, name, kernel) for name, kernel in by_name.items()]
    text = "\n\n".join([_HEAD, *functions])
    settings = _settings(machine.root, kernels)
    faults = _faults(machine, list(by_name), text, settings)

    plans = {name: BackendPlan() for name in _BACKENDS}
    lines = [*settings, *sections.backends(machine, plans), "\nkernels:"]
    for name in by_name:
        if name in faults:
            lines.append(f"  # {_entry(name)}")
        else:
            lines.append(f"  {_entry(name)}")
    notes = [f"{name} is commented out: {fault}" for name, fault in faults.items()]
    notes.append(
        f"The arguments in {FILE} are guesses, and Triton compiles other code for others. "
        "Give each launch your real types and constants."
    )
    return Offer(lines=lines, notes=notes, files={FILE: text})


def _named(kernels: Sequence[Kernel]) -> dict[str, Kernel]:
    """Return the kernels, each by a name that suits both the matrix and Python."""
    by_name: dict[str, Kernel] = {}
    for kernel in kernels:
        name = name_from(kernel.name)
        number = 1
        while name in by_name:
            number += 1
            name = f"{name_from(kernel.name)}_{number}"
        by_name[name] = kernel
    return by_name


def _entry(name: str) -> str:
    return f'{name}: {{triton: "{FILE}:launch_{name}"}}'


def _import_folder(root: Path, kernel: Kernel) -> Path:
    """Return the folder from which a kernel's file is imported: the one above its packages."""
    folders = Path(kernel.path).parents
    packages = [folder for folder in folders if (root / folder / "__init__.py").exists()]
    return packages[-1].parent if packages else folders[0]


def _function(root: Path, name: str, kernel: Kernel) -> str:
    parts = Path(kernel.path).relative_to(_import_folder(root, kernel)).with_suffix("").parts
    module = ".".join(part for part in parts if part != "__init__")
    # Imported within the function, so that one file's fault stops no other file's kernels.
    if all(part.isidentifier() for part in parts):
        imports = [f"from {module} import {kernel.name}"]
    else:
        imported = f"importlib.import_module({files.to_json(module)})"
        imports = ["import importlib", "", f"{kernel.name} = {imported}.{kernel.name}"]
    arguments = [f"    {parameter}={value}," for parameter, value in kernel.arguments.items()]
    body = [*imports, "", f"{kernel.name}[(1,)](", *arguments, ")"]
    indented = [f"    {line}".rstrip() for line in body]
    return "\n".join([f"def launch_{name}():", *indented]) + "\n"


def _settings(root: Path, kernels: Sequence[Kernel]) -> list[str]:
    installed = toolchain.installed()
    version = versions.major_and_minor(installed.version) if installed else _WITHOUT_TRITON
    lines = [f'\ntriton: {{version: "{version}"}}  # it is fetched unless it is installed']
    folders = {str(_import_folder(root, kernel)) for kernel in kernels} - {"."}
    if folders:
        path = ":".join(f"{{root}}/{folder}" for folder in sorted(folders))
        lines.append(f"env: {{PYTHONPATH: {files.to_json(path)}}}")
    return lines


def _faults(machine: Matrix, names: list[str], text: str, settings: list[str]) -> dict[str, str]:
    """Return why each launch that is not known to compile is not."""
    if (machine.root / FILE).exists():
        return dict.fromkeys(names, f"{FILE} is already there. Add its launch to that file.")
    if not importlib.util.find_spec("torch"):
        return dict.fromkeys(names, "its launch needs torch. Install any build of that.")
    console.say(
        "Importing the Triton kernels' files from a temporary copy, to compile a launch of each.\n"
        "Unless Triton is installed, it is downloaded (about 250 MB)."
    )
    faults = dict.fromkeys(names[_MOST_TRIED:], f"only the first {_MOST_TRIED} were tried.")
    with scratch.copy_of(machine) as copy:
        files.write(copy.root / FILE, text)
        for name in names[:_MOST_TRIED]:
            fault = _fault(machine, copy, name, settings)
            if fault:
                faults[name] = fault
    return faults


def _fault(machine: Matrix, copy: Scratch, name: str, settings: list[str]) -> str | None:
    """Build one launch for the first target of each backend, and return what stopped it."""
    for backend in _BACKENDS:
        backend_lines = sections.backends(machine, {backend: BackendPlan()})
        lines = [*settings, *backend_lines, "kernels:", f"  {_entry(name)}"]
        rehearsal = copy.prepare(lines, configure_only=False)
        console.say(f"{backend}: compiling {name} for {rehearsal.build.id}")
        error = rehearsal.run()
        if error:
            return f"its launch fails for {rehearsal.build.id}.\n{copy.for_user(str(error))}"
    return None

"""The translator, which the simulated driver runs when it first meets a module or a kernel.

    CHIP COMPILER CPU_FLAGS CACHE describe FOLDER IMAGE
    CHIP COMPILER CPU_FLAGS CACHE translate FOLDER KERNEL_NUMBER

Each leaves its result in the module's folder. What it prints when it fails is the reason why the
test is not simulated.
"""

from __future__ import annotations

import math
import os
import pickle
import sys
from pathlib import Path

from archmatrix.simulator.errors import NotSimulated
from archmatrix.system import files


def _describe(folder: Path, image_file: Path, chip: str) -> None:
    # Each command imports only what it needs, as it runs for every new kernel.
    from archmatrix.audit.code import Unreadable
    from archmatrix.simulator import description, images
    from archmatrix.simulator.ptx.module import Module

    data = image_file.read_bytes()
    image_file.unlink()
    try:
        image = images.read(data, chip)
    except Unreadable as what:
        raise NotSimulated(str(what)) from None
    text = description.NOTHING_FOR_THE_CHIP
    if image:
        module = Module(image.texts)
        partial = folder / f"module-{os.getpid()}"
        partial.write_bytes(pickle.dumps(module))
        partial.replace(folder / "module")
        text = description.describe(module, image.figures)
    files.write(folder / "description", text)


def _translate(folder: Path, number: int, program: str, cpu_flags: str, cache: str) -> None:
    from archmatrix.simulator.compiler import Compiler
    from archmatrix.simulator.ptx import kernel

    module = pickle.loads((folder / "module").read_bytes())
    entry = module.kernels[number]
    if math.prod(entry.dimensions("reqnctapercluster")) > 1:
        raise NotSimulated("a launch in clusters of blocks")
    compiler = Compiler(program=program, cpu_flags=tuple(cpu_flags.split()), folder=Path(cache))
    library = compiler.kernel(kernel.translate(module, entry))
    partial = folder / f"link-{os.getpid()}"  # another process may be doing the same
    files.link(partial, library)
    partial.replace(folder / f"{number}.so")


def main(arguments: list[str]) -> None:
    chip, program, cpu_flags, cache, command, folder, subject = arguments
    try:
        if command == "describe":
            _describe(Path(folder), Path(subject), chip)
        else:
            _translate(Path(folder), int(subject), program, cpu_flags, cache)
    except NotSimulated as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main(sys.argv[1:])

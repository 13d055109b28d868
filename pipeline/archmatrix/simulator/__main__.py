"""The translator, which the simulator runs when it first meets a module or a kernel.

    FRONT_END CHIP CLANG COMPILER CPU_FLAGS CACHE describe FOLDER IMAGE
    FRONT_END CHIP CLANG COMPILER CPU_FLAGS CACHE translate FOLDER KERNEL_NUMBER

Each leaves its result in the module's folder. What it prints when it fails is the reason why the
test is not simulated.

A front end is a package. Its `description.read` returns the module in an image and its description,
or None if the chip can run nothing of it. Its `kernel.build` returns the library of one kernel.
Each command imports only its own, as it runs for every new kernel.
"""

from __future__ import annotations

import importlib
import os
import pickle
import shutil
import sys
from pathlib import Path

from archmatrix.simulator.compiler import Compiler
from archmatrix.simulator.description import NOTHING_FOR_THE_CHIP
from archmatrix.simulator.errors import NotSimulated
from archmatrix.system import files


def _describe(front_end: str, folder: Path, image: Path, chip: str, compiler: Compiler) -> None:
    from archmatrix.audit.code import Unreadable

    reader = importlib.import_module(f"{front_end}.description")
    data = image.read_bytes()
    image.unlink()
    try:
        module, text = reader.read(data, chip, compiler) or (None, NOTHING_FOR_THE_CHIP)
    except Unreadable as what:
        raise NotSimulated(str(what)) from None
    partial = folder / f"module-{os.getpid()}"  # another process may be doing the same
    partial.write_bytes(pickle.dumps(module))
    partial.replace(folder / "module")
    files.write(folder / "description", text)


def _translate(front_end: str, folder: Path, number: int, compiler: Compiler) -> None:
    translator = importlib.import_module(f"{front_end}.kernel")
    module = pickle.loads((folder / "module").read_bytes())
    library = translator.build(module, number, compiler)
    partial = folder / f"kernel-{os.getpid()}"
    shutil.copy(library, partial)  # not a link, as the two expire apart
    partial.replace(folder / f"{number}.so")


def main(arguments: list[str]) -> None:
    name, chip, clang, program, cpu_flags, cache, command, folder, subject = arguments
    front_end = f"{__package__}.{name}"
    compiler = Compiler(
        program=program, clang=clang, cpu_flags=tuple(cpu_flags.split()), folder=Path(cache)
    )
    try:
        if command == "describe":
            _describe(front_end, Path(folder), Path(subject), chip, compiler)
        else:
            _translate(front_end, Path(folder), int(subject), compiler)
    except NotSimulated as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main(sys.argv[1:])

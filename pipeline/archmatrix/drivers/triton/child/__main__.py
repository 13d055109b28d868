"""Runs the function of FOLDER/request.json, and writes FOLDER/result.json."""

from __future__ import annotations

import faulthandler
import importlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from archmatrix.drivers.triton.child import watch
from archmatrix.drivers.triton.child.protocol import Request, Result
from archmatrix.system import files

_OLDEST_TORCH = "2.4"


def _locate_module(file: Path) -> tuple[Path, str]:
    """Return the folder to import a file from, and the module's dotted name from there."""
    top = file.parent
    while (top / "__init__.py").is_file():
        top = top.parent
    parts = file.relative_to(top).with_suffix("").parts
    return top, ".".join(parts).removesuffix(".__init__")


def _pretend_in_torch(request: Request) -> Callable[[int], str | None]:
    """Patch torch, if it is installed. Return what says why an address is out of reach."""
    if not importlib.util.find_spec("torch"):
        return lambda address: None
    import torch

    if torch.__version__ < _OLDEST_TORCH:  # torch's string compares as a version
        raise ImportError(
            f"torch {torch.__version__} is too old. Install {_OLDEST_TORCH} or later."
        )
    from archmatrix.drivers.triton.child import places, pretend_cuda

    pretend_cuda.install(request)
    return places.PLACES.why_out_of_reach


def _run(request: Request, folder: Path, result: Result, inputs: watch.Inputs) -> None:
    if request["triton"]:
        sys.path.insert(0, request["triton"])
    # These import Triton, so the right one must be on the path first.
    from archmatrix.drivers.triton.child import autotune, errors, launches, stand_in

    stand_in.install(request, folder, why_out_of_reach=_pretend_in_torch(request))
    autotune.install()
    recorder = launches.Recorder(request, folder, result, inputs.is_projects)
    top, module_name = _locate_module(Path(request["file"]))
    sys.path[:0] = [str(top), *request["search"]]
    try:
        module = importlib.import_module(module_name)
        function = getattr(module, request["function"])
        function()
    except Exception as error:
        result["error"] = errors.describe(error, recorder.functions, inputs.is_projects)


def main(folder: Path) -> None:
    faulthandler.enable()  # LLVM aborts the process for some faults, and this then shows the launch
    request: Request = json.loads((folder / "request.json").read_bytes())
    result = Result(
        error="", compiled=[], misfits={}, caught=[], imported={}, reached=[], read={}, variables=[]
    )
    inputs = watch.Inputs(request["checkout"])
    try:
        _run(request, folder, result, inputs)
    except ImportError:
        result["error"] = traceback.format_exc(limit=-1)
    inputs.add_to(result)
    files.write(folder / "result.json", files.to_json(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(0)  # an orderly shutdown of torch takes half a second

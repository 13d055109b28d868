"""Translates CUDA to HIP with torch's own translator, which also knows torch's names and headers.

The translator runs in a child process, which runs this module with the arguments
`TRANSLATOR sources|headers FOLDER`. It changes the files of that folder, and needs nothing else of
torch.
"""

from __future__ import annotations

import importlib
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from archmatrix.model.errors import BuildError
from archmatrix.system import files, process

# The headers that a ROCm build of torch translates, each with its place in torch's source tree, by
# which the translator decides what to rename.
_HEADERS = {
    "c10/cuda": "c10/cuda",
    "ATen/cuda": "aten/src/ATen/cuda",
    "ATen/hip": "aten/src/ATen/hip",
    "ATen/native/cuda": "aten/src/ATen/native/cuda",
    "THC": "aten/src/THC",
    "torch/csrc/cuda": "torch/csrc/cuda",
    "torch/csrc/distributed/c10d": "torch/csrc/distributed/c10d",
    "torch/csrc/inductor/aoti_torch": "torch/csrc/inductor/aoti_torch",
    "torch/csrc/stable": "torch/csrc/stable",
    "torch/headeronly": "torch/headeronly",
}
_FLAGS = {
    "AT_ROCM_ENABLED() 0": "AT_ROCM_ENABLED() 1",
    "AT_CUDNN_ENABLED() 1": "AT_CUDNN_ENABLED() 0",
}


def _run(translator: Path, what: str, folder: Path) -> None:
    command: list[str | Path] = [sys.executable, "-B", "-m", __name__, translator, what, folder]
    result = process.run(command, cwd=folder)
    if result.code != 0:
        raise BuildError(
            f"torch's translator failed:\n{result.output[-2000:]}",
            "Check that the sources are UTF-8.",
        )


class TorchTranslator:
    """Translates a project's files with the translator in this folder of torch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files = sorted(str(path) for path in folder.glob("*.py"))

    def translate(self, texts: Mapping[str, str]) -> dict[str, str]:
        with tempfile.TemporaryDirectory() as scratch:
            copies = {}
            for number, (path, text) in enumerate(texts.items()):
                # Alone in a folder, the file keeps the names that it includes.
                copies[path] = Path(scratch, str(number), Path(path).name)
                valid_text = text.encode(errors="surrogateescape").decode(errors="replace")
                files.write(copies[path], valid_text)
            _run(self._folder, "sources", Path(scratch))
            return {path: copy.read_text(encoding="utf-8") for path, copy in copies.items()}


def headers(translator: Path, include: Path, destination: Path) -> None:
    """Write the headers that a ROCm torch has in place of, or beside, those in `include`."""
    for name, place in _HEADERS.items():
        if (include / name).is_dir():
            shutil.copytree(include / name, destination / place)
    _run(translator, "headers", destination)
    for folder in (destination / "aten/src").iterdir():
        folder.rename(destination / folder.name)
    _remove_unchanged(destination, include)
    config = destination / "ATen/hip/HIPConfig.h"
    for old, new in _FLAGS.items():
        files.write(config, files.read_text(config).replace(old, new))


def _remove_unchanged(translated: Path, originals: Path) -> None:
    paths = [path for path in translated.rglob("*") if path.is_file()]
    for path in paths:
        original = originals / path.relative_to(translated)
        if original.is_file() and original.read_bytes() == path.read_bytes():
            path.unlink()


def _main(translator: Path, what: str, folder: Path) -> None:
    sys.path.append(str(translator.parent))
    hipify = importlib.import_module(f"{translator.name}.hipify_python").hipify
    if what == "headers":
        hipify(**_in_place(folder), hip_clang_launch=True)
        return
    for path in list(folder.glob("*/*")):
        results = hipify(
            **_in_place(path.parent),
            extra_files=[str(path)],
            is_pytorch_extension=True,
            hipify_extra_files_only=True,
        )
        translated = results[str(path)].hipified_path or path
        Path(translated).replace(path)


def _in_place(folder: Path) -> dict[str, object]:
    return {
        "project_directory": str(folder),
        "output_directory": str(folder),
        "show_progress": False,
    }


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))

"""How a CMake project shows that it builds for a GPU backend."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from archmatrix.drivers.cmake.launcher.flags import sets_language
from archmatrix.init import sources
from archmatrix.init.cmake.trial import Call, Compile, Trial
from archmatrix.system import files


@dataclass(frozen=True, kw_only=True)
class Gpu:
    language: str
    names: tuple[str, ...]
    """What options and their values call it, the likeliest first."""
    packages: tuple[str, ...]
    suffix: str
    dash_x: tuple[str, ...]
    """Its languages, as a compiler's `-x` names them."""
    driver: str
    """The vendor's compiler driver."""
    chips: str
    """A pattern for a chip that a compile line asks machine code for."""
    usual_root: str


GPUS = {
    "cuda": Gpu(
        language="CUDA",
        names=("CUDA", "NVIDIA", "NVCC"),
        packages=("CUDA", "CUDAToolkit"),
        suffix=".cu",
        dash_x=("cu", "cuda"),
        driver="nvcc",
        chips=r"\bsm_\d+",
        usual_root="/usr/local/cuda",
    ),
    "rocm": Gpu(
        language="HIP",
        names=("HIP", "ROCM", "AMD", "AMDGPU"),
        packages=("hip", "HIP", "ROCM", "ROCmCMakeBuildTools"),
        suffix=".hip",
        dash_x=("hip",),
        driver="hipcc",
        chips=r"(?<==)gfx[0-9a-f]+",
        usual_root="/opt/rocm",
    ),
}
_ADDS_SOURCES = ("add_library", "add_executable", "target_sources")
_DEVICE_CODE = re.compile(r"__global__|__device__|<<<|\b(hip|hipcub|rocprim|thrust)/")
_INCLUDE_FOLDER = re.compile(r"(?:-I|-isystem=?)?(/.+)")


def others(backend: str) -> list[Gpu]:
    return [gpu for name, gpu in GPUS.items() if name != backend]


def turns_on(call: Call, gpu: Gpu) -> bool:
    """Return whether a call commits the project to compiling for a GPU."""
    if call.command == "enable_language":
        return gpu.language in call.words
    if call.command == "project":
        return gpu.language in call.words[1:]
    # FindCUDA's and FindHIP's commands
    return call.command.startswith(f"{gpu.language.lower()}_add_")


def finds_toolkit(call: Call, gpu: Gpu) -> bool:
    return call.command == "find_package" and call.words[0] in gpu.packages


def lists_sources(call: Call, gpu: Gpu) -> bool:
    return call.command in _ADDS_SOURCES and any(word.endswith(gpu.suffix) for word in call.words)


def is_sought(trial: Trial, gpu: Gpu) -> bool:
    """Return whether the project, as it was configured, wants anything of a GPU's toolkit."""
    for call in trial.calls:
        if turns_on(call, gpu) or lists_sources(call, gpu) or finds_toolkit(call, gpu):
            return True
        if call.command == "check_language" and gpu.language in call.words:
            return True
        if call.command in ("find_program", "set") and _names_driver(call, gpu):
            return True
    return gpu is GPUS["rocm"] and hip_only_source(trial) is not None


def _names_driver(call: Call, gpu: Gpu) -> bool:
    if call.command == "set" and not call.words[0].startswith("CMAKE_"):
        return False
    return any(os.path.basename(word) == gpu.driver for word in call.words)


def hip_only_source(trial: Trial) -> Compile | None:
    """Return a compile whose source includes HIP's headers, whatever the GPU."""
    for each in trial.compiles:
        if sources.is_hip_only(files.read_text(each.source)):
            return each
    return None


def device_compiles(trial: Trial, gpu: Gpu) -> list[Compile]:
    return [each for each in trial.compiles if _is_for_device(each, gpu)]


def _is_for_device(compile: Compile, gpu: Gpu) -> bool:
    arguments = compile.arguments
    if any(sets_language(arguments, name) or f"-x{name}" in arguments for name in gpu.dash_x):
        return True
    return os.path.basename(arguments[0]) == gpu.driver and compile.source.suffix != ".c"


def mentions_device_code(trial: Trial) -> bool:
    """Return whether any compiled file has a kernel, or a GPU's header that may hold one."""
    return any(_DEVICE_CODE.search(text) for text in compiled_texts(trial))


def has_custom_device_step(trial: Trial, gpu: Gpu) -> bool:
    """Return whether the project runs the compiler itself, or has FindCUDA or FindHIP do so."""
    runs_compiler = re.compile(rf"\b{gpu.driver}\"? |--offload-arch|_generated_\S+\.cmake")
    return any(runs_compiler.search(line) for line in trial.custom_commands)


def compiled_texts(trial: Trial) -> list[str]:
    """Return the text of each compiled source, and of the project's headers that they include."""
    folders = set()
    for each in trial.compiles:
        for argument in each.arguments:
            folder = _INCLUDE_FOLDER.fullmatch(argument)
            if folder and files.within(folder[1], trial.root) and os.path.isdir(folder[1]):
                folders.add(folder[1])
    paths = [str(each.source) for each in trial.compiles]
    texts: dict[str, str] = {}
    for path in paths:  # grows as it goes
        if path in texts:
            continue
        texts[path] = files.read_text(path)
        for name in sources.includes(texts[path]):
            for start in (os.path.dirname(path), *folders):
                header = os.path.normpath(os.path.join(start, name))
                if header not in texts and os.path.isfile(header):
                    paths.append(header)
    return list(texts.values())

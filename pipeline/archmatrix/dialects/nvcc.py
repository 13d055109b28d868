"""The dialect of NVIDIA's nvcc."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

from archmatrix.dialects.base import Compile, Dialect, twin_macro

if TYPE_CHECKING:
    from pathlib import Path

_SPILL_REPORT = ".ptxas"
"""The suffix of the file beside an object that holds what ptxas said of it."""
_RELOCATABLE = r"(^| )(-rdc[= ]true|--relocatable-device-code[= ]true|-dc|--device-c)($| )"
_STATIC_RUNTIME = r"(?<=^-l)cudart_static$|(?<=lib)cudart_static\.a$"
_WITH_DEBUG_CODE = r" (-G|--device-debug)( |$)"
_WITH_CODE_OPTION = r" (-code|--gpu-code)[= ]"
_VIRTUAL_ARCH = r" (?:-arch|--gpu-architecture)[= ](compute_\w+)"
_ENTRY_FUNCTION = r"Compiling entry function '(\S+)' for '(\w+)'"
_PTXAS_ERROR = r"(?m)^ptxas .*?(?:error|fatal) +: (?!Ptx assembly aborted|Memory allocation)(.+)"
_TOO_NEW_FOR_PTXAS = r"Unsupported \.version|is not defined for option"


class Nvcc(Dialect):
    name = "nvcc"
    language = "CUDA"
    flag_variables = ("CUDAFLAGS", "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS")
    machine_variables = ("CUDACXX", "CUDAHOSTCXX", "NVCC_THREADS")
    host_wrappers = ("-Xcompiler", "--compiler-options")
    wrappers = (*host_wrappers, "-Xptxas", "-Xcudafe")
    options_with_value = ("-gencode", "--generate-code", "-arch")
    imprecise_flags = (
        "--use_fast_math",
        "-use_fast_math",
        "-ftz=true",
        "-prec-div=false",
        "-prec-sqrt=false",
    )
    # CUTLASS asks on behalf of its users, and may lie among the toolkit's own headers.
    chip_tests = ("__CUDA_ARCH", "NV_IF_", "NV_DISPATCH_TARGET", "_PTX_ARCH", "cutlass/", "cute/")
    compression_options = ("-compress-", "-no-compress", "-compress=")
    # ccache's default mode misses edits to code that only the host's pass sees.
    cache_env: ClassVar[Mapping[str, str]] = {"CCACHE_DEPEND": "1"}
    compiles_host_code = False
    leaves_stamp = True
    launch_symbol = "__cudaPopCallConfiguration"

    def host_flags(self, flags: list[str]) -> list[str]:
        wrapped = []
        for flag in flags:
            escaped = flag.replace(",", "\\,").replace(" ", "\\ ")
            wrapped.append(f"-Xcompiler={escaped}")
        return wrapped

    def define(self, macro: str) -> str:
        # A bare comma would start another macro.
        return "-D" + macro.replace(",", "\\,")

    def with_ambient_flags(self, command: list[str]) -> list[str]:
        program, *arguments = command
        if os.path.basename(program) != "nvcc":
            return command
        before = os.environ.get("NVCC_PREPEND_FLAGS", "").split()
        after = os.environ.get("NVCC_APPEND_FLAGS", "").split()
        return [program, *before, *arguments, *after]

    def needs_device_link(self, flags: list[str]) -> bool:
        return bool(re.search(_RELOCATABLE, " ".join(flags)))

    def advice_for_undefined(self, symbols: list[str]) -> list[str]:
        if not any(symbol.startswith("__cudaRegisterLinkedBinary") for symbol in symbols):
            return []
        return [
            "A source was compiled with -rdc=true, and nothing linked its device code. "
            "Set CUDA_RESOLVE_DEVICE_SYMBOLS on that library in its CMakeLists.txt."
        ]

    def extra_flags(self, step: Compile) -> list[str]:
        flags = ["-Xptxas=-v"]
        if not step.through_sccache:  # which can't work with this flag
            # It keeps the temporary files' random names out of the object.
            flags.append("--objdir-as-tempdir")
        return flags

    def for_simulator(self, command: list[str]) -> list[str]:
        command = [re.sub(_STATIC_RUNTIME, _shared_runtime, word) for word in command]
        if "-c" not in command:
            links_itself = os.path.basename(command[0]) == "nvcc"
            return [*command, "-cudart=shared"] if links_itself else command
        line = " ".join(self.with_ambient_flags(command))
        extra = ["-Xcompiler=-g1", twin_macro()]
        if not re.search(_WITH_DEBUG_CODE, line):
            extra.append("-lineinfo")
        for form in dict.fromkeys(re.findall(r"arch=(compute_\w+),code=", line)):
            extra.append(f"-gencode=arch={form},code={form}")
        if re.search(_WITH_CODE_OPTION, line):
            extra += [f"-code={form}" for form in re.findall(_VIRTUAL_ARCH, line)]
        return [*command, *extra]

    def threads_env(self, threads: int) -> dict[str, str]:
        # Not on the command line, which is part of a compiler cache's key.
        others = os.environ.get("NVCC_PREPEND_FLAGS", "")
        return {"NVCC_PREPEND_FLAGS": f"--threads={threads} {others}"}

    def take_reports(self, step: Compile, printed: bytes) -> bytes:
        # A compiler cache replays what was printed, so this works on its hits too.
        rest = []
        with open(step.output + _SPILL_REPORT, "wb") as report:
            for line in printed.splitlines(keepends=True):
                if line.startswith(b"ptxas info ") or b" bytes stack frame, " in line:
                    report.write(line)
                else:
                    rest.append(line)
        return b"".join(rest)

    def spills(self, objects: Iterable[Path]) -> dict[tuple[str, str], int]:
        found = {}
        for path in objects:
            report = path.with_name(path.name + _SPILL_REPORT)
            if report.is_file():
                found.update(parse_spills(report.read_text(errors="replace")))
        return found

    def assembler_commands(
        self, source: str, form: str, chip: str, *, is_relocatable: bool
    ) -> list[list[str]]:
        suffix = form[-1] if form.endswith(("a", "f")) else ""
        command = ["ptxas", f"-arch={chip}{suffix}", source, "-o", f"{source}.cubin"]
        if is_relocatable:
            command.append("--compile-only")
        return [[*command, "-O0"], command]

    def assembler_errors(self, printed: str) -> list[str]:
        if re.search(_TOO_NEW_FOR_PTXAS, printed):
            return []
        return re.findall(_PTXAS_ERROR, printed)


def _shared_runtime(static: re.Match[str]) -> str:
    return "cudart.so" if static[0].endswith(".a") else "cudart"


def parse_spills(report: str) -> dict[tuple[str, str], int]:
    """Return the bytes of spill stores by function and target, from the output of `ptxas -v`.

    A function that was not inlined is listed after its caller, and counts towards it.
    """
    _, *parts = re.split(_ENTRY_FUNCTION, report)
    spills = {}
    for name, target, text in zip(parts[0::3], parts[1::3], parts[2::3], strict=True):
        stores = re.findall(r"(\d+) bytes spill stores", text)
        spills[name, target] = sum(int(size) for size in stores)
    return spills

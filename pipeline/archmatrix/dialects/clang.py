"""The dialects of the compilers that are built on Clang, and pass over a source once per target."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

from archmatrix.dialects import lane_masks
from archmatrix.dialects.base import Compile, Gnu, escaped_for_make, twin_macro

if TYPE_CHECKING:
    from pathlib import Path

_FOR_SIMULATOR = ("-gline-tables-only", "-Xarch_device", "-Wp,-fembed-bitcode=bitcode")
"""These leave the IR in each code object as it is before any optimisation, with line numbers.

-Wp is the one way to give an option to the device's pass alone. IR in the host's objects would make
`ar` leave their symbols out of its index.
"""
_MASK_REPORT = ".masks"
"""The suffix of the file beside an object that lists where its source cuts a lane mask short."""
_MASK_IS_CUT = (
    "a mask of 64 lanes is kept in 32 bits, which drops lanes 32 to 63. "
    "Keep it in an unsigned long long, and count it with __popcll"
)


class _Offloading(Gnu):
    """Clang's depfile comes from the host's pass alone, while -H lists every pass's headers."""

    precompiles = False
    compression_options = ("-offload-compress",)
    # ccache's depend mode would trust that depfile.
    cache_env: ClassVar[Mapping[str, str]] = {"CCACHE_NODEPEND": "1"}

    def extra_flags(self, step: Compile) -> list[str]:
        return [*super().extra_flags(step), "-H"]

    def take_reports(self, step: Compile, printed: bytes) -> bytes:
        rest = []
        headers = set()
        for line in printed.splitlines(keepends=True):
            depth, _, path = line.rstrip(b"\n").partition(b" ")
            names_a_header = depth and path and not depth.strip(b".")
            if not names_a_header:
                rest.append(line)
            elif os.path.exists(path):  # DPC++ also lists temporary files of its own
                headers.add(path)
        if os.path.exists(step.depfile):
            _add_to_depfile(step.depfile, headers)
        return b"".join(rest)


def _add_to_depfile(depfile: str, headers: set[bytes]) -> None:
    with open(depfile, "rb") as file:
        first_rule, _, _ = file.read().partition(b"\n\n")
    escaped = sorted(escaped_for_make(path) for path in headers)
    with open(depfile, "wb") as file:
        file.write(b" \\\n  ".join([first_rule.rstrip(), *escaped]) + b"\n")


class Hip(_Offloading):
    name = "hip"
    language = "HIP"
    flag_variables = ("HIPFLAGS",)
    machine_variables = ("HIPCXX",)
    host_wrappers = ("-Xarch_host",)
    wrappers = (*host_wrappers, "-Xarch_device")
    imprecise_flags = (
        "-munsafe-fp-atomics",
        "-fgpu-flush-denormals-to-zero",
        "-fgpu-approx-transcendentals",
    )
    chip_tests = ("__gfx", "__GFX", "__amdgcn", "__AMDGCN", "_amdgcn_", "HIP_ARCH", "warpSize")
    # These reach only CMake's two trial programs. They use no HIP header, and yet would spend
    # most of their time reading them.
    identification_entries: ClassVar[Mapping[str, str]] = {
        "CMAKE_HIP_COMPILER_ID_FLAGS_ALWAYS": "-nogpuinc",
        "CMAKE_HIP_VERBOSE_COMPILE_FLAG": "-v -nogpuinc",
    }

    def host_flags(self, flags: list[str]) -> list[str]:
        wrapped = []
        for flag in flags:
            # Clang refuses -Xarch_host for options that steer its driver. Those leave the
            # device's code alone anyway.
            if flag.startswith(("-f", "-m", "-D", "-O", "-g")):
                wrapped.append("-Xarch_host")
            wrapped.append(flag)
        return wrapped

    def needs_device_link(self, flags: list[str]) -> bool:
        return "-fgpu-rdc" in flags

    def extra_flags(self, step: Compile) -> list[str]:
        # The default id of a compile is a hash of its source's absolute path.
        cmake_target, _, _ = step.output.partition(".dir/")
        flags = [*super().extra_flags(step), f"-cuid={cmake_target}:{step.source}"]
        if lane_masks.is_left_to_us(step.command):
            flags += lane_masks.FLAGS
        return flags

    def for_simulator(self, command: list[str]) -> list[str]:
        if "-c" not in command:
            return command
        return [*command, *_FOR_SIMULATOR, twin_macro()]

    def take_reports(self, step: Compile, printed: bytes) -> bytes:
        printed = super().take_reports(step, printed)
        places = lane_masks.places(printed, step.command)
        if places or os.path.exists(step.output + _MASK_REPORT):
            with open(step.output + _MASK_REPORT, "wb") as report:
                report.writelines(os.fsencode(f"{place}\n") for place in places)
        if lane_masks.is_left_to_us(step.command):
            return lane_masks.without_narrowings(printed)
        return printed

    def findings(self, objects: Iterable[Path]) -> dict[str, list[str]]:
        places = []
        for path in objects:
            report = path.with_name(path.name + _MASK_REPORT)
            if report.is_file():
                places += os.fsdecode(report.read_bytes()).splitlines()
        return {_MASK_IS_CUT: places} if places else {}


class Sycl(_Offloading):
    name = "sycl"
    imprecise_flags = ("-fp-model=fast",)

"""Our libamdhip64. AMD's own is read and never opened, as it may need a newer C library."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.simulator import exports
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.libraries import OWN_EXPORTS, Builder, Headers
from archmatrix.simulator.vendor import Vendor
from archmatrix.system import files

_MAJOR_VERSIONS = ("6", "7")
_RULES = exports.Rules(
    without_effect=(
        r"hipInit|hipModuleUnload|hip(Func|Device)Set(Cache|SharedMem)Config"
        r"|hipProfiler(Start|Stop)|hipMem(Advise|PrefetchAsync)"
        r"|hipStream(WaitEvent|AttachMemAsync|SetAttribute)|hipThreadExchangeStreamCaptureMode"
        # No kernel that uses one is simulated.
        r"|__hipRegister(Texture|Surface)"
    ),
    same_as={
        **dict.fromkeys(["hipHostAlloc", "hipMallocHost", "hipMemAllocHost"], "hipHostMalloc"),
        **dict.fromkeys(["hipHostFree", "hipFreeHost"], "hipFree"),
        **dict.fromkeys(["hipStreamSynchronize", "hipStreamQuery"], "hipDeviceSynchronize"),
        **dict.fromkeys(["hipEventSynchronize", "hipEventQuery"], "hipDeviceSynchronize"),
        **dict.fromkeys(["hipMemsetD8", "hipMemsetD8Async"], "hipMemset"),
        "hipExtMallocWithFlags": "hipMalloc",
        "hipMemcpyWithStream": "hipMemcpy",
        "hipDriverGetVersion": "hipRuntimeGetVersion",
        "hipEventRecordWithFlags": "hipEventRecord",
        "hipStreamGetCaptureInfo": "hipStreamIsCapturing",
        "hipModuleLoadDataEx": "hipModuleLoadData",
        "hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags": (
            "hipOccupancyMaxActiveBlocksPerMultiprocessor"
        ),
    },
)


class Hip(Vendor):
    front_end = "gcn"

    def __init__(self, root: Path, clang: str) -> None:
        """`root` is the toolkit's, and `clang` the compiler that made the device code."""
        self.clang = clang
        self._include = root / "include"
        self._version = files.peek(self._include / "hip/hip_version.h")
        major = "".join(re.findall(r"#define HIP_VERSION_MAJOR (\d+)", self._version))
        self._soname = f"libamdhip64.so.{major}"
        found = [*root.glob(f"lib*/{self._soname}"), *root.glob(f"lib/*/{self._soname}")]
        if major not in _MAJOR_VERSIONS or not found:
            raise NotSimulated(
                f"the simulator needs the headers and runtime of HIP 6 or 7 in {root}"
            )
        self._library = found[0]

    def libraries(self, builder: Builder) -> list[Path]:
        release = self._version + files.sha256(self._include / "hip/hip_runtime_api.h")

        def parts() -> tuple[str, list[str | Path]]:
            headers = Headers(
                release=release,
                flags=[f"-I{self._include}", "-D__HIP_PLATFORM_AMD__"],
                generated={"hip_errors.inc": self._error_names()},
            )
            versions = _calls_by_version(self._library)
            wanted = {name for names in versions.values() for name in names}
            calls = builder.api("hip", headers, wanted, _RULES)
            script = f"simulator {{ global: {OWN_EXPORTS} local: *; }};\n"
            for version, names in versions.items():
                script += f"{version} {{ {'; '.join(names)}; }};\n"
            return script, [*builder.simulator(self.front_end), *calls]

        return [builder.library(self._soname, release, parts)]

    def prepare(self, chip: str, libraries: Path, site: Path) -> dict[str, str]:
        # AMD's devices are listed by the kernel, which no library of ours can answer for.
        return {"ARCHMATRIX_SIMULATED_DEVICE": chip, "HIP_VISIBLE_DEVICES": "0"}

    def _error_names(self) -> str:
        header = files.read_text(self._include / "hip/hip_runtime_api.h")
        named = re.findall(r"(?m)^\s*(hipSuccess|hipError[A-Z]\w+)\s*=\s*(\d+)", header)
        return "".join(f'{{{number}, "{name}"}},\n' for name, number in named)


def _calls_by_version(library: Path) -> dict[str, list[str]]:
    """Return a library's functions, by the symbol version under which programs ask for them."""
    calls = defaultdict(list)
    with elf.opened(library) as binary:
        assert binary
        definitions = binary.section(".gnu.version_d").iter_versions()
        names = {entry["vd_ndx"]: next(spellings).name for entry, spellings in definitions}
        for symbol, version in zip(
            binary.section(".dynsym").iter_symbols(),
            binary.section(".gnu.version").iter_symbols(),
            strict=True,
        ):
            is_function = symbol["st_info"]["type"] == "STT_FUNC" and "hip" in symbol.name
            if is_function and symbol["st_shndx"] != "SHN_UNDEF" and version["ndx"] in names:
                calls[names[version["ndx"]]].append(symbol.name)
    return calls

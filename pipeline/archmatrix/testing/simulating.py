"""Tells the simulator what it needs to know of a build and of the tests' Python."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from archmatrix.engine import budget
from archmatrix.model.errors import MachineError
from archmatrix.runtime import libraries, torch_builds
from archmatrix.simulator import exports
from archmatrix.simulator.cuda import DRIVER, Cuda, Runtime
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.hip import Hip
from archmatrix.simulator.simulation import Limits, Simulation
from archmatrix.simulator.vendor import Vendor
from archmatrix.testing.locations.base import Place
from archmatrix.testing.subject import Subject
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.recipes import Needs

_IN_SITE_PACKAGES = ("nvidia/cu*", "nvidia/cuda_runtime")
_TRITONS_HEADERS = "triton/backends/nvidia/include"


def start(
    subject: Subject, place: Place, sites: Sequence[str], scratch: Path, env: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables under which the tests run in the simulator.

    `sites` are where their Python finds packages. Raises MachineError where it can't run.
    """
    assert place.chip
    running = place.twin or subject
    settings = subject.build.settings.test
    limits = Limits(
        seconds=settings.simulate_seconds,
        instructions=int(settings.simulate_work * 1e9),
        cores=budget.cores(),
        memory=budget.free_memory() // 2,
    )
    try:
        simulation = Simulation(
            chip=place.chip,
            facts=subject.backend.chip_facts(place.chip),
            limits=limits,
            vendor=_VENDORS[subject.backend.toolchain.dialect](place.twin, sites),
            shipped=_shipped_registers(subject, place.chip),
            refused=_vendor_calls(running),
            absent=_absent_libraries(running, sites),
        )
        return simulation.start(scratch, env)
    except NotSimulated as reason:
        raise MachineError(str(reason)) from None


def _toolchain_of(twin: Subject | None) -> Toolchain | None:
    record = twin.workspace.input_record(twin.build) if twin else None
    if not twin or not record:
        return None
    return Chooser(twin.matrix, Needs.of_build(twin.matrix, twin.build)).exactly(record.compiler)


def _hip(twin: Subject | None, sites: Sequence[str]) -> Vendor:
    torch = torch_builds.read(str(next(_matching(sites, ["torch"]), "")))
    if torch and torch.flavour == "rocm":  # it would take the simulator for a GPU
        raise NotSimulated(f"the tests' Python has {torch}, which the simulator can't run")
    toolchain = _toolchain_of(twin)
    assert toolchain
    return Hip(Path(toolchain.root), toolchain.compiler)


def _cuda(twin: Subject | None, sites: Sequence[str]) -> Vendor:
    """Return CUDA with the newest runtime of each major version, of the toolkit's and pip's."""
    tops: list[Path] = []
    toolchain = _toolchain_of(twin)
    if toolchain:
        root = Path(toolchain.root)
        tops += [*root.glob("targets/*-linux"), root]
    tops += _matching(sites, _IN_SITE_PACKAGES)
    # pip's runtime includes some headers that only a compiler's package has.
    candidates = [*(top / "include" for top in tops), *_matching(sites, [_TRITONS_HEADERS])]
    with_compilers = [folder for folder in candidates if (folder / "crt").is_dir()]

    found = []
    for top in tops:
        library = next(_matching([top], ["lib*/libcudart.so.*", "lib/*/libcudart.so.*"]), None)
        if library and (top / "include/cuda.h").exists():
            include_dirs = (top / "include", *with_compilers[:1])
            found.append(Runtime(library=library, include_dirs=include_dirs))
    found.sort(key=lambda runtime: runtime.version)
    return Cuda(list({runtime.soname: runtime for runtime in found}.values()))


_VENDORS = {"nvcc": _cuda, "hip": _hip}
"""By the dialect of a backend's compiler."""


def _matching(folders: Sequence[str | Path], patterns: Sequence[str]) -> Iterator[Path]:
    for folder in folders:
        for pattern in patterns:
            yield from sorted(Path(folder).glob(pattern))


def _shipped_registers(subject: Subject, chip: str) -> dict[str, int | None]:
    """Return each function's registers in the machine code that the chip would take."""
    scheme = subject.backend.scheme
    by_name = defaultdict(list)
    for function in subject.manifest["functions"]:
        if "specialisation" not in function:  # which only Triton's have
            by_name[function["name"]].append(function)

    shipped: dict[str, int | None] = {}
    for name, copies in by_name.items():
        best = scheme.best_rank([each["target"] for each in copies], chip)
        taken = [each for each in copies if scheme.rank(each["target"], chip) == best]
        registers = {each["registers"] for each in taken}
        if not best:
            shipped[name] = None
        # Static functions of two sources may share a name, and PTX has no registers.
        elif len(registers) == 1 and None not in registers:
            shipped[name] = registers.pop()
    return shipped


def _vendor_calls(subject: Subject) -> dict[str, str]:
    """Return the functions of vendor libraries that the binaries call, each with a reason."""
    patterns = {}
    for name, library in subject.backend.toolchain.libraries.items():
        if library.symbols and name != "driver":
            patterns[name] = re.compile(library.symbols)
    reasons = {}
    for entry in subject.manifest["files"]:
        for symbol in exports.symbols(subject.folder / entry["path"], ".dynsym", is_defined=False):
            for name, pattern in patterns.items():
                if pattern.fullmatch(symbol):
                    reasons[symbol] = f"the vendor library {name}"
    return reasons


def _absent_libraries(subject: Subject, sites: Sequence[str]) -> list[str]:
    """Return the vendor's libraries that the binaries need, and that this machine lacks."""
    links: set[str] = set()
    for library in subject.backend.toolchain.libraries.values():
        links.update(f"lib{word}" for word in library.link)
    needs = subject.manifest["needs"]
    folders = libraries.runtime_folders(subject.backend, needs, libraries.pip_folders(sites))
    missing = [name for name, folder in folders.items() if not folder and name != DRIVER]
    return [name for name in missing if name.partition(".so")[0] in links]

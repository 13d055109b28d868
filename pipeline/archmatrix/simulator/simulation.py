"""Sets the simulator up for one test session, and gives the environment that turns it on."""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.simulator import guest, libraries
from archmatrix.simulator.compiler import Compiler, hash_of
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.vendor import Vendor
from archmatrix.system import cache, files, process, usage

# Folders within the one that `start` is given: for the findings, and for the tests' Python path.
FINDINGS = "findings"
PYTHON = "python"

_PACKAGE = Path(__file__).parent
_CPU_FEATURES = ("avx2", "fma", "f16c")
# It finds our packages as this process does, whatever the test's folder and variables.
_TRANSLATOR = (
    "import runpy, sys; sys.path = sys.argv.pop(1).split(':'); "
    f"runpy.run_module('{__package__}', run_name='__main__')"
)


@dataclass(frozen=True, kw_only=True)
class Limits:
    seconds: int
    """For the whole session."""
    instructions: int
    """For each test."""
    cores: int
    memory: int


@dataclass(frozen=True, kw_only=True)
class Simulation:
    chip: str
    facts: Mapping[str, int]
    """The chip's limits and sizes."""
    limits: Limits
    vendor: Vendor
    shipped: Mapping[str, int | None] = field(default_factory=dict)
    """Each kernel's registers in the shipped code, or None if none of that runs on the chip."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """The reason why each of the vendor libraries' functions that are used is not simulated."""
    absent: Sequence[str] = ()
    """The sonames of the vendor libraries that are needed, and not installed."""

    def start(self, scratch: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to `env`, building the simulator if this is its first use."""
        compiler = _host_compiler()
        builder = libraries.Builder(compiler, self.limits.cores)
        preloaded = self.vendor.libraries(builder)
        simulator = preloaded[0]
        if self.refused:
            preloaded.append(builder.refusals(self.refused, simulator))
        folder = scratch / "lib"
        folder.mkdir(parents=True)
        (scratch / FINDINGS).mkdir()
        for library in [simulator, *(builder.placeholder(name) for name in self.absent)]:
            (folder / library.name).symlink_to(library)

        settings = scratch / "settings"
        pairs = self._settings(compiler, simulator, scratch)
        files.write(settings, "".join(f"{name}\0{value}\0" for name, value in pairs))
        site = scratch / PYTHON
        no_bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(_PACKAGE / "guest", site / guest.NAME, ignore=no_bytecode)
        return {
            "ARCHMATRIX_SIMULATOR": str(settings),
            # It comes first in the search, where torch's RPATH would beat LD_LIBRARY_PATH.
            "LD_PRELOAD": _added(env, "LD_PRELOAD", *map(str, preloaded)),
            "LD_LIBRARY_PATH": _added(env, "LD_LIBRARY_PATH", str(folder)),
            "PYTHONPATH": _added(env, "PYTHONPATH", str(site)),
            "ASAN_OPTIONS": _added(env, "ASAN_OPTIONS", "verify_asan_link_order=0"),
            **self.vendor.prepare(self.chip, folder, site),
        }

    def _settings(
        self, compiler: Compiler, simulator: Path, scratch: Path
    ) -> list[tuple[str, object]]:
        """Return what native/core/settings.h gives to the simulator."""
        limits = self.limits
        front_end = self.vendor.front_end
        translator = [sys.executable, "-I", "-c", _TRANSLATOR, os.pathsep.join(sys.path)]
        translator += [front_end, self.chip, self.vendor.clang]
        translator += [compiler.program, " ".join(compiler.cpu_flags), str(compiler.folder)]
        version = hash_of("*.py", f"{front_end}/**/*.py", f"native/{front_end}/*.cpp")
        modules = compiler.folder / "modules" / version[:16] / self.chip
        work = f"{limits.instructions / 1e9:g} billion instructions"
        values = {
            **self.facts,
            "chip": self.chip,
            "library": simulator,
            "modules": modules,
            "findings": scratch / FINDINGS / "outside-any-test",
            "cores": limits.cores,
            "host_memory": limits.memory,
            "budget": limits.instructions,
            "deadline": int(time.time()) + limits.seconds,
            "over_budget": f"it takes more than {work} (test.simulate_work)",
            "out_of_time": f"the session's {limits.seconds} s were up (test.simulate_seconds)",
        }
        pairs = [*values.items(), *(("translator", word) for word in translator)]
        for name, registers in self.shipped.items():
            pairs.append((f"shipped {name}", "0" if registers is None else f"1 {registers}"))
        return pairs


def _host_compiler() -> Compiler:
    if re.search(r"[ :]", str(cache.root())):  # LD_PRELOAD is split at both
        raise NotSimulated(
            "the simulator needs a user cache with no space or colon in its path; "
            "set ARCHMATRIX_CACHE"
        )
    program = shutil.which("g++")
    if not program:
        raise NotSimulated("the simulator needs g++")
    features = files.peek("/proc/cpuinfo").split()
    cpu_flags = tuple(f"-m{feature}" for feature in _CPU_FEATURES if feature in features)
    version = process.run([program, "--version"]).stdout
    key = files.digest(hash_of("native/**/*.h", "compiler.py"), version, cpu_flags)
    folder = cache.root() / "simulator" / key[:16]
    usage.hold(folder)
    return Compiler(program=program, cpu_flags=cpu_flags, folder=folder)


def _added(env: Mapping[str, str], variable: str, *items: str) -> str:
    """Return a list such as PYTHONPATH with more items at its end."""
    given = env.get(variable)
    return os.pathsep.join([given, *items] if given else items)

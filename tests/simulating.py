"""Runs programs in the simulator, without a project around them."""

import itertools
import os
import re
from pathlib import Path

from archmatrix.dialects.known import DIALECTS
from archmatrix.matrix import loader
from archmatrix.simulator.cuda import Cuda, Runtime
from archmatrix.simulator.guest import findings
from archmatrix.simulator.hip import Hip
from archmatrix.simulator.simulation import Limits, Simulation
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.recipes import Needs
from support import REPO, finished

SOURCES = REPO / "tests/simulated"


def cases_in(source):
    return re.findall(r"(?m)^CASE\((\w+)\)", (SOURCES / source).read_text())


class _Simulator:
    def __init__(self, folder, backend_name, version, chip, shipped=()):
        matrix = loader.default()
        backend = matrix.backends[backend_name].changed({"libraries": self.libraries})
        needs = Needs(backend=backend, targets=(chip,), versions={"the test": f"=={version}"})
        self.toolchain = Chooser(matrix, needs).choose(may_fetch=True)
        self.folder = folder
        self.chip = chip
        simulation = Simulation(
            chip=backend.scheme.chip(chip),
            facts=backend.chip_facts(backend.scheme.chip(chip)),
            limits=Limits(seconds=3600, instructions=10**9, cores=4, memory=1 << 30),
            vendor=self.vendor(),
            shipped=dict(shipped),
        )
        self.env = simulation.start(folder, os.environ)
        self._runs = itertools.count()

    def run(self, *command, expect=0):
        """Return the finished process, with its findings in `.found`."""
        file = self.folder / f"findings-{next(self._runs)}"
        done = finished(command, expect=expect, env=self.env | {findings.VARIABLE: file})
        done.found = findings.read(file)
        return done

    def run_all(self, source, *flags):
        """Run each case of a program that is right, and return what each printed."""
        program = self.compile(source, flags=flags)
        printed = {}
        for case in cases_in(source):
            done = self.run(program, case)
            assert (done.found.faults, done.found.warnings) == ([], []), case
            printed[case] = done.stdout
        return printed


class Simulator(_Simulator):
    libraries = ()

    def __init__(self, folder, cuda, chip, shipped=()):
        super().__init__(folder, "cuda", cuda, chip, shipped)

    def vendor(self):
        self.top = next(Path(self.toolchain.root).glob("targets/*-linux"))
        library = next(self.top.glob("lib/libcudart.so.*"))
        return Cuda([Runtime(library=library, include_dirs=(self.top / "include",))])

    def compile(self, *sources, flags=()):
        program = self.folder / Path(sources[0]).stem
        form = self.chip.replace("sm_", "compute_")
        command = [self.toolchain.compiler, f"-gencode=arch={form},code=[{self.chip},{form}]"]
        command += [f"-I{REPO}/pipeline/archmatrix/backends/nvcc-include", f"-L{self.top}/lib"]
        command += ["-std=c++17", "--extended-lambda", "-lineinfo", "-Xcompiler=-g1", "-w"]
        command += ["-cudart=shared", *flags, *(SOURCES / name for name in sources)]
        finished([*command, "-o", program])
        return program


class HipSimulator(_Simulator):
    def __init__(self, folder, rocm, chip, libraries=()):
        self.libraries = list(libraries)
        super().__init__(folder, "rocm", rocm, chip)

    def vendor(self):
        return Hip(Path(self.toolchain.root), self.toolchain.compiler)

    def compile(self, *sources, flags=()):
        program = self.folder / Path(sources[0]).stem
        root = self.toolchain.root
        command = [self.toolchain.compiler, f"--offload-arch={self.chip}", f"--rocm-path={root}"]
        command += ["-std=c++17", "-O1", "-w", f"-I{root}/include", *flags]
        command += ["--rtlib=compiler-rt", "--unwindlib=libgcc"]  # as CMake links HIP
        # The flags that a twin's compile gets.
        twin = DIALECTS["hip"].for_simulator(["-c"])[1:]
        finished([*command, *twin, "-xhip", *(SOURCES / name for name in sources), "-o", program])
        return program

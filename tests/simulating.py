"""Runs programs in the simulator, without a project around them."""

import itertools
import os
from pathlib import Path

from archmatrix.matrix import loader
from archmatrix.simulator.guest import findings
from archmatrix.simulator.libraries import Runtime
from archmatrix.simulator.simulation import Limits, Simulation
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.recipes import Needs
from support import REPO, finished

SOURCES = REPO / "tests/simulated"


class Simulator:
    def __init__(self, folder, cuda, chip, shipped=()):
        matrix = loader.default()
        backend = matrix.backends["cuda"]
        needs = Needs(backend=backend, targets=(chip,), versions={"the test": f"=={cuda}"})
        self.toolchain = Chooser(matrix, needs).choose(may_fetch=True)
        self.folder = folder
        self.chip = chip
        self.top = next(Path(self.toolchain.root).glob("targets/*-linux"))
        library = next(self.top.glob("lib/libcudart.so.*"))
        simulation = Simulation(
            chip=backend.scheme.chip(chip),
            facts=backend.chip_facts(backend.scheme.chip(chip)),
            limits=Limits(seconds=3600, instructions=10**9, cores=4, memory=1 << 30),
            runtimes=[Runtime(library=library, include_dirs=(self.top / "include",))],
            shipped=dict(shipped),
        )
        self.env = simulation.start(folder, os.environ)
        self._runs = itertools.count()

    def compile(self, *sources, flags=()):
        program = self.folder / Path(sources[0]).stem
        form = self.chip.replace("sm_", "compute_")
        command = [self.toolchain.compiler, f"-gencode=arch={form},code=[{self.chip},{form}]"]
        command += [f"-I{REPO}/pipeline/archmatrix/backends/nvcc-include", f"-L{self.top}/lib"]
        command += ["-std=c++17", "--extended-lambda", "-lineinfo", "-Xcompiler=-g1", "-w"]
        command += ["-cudart=shared", *flags, *(SOURCES / name for name in sources)]
        finished([*command, "-o", program])
        return program

    def run(self, *command, expect=0):
        """Return the finished process, with its findings in `.found`."""
        file = self.folder / f"findings-{next(self._runs)}"
        done = finished(command, expect=expect, env=self.env | {findings.VARIABLE: file})
        done.found = findings.read(file)
        return done

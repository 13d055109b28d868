"""Starts the child process that runs a function for one chip, and Triton's own tools."""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from pathlib import Path

from archmatrix.audit import cubins, elf, read
from archmatrix.dialects.nvcc import parse_spills
from archmatrix.drivers.triton.child.protocol import CompiledEntry, Request, Result
from archmatrix.drivers.triton.toolchain import Triton
from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.verdict import Part
from archmatrix.engine.job import Job
from archmatrix.model import placeholders
from archmatrix.model.data import without
from archmatrix.model.errors import BuildError
from archmatrix.system import files, signatures

_CHILD = "archmatrix.drivers.triton.child"
_SAMPLE = Path(__file__).with_name("child") / "sample.py"
# With these, a launch would run on a real device or in Triton's interpreter, or be answered from an
# old cache.
_DROPPED = (
    "TRITON_INTERPRET",
    "TRITON_CACHE_MANAGER",
    "TRITON_OVERRIDE_ARCH",
    "TRITON_KERNEL_OVERRIDE",
)
_NO_DEVICES = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


def inputs_of(result: Result) -> dict[str, str]:
    """Return the signatures of all that a run read."""
    names = [name for name in result["variables"] if name not in _DROPPED]
    return result["read"] | signatures.of_variables(names)


class Runner:
    """Runs functions with one Triton, for one build."""

    def __init__(self, job: Job, triton: Triton) -> None:
        self.job = job
        self.triton = triton

    def run(self, name: str, file: str, function: str, chip: str) -> Result:
        """Run a kernel's function as if on the chip, and return what it launched.

        Raises BuildError for what would fail there. The last run's result stands while all that it
        read is unchanged, as when only a native source was edited.
        """
        scratch = self.job.layout.private("triton", self.job.build.id) / name / chip
        request = self._request(file, function, chip)
        env = self._own_environment(scratch)
        settings = files.digest(request, env, self.triton, sys.prefix)
        wanted = [Part("request", settings, "its settings changed")]
        earlier = InputRecord.load(scratch / "inputs", scratch / "result.json")
        if earlier and not self.job.options.clean and not verdict.why_stale(wanted, earlier):
            return _read_result(scratch)

        result = self._run_child(name, request, env, scratch)
        record = InputRecord(
            resolved=verdict.hashes(wanted),
            inputs=inputs_of(result) | signatures.take(scratch.iterdir()),
            result=signatures.content(scratch / "result.json"),
            compiler=sys.executable,
        )
        record.save(scratch / "inputs")
        return result

    def _request(self, file: str, function: str, chip: str) -> Request:
        job = self.job
        assert job.backend.triton
        return Request(
            file=file,
            function=function,
            triton=os.path.dirname(self.triton.root) if self.triton.is_fetched else "",
            search=[str(job.matrix.source(job.backend)), str(job.matrix.root)],
            checkout=str(job.checkout),
            backend=job.backend.triton.backend,
            chip=chip,
            facts=job.backend.chip_facts(chip),
        )

    def _own_environment(self, scratch: Path) -> dict[str, str]:
        """Return the variables that the child gets on top of ours."""
        return {
            **placeholders.fill_map(self.job.settings.env, self.job.values),
            **_NO_DEVICES,
            "TRITON_CACHE_DIR": str(scratch / "cache"),
            "TRITON_HIP_LLD_PATH": self.triton.linker,
        }

    def _run_child(self, name: str, request: Request, own: dict[str, str], scratch: Path) -> Result:
        job, chip = self.job, request["chip"]
        files.remove(scratch)
        files.write(scratch / "request.json", files.to_json(request))
        env = without(os.environ | own, _DROPPED)
        command = [sys.executable, "-m", _CHILD, str(scratch)]
        with job.slots(job.weight()):
            job.run(f"compiling {name} for {chip}", command, env, job.matrix.root)
        # Older Tritons leave a kernel's global constants out of their cache's key.
        files.remove(scratch / "cache")

        if not (scratch / "result.json").exists():
            message = f"kernel {name}: {request['function']} ended the process"
            raise BuildError(message, "Let it return.")
        result = _read_result(scratch)
        if error := result["error"]:
            job.note(error)
            detail = textwrap.indent(error.replace(f"{os.getcwd()}/", ""), "    ")
            message = f"kernel {name} fails on {chip}, with {self.triton}:\n{detail}"
            raise BuildError(message, job.remedy(error))
        return result

    def why_unknown(self, chip: str) -> str | None:
        """Say so if this Triton cannot compile even an empty kernel for the chip."""
        reason = f"{self.triton} does not know {chip}"
        try:
            (entry,) = self.run("_sample", str(_SAMPLE), "launch", chip)["compiled"]
        except BuildError as error:
            cannot_be_imported = re.search("ImportError|ModuleNotFoundError", str(error))
            return None if cannot_be_imported else reason
        functions = read.functions(read.read(Path(entry["binary"])))
        forms = [function.target for function in functions]
        return None if self.job.backend.scheme.best_rank(forms, chip) else reason

    def spills(self, entry: CompiledEntry) -> int | None:
        """Return the bytes that an NVIDIA kernel spills. None for AMD's, whose binary says.

        A cubin shows only its stack, which arrays also use. If it has one, ptxas is asked again.
        """
        ptx = entry["ptx"]
        if not ptx:
            return None
        with elf.opened(entry["binary"]) as cubin:
            if cubin and not cubins.uses_stack(cubin):
                return 0
        target = re.findall(r"^\.target (\w+)", files.read_text(ptx), re.M)[0]
        options = ["-v", "-lineinfo", f"--gpu-name={target}", "-o", f"{ptx}.o"]
        command = [self._ptxas_for(target), *options, ptx]
        report = self.job.run("counting spills", command, os.environ, self.job.matrix.root)
        return sum(parse_spills(report).values())

    def _ptxas_for(self, target: str) -> str:
        tools = Path(self.triton.root, "backends/nvidia/bin")
        number = int(target.removeprefix("sm_").rstrip("af"))
        newer = tools / "ptxas-blackwell"
        return str(newer if number >= 100 and newer.exists() else tools / "ptxas")


def _read_result(scratch: Path) -> Result:
    result: Result = json.loads((scratch / "result.json").read_bytes())
    return result

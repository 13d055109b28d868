"""Starts the child process that runs a function for one chip, and Triton's own tools."""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from pathlib import Path

from archmatrix.audit import elf, nvidia, read
from archmatrix.engine.drivers.triton.child.protocol import CompiledEntry, Request, Result
from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.verdict import Part
from archmatrix.engine.job import Job
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.system import files, signatures
from archmatrix.toolchain.triton import chip_facts

_CHILD = "archmatrix.engine.drivers.triton.child"
_SAMPLE = Path(__file__).with_name("child") / "sample.py"
# With these, a launch would run on a real device or in Triton's interpreter, or be answered from an old cache.
_DROPPED = (
    "TRITON_INTERPRET",
    "TRITON_CACHE_MANAGER",
    "TRITON_OVERRIDE_ARCH",
    "TRITON_KERNEL_OVERRIDE",
)
_NO_DEVICES = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


def run(job: Job, name: str, file: str, function: str, chip: str) -> Result:
    """Run the function as if on the chip, and return what it launched. Raises BuildError for what would fail there.

    The last run's result stands while all that it read is unchanged, as when only a native source was edited.
    """
    assert job.triton and job.backend.triton
    scratch = job.layout.private("triton", job.build.id) / name / chip
    request = Request(
        file=file,
        function=function,
        triton=os.path.dirname(job.triton.folder) if job.triton.fetched else "",
        search=[str(job.matrix.source(job.backend)), str(job.matrix.root)],
        checkout=str(job.checkout),
        backend=job.backend.triton.backend,
        chip=chip,
        facts=chip_facts(job.backend, chip),
    )
    # Older Tritons leave a kernel's global constants out of their cache's key, so no cache is kept.
    own = {
        "TRITON_CACHE_DIR": str(scratch / "cache"),
        "TRITON_HIP_LLD_PATH": job.triton.linker,
        **_NO_DEVICES,
    }
    own = placeholders.fill_map(job.settings.env, job.values) | own
    wanted = [
        Part("request", files.digest(request, own, job.triton, sys.prefix), "its settings changed")
    ]
    earlier = InputRecord.load(scratch / "inputs", scratch / "result.json")
    if earlier and not job.options.clean and not verdict.why_stale(wanted, earlier):
        return _read_result(scratch)

    files.remove(scratch)
    files.write(scratch / "request.json", files.to_json(request))
    env = {name: value for name, value in (os.environ | own).items() if name not in _DROPPED}
    with job.slots(job.weight()):
        job.run(
            f"compiling {name} for {chip}",
            [sys.executable, "-m", _CHILD, scratch],
            env,
            job.matrix.root,
        )
    files.remove(scratch / "cache")
    if not (scratch / "result.json").exists():
        raise BuildError(f"kernel {name}: {function} ended the process", "Let it return.")
    if error := (result := _read_result(scratch))["error"]:
        job.note(error)
        detail = textwrap.indent(error.replace(f"{os.getcwd()}/", ""), "    ")
        raise BuildError(
            f"kernel {name} fails on {chip}, with {job.triton}:\n{detail}", job.remedy(error)
        )
    InputRecord(
        resolved=verdict.hashes(wanted),
        inputs=inputs_of(result) | signatures.take(scratch.iterdir()),
        result=signatures.content(scratch / "result.json"),
        compiler=sys.executable,
    ).save(scratch / "inputs")
    return result


def inputs_of(result: Result) -> dict[str, str]:
    """Return the signatures of all that a run read."""
    names = [name for name in result["variables"] if name not in _DROPPED]
    return result["read"] | signatures.of_variables(names)


def _read_result(scratch: Path) -> Result:
    result: Result = json.loads((scratch / "result.json").read_bytes())
    return result


def why_unknown(job: Job, chip: str) -> str | None:
    """Say so if the job's Triton cannot compile even an empty kernel for the chip."""
    reason = f"{job.triton} does not know {chip}"
    try:
        (entry,) = run(job, "_sample", str(_SAMPLE), "launch", chip)["compiled"]
    except BuildError as error:
        cannot_be_imported = re.search("ImportError|ModuleNotFoundError", str(error))
        return None if cannot_be_imported else reason
    forms = [function.target for function in read.functions(read.read(Path(entry["binary"])))]
    return None if job.backend.scheme.best_rank(forms, chip) else reason


def spills(job: Job, entry: CompiledEntry) -> int | None:
    """Return the bytes that an NVIDIA kernel spills. None for AMD's, whose binary says.

    A cubin shows only its stack, which arrays also use. Where there is one, ptxas is asked again.
    """
    assert job.triton
    if not entry["ptx"]:
        return None
    with elf.opened(entry["binary"]) as cubin:
        if cubin and not nvidia.uses_stack(cubin):
            return 0
    target = re.findall(r"^\.target (\w+)", files.read_text(entry["ptx"]), re.M)[0]
    tools = Path(job.triton.folder, "backends/nvidia/bin")
    newer = tools / "ptxas-blackwell"
    ptxas = newer if newer.exists() and int(target[3:].rstrip("af")) >= 100 else tools / "ptxas"
    command = [
        str(ptxas),
        "-v",
        "-lineinfo",
        f"--gpu-name={target}",
        entry["ptx"],
        "-o",
        f"{entry['ptx']}.o",
    ]
    by_function = nvidia.parse_spills(
        job.run("counting spills", command, os.environ, job.matrix.root)
    )
    return sum(by_function.values())

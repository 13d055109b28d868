"""Translates the kernels' CUDA sources, and the project's headers that they include, to HIP.

The translator is AMD's hipify-perl, or in a build against torch that of torch.

The copies mirror the originals' folders, so relative includes go on working. Each starts with a `#line` that names
its original, which is then what errors and debuggers show.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.model.errors import MachineError
from archmatrix.system import files, includes, signatures, threads
from archmatrix.toolchain.torch import translate as torch_translate

FOLDER = "archmatrix/hipified"
"""Within the build tree."""

_START = "// The original starts here.\n"


class Translation(NamedTuple):
    texts: dict[Path, str]
    """The translated files, by their paths in the build tree."""
    inputs: dict[str, str]
    """The originals and the folders that were searched for headers, with their signatures."""


def copy_of(job: Job, original: str) -> str:
    """Return where the translation of a file or folder goes."""
    inside = files.within(original, job.checkout)
    name = os.path.relpath(original, job.checkout) if inside else f"_outside{original}"
    return os.path.normpath(job.tree / FOLDER / name)


def translate(job: Job, sources: Iterable[tuple[Sequence[str], Sequence[str]]]) -> Translation:
    """Translate each group of sources, given with its include folders, and all that they include from the project."""
    originals: dict[str, str] = {}
    inputs = signatures.take(_translator(job))
    for paths, include_dirs in sources:
        pending = list(paths)
        for path in pending:  # grows as includes are found
            if path not in originals:
                inputs[path] = signatures.signature(path)
                originals[path] = includes.read(path)
            for reference in (
                *includes.scan(originals[path]),
                *includes.in_macros(originals[path]),
            ):
                if reference.kind != "include" or not reference.name:
                    continue
                folders = (
                    [os.path.dirname(path), *include_dirs] if reference.is_quoted else include_dirs
                )
                if (header := _find(reference.name, folders, inputs)) and header not in pending:
                    pending.append(header)

    def translated(path: str) -> str:
        place = os.path.relpath(
            path, job.tree
        )  # as the launcher gives the compiler every other source
        # nvcc includes its runtime's header unasked.
        runtime = "#include <hip/hip_runtime.h>\n" if path.endswith(job.backend.suffixes) else ""
        return runtime + _run_translator(job, path, originals[path]).replace(
            _START, f'#line 1 "{place}"\n', 1
        )

    texts = threads.each(translated, list(originals), job.budget.jobs)
    return Translation(
        {Path(copy_of(job, path)): text for path, text in zip(originals, texts, strict=True)},
        inputs,
    )


def _find(name: str, folders: Iterable[str], inputs: dict[str, str]) -> str | None:
    """Return the first folder's file of that name. Its absence from those before is an input too."""
    for folder in folders:
        if os.path.isfile(path := os.path.normpath(os.path.join(folder, name))):
            return path
        inputs[path] = signatures.signature(path)
    return None


def _run_translator(job: Job, path: str, text: str) -> str:
    """Return the translation of a text. It takes half a second, so it is kept for all targets and later builds."""
    key = files.digest(
        [signatures.content(each) for each in _translator(job)], os.path.basename(path), text
    )
    kept = Layout(job.layout.root).private("hipified", key[:32])
    if not (saved := files.load_state(kept)):
        if job.torch:
            with job.slots():
                saved = {
                    "text": torch_translate.source(
                        job.torch.translator, os.path.basename(path), _START + text
                    )
                }
        else:
            saved = {"text": _run_hipify_perl(job, path, text)}
        files.save_state(kept, saved)
    return str(saved["text"])


def _translator(job: Job) -> list[str]:
    """Return the files that the translator consists of."""
    if job.torch:
        return sorted(map(str, job.torch.translator.glob("*.py")))
    return job.toolchain.libraries["hipify"].programs


def _run_hipify_perl(job: Job, path: str, text: str) -> str:
    (translator,) = _translator(job)
    if not (perl := shutil.which("perl")):
        raise MachineError(
            "`hipify: true` needs Perl, which AMD's translator is written in", "Install perl."
        )
    scratch = job.layout.private("hipifying", job.build.id) / files.digest(path)[:16]
    source, output = scratch / os.path.basename(path), scratch / "translated.out"
    files.write(source, _START + text)
    with job.slots():
        job.run(
            f"translating {files.shown(path)}",
            [perl, translator, f"-o={output.name}", f"./{source.name}"],
            os.environ,
            scratch,
        )
    # A header that HIP has no use for, such as device_launch_parameters.h, comes out with an empty name.
    result = re.sub(
        r'#[ \t]*include[ \t]*(<>|"")',
        "",
        output.read_text(encoding="utf-8", errors="surrogateescape"),
    )
    files.remove(scratch)
    return result

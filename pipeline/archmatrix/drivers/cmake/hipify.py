"""Translates the kernels' CUDA sources, and the project's headers that they include, to HIP.

The translator is AMD's hipify-perl, unless the build's framework brings its own.

The copies mirror the originals' folders, so relative includes go on working. Each starts with a
`#line` that names its original, which is then what errors and debuggers show.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.engine.advice import Missing
from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.frameworks.base import Translator
from archmatrix.matrix.units import Unit
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.model.spec import Backend
from archmatrix.system import files, includes, signatures, threads

FOLDER = "archmatrix/hipified"
"""Within the build tree."""

_START = "// The original starts here.\n"
_BATCH = 100
_CUDA_HEADER = re.compile(
    r"cuda[\w/]*\.h|cu(blas|sparse|solver|rand|fft|Complex)\w*\.h"
    r"|cub/.*|cooperative_groups.*|device_launch_parameters\.h|mma\.h"
)
_UNKNOWN_CUDA_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name) '(cuda[A-Z]\w+|threadIdx|blockIdx|dim3)'"
)


@dataclass(frozen=True)
class Translation:
    texts: dict[Path, str] = field(default_factory=dict)
    """The translated files, by their paths in the build tree."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The originals and the places that were searched for headers, with their signatures."""


def copy_of(job: Job, original: str) -> str:
    """Return where the translation of a file or folder goes."""
    if files.within(original, job.checkout):
        name = os.path.relpath(original, job.checkout)
    else:
        name = f"_outside{original}"
    return os.path.normpath(job.tree / FOLDER / name)


def translate(job: Job, units: Sequence[Unit]) -> Translation:
    """Translate the units' sources and all that they include, if the backend asks for that."""
    if not job.backend.hipify:
        return Translation()
    if not any(unit.sources for unit in units):
        raise UsageError(
            f"backends.{job.backend.name}.hipify translates the kernels' sources, "
            "and the matrix lists none",
            "List them under 'kernels'. "
            "A project with its own CMakeLists.txt takes them from `include(Archmatrix)`.",
        )
    translator = job.sdk.translator() or _HipifyPerl(job)
    originals = _Originals(signatures.take(translator.files))
    for unit in units:
        originals.add(job.paths_of(unit), job.include_dirs_of(unit))

    translations = _translated(job, translator, originals.texts)
    texts = {}
    for path in originals.texts:
        texts[Path(copy_of(job, path))] = _with_origin(job, path, translations[path])
    return Translation(texts=texts, inputs=originals.inputs)


class _Originals:
    """The files to translate: sources, and the headers of the project that they reach."""

    def __init__(self, inputs: dict[str, str]) -> None:
        self.inputs = inputs
        self.texts: dict[str, str] = {}

    def add(self, sources: Iterable[str], include_dirs: Sequence[str]) -> None:
        pending = list(sources)
        for path in pending:  # grows as includes are found
            if path not in self.texts:
                self.inputs[path] = signatures.signature(path)
                self.texts[path] = includes.read(path)
            for header in self._included_by(path, include_dirs):
                if header not in pending:
                    pending.append(header)

    def _included_by(self, path: str, include_dirs: Sequence[str]) -> Iterable[str]:
        text = self.texts[path]
        for reference in (*includes.scan(text), *includes.in_macros(text)):
            if reference.kind != "include" or not reference.name:
                continue
            folders = list(include_dirs)
            if reference.is_quoted:
                folders.insert(0, os.path.dirname(path))
            if header := self._find(reference.name, folders):
                yield header

    def _find(self, name: str, folders: Iterable[str]) -> str | None:
        """Return the first file of that name. Its absence from earlier folders is an input."""
        for folder in folders:
            path = os.path.normpath(os.path.join(folder, name))
            if os.path.isfile(path):
                return path
            self.inputs[path] = signatures.signature(path)
        return None


def _translated(job: Job, translator: Translator, texts: Mapping[str, str]) -> dict[str, str]:
    """Return each file's translation. All builds share these, as they are slow to make."""
    version = [signatures.content(each) for each in translator.files]
    places = {}
    translations = {}
    for path, text in texts.items():
        key = files.digest(version, os.path.basename(path), _START + text)
        places[path] = Layout(job.layout.root).private("hipified", key[:32])
        saved = files.load_state(places[path])
        if saved:
            translations[path] = saved["text"]

    def translate_batch(paths: list[str]) -> None:
        with job.slots():
            made = translator.translate({path: _START + texts[path] for path in paths})
        for path, text in made.items():
            files.save_state(places[path], {"text": text})
        translations.update(made)

    # Starting a translator takes longer than translating a file.
    missing = [path for path in texts if path not in translations]
    size = min(_BATCH, len(missing) // job.budget.jobs + 1)
    batches = [missing[start : start + size] for start in range(0, len(missing), size)]
    threads.each(translate_batch, batches, job.budget.jobs)
    return translations


def _with_origin(job: Job, path: str, translated: str) -> str:
    """Return a translation as it is compiled, with a `#line` that names the original."""
    # Relative, as the launcher gives the compiler every other source.
    place = os.path.relpath(path, job.tree)
    translated = translated.replace(_START, f'#line 1 "{place}"\n', 1)
    if path.endswith(job.backend.suffixes):
        # nvcc includes its runtime's header unasked.
        return "#include <hip/hip_runtime.h>\n" + translated
    return translated


class _HipifyPerl:
    """The toolkit's translator."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.files = job.toolchain.libraries["hipify"].programs

    def translate(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {path: self._translate_one(path, text) for path, text in texts.items()}

    def _translate_one(self, path: str, text: str) -> str:
        job = self._job
        (script,) = self.files
        perl = shutil.which("perl")
        if not perl:
            raise MachineError(
                "`hipify: true` needs Perl, which AMD's translator is written in", "Install perl."
            )
        scratch = job.layout.private("hipifying", job.build.id) / files.digest(path)[:16]
        source = scratch / os.path.basename(path)
        output = scratch / "translated.out"
        files.write(source, text)
        command = [perl, script, f"-o={output.name}", f"./{source.name}"]
        job.run(f"translating {files.shown(path)}", command, os.environ, scratch)
        translated = output.read_text(encoding="utf-8", errors="surrogateescape")
        files.remove(scratch)
        # A header that HIP has no use for, as device_launch_parameters.h, comes out with no name.
        return re.sub(r'#[ \t]*include[ \t]*(<>|"")', "", translated)


def advice(backend: Backend, missing: Missing) -> list[str]:
    """Return what to do where a HIP compile has met something of CUDA's."""
    if backend.language != "HIP":
        return []
    names = [header for header in missing.headers if _CUDA_HEADER.fullmatch(header)]
    names += _UNKNOWN_CUDA_NAME.findall(missing.output)
    if not names:
        return []
    if backend.hipify:
        return [
            f"{names[0]} is CUDA's, and was not translated. "
            "Only the kernels' sources are, and HIP lacks some of CUDA."
        ]
    return [
        f"{names[0]} is CUDA's. "
        f"Put `hipify: true` under backends.{backend.name} to translate the kernels' sources."
    ]

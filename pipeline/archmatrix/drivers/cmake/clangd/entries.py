"""The command with which clangd is to read each of a build's sources and headers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from archmatrix.drivers.cmake import hipify
from archmatrix.drivers.cmake.clangd import arguments, cuda_names
from archmatrix.drivers.cmake.tree import Tree
from archmatrix.engine.compiled import Command
from archmatrix.matrix import project_files
from archmatrix.system import files
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_HEADERS_THAT_CLANG_EXPECTS = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")
"""Clang includes these in every CUDA source. One is cuRAND's, and CUDA 13 has dropped the other."""
_FOR_HIP = ("--cuda-host-only", "-nogpulib", "-D__AMDGCN_WAVEFRONT_SIZE=64")
"""ROCm 6's headers need that macro, which Clang 22 no longer defines."""
_QUIET = ("-Wno-unknown-warning-option", "-Wno-unused-command-line-argument")


@dataclass(frozen=True, kw_only=True)
class Entry:
    file: str
    flags: list[str]
    """The compiler and its flags."""
    is_translated: bool


class Entries:
    """The entries of one tree. `originals` has the original of each hipified file."""

    def __init__(self, tree: Tree, originals: Mapping[str, str]) -> None:
        self._tree = tree
        self._job = tree.job
        self._originals = originals
        self._folder = tree.job.layout.private("clangd", tree.job.build.id)

    def write_headers(self) -> None:
        """Write the headers that the entries name, and the toolkit lacks."""
        if self._job.backend.language == "CUDA":
            for name in _HEADERS_THAT_CLANG_EXPECTS:
                files.write(self._folder / name, "")
        generated = self._tree.project.generated
        translations = {
            self._originals[str(copy)]: text
            for copy, text in generated.items()
            if str(copy) in self._originals
        }
        if translations:
            cuda_names.write(self._folder, translations, self._job.toolchain.root)

    def of_sources(self) -> list[Entry]:
        commands = [each for each in self._tree.commands if each.source.endswith(SOURCE_SUFFIXES)]
        return [self._entry(command, command.source) for command in commands]

    def of_headers(self, read: Mapping[str, list[str]]) -> list[Entry]:
        """Return an entry for each of the project's headers. `read` has them by object file.

        Left to itself, clangd would take the flags of whichever source has the likest name.
        """
        job = self._job
        elsewhere = [*job.matrix.outputs, *project_files.environments(job.matrix), self._tree.path]
        seen = {command.source for command in self._tree.commands}
        entries = []
        # A header that both include can be read as device code, but not always as the host's.
        for command in sorted(self._tree.commands, key=_is_for_host):
            for path in read.get(str(command.output), ()):
                if path in seen:
                    continue
                seen.add(path)
                original = self._originals.get(path, path)
                if files.within(original, job.checkout) and not files.within(original, *elsewhere):
                    entries.append(self._entry(command, path, is_header=True))
        return entries

    def _entry(self, command: Command, path: str, *, is_header: bool = False) -> Entry:
        language = _language(command)
        compiler = command.arguments[0]
        flags = self._at_original_paths(arguments.for_parsing(command.arguments))
        if language == "cuda":
            compiler = self._job.toolchain.host.cxx or "clang++"
            flags += self._cuda_flags()
        elif language == "hip":
            flags += _FOR_HIP
        for folder in self._toolkit_include_dirs():
            flags += ["-isystem", folder]
        is_translated = command.source in self._originals
        if is_translated:
            flags = [*self._translating_flags(language), *flags]
        if is_header and language in ("c", "c++"):
            language += "-header"
        elif is_header:  # CUDA and HIP have no language for headers
            flags += ["-Wno-pragma-once-outside-header", "-Wno-unused-function"]
        return Entry(
            file=self._originals.get(path, path),
            flags=[compiler, f"-x{language}", *flags, *_QUIET],
            is_translated=is_translated,
        )

    def _at_original_paths(self, flags: list[str]) -> list[str]:
        """Return the flags, with the originals' include folders in place of the translations'."""
        copies = self._tree.path / hipify.FOLDER
        checkout = str(self._job.checkout)
        return [
            flag.replace(str(copies), checkout) if files.within(flag, copies) else flag
            for flag in flags
        ]

    def _translating_flags(self, language: str) -> list[str]:
        flags = ["-isystem", str(self._folder), "-include", str(self._folder / cuda_names.MACROS)]
        if language == "hip":
            return ["-include", "hip/hip_runtime.h", *flags]
        return flags

    def _cuda_flags(self) -> list[str]:
        # Clang wants `bin` and `include` side by side, which conda's toolkit has only further down.
        root = self._job.toolchain.root
        parents = [os.path.dirname(folder) for folder in self._toolkit_include_dirs()]
        for folder in (root, *parents):
            if os.path.isfile(f"{folder}/include/cuda.h") and os.path.isdir(f"{folder}/bin"):
                root = folder
                break
        return [
            f"--cuda-path={root}",
            "--cuda-host-only",
            "-nocudalib",
            "--no-cuda-version-check",
            "-Wno-unknown-cuda-version",
            "-idirafter",
            str(self._folder),
        ]

    def _toolkit_include_dirs(self) -> list[str]:
        """Return the toolkit's folders in which its compiler looks unasked, less Clang's own."""
        job = self._job
        root = job.toolchain.root
        if not job.backend.accelerator or root in ("/", "/usr"):
            return []
        implicit = self._tree.model.implicit_include_dirs.get(job.backend.language, ())
        folders = dict.fromkeys(os.path.normpath(folder) for folder in implicit)
        return [each for each in folders if files.within(each, root) and "/clang/" not in each]


def _language(command: Command) -> str:
    return arguments.language(command.arguments, command.source)


def _is_for_host(command: Command) -> tuple[bool, bool]:
    """Return a key that sorts device code first, then C++, then C."""
    language = _language(command)
    return language in ("c", "c++"), language == "c"

"""What CMake's file API says about a configured tree: its targets, folders and scripts."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archmatrix.drivers.cmake.graph import absolute
from archmatrix.system import files

_API = ".cmake/api/v1"
_BINARY_KINDS = ("SHARED_LIBRARY", "MODULE_LIBRARY", "STATIC_LIBRARY", "EXECUTABLE")
_CUDA_INCLUDE_DIRS = re.compile(r'CUDA_TOOLKIT_INCLUDE_DIRECTORIES "(.+)"')


@dataclass(frozen=True)
class Product:
    """A library or an executable that the project builds."""

    path: Path
    kind: str
    installed: bool

    @property
    def output(self) -> Path:
        """Return the file that the linker writes. For a versioned library, `path` links to it."""
        return self.path.with_name(self.path.resolve().name)


def request_replies(tree: Path) -> None:
    for name in ("codemodel-v2", "cmakeFiles-v1", "toolchains-v1"):
        files.write(tree / _API / "query" / name, "")


class Model:
    """CMake's replies. Raises OSError, ValueError or LookupError where they are damaged."""

    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self._folder = tree / _API / "reply"
        newest_index = max(path.name for path in self._folder.glob("index-*.json"))
        replies = self._read(newest_index)["reply"]
        codemodel = self._follow(replies["codemodel-v2"])
        self._source: str = codemodel["paths"]["source"]
        configuration = codemodel["configurations"][0]
        directories = configuration["directories"]

        self.build_type: str = configuration["name"]
        self.has_install_rules: bool = directories[0].get("hasInstallRule", False)
        self.scripts: list[str] = []
        """The files that configuring read, less CMake's own and those in the tree."""
        self.find_modules: list[str] = []
        """CMake's own Find modules that the project used."""
        self.implicit_include_dirs: dict[str, list[str]] = {}
        """Where each language's compiler looks unasked."""
        self.implicit_link_dirs = ["/usr/local/lib"]
        self.products: list[Product] = []
        self.program_sources: dict[str, list[str]] = {}
        """The sources of each executable, by its path."""
        self.include_dirs: set[str] = set()
        self.system_include_dirs: set[str] = set()
        self.installed: list[str] = []
        """The files and folders that install rules copy."""

        self._add_inputs(self._follow(replies["cmakeFiles-v1"])["inputs"])
        self._add_toolchains(self._follow(replies["toolchains-v1"])["toolchains"])
        for target in configuration["targets"]:
            self._add_target(self._follow(target))
        for directory in directories:
            self._add_install_rules(self._follow(directory)["installers"])

    def _read(self, name: str) -> Any:
        return json.loads((self._folder / name).read_bytes())

    def _follow(self, reference: Any) -> Any:
        """Return the reply that an entry of another points to."""
        return self._read(reference["jsonFile"])

    def _add_inputs(self, inputs: list[Any]) -> None:
        own = []
        for entry in inputs:
            if entry.get("isCMake"):
                if "/Modules/Find" in entry["path"]:
                    self.find_modules.append(entry["path"])
            elif not entry.get("isGenerated"):
                own.append(absolute(self._source, entry["path"]))
        self.scripts += [path for path in dict.fromkeys(own) if not files.within(path, self._tree)]

    def _add_toolchains(self, toolchains: list[Any]) -> None:
        for toolchain in toolchains:
            implicit = toolchain["compiler"].get("implicit", {})
            # GCC does not mention a folder that is yet to be made.
            folders = [*implicit.get("includeDirectories", ()), "/usr/local/include"]
            normalised = [os.path.normpath(folder) for folder in folders]
            self.implicit_include_dirs[toolchain["language"]] = normalised
            self.implicit_link_dirs += implicit.get("linkDirectories", ())
        # The reply leaves out the folders that nvcc adds for its own toolkit.
        for path in self._tree.glob("CMakeFiles/[0-9]*/CMakeCUDACompiler.cmake"):
            for listing in _CUDA_INCLUDE_DIRS.findall(files.read_text(path)):
                self.implicit_include_dirs.setdefault("CUDA", []).extend(listing.split(";"))

    def _add_target(self, target: Any) -> None:
        kind = target["type"]
        if kind in _BINARY_KINDS:
            artifact = target["artifacts"][0]["path"]
            product = Product(path=self._tree / artifact, kind=kind, installed="install" in target)
            self.products.append(product)
            if kind == "EXECUTABLE":
                sources = [absolute(self._source, each["path"]) for each in target["sources"]]
                self.program_sources[absolute(self._tree, artifact)] = sources
        for group in target.get("compileGroups", []):
            for entry in group.get("includes", []):
                folder = os.path.normpath(entry["path"])
                self.include_dirs.add(folder)
                if entry.get("isSystem"):
                    self.system_include_dirs.add(folder)

    def _add_install_rules(self, rules: list[Any]) -> None:
        for rule in rules:
            if rule["type"] not in ("file", "directory", "fileSet"):
                continue
            for entry in rule["paths"]:
                path = entry if isinstance(entry, str) else entry["from"]
                self.installed.append(absolute(self._source, path))

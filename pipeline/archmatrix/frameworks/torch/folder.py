"""Lays a torch out for the compilers, in the user cache.

The folder has `include`, `lib`, and for a stand-in, translated headers. `lib` is the installed
torch's own, or holds stubs that export just what the real libraries do. Either way, the linker and
the audit see torch's true symbols.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.frameworks.torch import translate
from archmatrix.frameworks.torch.release import Release
from archmatrix.model.errors import MachineError
from archmatrix.runtime import torch_builds
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, signatures, usage
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports, pybind11_abi, store
from archmatrix.toolchain.exports import Export

_IN_EVERY_FLAVOUR = ("c10", "torch_cpu", "torch", "torch_python")
STABLE_SYMBOL = re.compile(r"aoti_|torch_")  # the C interface; all else is C++, and so mangled
_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class TorchFolder:
    release: Release
    root: Path
    libraries: Sequence[str]
    """The names of those in `lib`, as after `-l`."""
    cxx_standard: int
    watched: Sequence[str]
    """Files whose change means another torch."""

    @property
    def include_dirs(self) -> list[str]:
        own = ["include", "include/torch/csrc/api/include"]
        if self.release.stands_in:
            own.insert(0, "translated")
        return [str(self.root / name) for name in own]

    @property
    def translator(self) -> Path:
        return Path(self.release.torch.folder, "utils", "hipify")


def prepare(release: Release, compiler: str) -> TorchFolder:
    """Return the release's folder, fetching and making it if need be. `compiler` makes stubs."""
    if release.part:
        must_have = "torch/version.py"
        if release.has_pybind11_macros:
            must_have = f"torch/lib/libtorch_python.so{pybind11_abi.SUFFIX}"
        folder = store.fetch(release.part, release.packages, must_have) / "torch"
        torch = torch_builds.read(str(folder)) or release.torch
        release = dataclasses.replace(release, torch=torch)
    source = Path(release.torch.folder)
    if not (source / "include").is_dir():
        raise MachineError(f"the torch in {source} has no headers", "Install it from a wheel.")

    libraries = [*_IN_EVERY_FLAVOUR, *release.spec.link]
    if release.stable_abi:
        libraries = [name for name in libraries if name != "torch_python"]
    watched = [str(source / "version.py")]
    watched += [str(source / "lib" / f"lib{name}.so") for name in libraries]
    root = cache.toolkits() / _folder_name(release, watched)
    usage.hold(root)
    laid_out = TorchFolder(
        release=release,
        root=root,
        libraries=libraries,
        cxx_standard=_cxx_standard(release, source),
        watched=watched,
    )
    if not (root / FETCHED_MARKER).exists():
        with locked(cache.toolkits() / f"{root.name}.lock"):
            if not (root / FETCHED_MARKER).exists():
                _make(laid_out, source, compiler)
    return laid_out


def _folder_name(release: Release, watched: list[str]) -> str:
    # The name is in every compile command, so it must be the same on the next CI runner for ccache
    # to hit. Only stubs and translations of an installed torch can go out of date under one name.
    can_go_stale = not release.part and (release.stable_abi or release.stands_in)
    origin = signatures.take(watched) if can_go_stale else watched
    stand_in = release.spec.stand_in if release.stands_in else False
    key = files.digest(_FORMAT, origin, bool(release.stable_abi), stand_in)
    return f"torch-{release.torch.version}-{key[:12]}"


def _cxx_standard(release: Release, source: Path) -> int:
    if release.stable_abi:
        return 17
    # The script of torch's own builder is the one place where every release gives its standard.
    script = files.read_text(source / "utils/cpp_extension.py")
    standards = [int(number) for number in re.findall(r"-std=c\+\+(\d\d)", script)]
    return max(standards, default=17)


def _make(laid_out: TorchFolder, source: Path, compiler: str) -> None:
    release = laid_out.release
    root = laid_out.root
    files.remove(root)
    root.mkdir(parents=True)
    (root / "include").symlink_to(source / "include")
    if release.part or release.stable_abi:
        _write_stubs(laid_out, source, compiler)
    else:
        (root / "lib").symlink_to(source / "lib")
    if release.stands_in:
        translate.headers(laid_out.translator, source / "include", root / "translated")
    files.write(root / FETCHED_MARKER, files.to_json({"parts": [source.parent]}))


def _write_stubs(laid_out: TorchFolder, source: Path, compiler: str) -> None:
    release = laid_out.release
    stand_in = release.spec.stand_in
    counterparts = stand_in.link if stand_in and release.stands_in else {}
    for name in laid_out.libraries:
        original = counterparts.get(name, name)
        symbols = _exports(source / "lib" / f"lib{original}.so")
        if release.stable_abi:
            symbols = [symbol for symbol in symbols if STABLE_SYMBOL.match(symbol.name)]
        soname = f"lib{name}.so"
        exports.write_stub(laid_out.root / "lib" / soname, soname, symbols, compiler)


def _exports(library: Path) -> list[Export]:
    """Return what a library exports. A fetched torch has a list of that in the library's place."""
    listing = Path(f"{library}.json")
    if listing.exists():
        return [Export(*fields) for fields in json.loads(listing.read_bytes())]
    return list(exports.read(library))

"""Lays a torch out for the compilers, in the user cache: `include`, `lib`, and for a stand-in, translated headers.

`lib` is the installed torch's own, or holds stubs that export just what the real libraries do. Either way, the linker
and the audit see torch's true symbols.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archmatrix.frameworks.torch import translate
from archmatrix.frameworks.torch.release import Release
from archmatrix.model.errors import MachineError
from archmatrix.runtime import torch_builds
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, signatures
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports, store
from archmatrix.toolchain.exports import Export

_IN_EVERY_FLAVOUR = ("c10", "torch_cpu", "torch", "torch_python")
_STABLE_SYMBOL = re.compile(r"aoti_|torch_")  # the C interface; all else is C++, and so mangled
_FORMAT = 1


class TorchFolder(NamedTuple):
    release: Release
    root: Path
    libraries: Sequence[str]
    """The names of those in `lib`, as after `-l`."""
    cxx_standard: int
    watched: Sequence[str]
    """Files whose change means another torch."""

    @property
    def include_dirs(self) -> list[str]:
        own = [
            *(["translated"] if self.release.stands_in else []),
            "include",
            "include/torch/csrc/api/include",
        ]
        return [str(self.root / name) for name in own]

    @property
    def translator(self) -> Path:
        return Path(self.release.torch.folder, "utils", "hipify")


def prepare(release: Release, compiler: str) -> TorchFolder:
    """Return the release's folder, fetching and making it where need be. `compiler` builds the stubs."""
    if release.part:
        folder = store.fetch(release.part, release.packages, "torch/version.py") / "torch"
        release = release._replace(torch=torch_builds.read(str(folder)) or release.torch)
    source, spec = Path(release.torch.folder), release.spec
    if not (source / "include").is_dir():
        raise MachineError(f"the torch in {source} has no headers", "Install it from a wheel.")
    names = [
        name
        for name in (*_IN_EVERY_FLAVOUR, *spec.link)
        if not (release.stable_abi and name == "torch_python")
    ]
    watched = [
        str(source / "version.py"),
        *(str(source / "lib" / f"lib{name}.so") for name in names),
    ]
    # The folder's name is in every compile command, so it must be the same on the next CI runner for ccache to hit.
    # Only stubs and translations of an installed torch can go out of date under one name.
    can_go_stale = not release.part and (release.stable_abi or release.stands_in)
    origin = signatures.take(watched) if can_go_stale else watched
    key = files.digest(
        _FORMAT, origin, bool(release.stable_abi), release.stands_in and spec.stand_in
    )
    root = cache.toolkits() / f"torch-{release.torch.version}-{key[:12]}"
    # The compiler's own script is the one place where every release gives its standard.
    standards = re.findall(r"-std=c\+\+(\d\d)", files.read_text(source / "utils/cpp_extension.py"))
    laid_out = TorchFolder(
        release,
        root,
        names,
        17 if release.stable_abi else max(map(int, standards), default=17),
        watched,
    )
    if not (root / FETCHED_MARKER).exists():
        with locked(cache.toolkits() / f"{root.name}.lock"):
            if not (root / FETCHED_MARKER).exists():
                _make(laid_out, source, compiler)
    return laid_out


def _make(laid_out: TorchFolder, source: Path, compiler: str) -> None:
    release, root = laid_out.release, laid_out.root
    files.remove(root)
    root.mkdir(parents=True)
    (root / "include").symlink_to(source / "include")
    if not release.part and not release.stable_abi:
        (root / "lib").symlink_to(source / "lib")
    else:
        stand_in = release.spec.stand_in
        like = stand_in.link if stand_in and release.stands_in else {}
        for name in laid_out.libraries:
            found = _exports(source / "lib" / f"lib{like.get(name, name)}.so")
            kept = [
                each for each in found if not release.stable_abi or _STABLE_SYMBOL.match(each.name)
            ]
            exports.write_stub(root / "lib" / f"lib{name}.so", f"lib{name}.so", kept, compiler)
    if release.stands_in:
        translate.headers(laid_out.translator, source / "include", root / "translated")
    files.write(root / FETCHED_MARKER, files.to_json({"parts": [source.parent]}))


def _exports(library: Path) -> list[Export]:
    if os.path.exists(listing := f"{library}.json"):
        return [Export(*fields) for fields in json.loads(Path(listing).read_bytes())]
    return list(exports.read(library))

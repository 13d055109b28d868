"""Copies the loader into a package: `_kernels.py`, and byte for byte every module that it may import."""

from __future__ import annotations

import ast
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from archmatrix.model.errors import UsageError
from archmatrix.system import files

NAME = "_kernels"
OLDEST_PYTHON = (3, 10)
_FRONT = files.PACKAGE / f"{NAME}.py"
_MODULE = '''\
"""Stands for the extension module of the build that suits this machine."""

import sys

from ._kernels import load

sys.modules[__name__] = load().module
'''


def _imported_by(module: Path) -> Iterator[Path]:
    """Yield the files that a module's relative imports run, those of their packages too."""
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for place in (*base.parents, base, *(base / alias.name for alias in node.names)):
                if files.PACKAGE in place.parents:
                    yield from filter(
                        Path.is_file, (place.with_suffix(".py"), place / "__init__.py")
                    )


def sources() -> list[Path]:
    found = [_FRONT]
    for module in found:  # grows as imports are found
        found += [path for path in dict.fromkeys(_imported_by(module)) if path not in found]
    return found


def _offered() -> list[str]:
    """Return the loader's `__all__`. It is read and not imported, as the loader is a layer above this one."""
    (value,) = re.findall(r"(?m)^__all__ = (\[[^]]*\])", files.read_text(_FRONT))
    return list(ast.literal_eval(value))


def refuse_clash(package: Path) -> None:
    """Raise if the package has code of its own under the loader's name."""
    _refuse_own_code(package, NAME, offered=_offered())


def add(package: Path) -> Path:
    """Write the loader, in place of any that the checkout has for development. Returns the folder for artifacts."""
    home = package / NAME
    for path in (home / "__init__.py", package / f"{NAME}.py"):
        path.unlink(missing_ok=True)
    for source in sources():
        copy = home / ("__init__.py" if source == _FRONT else source.relative_to(files.PACKAGE))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    files.write(home / "py.typed", "")
    return home / "artifacts"


def add_module(package: Path, name: str) -> None:
    """Make `from <package> import <name>` give the extension module, as it did when setup.py built that."""
    if own := next(package.glob(f"{name}.*so"), None):
        remedy = (
            "Take it out of setup.py's ext_modules: the wheel gets it from the matrix's builds."
        )
        raise UsageError(f"the package's own backend builds {own.name} too", remedy)
    _refuse_own_code(package, name, offered=())
    (package / name / "__init__.py").unlink(missing_ok=True)
    files.write(package / f"{name}.py", _MODULE)


def _refuse_own_code(package: Path, name: str, offered: Collection[str]) -> None:
    """Raise unless all that the package has under a name is a stand-in for development, or type stubs."""
    stand_ins = (package / f"{name}.py", package / name / "__init__.py")
    for path in (
        package / f"{name}.py",
        *package.glob(f"{name}.*so"),
        *sorted((package / name).rglob("*")),
    ):
        if not path.is_file() or path.suffix == ".pyi":
            continue
        lost = _lost_with(path, package, name, offered) if path in stand_ins else "it"
        if lost:
            shown = path.relative_to(package.parent)
            raise UsageError(
                f"the package has its own {shown}, and the wheel's {name} would replace {lost}",
                f"Move that code to another module. The checkout's {name}.py may only call archmatrix.load.",
            )


def _lost_with(path: Path, package: Path, name: str, offered: Collection[str]) -> str | None:
    """Return what users would lose if this module were replaced by one that has only the `offered` names."""
    text = files.read_text(path)
    if not re.search(rf"(?m)^\s*(from|import)\b.*\b(archmatrix|{NAME})\b", text):
        return "it"
    defined = re.findall(r"(?m)^(?:def|class) ([A-Za-z]\w*)", text)
    others = "\n".join(files.read_text(each) for each in package.rglob("*.py") if each != path)
    for constant in re.findall(r"(?m)^(\w+) *(?::[^=\n]*)?=", text):
        if re.search(rf"\b{name}(\.| import (\([^)]*|.*)\b){constant}\b", others):
            defined.append(constant)
    return next((f"its {each}" for each in defined if each not in offered), None)

"""Copies the loader into a package: `_kernels.py`, and each module that it may import."""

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


def sources(front: Path = _FRONT) -> list[Path]:
    """Return the loader's modules: all that its front reaches through relative imports."""
    found = [front]
    for module in found:  # grows as imports are found
        for path in _imported_by(module):
            if path not in found:
                found.append(path)
    return found


def _imported_by(module: Path) -> Iterator[Path]:
    """Yield the files that a module's relative imports run, those of their packages too."""
    for node in ast.walk(ast.parse(module.read_bytes())):
        if not isinstance(node, ast.ImportFrom) or not node.level:
            continue
        start = module.parents[node.level - 1]
        origin = start / (node.module or "").replace(".", "/")
        imported = [origin / alias.name for alias in node.names]
        for place in (*origin.parents, origin, *imported):
            yield from _files_of_module(place)


def _files_of_module(place: Path) -> list[Path]:
    """Return the source of the module or package of ours at a path that has no suffix."""
    if files.PACKAGE not in place.parents:
        return []
    return [path for path in (place.with_suffix(".py"), place / "__init__.py") if path.is_file()]


def _offered() -> list[str]:
    """Return the loader's `__all__`. It is read and not imported, being a layer above this one."""
    (value,) = re.findall(r"(?m)^__all__ = (\[[^]]*\])", files.read_text(_FRONT))
    return list(ast.literal_eval(value))


def refuse_clash(package: Path) -> None:
    """Raise if the package has code of its own under the loader's name."""
    _refuse_own_code(package, NAME, offered=_offered())


def add(package: Path) -> Path:
    """Write the loader byte for byte, and return the folder for artifacts.

    It takes the place of any loader that the checkout has for development.
    """
    home = package / NAME
    for path in _stand_ins(package, NAME):
        path.unlink(missing_ok=True)
    copy(_FRONT, home)
    files.write(home / "py.typed", "")
    return home / "artifacts"


def copy(front: Path, home: Path) -> None:
    """Make a package of a module of ours and all that it imports."""
    for source in sources(front):
        inner = "__init__.py" if source == front else source.relative_to(files.PACKAGE)
        (home / inner).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, home / inner)


def make_room(package: Path, name: str) -> None:
    """Remove a checkout's stand-in for a module. Raises for other code of that name."""
    built = list(package.glob(f"{name}.*so"))
    if built:
        raise UsageError(
            f"the package's own backend builds {built[0].name} too",
            "Take it out of setup.py's ext_modules: the wheel gets it from the matrix's builds.",
        )
    _refuse_own_code(package, name, offered=())
    for path in _stand_ins(package, name):
        path.unlink(missing_ok=True)


def _stand_ins(package: Path, name: str) -> list[Path]:
    """Return where a checkout may keep its own version of a module that the wheel replaces."""
    return [package / f"{name}.py", package / name / "__init__.py"]


def _refuse_own_code(package: Path, name: str, offered: Collection[str]) -> None:
    """Raise unless the package has only a stand-in for development, or type stubs, under a name."""
    paths = [package / f"{name}.py"]
    paths += package.glob(f"{name}.*so")
    paths += sorted((package / name).rglob("*"))
    for path in paths:
        if not path.is_file() or path.suffix == ".pyi":
            continue
        lost = _lost_with(path, package, name, offered)
        if lost:
            shown = path.relative_to(package.parent)
            raise UsageError(
                f"the package has its own {shown}, and the wheel's {name} would replace {lost}",
                "Move that code to another module. "
                f"The checkout's {name}.py may only call archmatrix.load.",
            )


def _lost_with(path: Path, package: Path, name: str, offered: Collection[str]) -> str | None:
    """Return what users would lose if a file gave way to a module with only the `offered` names."""
    if path not in _stand_ins(package, name):
        return "it"
    text = files.read_text(path)
    imports_a_loader = re.search(rf"(?m)^\s*(from|import)\b.*\b(archmatrix|{NAME})\b", text)
    if not imports_a_loader:
        return "it"

    defined = re.findall(r"(?m)^(?:def|class) ([A-Za-z]\w*)", text)
    others = "\n".join(files.read_text(each) for each in package.rglob("*.py") if each != path)
    for constant in re.findall(r"(?m)^(\w+) *(?::[^=\n]*)?=", text):
        is_used = re.search(rf"\b{name}(\.| import (\([^)]*|.*)\b){constant}\b", others)
        if is_used:
            defined.append(constant)
    for definition in defined:
        if definition not in offered:
            return f"its {definition}"
    return None

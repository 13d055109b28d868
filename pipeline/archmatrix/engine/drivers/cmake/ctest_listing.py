"""A project's CTest tests, carried in the artifact so that they run where there is no build tree."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from archmatrix.engine.drivers.cmake.configuration import bracket
from archmatrix.engine.drivers.cmake.tree import Tree
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.system import files, process, secrets
from archmatrix.toolchain import build_tools

LISTING = "share/archmatrix/ctest.json"
FROM_TREE = "share/archmatrix/tree"

_PLACEHOLDER = re.compile(r"<secret:([\w./+-]+)>")
_RESOURCES = "share/archmatrix/ctest-resources.json"
_FOR_SOME_BUILD_TYPES = re.compile(
    r"""CTEST_CONFIGURATION_TYPE MATCHES .*\n\s*add_test\((?:\[(=*)\[(.*?)\]\1\]|"?([^\s"]+))"""
)
_NAMING_FILES = ("ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "REQUIRED_FILES")
_BUILD_SYSTEM = re.compile(
    r"\..*|CMakeFiles|Testing|_deps|__pycache__|archmatrix|CMakeCache\.txt|compile_commands\.json|.*\.ninja"
    r"|CTestTestfile\.cmake|cmake_install\.cmake|install_manifest\.txt"
)


def _rewritten(value: Any, places: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_rewritten(item, places) for item in value]
    if not isinstance(value, str):
        return value
    pattern = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return re.sub(rf"({pattern})(?![\w.-])", lambda found: places[found[0]], value)


def _without_secrets(value: Any) -> Any:
    """Replace each secret with the name of its variable, so that it can be put back where the test runs."""
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    if not isinstance(value, str):
        return value
    for name, secret in sorted(secrets.variables().items(), key=lambda entry: -len(entry[1])):
        value = value.replace(secret, f"<secret:{name}>")
    return secrets.without_known(value)


def _with_secrets(value: Any) -> Any:
    def secret(found: re.Match[str]) -> str:
        if (text := secrets.value_of(found[1])) is None:
            message = f"a CTest test was built with the secret in ${found[1]}"
            raise MachineError(message, "Set that variable here too, or give it with -D.")
        return text

    if isinstance(value, list):
        return list(map(_with_secrets, value))
    return _PLACEHOLDER.sub(secret, value) if isinstance(value, str) else value


def _rewrite_text(path: Path, change: Callable[[str], str]) -> None:
    """Change the text of a file, unless it is a binary."""
    data = path.read_bytes()
    if b"\0" not in data and (changed := os.fsencode(change(os.fsdecode(data)))) != data:
        path.chmod(path.stat().st_mode | 0o200)
        path.write_bytes(changed)


def _carried_files(artifact: Path, scratch: Path) -> Path:
    """Return the folder of the files that came from the tree, or a copy of it with their secrets put back."""
    carried = artifact / FROM_TREE
    own = [path for path in carried.rglob("*") if path.is_file() and not path.is_symlink()]
    holders = [path for path in own if b"<secret:" in path.read_bytes()]
    if not holders:
        return carried
    copy = Path(shutil.copytree(carried, scratch / "carried"))
    for path in holders:
        _rewrite_text(copy / path.relative_to(carried), _with_secrets)
    return copy


def _places(root: Path) -> dict[str, str]:
    return {
        "<root>": str(root),
        "<cmake>": build_tools.cmake(),
        "<ctest>": build_tools.cmake("ctest"),
        "<python>": sys.executable,
    }


def capture(tree: Tree, staging: Path, copied: Mapping[Path, str]) -> None:
    """Write the tree's tests into the artifact.

    `copied` says where in the artifact each of the tree's binaries went.
    """
    places = _portable_places(tree, copied)
    tests = []
    for test in _listed(tree):
        command = test.get("command", [f"{test['name']}-was-not-built"])
        properties = {entry["name"]: entry["value"] for entry in test.get("properties", [])}
        for text in (
            *command,
            *(text for name in _NAMING_FILES for text in properties.get(name, ())),
        ):
            for named in re.findall(rf"{re.escape(str(tree.path))}(?![\w.-])[^:;]*", text):
                _carry(Path(os.path.normpath(named)), tree, staging, copied)
        folder = properties.get("WORKING_DIRECTORY", str(tree.path))
        properties = {name: _rewritten(value, places) for name, value in properties.items()}
        if files.within(
            folder, tree.path
        ):  # tests write there, and an artifact must stay as its manifest says
            properties["WORKING_DIRECTORY"] = f"<tree>/{os.path.relpath(folder, tree.path)}"
        properties = {name: _without_secrets(value) for name, value in properties.items()}
        command = _without_secrets(_rewritten(command, places))
        tests.append(
            {
                "name": secrets.without_known(test["name"]),
                "command": command,
                "properties": properties,
            }
        )
    if tests:
        files.write(staging / LISTING, files.to_json(tests, indent=1))
        top_file = files.read_text(tree.path / "CTestTestfile.cmake")
        for named in re.findall(r'^set\(CTEST_RESOURCE_SPEC_FILE "(.+)"\)', top_file, re.M):
            files.write(staging / _RESOURCES, files.read_text(tree.path / named))


def _listed(tree: Tree) -> list[dict[str, Any]]:
    if not (tree.path / "CTestTestfile.cmake").exists():
        return []
    build_type = ["--build-config", tree.model.build_type] if tree.model.build_type else []
    result = process.run(
        [build_tools.cmake("ctest"), "--show-only=json-v1", *build_type],
        cwd=tree.path,
        env=tree.env,
    )
    if result.code != 0:
        remedy = f"Run `ctest -N` in {files.shown(tree.path)} to see more."
        raise BuildError(f"listing the project's tests failed: ctest {result.describe()}", remedy)
    tests = list(json.loads(result.stdout)["tests"])
    # CTest says nothing of a test that is for other build types. As a disabled one, it is reported as skipped.
    texts = (files.read_text(path) for path in tree.path.rglob("CTestTestfile.cmake"))
    limited = {
        found[2] or found[3] for text in texts for found in _FOR_SOME_BUILD_TYPES.finditer(text)
    }
    disabled = [{"name": "DISABLED", "value": True}]
    return tests + [
        {"name": name, "properties": disabled}
        for name in sorted(limited - {each["name"] for each in tests})
    ]


def _portable_places(tree: Tree, copied: Mapping[Path, str]) -> dict[str, str]:
    root, source = tree.job.matrix.root, tree.project.source
    places = (
        {}
        if files.within(source, root)
        else {str(source): f"<root>/{os.path.relpath(source, root)}"}
    )
    places |= {path: name for name, path in _places(root).items()} | {
        str(tree.path): f"<artifact>/{FROM_TREE}"
    }
    return places | {str(path): f"<artifact>/{name}" for path, name in copied.items()}


def _carry(named: Path, tree: Tree, staging: Path, copied: Mapping[Path, str]) -> None:
    """Copy into the artifact a file or folder of the tree that a test names, such as a generated script."""
    if named in copied or not files.within(named, tree.path):
        return
    left_out = {product.path for product in tree.model.products} - copied.keys()
    for path in [named] if os.path.isfile(named) else _project_files(named):
        kept = staging / FROM_TREE / path.relative_to(tree.path)
        if path in left_out or os.path.lexists(kept):
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        if binary := copied.get(path.resolve()):
            kept.symlink_to(os.path.relpath(staging / binary, kept.parent))
        else:
            shutil.copy(path, kept)
            _rewrite_text(kept, _without_secrets)


def _project_files(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if not _BUILD_SYSTEM.fullmatch(name)]
        yield from filter(
            Path.is_file,
            (Path(folder, name) for name in names if not _BUILD_SYSTEM.fullmatch(name)),
        )


def _property(value: object) -> str:
    return bracket(
        ";".join(str(item).replace(";", "\\;") for item in value)
        if isinstance(value, list)
        else str(value)
    )


def prepare(
    artifact: Path,
    root: Path,
    python: str,
    tree: Path,
    scratch: Path,
    launched: Callable[[list[str]], list[str]],
) -> bool:
    """Write a test file for ctest into `scratch`. Returns False where the artifact has no tests."""
    if not (artifact / LISTING).exists():
        return False
    places = _places(root) | {
        "<python>": python,
        "<artifact>": str(artifact),
        f"<artifact>/{FROM_TREE}": str(_carried_files(artifact, scratch)),
        "<tree>": str(tree if tree.is_dir() else scratch),
    }
    lines = []
    for test in json.loads((artifact / LISTING).read_bytes()):
        name, command = (
            bracket(test["name"]),
            launched(_with_secrets(_rewritten(test["command"], places))),
        )
        lines.append(f"add_test({name} {' '.join(map(bracket, command))})")
        properties = {
            key: _with_secrets(_rewritten(value, places))
            for key, value in test["properties"].items()
        }
        if groups := properties.get("RESOURCE_GROUPS"):
            needs = (
                [f"{each['.type']}:{each['slots']}" for each in group["requirements"]]
                for group in groups
            )
            properties["RESOURCE_GROUPS"] = list(map(",".join, needs))
        if files.within(folder := properties.get("WORKING_DIRECTORY", ""), scratch):
            os.makedirs(folder, exist_ok=True)
        lines += [
            f"set_tests_properties({name} PROPERTIES {key} {_property(properties[key])})"
            for key in properties
        ]
    files.write(scratch / "CTestTestfile.cmake", "\n".join(lines) + "\n")
    return True


def resource_options(artifact: Path, scratch: Path, devices: int) -> list[str]:
    """Return the options with which ctest hands resources to the tests that have RESOURCE_GROUPS.

    Unless the project describes the machine itself, each kind of resource has one id for each device. Tests run one
    at a time, so each id has room for all that any test asks.
    """
    tests = [test["properties"] for test in json.loads((artifact / LISTING).read_bytes())]
    if (artifact / _RESOURCES).exists():
        return ["--resource-spec-file", str(artifact / _RESOURCES)]
    slots = Counter[str]()
    for test in tests:
        needs = (
            each for group in test.get("RESOURCE_GROUPS", ()) for each in group["requirements"]
        )
        slots |= sum((Counter({each[".type"]: each["slots"]}) for each in needs), Counter())
    if not slots or any("GENERATED_RESOURCE_SPEC_FILE" in test for test in tests):
        return []
    local = {
        kind: [{"id": str(index), "slots": count} for index in range(devices)]
        for kind, count in slots.items()
    }
    files.write(
        scratch / "resources.json",
        files.to_json({"version": {"major": 1, "minor": 0}, "local": [local]}),
    )
    return ["--resource-spec-file", str(scratch / "resources.json")]

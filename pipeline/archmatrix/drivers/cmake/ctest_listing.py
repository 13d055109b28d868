"""A project's CTest tests, carried in the artifact so that they run without a build tree."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.drivers.cmake.configuration import bracket
from archmatrix.drivers.cmake.tree import Tree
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
    r"\..*|CMakeFiles|Testing|_deps|__pycache__|archmatrix|CMakeCache\.txt|compile_commands\.json"
    r"|.*\.ninja|CTestTestfile\.cmake|cmake_install\.cmake|install_manifest\.txt"
)


def _rewritten(value: Any, places: Mapping[str, str]) -> Any:
    """Replace each key of `places` in a string, or in a list of them. The longest key wins."""
    if isinstance(value, list):
        return [_rewritten(item, places) for item in value]
    if not isinstance(value, str):
        return value
    longest_first = sorted(places, key=len, reverse=True)
    pattern = "|".join(re.escape(place) for place in longest_first)
    return re.sub(rf"({pattern})(?![\w.-])", lambda found: places[found[0]], value)


def _without_secrets(value: Any) -> Any:
    """Replace each secret with its variable's name, so that it can be put back for the test."""
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    known = secrets.variables()
    longest_first = sorted(known, key=lambda name: len(known[name]), reverse=True)
    for name in longest_first:
        value = value.replace(known[name], f"<secret:{name}>")
    return secrets.without_known(value)


def _with_secrets(value: Any) -> Any:
    """Put back what `_without_secrets` took out."""
    if isinstance(value, list):
        return [_with_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    return _PLACEHOLDER.sub(_look_up_secret, value)


def _look_up_secret(placeholder: re.Match[str]) -> str:
    name = placeholder[1]
    secret = secrets.value_of(name)
    if secret is None:
        message = f"a CTest test was built with the secret in ${name}"
        raise MachineError(message, "Set that variable here too, or give it with -D.")
    return secret


def _rewrite_text(path: Path, change: Callable[[str], str]) -> None:
    """Change the text of a file, unless it is a binary."""
    data = path.read_bytes()
    if b"\0" in data:
        return
    changed = os.fsencode(change(os.fsdecode(data)))
    if changed != data:
        path.chmod(path.stat().st_mode | 0o200)
        path.write_bytes(changed)


def _places(root: Path) -> dict[str, str]:
    """Return this machine's path for each placeholder that needs no artifact."""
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
    for test in _list_tests(tree):
        command = test.get("command", [f"{test['name']}-was-not-built"])
        properties = {entry["name"]: entry["value"] for entry in test.get("properties", [])}
        for path in _paths_named(command, properties, tree.path):
            _carry(path, tree, staging, copied)
        portable = {
            "name": secrets.without_known(test["name"]),
            "command": _without_secrets(_rewritten(command, places)),
            "properties": _portable_properties(properties, places, tree.path),
        }
        tests.append(portable)
    if not tests:
        return
    files.write(staging / LISTING, files.to_json(tests, indent=1))
    top_file = files.read_text(tree.path / "CTestTestfile.cmake")
    for name in re.findall(r'^set\(CTEST_RESOURCE_SPEC_FILE "(.+)"\)', top_file, re.M):
        files.write(staging / _RESOURCES, files.read_text(tree.path / name))


def _list_tests(tree: Tree) -> list[dict[str, Any]]:
    """Return the tree's tests, as CTest's JSON describes them."""
    if not (tree.path / "CTestTestfile.cmake").exists():
        return []
    command = [build_tools.cmake("ctest"), "--show-only=json-v1"]
    if tree.model.build_type:
        command += ["--build-config", tree.model.build_type]
    result = process.run(command, cwd=tree.path, env=tree.env)
    if result.code != 0:
        remedy = f"Run `ctest -N` in {files.shown(tree.path)} to see more."
        raise BuildError(f"listing the project's tests failed: ctest {result.describe()}", remedy)
    tests = list(json.loads(result.stdout)["tests"])

    # CTest says nothing of a test that is for other build types. As a disabled one, it is reported
    # as skipped.
    listed = {test["name"] for test in tests}
    for name in sorted(_tests_for_some_build_types(tree.path) - listed):
        tests.append({"name": name, "properties": [{"name": "DISABLED", "value": True}]})
    return tests


def _tests_for_some_build_types(tree: Path) -> set[str]:
    names = set()
    for path in tree.rglob("CTestTestfile.cmake"):
        for found in _FOR_SOME_BUILD_TYPES.finditer(files.read_text(path)):
            _, bracketed_name, plain_name = found.groups()
            names.add(bracketed_name or plain_name)
    return names


def _portable_places(tree: Tree, copied: Mapping[Path, str]) -> dict[str, str]:
    """Return the placeholder that stands for each of this machine's paths."""
    root = tree.job.matrix.root
    source = tree.project.source
    places = {}
    if not files.within(source, root):
        places[str(source)] = f"<root>/{os.path.relpath(source, root)}"
    for placeholder, place in _places(root).items():
        places[place] = placeholder
    places[str(tree.path)] = f"<artifact>/{FROM_TREE}"
    for binary, name in copied.items():
        places[str(binary)] = f"<artifact>/{name}"
    return places


def _portable_properties(
    properties: dict[str, Any], places: Mapping[str, str], tree: Path
) -> dict[str, Any]:
    portable = {name: _rewritten(value, places) for name, value in properties.items()}
    folder = properties.get("WORKING_DIRECTORY", str(tree))
    if files.within(folder, tree):
        # Tests write there, and an artifact must stay as its manifest says.
        portable["WORKING_DIRECTORY"] = f"<tree>/{os.path.relpath(folder, tree)}"
    return {name: _without_secrets(value) for name, value in portable.items()}


def _paths_named(command: list[str], properties: dict[str, Any], tree: Path) -> Iterator[Path]:
    """Yield the paths in the tree that a test's command or properties name."""
    texts = list(command)
    for name in _NAMING_FILES:
        texts += properties.get(name, ())
    path_in_tree = re.compile(re.escape(str(tree)) + r"(?![\w.-])[^:;]*")
    for text in texts:
        for path in path_in_tree.findall(text):
            yield Path(os.path.normpath(path))


def _carry(named: Path, tree: Tree, staging: Path, copied: Mapping[Path, str]) -> None:
    """Copy into the artifact a file or folder of the tree, such as a generated script."""
    if named in copied or not files.within(named, tree.path):
        return
    left_out = {product.path for product in tree.model.products} - copied.keys()
    paths = [named] if os.path.isfile(named) else _project_files(named)
    for path in paths:
        kept = staging / FROM_TREE / path.relative_to(tree.path)
        if path in left_out or os.path.lexists(kept):
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        binary = copied.get(path.resolve())
        if binary:
            kept.symlink_to(os.path.relpath(staging / binary, kept.parent))
        else:
            shutil.copy(path, kept)
            _rewrite_text(kept, _without_secrets)


def _project_files(top: Path) -> Iterator[Path]:
    """Yield the files below a folder of the tree, apart from the build system's own."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if not _BUILD_SYSTEM.fullmatch(name)]
        for name in names:
            path = Path(folder, name)
            if not _BUILD_SYSTEM.fullmatch(name) and path.is_file():
                yield path


class Test(NamedTuple):
    name: str
    command: list[str]
    properties: dict[str, Any]


def prepare(
    artifact: Path,
    root: Path,
    python: str,
    tree: Path,
    scratch: Path,
    adapted: Callable[[Test], Test],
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
    for test in _read_listing(artifact):
        command = _with_secrets(_rewritten(test["command"], places))
        properties = _local_properties(test["properties"], places)
        folder = properties.get("WORKING_DIRECTORY", "")
        if files.within(folder, scratch):
            os.makedirs(folder, exist_ok=True)
        lines += _test_definition(*adapted(Test(test["name"], command, properties)))
    files.write(scratch / "CTestTestfile.cmake", "\n".join(lines) + "\n")
    return True


def _read_listing(artifact: Path) -> list[dict[str, Any]]:
    return list(json.loads((artifact / LISTING).read_bytes()))


def _carried_files(artifact: Path, scratch: Path) -> Path:
    """Return the folder of the files from the tree, or a copy of it with their secrets put back."""
    carried = artifact / FROM_TREE
    regular = [path for path in carried.rglob("*") if path.is_file() and not path.is_symlink()]
    with_secrets = [path for path in regular if b"<secret:" in path.read_bytes()]
    if not with_secrets:
        return carried
    copy = Path(shutil.copytree(carried, scratch / "carried"))
    for path in with_secrets:
        _rewrite_text(copy / path.relative_to(carried), _with_secrets)
    return copy


def _local_properties(portable: dict[str, Any], places: Mapping[str, str]) -> dict[str, Any]:
    """Return a test's properties for this machine, in the form in which CMake sets them."""
    properties = {}
    for name, value in portable.items():
        properties[name] = _with_secrets(_rewritten(value, places))
    groups = properties.get("RESOURCE_GROUPS")
    if groups:
        properties["RESOURCE_GROUPS"] = [_resource_group(group) for group in groups]
    return properties


def _resource_group(group: dict[str, Any]) -> str:
    return ",".join(f"{need['.type']}:{need['slots']}" for need in group["requirements"])


def _test_definition(name: str, command: list[str], properties: dict[str, Any]) -> list[str]:
    """Return the lines of CMake that define a test."""
    quoted_name = bracket(name)
    quoted_command = " ".join(bracket(word) for word in command)
    lines = [f"add_test({quoted_name} {quoted_command})"]
    for key, value in properties.items():
        lines.append(f"set_tests_properties({quoted_name} PROPERTIES {key} {_cmake_value(value)})")
    return lines


def _cmake_value(value: object) -> str:
    if not isinstance(value, list):
        return bracket(str(value))
    items = [str(item).replace(";", "\\;") for item in value]
    return bracket(";".join(items))


def resource_options(artifact: Path, scratch: Path, devices: int) -> list[str]:
    """Return the options with which ctest hands resources to the tests that have RESOURCE_GROUPS.

    Unless the project describes the machine itself, each kind of resource has one id for each
    device. Tests run one at a time, so each id has room for all that any test asks.
    """
    all_properties = [test["properties"] for test in _read_listing(artifact)]
    if (artifact / _RESOURCES).exists():
        return ["--resource-spec-file", str(artifact / _RESOURCES)]
    most_slots = Counter[str]()
    for properties in all_properties:
        most_slots |= _slots_needed(properties)  # keeps the greater count of each kind
    is_generated = any("GENERATED_RESOURCE_SPEC_FILE" in each for each in all_properties)
    if not most_slots or is_generated:
        return []

    local = {}
    for kind, slots in most_slots.items():
        local[kind] = [{"id": str(index), "slots": slots} for index in range(devices)]
    spec = {"version": {"major": 1, "minor": 0}, "local": [local]}
    spec_file = scratch / "resources.json"
    files.write(spec_file, files.to_json(spec))
    return ["--resource-spec-file", str(spec_file)]


def _slots_needed(properties: dict[str, Any]) -> Counter[str]:
    """Return the slots that one test needs in all, by kind of resource."""
    slots = Counter[str]()
    for group in properties.get("RESOURCE_GROUPS", ()):
        for need in group["requirements"]:
            slots += Counter({need[".type"]: need["slots"]})
    return slots

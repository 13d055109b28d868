"""`build`, `test`, `wheel` and `report` agree on whether an artifact stands.

That holds whatever key of the matrix changes.
"""

import copy
import json
import shutil
import zipfile

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies

from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.loader import load
from archmatrix.model.errors import BuildError
from archmatrix.plan import builds
from archmatrix.report import collect, merge
from archmatrix.testing import current
from packing import package, wheel_of
from support import CPU_SOURCE, REPO, Project

BUILD = "x86-64"
BASE = {
    "version": 1,
    "project": {"name": "demo", "source": "src"},
    "wheel": {"package": "demo", "source": "python"},
    "test": {"run": [["true"]]},
    "backends": {"cpu": {"targets": [BUILD]}},
    "kernels": {"k": {"sources": ["k.cpp"]}},
}
SETTINGS = {
    "cmake": {"flags": ["-DX"]},
    "env": {"X": "1"},
    "test": {"ctest": False},
    "audit": "none",
    "dispatch": ["f"],
    "allow_undefined": ["f"],
    "launcher": ["env"],
    "emulated": True,
    "runner": ["gpu"],
    "precision": {"tf32": "warn"},
}
# A new value for each key, by the schema's name for its place. These can be built with.
BUILDABLE = {
    ("", ()): SETTINGS
    | {
        "support": {"sources": ["more.cpp"]},
        "modules": {"demo._m": {"kernels": ["k"]}},
        "programs": {"p": {"sources": ["main.cpp"]}},
        "generate": {"g": {"run": ["touch", "{output_dir}/g.h"]}},
        "profiles": {"debug": {}},
        "requirements": ["numpy"],
        "extras": {"more": ["numpy"]},
        "probe_timeout": 9,
        "triton": {"version": "3.9"},
    },
    ("project", ("project",)): {"name": "other", "source": "copy"},
    ("packing", ("wheel",)): {
        "builds": ["x86*"],
        "test_requirements": ["numpy"],
        "source": "./python",
        "split": ["torch"],
    },
    ("cmake", ("cmake",)): {
        "build_type": "Debug",
        "variables": {"X": "1"},
        "flags": ["-DY"],
        "host_flags": ["-DZ"],
        "link_flags": ["-s"],
        "remove_flags": ["-O3"],
        "compiler_cache": "none",
        "shards": 2,
    },
    ("floors", ("backends", "cpu", "floors")): {"toolkit": "5", "driver": "570", "cmake": "3.20"},
    ("backend", ("backends", "cpu")): SETTINGS
    | {
        "targets": [BUILD, "x86-64-v2"],
        "requirements": ["numpy"],
        "extras": {"more": ["numpy"]},
        "source": "copy",
        "exclude_targets": ["x86-64-v4"],
        "memory_per_job": "100M",
        "suffixes": [".cpp", ".cc"],
        "visibility": ["MY_DEVICES"],
        "target_override": "MY_TARGET",
        "target_variables": ["MY_TARGETS"],
        "toolchain": {"flags": ["-DT"]},
        "emulator": {"launcher": ["env"]},
        "simulator": {"chips": {"*": {"memory_gb": 1}}, "runs_torch": True},
        "variants": [{"targets": ["x86*"], "toolchain": {"flags": ["-DV"]}}],
        "runtime": {"library_dirs": ["/opt/acme/lib"]},
    },
    ("kernel", ("kernels", "k")): {
        "sources": ["k.cpp", "more.cpp"],
        "include_dirs": ["."],
        "macros": ["M"],
        "flags": ["-DK"],
        "host_flags": ["-DH"],
        "link": ["m"],
        "targets": {"cpu": ["x86*"]},
        "floors": {"cpu": {"toolkit": "5"}},
        "budget": {"spills": 0},
        "when_built": ["HAVE_K"],
        "triton": "k.py:launch",
        "memory_per_job": "100M",
    },
}
# These need tools or files that the project lacks, so only the question is asked.
OTHERS = {
    ("", ()): {
        "torch": {"stable_abi": "2.10"},
        "python": {"versions": ["3.12"]},
        "dependencies": {"d": {"source": "d"}},
        "python_packages": {"absent": {"source": "python", "when_absent": {"X": "1"}}},
        "backends": {"cpu": {"targets": [BUILD]}, "cuda": {"targets": ["sm_90"]}},
        "kernels": {"other": {"sources": ["k.cpp"]}},
    },
    ("shared_floors", ("floors",)): {"glibc": "2.28", "triton": "3.2"},
    ("packing", ("wheel",)): {
        "package": "other",
        "build_backend": "hatchling.build",
        "pypi": "cpu",
    },
    ("cmake", ("cmake",)): {"preset": "p"},
    ("floors", ("backends", "cpu", "floors")): {"glibc": "2.28", "triton": "3.2"},
    ("backend", ("backends", "cpu")): {
        "language": "C",
        "device_code": True,
        "detect": [{"run": ["true"], "match": "(?P<target>x86-64)"}],
    },
}
NOT_FOR_THIS_BUILD = {
    "kernel": {"archs"},  # tests/toolchains/test_archs.py changes it
    # The last three have places of their own above, and `hub` needs torch.
    "": {"version", "hub", "project", "wheel", "floors"},
    "backend": {
        "floors",
        "machine",
        "toolkits",
        "extends",
        "target_scheme",
        "command",
        "libraries",
        "hipify",
        "triton",
    },
}


def changes_in(table):
    return [
        (*path, key, value) for (_, path), values in table.items() for key, value in values.items()
    ]


def name_of(change):
    return ".".join(change[:-1])


def write_matrix(project, *changes):
    data = copy.deepcopy(BASE)
    for *path, key, value in changes:
        place = data
        for name in path:
            place = place.setdefault(name, {})
        old = place.get(key)
        place[key] = old | value if key == "test" and old else copy.deepcopy(value)
    project.write("matrix.yaml", yaml.safe_dump(data))


def new_project(root, *changes):
    project = Project(root)
    package(project)
    for folder in ("src", "copy"):
        project.write(f"{folder}/k.cpp", CPU_SOURCE)
        project.write(f"{folder}/more.cpp", "int more() { return 1; }")
        project.write(f"{folder}/k.py", "def launch(): pass")
        project.write(f"{folder}/main.cpp", "int main() {}")
    write_matrix(project, *changes)
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("agreement") / "project")
    project.archmatrix("build", BUILD)
    return project


def test_every_key_of_the_schema_is_tried():
    schema = json.loads((REPO / "schema/matrix.schema.json").read_text())
    for place in {place for place, _ in (*BUILDABLE, *OTHERS)}:
        tried = {
            key
            for table in (BUILDABLE, OTHERS)
            for (own, _), keys in table.items()
            if own == place
            for key in keys
        }
        keys = (schema["$defs"][place] if place else schema)["properties"]
        assert tried | NOT_FOR_THIS_BUILD.get(place, set()) == set(keys)


@pytest.mark.parametrize("change", changes_in(BUILDABLE) + changes_in(OTHERS), ids=name_of)
def test_all_give_one_answer_and_an_artifact_that_stands_equals_a_new_one(
    built, change, tmp_path, monkeypatch
):
    write_matrix(built, change)
    matrix = load(built.root / "matrix.yaml")
    workspace, build = Workspace(matrix, Options()), builds.find(matrix, BUILD)
    is_stale = bool(workspace.why_build(build, needs_tree=True))

    rebuilt = []
    current.ensure(workspace, [build], lambda _, pending: rebuilt.extend(pending))
    report = merge.merge(matrix, collect.read([built.root / "artifacts"]))
    monkeypatch.setenv("ARCHMATRIX_NO_BUILD", "1")
    try:
        with current.held(workspace, [build]):
            is_refused = False
    except BuildError:
        is_refused = True
    assert [bool(rebuilt), is_refused, report["builds"][0]["build"]["status"] == "stale"] == [
        is_stale
    ] * 3

    if not is_stale:
        clean = new_project(tmp_path / "project", change)
        clean.archmatrix("build", BUILD)
        assert clean.manifest(BUILD) == built.manifest(BUILD)


@settings(
    max_examples=5,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(strategies.lists(strategies.sampled_from(changes_in(BUILDABLE)), min_size=1, max_size=3))
def test_each_command_leaves_the_artifact_of_a_clean_build(built, tmp_path_factory, changes):
    clean = new_project(tmp_path_factory.mktemp("clean") / "project", *changes)
    clean.archmatrix("build", BUILD)
    for command in (["build", BUILD], ["test", BUILD], ["wheel"]):
        project = new_project(tmp_path_factory.mktemp("edited") / "project", *changes)
        shutil.copytree(built.root / "artifacts", project.root / "artifacts")
        project.archmatrix(*command)
        assert project.manifest(BUILD) == clean.manifest(BUILD)
    packed = json.loads(
        zipfile.ZipFile(wheel_of(project)).read(f"demo/_kernels/artifacts/{BUILD}/manifest.json")
    )
    for key in ("source_digest", "loaders"):
        assert packed[key] == clean.manifest(BUILD)[key]

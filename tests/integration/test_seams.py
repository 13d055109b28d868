"""A new driver or test location is one class and one entry in a list, with no engine change."""

import json
import re

from support import REPO

TOYS = '''
import sys

from archmatrix.audit.faults import fail
from archmatrix.cli.main import main
from archmatrix.drivers.base import Driver
from archmatrix.drivers.known import DRIVERS
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Tools
from archmatrix.model.venues import Venue
from archmatrix.system import signatures
from archmatrix.testing.locations.base import Location, Place
from archmatrix.testing.locations.known import LOCATIONS
from archmatrix.toolchain.chosen import Toolchain


class Shouting(Driver):
    """Compiles a .toy file by putting it in capitals."""

    name = "shouting"

    @classmethod
    def claims(cls, unit):
        return any(pattern.endswith(".toy") for pattern in unit.sources)

    def prepare(self, workspace):
        return Tools(Toolchain(name="shouter", compiler=sys.executable, version="1.0", root="/"))

    def compile(self, job, selection, staging):
        compiled = Compiled()
        for unit in selection.units:
            (source,) = job.paths_of(unit)
            compiled.inputs |= signatures.take([source])
            with open(source) as file:
                (staging / f"{unit.name}.loud").write_text(file.read().upper())
            compiled.kernel_files.add(f"{unit.name}.loud")
        return compiled

    def check(self, job, kernels, compiled, contents, result):
        for unit in kernels:
            if "!" not in (contents.folder / f"{unit.name}.loud").read_text():
                fail([f"kernel {unit.name} is too quiet"], "Add an exclamation mark.")


class Playroom(Location):
    is_a_substitute = True

    def applies_to(self, subject):
        return subject.backend.name == "cuda"

    def place_for(self, subject):
        return Place(venue=Venue.EMULATED, about="in the playroom", env={"ROOM": "playroom"})


DRIVERS.append(Shouting)
LOCATIONS.append(Playroom())
sys.exit(main(sys.argv[1:]))
'''


def with_toys(project, *arguments, **options):
    project.write("toys.py", TOYS)
    return project.python("toys.py", *arguments, **options).text


def test_a_toy_driver_and_a_toy_location_give_a_build_a_test_and_a_report(project):
    project.write("greet.toy", "hello!")
    project.write(
        "check.py",
        """
        import os, pathlib
        assert os.environ["ROOM"] == "playroom"
        assert pathlib.Path(os.environ["ARCHMATRIX_ARTIFACT"], "greet.loud").read_text() == "HELLO!"
        """,
    )
    project.matrix("""
        backends: {cuda: {targets: [sm_90]}}
        kernels: {greet: {sources: [greet.toy]}}
        test: {simulate: false, run: [["{python}", check.py]]}
    """)
    project.env["CUDA_VISIBLE_DEVICES"] = ""

    assert "building with shouter 1.0" in with_toys(project, "build", "sm_90")
    assert project.manifest("sm_90")["sources"] == ["greet.toy"]
    assert "up to date" in with_toys(project, "build", "sm_90")
    assert "1 passed and 0 skipped; emulated, in the playroom" in with_toys(
        project, "test", "sm_90"
    )
    with_toys(project, "report")
    (reported,) = json.loads((project.root / "build/report/report.json").read_text())["builds"]
    assert (reported["build"]["status"], reported["test"]["status"]) == ("built", "emulated")

    refused = with_toys(project, "test", "sm_90", expect=3, ARCHMATRIX_REQUIRE_DEVICE="1")
    assert "no working cuda device" in refused
    project.write("greet.toy", "hello")
    assert "kernel greet is too quiet" in with_toys(project, "build", "sm_90", expect=1)


def test_a_toy_driver_shares_a_build_with_the_backends_own(project):
    project.write("greet.toy", "hello!")
    project.write("add.cpp", 'extern "C" int add(int a, int b) { return a + b; }')
    project.matrix("""
        backends: {cpu: {targets: [x86-64]}}
        kernels: {greet: {sources: [greet.toy]}, add: {sources: [add.cpp]}}
    """)
    assert "and shouter 1.0" in with_toys(project, "build", "x86-64")
    manifest = project.manifest("x86-64")
    assert manifest["kernels"] == ["greet", "add"]
    assert {entry["path"] for entry in manifest["files"]} == {"greet.loud", "lib/libkernels.so"}


def test_the_engine_names_no_vendor_and_no_framework():
    name = re.compile(r"(?i)torch|triton|cuda|nvcc|nvidia|rocm|\bhip|\bamd|sycl|intel")
    package = REPO / "pipeline/archmatrix"
    sources = [*package.glob("engine/**/*.py"), *package.glob("builder/**/*.py")]
    assert len(sources) > 30
    assert {path.name: name.findall(path.read_text()) for path in sources} == {
        path.name: [] for path in sources
    }

"""examples/adopted, built once for all its targets."""

import shutil

import pytest
from elftools.elf.elffile import ELFFile

from adopting import CPU, ScratchPython, example, roles
from support import finished

GPUS = ["gfx942", "sm_90"]


@pytest.fixture(scope="module")
def adopted(tmp_path_factory):
    project = example("adopted", tmp_path_factory.mktemp("example") / "adopted")
    project.nox("-s", "build-all")
    return project


@pytest.mark.parametrize("build", [*GPUS, CPU])
def test_each_piece_reaches_the_artifact(adopted, build):
    assert adopted.manifest(build)["audit"] == "verified"
    wanted = {
        "lib/libadopted.so.1.0": "library",
        "lib/libadopted_kernels.a": "static",
        "lib/libbounds.so": "dependency",
        "bin/selfcheck": "test",
        "include/adopted.h": "data",
    }
    assert wanted.items() <= roles(adopted, build).items()


@pytest.mark.parametrize("build", [*GPUS, CPU])
def test_each_build_compiled_its_own_version_of_the_header_in_the_source_tree(adopted, build):
    with open(adopted.root / "artifacts" / build / "lib/libadopted.so", "rb") as library:
        constants = ELFFile(library).get_section_by_name(".rodata").data()
    assert [label for label in (*GPUS, CPU) if f"{label}\0".encode() in constants] == [build]


@pytest.mark.parametrize("build", GPUS)
def test_separately_compiled_device_code_is_for_the_matrix_target_not_the_presets(adopted, build):
    found = adopted.json("inspect", f"artifacts/{build}/lib/libadopted.so")
    assert found["targets"] == [build]
    assert any("scale" in function["name"] for function in found["functions"])


def test_ctest_runs_in_another_checkout_from_the_artifact_alone(adopted, tmp_path):
    other = example("adopted", tmp_path / "other")
    shutil.copytree(adopted.root / "artifacts" / CPU, other.root / "artifacts" / CPU, symlinks=True)
    said = other.nox("-s", f"test-{CPU}", ARCHMATRIX_NO_BUILD=1).text
    assert "1 passed and 0 skipped; run on hardware" in said
    assert not (other.root / "build" / CPU).exists()
    loaded = finished(["ldd", other.root / "artifacts" / CPU / "bin/selfcheck"]).stdout
    assert f"{other.root}/artifacts/{CPU}/bin/../lib/libbounds-" in loaded
    assert str(adopted.root) not in loaded

    other.edit("third_party/bounds/bounds.cpp", "BOUNDS_LIMIT", "7")
    assert "is stale" in other.archmatrix("test", CPU, expect=1, ARCHMATRIX_NO_BUILD=1).text


def test_the_binding_follows_the_build_that_develop_names(adopted, tmp_path):
    python = ScratchPython(tmp_path / "venv")
    python.run(adopted, "-m", "nox", "-s", "develop", "--", CPU)
    assert python.value(adopted, "adopted", "label()") == CPU
    assert python.value(adopted, "adopted", "scale(300, 2)") == "100.0"
    python.run(adopted, "-m", "nox", "-s", "develop", "--", "sm_90")
    assert python.value(adopted, "adopted", "label()") == "sm_90"
    python.run(adopted, "-m", "nox", "-s", "develop", "--", "gfx942")
    (module,) = python.site_packages.glob("adopted*.so")
    assert "artifacts/gfx942/lib/libadopted.so.1 " in finished(["ldd", module]).stdout

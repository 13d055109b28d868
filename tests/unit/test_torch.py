"""The torch axis of the plan, and which torch an artifact fits."""

import pytest

from archmatrix.matrix import loader
from archmatrix.model.errors import MatrixError
from archmatrix.plan import builds
from archmatrix.plan.sessions import all_sessions
from archmatrix.runtime import torch_builds
from archmatrix.runtime.torch_builds import Torch


def load(project, torch, cuda=""):
    return loader.load(
        project.matrix(f"torch: {torch}\nbackends: {{cuda: {{targets: [sm_90], {cuda}}}}}")
    )


def test_each_version_has_its_sessions_and_the_first_is_meant_without_one(project):
    matrix = load(project, "{versions: [2.10, 2.14]}", "toolkits: {a: 12.8, b: 13}")
    names = {s.name: s.build.id for s in all_sessions(matrix) if s.build and s.kind == "build"}
    assert len(set(names.values())) == 4
    for session in ("build-sm_90", "build-sm_90-a", "build-sm_90-torch2.10"):
        assert names[session] == "sm_90-a-torch2.10"
    assert names["build-sm_90-b"] == "sm_90-b-torch2.10"
    assert names["build-sm_90-torch2.14"] == "sm_90-a-torch2.14"


def test_each_version_has_its_ci_job_and_report_row(project):
    load(project, "{versions: [2.13, 2.14]}")
    assert all(
        f"build-sm_90-torch{each}" in project.archmatrix("ci", "github").stdout
        for each in ("2.13", "2.14")
    )
    project.archmatrix("report", expect=None)
    assert "sm_90-torch2.14" in (project.root / "build/report/report.md").read_text()


def test_an_unlisted_version_or_target_can_be_named(project):
    build = builds.find(load(project, "{versions: [2.13]}"), "sm_80-torch2.12.1-debug")
    assert (build.targets, build.torch, build.profile, build.listed) == (
        ("sm_80",),
        "2.12.1",
        "debug",
        False,
    )


@pytest.mark.parametrize("torch", ["", "{stable_abi: 2.10}"])
def test_without_versions_an_id_has_no_torch(project, torch):
    assert [build.id for build in builds.all_builds(load(project, torch))] == ["sm_90"]


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        ("{versions: [2.13], stable_abi: 2.10}", "exclude each other"),
        ("{stable_abi: 2.6}", "or later"),
        ("{versions: [2.13, 2.13]}", "listed twice"),
        ("{versions: ['>=2.13']}", "a release of two or three numbers"),
        ("{module: demo._C}", "without its package"),
    ],
)
def test_a_wrong_torch_key_is_explained(project, torch, message):
    with pytest.raises(MatrixError, match=message):
        load(project, torch)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("__version__ = '2.13.0+cpu'\ncuda: Optional[str] = None", "torch 2.13.0 (cpu)"),
        ("__version__ = '2.1.2+cu121'\ncuda = '12.1'\nhip = None", "torch 2.1.2 (cuda 12.1)"),
        (
            "__version__ = '2.13.0+rocm7.2'\nhip: Optional[str] = '7.2.26015-fc0010cf6a'",
            "torch 2.13.0 (rocm 7.2)",
        ),
        (
            "__version__ = '2.15.0a0+git1234'\nxpu: Optional[str] = '20250302'",
            "torch 2.15.0a0+git1234 (xpu)",
        ),
        (
            "__version__ = '2.15.0.dev20270101+cpu'\ngit_version = '0123456789abcdef0123'",
            "torch 2.15.0.dev20270101+0123456789ab (cpu)",
        ),
        (
            "__version__ = '2.6.0a0+df5bbc0.nv24.12'\ngit_version = 'Unknown'",
            "torch 2.6.0a0+df5bbc0.nv24.12 (cpu)",
        ),
        ("__version__ = '2.14.0'\nhip = '7.16.1'\nrocm = '10.1.0'", "torch 2.14.0 (rocm 10.1)"),
    ],
)
def test_a_torch_is_read_without_importing_it(project, text, expected):
    assert str(torch_builds.read(str(project.write("torch/version.py", text).parent))) == expected


BUILT = {
    "version": "2.13.0",
    "flavour": "cuda",
    "toolkit": "13",
    "stable_abi": None,
    "cxx11_abi": True,
}
STABLE = BUILT | {"version": "2.10.0", "toolkit": None, "stable_abi": "2.10"}
NIGHTLY = BUILT | {"version": "2.13.0a0"}
ROCM_10 = Torch("2.13.0", "rocm", "10.1.0", hip="7.16.1")


@pytest.mark.parametrize(
    ("entry", "torch", "fits"),
    [
        (BUILT, Torch("2.13.1", "cuda", "13.2"), True),
        (BUILT, Torch("2.14.0", "cuda", "13.0"), False),
        (BUILT, Torch("2.13.0", "cuda", "12.9"), False),
        (BUILT, Torch("2.13.0", "cpu"), False),
        (BUILT, Torch("2.13.0.dev20260501", "cuda", "13.0"), False),
        (BUILT, Torch("2.13.0", "cuda", "13.0", cxx11_abi=False), False),
        (BUILT, None, False),
        (NIGHTLY | {"commit": "abc"}, Torch("2.13.0a0", "cuda", "13.0", commit="abc"), True),
        (NIGHTLY | {"commit": "abc"}, Torch("2.13.0a0", "cuda", "13.0", commit="def"), False),
        (NIGHTLY, Torch("2.13.0a0", "cuda", "13.0", commit="def"), True),  # an earlier manifest
        (STABLE | {"commit": "abc"}, Torch("2.13.0a0", "cuda", "13.0", commit="def"), True),
        (BUILT | {"flavour": "rocm", "toolkit": "10"}, ROCM_10, True),
        (BUILT | {"flavour": "rocm", "toolkit": "7"}, ROCM_10, True),
        (BUILT | {"flavour": "rocm", "toolkit": "6"}, ROCM_10, False),
        (BUILT | {"flavour": None, "toolkit": None}, Torch("2.13.0", "rocm", "7.2"), True),
        (STABLE, Torch("2.16.0", "cuda", "13.2"), True),
        (STABLE, Torch("2.9.1", "cuda", "12.8"), False),
        (STABLE, Torch("2.14.0", "rocm", "7.2"), False),
    ],
)
def test_which_torch_an_artifact_fits(entry, torch, fits):
    assert (torch_builds.fault(entry, torch) is None) == fits


@pytest.mark.parametrize(
    ("abi", "fits"), [("cp39-abi3", True), ("cp399-abi3", False), ("cp39", False)]
)
def test_which_python_an_artifact_fits(abi, fits):
    assert (torch_builds.python_fault({"python_abi": abi}) is None) == fits

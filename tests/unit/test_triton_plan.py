"""Triton kernels in the matrix and the plan. Nothing here runs their functions."""

import pytest

from archmatrix.drivers import known as drivers
from archmatrix.matrix import loader
from archmatrix.plan import builds, selection

BACKENDS = (
    "backends: {cuda: {targets: [sm_90]}, rocm: {targets: [gfx11-generic]}, "
    "cpu: {targets: [x86-64]}}\n"
)


@pytest.fixture
def project(project):
    project.write("launches.py", "open('ran', 'w')\ndef softmax(): pass")
    project.write("k.cpp", "")
    return project


def test_listing_and_validating_run_nothing(project):
    project.matrix(BACKENDS + "kernels: {k: {triton: 'launches.py:softmax'}}")
    project.archmatrix("validate")
    project.nox("-l")
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("sources: [launches.py]", "`triton: FILE:FUNCTION`"),
        ("triton: launches.py", "FILE:FUNCTION, such as"),
        ("triton: 'launch.py:softmax'", "Did you mean 'launches.py'?"),
        ("triton: 'launches.py:softmaxx'", "Did you mean 'softmax'?"),
        ("triton: 'launches.py:softmax', sources: [k.cpp]", "both 'triton' and sources for cuda"),
    ],
)
def test_a_wrong_triton_kernel_is_explained(project, kernel, message):
    project.matrix(BACKENDS + f"kernels: {{k: {{{kernel}}}}}")
    assert message in project.archmatrix("validate", expect=2).text


def test_each_backend_takes_the_form_that_it_can(project):
    kernel = "kernels: {k: {triton: 'launches.py:softmax', sources: {cpu: [k.cpp]}}}"
    matrix = loader.load(project.matrix(BACKENDS + kernel))
    cuda, generic, cpu = builds.all_builds(matrix)
    assert [driver.name for driver in drivers.for_build(matrix, cuda)] == ["triton"]
    assert [driver.name for driver in drivers.for_build(matrix, cpu)] == ["cmake"]
    (excluded,) = selection.select(matrix, generic, None).excluded()
    assert excluded["reason"] == "Triton compiles for one chip, not for gfx11-generic"

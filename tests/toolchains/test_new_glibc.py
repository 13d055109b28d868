"""nvcc against the headers of a newer glibc than it knows."""

import pytest

from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Part
from building import simple

DEBIAN_13 = {
    "file": "pool/main/g/glibc/libc6-dev_2.41-12+deb13u5_amd64.deb",
    "sha256": "858f4d477cc39324f3c6582cdebcf38928fb385bb17b40518c77a7dccd296428",
    "sha1": "7297d6a985e527f1a5d1283f74a99f5c3e59ed5a",
}
SOURCE = """\
#include <cmath>
__global__ void wave(float* x) { x[0] = cospif(x[1]) + sinpif(x[2]) + rsqrtf(x[3]); }
"""


@pytest.fixture
def new_glibc(project):
    """Makes the host compiler read the C headers of Debian 13, which has glibc 2.41."""
    headers = store.fetch(
        Part("glibc 2.41 headers", debian=(DEBIAN_13 | {"take": {"usr/include": "usr/include"}},))
    )
    rest = "-idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu"
    project.env["CUDAHOSTCXX"] = project.program(
        "new-g++", f'exec g++ -isysroot "{headers}" "$@" {rest}'
    )


@pytest.mark.parametrize("version", ["12.4", "12.9"])
def test_cuda_12_builds_on_glibc_2_41(project, new_glibc, version):
    simple(project, "cuda", settings=f'floors: {{toolkit: "=={version}"}}')
    project.write("src/k.cu", SOURCE)
    project.archmatrix("build", "sm_90")
    assert project.manifest("sm_90")["toolchain"]["version"].startswith(version)


def test_without_our_header_it_fails_and_the_error_shows_the_cause(project, new_glibc):
    # Without the built-in definition, this backend has nvcc and nothing else.
    said = project.archmatrix("toolchain", "install", "cuda", "12.9").stdout
    root = said.strip().rpartition(" is in ")[2]
    project.write("k.cu", SOURCE)
    project.matrix(f"""
        backends:
          bare:
            language: CUDA
            target_scheme: nvidia
            targets: [sm_90]
            toolchain: {{compiler: "{root}/bin/nvcc", dialect: nvcc, host_compiler: new-g++}}
        kernels: {{k: {{sources: [k.cu]}}}}
    """)
    said = project.archmatrix("build", "sm_90", expect=1).text
    assert 'exception specification is incompatible with that of previous function "cospi"' in said

"""Backends in YAML that build on the built-in GPU toolchains."""

import pytest

from adopting import CPU, compile_lines, documented
from support import CPU_SOURCE, GPU_SOURCE, REPO

LANGUAGE, COMMAND, EXTENDS = documented("new-backend.md")


def test_the_extends_form(project):
    project.write("matrix.yaml", EXTENDS)
    project.write("scale.cu", f"#ifdef ON_DCU\n{GPU_SOURCE}#endif\n")
    project.program("dcu-smi", "echo 'arch: gfx906'")
    project.program("dcu-check", 'grep -q gfx906 "$1"')
    assert "1 passed" in project.nox().text
    manifest = project.manifest("gfx906")
    assert (manifest["backend"], manifest["audit"], manifest["kernels"]) == (
        "dcu",
        "verified",
        ["scale"],
    )


@pytest.mark.parametrize(("name", "target"), [("cpu", CPU), ("rocm", "gfx942"), ("cuda", "sm_90")])
def test_a_built_in_backend_copied_under_another_name_builds_the_same(project, name, target):
    source = (
        project.write("kernel.cpp", CPU_SOURCE)
        if name == "cpu"
        else project.write("kernel.cu", GPU_SOURCE)
    )
    definition = (REPO / "pipeline/archmatrix/backends" / f"{name}.yaml").read_text()
    results = []
    for backend, body in ((name, ""), ("twin", definition)):
        indented = "".join(f"    {line}\n" for line in [f"targets: [{target}]", *body.splitlines()])
        project.matrix(
            f"kernels: {{kernel: {{sources: [{source.name}]}}}}\n"
            f"backends:\n  {backend}:\n{indented}"
        )
        project.archmatrix("build", target, "--clean")
        manifest = project.manifest(target)
        assert (manifest["backend"], manifest["audit"]) == (backend, "verified")
        results.append(
            [
                compile_lines(project, target),
                *(manifest[key] for key in ("toolchain", "functions", "files")),
            ]
        )
    assert results[0] == results[1]

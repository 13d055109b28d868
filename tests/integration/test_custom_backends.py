"""Backends in YAML alone.

All compilers here are real, except acme-c++, shaderc, bisheng and Neuron's.
"""

import json
import os
import shutil

import pytest
import yaml

from adopting import documented, example, last_record

LANGUAGE, COMMAND, EXTENDS = documented("new-backend.md")


def stand_in(project, name, version):
    """A compiler whose output is its own arguments, one a line."""
    return project.program(
        name,
        f"""
        [ "$1" = --version ] && echo '{version}' >&2 && exit
        for last; do :; done
        printf '%s\\n' "$@" > "$last"
        """,
    )


def received(project, build, output):
    """The arguments, with paths from the project and without the last, which is the output."""
    text = (project.root / "artifacts" / build / "kernels" / output).read_text()
    return text.replace(f"{project.root}/", "").splitlines()[:-1]


@pytest.mark.parametrize(
    "text", [LANGUAGE, COMMAND, EXTENDS], ids=["language", "command", "extends"]
)
def test_each_form_gets_its_sessions_and_ci_jobs(project, text):
    project.write("matrix.yaml", text)
    ((name, backend),) = yaml.safe_load(text)["backends"].items()
    target = backend["targets"][0]
    sessions = {session["name"] for session in project.json("plan")["sessions"]}
    assert {f"probe-{name}", f"floor-{name}", f"build-{target}", f"test-{target}"} <= sessions
    for service in ("github", "gitlab"):
        assert f"build-{target}" in project.archmatrix("ci", service, "--preinstalled").stdout


def test_the_language_form(project):
    project.write("matrix.yaml", LANGUAGE)
    project.write("answer.cpp", 'extern "C" int answer() { return CHIP_a100x; }')
    project.write("test_answer.py", "def test_answer(artifact): assert artifact.cdll.answer() == 1")
    project.program("acme-smi", 'echo "chip=a100x driver=${DRIVER:-7.2}"')
    project.program(
        "acme-c++",
        """
        #!/bin/bash
        [ "$1" = --version ] && echo "Acme ${ACME:-2.1.3}" && exit
        exec g++ "${@/-mchip=/-DCHIP_}"
        """,
    )
    probed = project.json("probe")["backends"]["acme"]
    assert (probed["targets"], probed["toolchain"]["version"]) == (["a100x"], "2.1.3")
    text = project.archmatrix("build", "a100x", expect=3, ACME="2.0").text
    assert all(part in text for part in ("2.1", "2.0", "acme-c++"))
    assert "1 passed and 0 skipped; run on hardware" in project.nox().text
    assert project.manifest("a100x")["audit"] == "unverified"
    assert "6.9" in project.archmatrix("test", "a100x", expect=3, DRIVER="6.9").text


@pytest.fixture
def shader(project):
    project.write("matrix.yaml", COMMAND)
    project.write("blur.glsl", "")
    stand_in(project, "shaderc", "shaderc 1.4.2")
    project.program("shader-sim", 'grep RADIUS=3 "$1"')
    return project


def test_the_command_form(shader):
    shader.write("common.glsl", "")
    assert "1 passed and 0 skipped; emulated" in shader.nox("-s", "test-v1", "floor-shader").text
    assert received(shader, "v1", "blur/blur.bin") == [
        "--arch",
        "v1",
        "-DRADIUS=3",
        "blur.glsl",
        "-o",
    ]
    assert shader.manifest("v1")["audit"] == "unverified"
    assert "up to date" in shader.archmatrix("build", "v1").text
    shader.write("common.glsl", "edited")
    assert "up to date" not in shader.archmatrix("build", "v1").text


def test_sources_of_one_name_get_an_output_each_and_flags_stay_whole(shader):
    sources = ["a/blur.glsl", "b/blur.glsl", "b/blur.frag"]
    for source in sources:
        shader.write(source, "")
    settings = f'{json.dumps(sources)}\n    include_dirs: [a]\n    flags: ["two words", -g]'
    shader.edit("matrix.yaml", "[blur.glsl]", settings)
    shader.edit("matrix.yaml", "kernels:", "cmake: {remove_flags: [-g]}\nkernels:")
    shader.archmatrix("build", "v2")
    for source, output in zip(
        sources, ["a/blur.bin", "b/blur.glsl.bin", "b/blur.frag.bin"], strict=True
    ):
        assert received(shader, "v2", f"blur/{output}")[2:] == [
            "-Ia",
            "-DRADIUS=3",
            "two words",
            source,
            "-o",
        ]


def test_a_command_that_writes_nothing_fails(shader):
    shader.program("shaderc", "echo 1.4")
    assert "exited with 0 but wrote no" in shader.archmatrix("build", "v1", expect=1).text


def test_the_opencl_example_compiles_and_runs_on_pocl(tmp_path):
    project = example("opencl", tmp_path / "opencl")
    project.env["POCL_CACHE_DIR"] = tmp_path / "building"
    project.nox("-s", "probe", "build")
    assert project.manifest("pocl")["audit"] == "unverified"
    shutil.rmtree(project.root / "build")
    project.nox("-s", "test", ARCHMATRIX_NO_BUILD=1, POCL_CACHE_DIR=tmp_path / "running")
    assert last_record(project, "test-pocl")["status"] == "emulated"

    project.edit("kernels/saxpy.cl", "+=", "-=")
    assert "1 of 1 tests failed" in project.archmatrix("test", expect=1).text
    project.edit("kernels/saxpy.cl", "x[i]", "missing")
    assert "undeclared identifier 'missing'" in project.archmatrix("build", expect=1).text


def test_the_ascend_command_line_reaches_a_stand_in(project):
    cann = project.root / "cann"
    (folder := cann / "compiler/ccec_compiler/bin").mkdir(parents=True)
    stand_in(project, "bisheng", "clang version 15.0.5").rename(folder / "bisheng")
    project.write(
        f"cann/{os.uname().machine}-linux/ascend_toolkit_install.info", "version=8.1.RC1\n"
    )
    project.env["ASCEND_HOME_PATH"] = cann
    project.write("add.cpp", "")
    project.matrix("""
        backends: {npu: {targets: [Ascend910B3], floors: {toolkit: "8.0"}}}
        kernels: {add: {sources: [add.cpp], macros: [TILE=8]}}
    """)
    assert "built, not run" in project.nox("-s", "test-Ascend910B3").text
    headers = [
        "include",
        *(f"compiler/tikcpp/tikcfw{inner}" for inner in ("", "/impl", "/interface")),
    ]
    assert received(project, "Ascend910B3", "add/add.so") == [
        *["-xcce", "-shared", "-fPIC", "-std=c++17", "-O2"],
        *["--cce-soc-version=Ascend910B3", "--cce-soc-core-type=VecCore"],
        *(f"-Icann/{inner}" for inner in headers),
        *["-DTILE=8", "add.cpp", "-o"],
    ]
    manifest = project.manifest("Ascend910B3")
    assert (manifest["toolchain"]["version"], manifest["audit"]) == ("8.1.RC1", "unverified")


def test_the_neuron_command_lines_reach_stand_ins_and_a_floor_leaves_a_kernel_out(project):
    stand_in(project, "neuronx-cc", "NeuronX Compiler version 2.5.0.28+1be23f232")
    stand_in(project, "neuron-cc", "Neuron Compiler version 1.24.0.0+d58fa6134")
    for name in ("graph.hlo", "newer.hlo", "frozen.pb"):
        project.write(name, "")
    project.matrix("""
        backends: {neuron: {targets: [trn1, inf1]}}
        kernels:
          graph: {sources: [graph.hlo], targets: {neuron: ["trn*"]}}
          newer:
            sources: [newer.hlo]
            targets: {neuron: ["trn*"]}
            floors: {neuron: {toolkit: "2.6"}}
          frozen: {sources: [frozen.pb], targets: {neuron: [inf1]}, flags: [--io-config, io.json]}
    """)
    project.nox("-s", "build-all")
    trn1, inf1 = (
        received(project, "trn1", "graph/graph.neff"),
        received(project, "inf1", "frozen/frozen.neff"),
    )
    assert trn1 == ["compile", "graph.hlo", "--framework", "XLA", "--target", "trn1", "--output"]
    assert inf1 == [
        "compile",
        "frozen.pb",
        "--framework",
        "TENSORFLOW",
        "--io-config",
        "io.json",
        "--output",
    ]
    assert project.manifest("inf1")["toolchain"]["name"] == "neuron-cc"
    reasons = {entry["kernel"]: entry["reason"] for entry in project.manifest("trn1")["excluded"]}
    assert "2.6" in reasons["newer"]
    assert "2.5.0.28" in reasons["newer"]

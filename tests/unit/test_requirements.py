"""Requirements by platform, extras, and `check`."""

import pytest

import archmatrix
from adopting import cpu_matrix, documented
from support import REPO


@pytest.fixture
def demo(project):
    project.write("matrix.yaml", documented("requirements.md")[0])
    project.write("pyproject.toml", '[project]\nname = "demo"\nversion = "1.4.0"\n')
    project.program("nvidia-smi", "echo 'No devices were found'; exit 6")
    return project


def printed(project, *arguments, **env):
    return project.archmatrix("requirements", *arguments, **env).stdout.splitlines()


@pytest.mark.parametrize(
    ("backend", "wanted"),
    [
        ("cuda", ["torch>=2.1.2", "triton>=2.3.1"]),
        ("cpu", ["torch>=2.1.2", "triton>=2.3.1"]),
        ("rocm", ["triton>=3.0.0"]),
        ("xpu", ["torch>=2.6.0"]),
        ("npu", ["torch==2.9.0", "torch_npu==2.9.0", "triton-ascend==3.2.2"]),
        ("neuron", ["neuronx-cc>=2.6", "torch-xla", "neuronx-distributed"]),
    ],
)
def test_the_example_matrix_covers_every_platform(backend, wanted):
    assert archmatrix.requirements(REPO / "matrix.yaml", backend) == wanted


def test_the_backend_is_the_named_one_or_else_the_detected_one(demo):
    assert printed(demo) == ["numpy", "torch>=2.1.2"]
    demo.program("nvidia-smi", "echo 'NVIDIA L4, 8.9, 580.65.06'")
    assert printed(demo) == ["numpy", "torch>=2.1.2", "triton>=2.3.1"]
    assert printed(demo, ARCHMATRIX_BACKEND="npu") == ["numpy", "torch==2.9.0", "torch_npu==2.9.0"]
    assert printed(demo, "--backend", "cpu", ARCHMATRIX_BACKEND="npu") == ["numpy", "torch>=2.1.2"]


def test_extras_pin_a_sibling_and_exist_on_every_backend(demo):
    assert printed(demo, "--backend", "cuda", "--extra", "tools,profile")[-2:] == [
        "demo-tools==1.4.0",
        "nvtx",
    ]
    mapping = {"tools": ["demo-tools==1.4.0"], "profile": []}
    assert demo.json("requirements")["extras"] == mapping
    assert archmatrix.extras(demo.root / "matrix.yaml", "cpu") == mapping


def test_the_documented_setup_py_gives_setuptools_the_requirements(demo):
    demo.write("setup.py", documented("requirements.md", "python")[0])
    demo.edit(
        "pyproject.toml",
        "[project]",
        '[project]\ndynamic = ["dependencies", "optional-dependencies"]',
    )
    demo.python("setup.py", "egg_info", ARCHMATRIX_BACKEND="npu")
    lines = (demo.root / "demo.egg-info/requires.txt").read_text().split()
    assert lines == [
        "numpy",
        "torch==2.9.0",
        "torch_npu==2.9.0",
        "[profile]",
        "[tools]",
        "demo-tools==1.4.0",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "cdua"], "Did you mean 'cuda'?"),
        (["--extra", "tool"], "Did you mean 'tools'?"),
        (["--extra", "tools"], "gives no project.version"),
    ],
)
def test_a_mistake_prints_a_remedy_and_no_requirement(demo, arguments, message):
    demo.write("pyproject.toml", '[project]\nname = "demo"\ndynamic = ["version"]\n')
    done = demo.archmatrix("requirements", *arguments, expect=2)
    assert message in done.stderr
    assert done.stdout == ""


def install(project, name, version):
    project.write(
        f"site/{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n"
    )
    project.write(f"site/{name}.py", "raise SystemExit('imported')")
    project.env["PYTHONPATH"] = project.root / "site"


def test_check_reads_metadata_and_imports_nothing(project):
    install(project, "source_build", "2.1.0a0+git1234")
    install(project, "local_build", "2.9.0+cpu")
    install(project, "too_old", "1.9")
    cpu_matrix(
        project,
        """
        requirements: ["Source-Build>=2.1.0", "local_build==2.9.0", "windows-only; os_name == 'nt'"]
        extras: {more: ["too-old>=1.10", absent-package]}
        """,
    )
    assert "2.1.0a0+git1234" in project.nox("-s", "check").text
    said = project.archmatrix("check", "--extra", "more", expect=3).text
    assert "not met: too-old>=1.10, absent-package\n" in said


@pytest.mark.parametrize(
    ("floors", "code"), [('toolkit: "9", cmake: "3.25", driver: "1"', 0), ('toolkit: "999"', 3)]
)
def test_check_holds_the_toolchain_against_the_floors(project, floors, code):
    project.matrix(f"backends: {{cpu: {{floors: {{{floors}}}}}}}")
    text = project.archmatrix("check", expect=code).stdout
    assert "g++" in text
    assert ("NOT MET" in text) == bool(code)

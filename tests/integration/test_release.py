"""Split wheels, their index and debug information, and the pipelines that publish them."""

import json
import re
import shutil
import sys
import tarfile
import zipfile

import pytest
import yaml

from archmatrix.matrix import project_files
from archmatrix.matrix.loader import load
from packing import installed, package, wheel_of
from servers import Server
from support import REPO, finished, git

MATRIX = """
    wheel: {package: demo, source: python, split: [toolkit], pypi: cpu}
    test: {pytest: [tests]}
    cmake: {flags: [-g]}
    backends:
      cpu: {targets: [x86-64]}
      acme:
        language: CXX
        runner: board
        targets: [chip]
        detect: [{run: [printenv, ACME_BOARD], match: '(?P<target>\\S+)'}]
        toolchain:
          compiler: g++
          label: "ac{major}{minor}"
          version: {run: [echo, "4.2.1"], match: '(?P<version>.+)'}
    kernels:
      answer: {sources: [answer.cpp], macros: {cpu: [ANSWER=1], acme: [ANSWER=2]}}
"""


@pytest.fixture
def project(project):
    package(project)
    project.matrix(MATRIX)
    project.write("answer.cpp", 'extern "C" int answer() { return ANSWER; }\n')
    project.write("tests/test_it.py", "import demo\ndef test_it(): assert demo.answer() > 0\n")
    return project


@pytest.fixture
def server(tmp_path):
    started = Server(tmp_path / "served")
    yield started
    started.close()


def versions_in(names):
    return sorted(name.split("-")[1] for name in names if name.endswith(".whl"))


def test_pip_and_uv_install_each_split_wheel_from_its_index(project, server, tmp_path):
    project.archmatrix("wheel")
    dist = project.root / "dist"
    assert versions_in(path.name for path in dist.iterdir()) == ["1.0", "1.0+ac42"]
    shutil.copytree(dist, server.folder, dirs_exist_ok=True)

    ask = "import demo, importlib.metadata as m; print(m.version('demo'), demo.answer())"
    with_pip = installed(tmp_path / "pip", f"--index-url={server.url}/index/ac42", "demo")
    assert with_pip(ask, ACME_BOARD="chip", PATH="/usr/bin").stdout == "1.0+ac42 2\n"
    assert with_pip(ask).stdout == "1.0+ac42 1\n"  # it has the CPU's build to fall back on
    for label, said in (("ac42", "1.0+ac42 1\n"), ("cpu", "1.0 1\n")):
        options = ["--no-cache", f"--index={server.url}/index/{label}", f"--target={label}"]
        finished(
            ["uv", "pip", "install", f"--python={sys.executable}", *options, "demo"], cwd=tmp_path
        )
        assert finished([sys.executable, "-c", ask], cwd=tmp_path / label).stdout == said

    project.edit("matrix.yaml", "pypi: cpu", "pypi: ac4")
    assert "no wheel has that label" in project.archmatrix("wheel", expect=2).text
    project.edit("matrix.yaml", ", split: [toolkit], pypi: ac4", "")
    project.archmatrix("wheel")
    assert sorted(path.name for path in dist.iterdir()) == ["debug", wheel_of(project).name]


def test_debug_information_lies_beside_the_wheel_and_still_gives_lines(project, tmp_path):
    project.archmatrix("wheel")
    wheel = wheel_of(project, "demo-1.0-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(".so")]
        library = archive.extract(name, tmp_path / "site")
    assert ".debug_info" not in finished(["readelf", "-SW", library]).stdout
    address = re.search(r"(\w+) T answer", finished(["nm", "-D", library]).stdout)[1]
    where = ["addr2line", "-e", library, address]
    assert "answer.cpp:1" not in finished(where).stdout
    shutil.copytree(project.root / "dist/debug" / wheel.stem, tmp_path / "site", dirs_exist_ok=True)
    assert "answer.cpp:1" in finished(where).stdout


def test_what_lies_beside_the_wheels_does_not_make_dist_a_folder_of_sources(project):
    matrix = load(project.root / "matrix.yaml")
    for name in ("demo.whl", "debug/a.so.debug", "index/index.html", "hub/build/a/__init__.py"):
        project.write(f"dist/{name}", "")
    assert not project_files.holds_sources(matrix, str(matrix.dist))
    project.write("dist/ring.cpp", "")
    assert project_files.holds_sources(matrix, str(matrix.dist))


def test_an_accelerator_s_wheel_does_not_pass_on_the_cpu_s_build(project):
    said = project.archmatrix("test-wheel").text
    assert "built, not run: it loads x86-64 here, and not chip" in said
    assert said.count("1 passed") == 2  # pytest's line and ours, for the CPU's wheel
    only = ["test-wheel", "--packed", "--only=chip"]
    project.archmatrix(*only, ARCHMATRIX_REQUIRE_DEVICE="1", expect=3)


def test_the_github_workflows_pass_actionlint_and_zizmor(project):
    install = "--install=git+https://example.com/archmatrix.git"
    for form in ("release", "workflow"):
        project.archmatrix("ci", "github", f"--{form}", install, "-o", f"{form}.yml")
    finished(["actionlint", "release.yml", "workflow.yml"], cwd=project.root)
    finished(["zizmor", "--offline", "release.yml", "workflow.yml"], cwd=project.root)

    text = (project.root / "release.yml").read_text()
    assert "actions/cache" not in text
    jobs = yaml.safe_load(text)["jobs"]
    allowed = {name: job["permissions"] for name, job in jobs.items() if "permissions" in job}
    assert allowed == {"pypi": {"id-token": "write"}, "assets": {"contents": "write"}}
    for name in allowed:
        assert {"test", "simulate"} < set(jobs[name]["needs"])
        assert "checkout" not in json.dumps(jobs[name])

    planned = project.archmatrix("ci", "github", "--outputs", "--release").stdout
    assert re.search(r'^test=.*"test-chip".*"board"', planned, re.M)
    assert re.search(r'^simulate=.*"test-x86-64"', planned, re.M)
    project.archmatrix("wheel")
    env = jobs["test"]["env"] | {"SESSION": "test-chip", "ACME_BOARD": "chip"}
    script = jobs["test"]["steps"][-1]["run"]
    assert "on its build chip" in finished(["bash", "-ec", script], cwd=project.root, env=env).text


@pytest.mark.parametrize(
    ("old", "option", "said"),
    [
        ("test: {pytest: [tests]}", "--python=3.12", "has no test.pytest"),
        ("", "--tag=cpu", "--tag"),
    ],
)
def test_a_release_is_whole_and_tested(project, old, option, said):
    if old:
        project.edit("matrix.yaml", old, "")
    assert said in project.archmatrix("ci", "github", "--release", option, expect=2).text


def test_gitlab_publishes_only_once_the_wheels_have_passed_on_their_runners(project, server):
    project.archmatrix("ci", "gitlab", "--release", "--preinstalled", "-o", ".gitlab-ci.yml")
    git(project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "all")

    def run(*stages, expect, **variables):
        variables |= {"CI_COMMIT_TAG": "v1.0", "CI_API_V4_URL": f"{server.url}/api"}
        variables |= {"UV_PUBLISH_URL": f"{server.url}/pypi", "UV_PUBLISH_TOKEN": "any"}
        command = ["gitlab-ci-local", "--shell-isolation", "--force-shell-executor", *stages]
        command += [f"--variable={name}={value}" for name, value in variables.items()]
        return finished(command, cwd=project.root, env=project.env, expect=expect)

    assert "ARCHMATRIX_REQUIRE_DEVICE is set" in run(expect=1).text
    assert not server.received

    run("test-chip", "pypi", "assets", ACME_BOARD="chip", expect=0)
    on_pypi = [body for path, body in server.received if path == "/pypi"]
    assert versions_in(re.search(rb'filename="(.*?)"', body)[1].decode() for body in on_pypi) == [
        "1.0"
    ]
    assets = {path.rpartition("/")[2]: body for path, body in server.received if "generic" in path}
    assert versions_in(assets) == ["1.0", "1.0%2Bac42"]
    assert "debug-information.tar.gz" in assets
    tested = wheel_of(project, "demo-1.0-*.whl")
    assert assets[tested.name] == tested.read_bytes()


def test_there_is_an_sdist_only_where_it_would_build_the_kernels(project):
    assert "would install without the kernels" in project.archmatrix("sdist").text
    assert not (project.root / "dist").exists()

    shutil.copytree(project.root / "python", project.root, dirs_exist_ok=True)
    shutil.rmtree(project.root / "python")
    project.edit("matrix.yaml", "source: python", "build_backend: hatchling.build")
    project.edit("pyproject.toml", '"hatchling.build"', '"archmatrix.buildapi"')
    project.edit("pyproject.toml", '["hatchling"]', f'["archmatrix @ {REPO.as_uri()}"]')
    project.archmatrix("sdist")
    with tarfile.open(project.root / "dist/demo-1.0.tar.gz") as sdist:
        assert {"demo-1.0/matrix.yaml", "demo-1.0/answer.cpp"} < set(sdist.getnames())

"""Dependencies from a real git repository and a real server, both on this machine."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from adopting import CPU
from building import answer, start
from servers import Server
from support import git

KERNEL = '#include <value.h>\nextern "C" int answer() { return VALUE; }'


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def project(project, cache):
    project.env["ARCHMATRIX_CACHE"] = str(cache)
    project.write("k.cpp", KERNEL)
    return project


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "served")
    yield server
    server.close()


def depend_on(project, keys, link=""):
    project.matrix(f"""
        project: {{name: demo}}
        backends: {{cpu: {{targets: [{CPU}, x86-64], toolchain: {{compiler: g++}}}}}}
        kernels: {{k: {{sources: [k.cpp], link: [{link}]}}}}
        dependencies: {{dep: {{{keys}}}}}
    """)


def commit(repository, contents):
    for name, text in contents.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    git(repository, "init", "-q")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "a change")
    return git(repository, "rev-parse", "HEAD").stdout.strip()


def publish(server, name, contents):
    """Serve an archive of these files, and return the matrix's keys for it."""
    path = server.folder / name
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            for inner, text in contents.items():
                archive.writestr(inner, text)
    else:
        with tarfile.open(path, "w:bz2") as archive:
            for inner, text in contents.items():
                entry = tarfile.TarInfo(inner)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
    return f"url: '{server.url}/{name}', sha256: {hashlib.sha256(path.read_bytes()).hexdigest()}"


def test_a_commit_is_locked_fetched_once_and_then_needs_no_repository(project, tmp_path):
    repository = tmp_path / "upstream"
    unbuildable = {"CMakeLists.txt": "message(FATAL_ERROR no)"}
    first = commit(repository, {"include/value.h": "#define VALUE 1", **unbuildable})
    second = commit(repository, {"include/value.h": "#define VALUE 2"})
    depend_on(project, f"git: ../upstream, commit: {first}, include_dirs: [include]")
    project.archmatrix("lock")
    (part,) = json.loads((project.root / "matrix.lock").read_text())["parts"]
    assert part["packages"] == [{"source": "git", "file": first}]
    assert project.archmatrix("build", "all").text.count("Fetching dependency dep") == 1
    assert answer(project) == 1

    project.edit("matrix.yaml", first, second)
    assert "it lacks dependency dep" in project.archmatrix("build", CPU, expect=2).text
    (project.root / "matrix.lock").unlink()
    project.edit("matrix.yaml", second, "a" * 40)
    assert f"has no commit {'a' * 40}" in project.archmatrix("build", CPU, expect=3).text

    project.edit("matrix.yaml", "a" * 40, second)
    # A recipe with nothing to download, so that installing fetches only the dependency.
    wrapper = json.dumps('#!/bin/sh\nexec g++ "$@"\n')
    recipes = f"recipes: [{{version: '12', files: {{bin/g++: {wrapper}}}}}]"
    project.edit("matrix.yaml", "compiler: g++", f"compiler: g++, {recipes}")
    project.archmatrix("toolchain", "install", CPU)
    shutil.rmtree(repository)
    project.archmatrix("build", CPU)
    assert answer(project) == 2


def test_a_cmake_project_in_an_archive_is_built_from_a_copy_after_a_killed_fetch(
    project, server, cache
):
    cmake = """
        cmake_minimum_required(VERSION 3.25)
        project(dep CXX)
        file(REMOVE "${CMAKE_SOURCE_DIR}/spare")
        add_library(dep STATIC ../dep.cpp)
        install(TARGETS dep)
        install(FILES ../value.h DESTINATION include)
    """
    contents = {
        "dep-1.0/cmake/CMakeLists.txt": cmake,
        "dep-1.0/cmake/spare": "",
        "dep-1.0/dep.cpp": "int value() { return 7; }",
        "dep-1.0/value.h": "int value();\n#define VALUE value()",
    }
    depend_on(project, publish(server, "dep.tar.bz2", contents) + ", source: cmake", link="dep")
    server.open.clear()
    with start(project, "build", CPU) as killed:
        assert server.asked.wait(120)
        killed.kill()
    server.open.set()
    project.archmatrix("build", CPU)
    assert answer(project) == 7
    assert list(cache.glob("toolchains/*/sources/dep-1.0/cmake/spare"))


@pytest.mark.parametrize("name", ["dep.tar.bz2", "dep.zip"])
def test_an_archive_cannot_write_outside_its_folder(project, server, cache, name):
    keys = publish(server, name, {"value.h": "", "../../../escaped": ""})
    depend_on(project, f"{keys}, include_dirs: [.]")
    assert "outside" in project.archmatrix("build", CPU, expect=3).text
    assert not list(cache.rglob("escaped"))


def test_a_wrong_hash_is_refused_and_a_password_is_written_nowhere(project, server, cache):
    password = "hunter2hunter2"
    server.login = f"me:{password}"
    keys = publish(server, "dep.zip", {"include/value.h": "#define VALUE 5"})
    keys = keys.replace("://", f"://{server.login}@")
    depend_on(project, f"{keys[:-64]}{'a' * 64}, include_dirs: [include]")
    said = project.archmatrix("build", CPU, expect=3).text
    assert "does not have the sha256 hash" in said

    depend_on(project, f"{keys}, include_dirs: [include]")
    said += project.archmatrix("lock").text + project.archmatrix("build", CPU).text
    assert answer(project) == 5
    assert password not in said
    written = [*project.root.rglob("*"), *(cache / "toolchains").rglob("*")]
    holders = [path.name for path in written if path.is_file() and b"hunter2" in path.read_bytes()]
    assert holders == ["matrix.yaml"]

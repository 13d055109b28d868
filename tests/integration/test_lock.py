"""matrix.lock, against a conda channel on this machine."""

import json

import pytest

from building import answer
from servers import ACME_COMPILER, Channel
from support import CPU_SOURCE

MATRIX = """
    project: {name: demo}
    backends:
      acme:
        language: CXX
        targets: [t0]
        libraries: [numbers]
        toolchain:
          compiler: acme-c++
          recipes: [{version: "2.0", conda: [acme==2.0, helper]}]
          libraries:
            numbers: {headers: [numbers.h], fetch: {conda: [numbers]}}
            letters: {headers: [letters.h], fetch: {conda: [letters]}}
    kernels: {k: {sources: [k.cpp]}}
"""


@pytest.fixture
def channel(project, tmp_path):
    channel = Channel(tmp_path / "channel")
    channel.publish("helper", "1", {"share/helper": "1"})
    channel.publish("huge", "1", {"lib/libhuge.so": ""})
    channel.publish("numbers", "1", {"include/numbers.h": "#define NUMBER 1\n"}, depends=["huge"])
    channel.publish("letters", "1", {"include/letters.h": ""})
    project.env |= {"ARCHMATRIX_CACHE": tmp_path / "cache", "ARCHMATRIX_CONDA_CHANNEL": channel.url}
    project.write("k.cpp", "#include <numbers.h>\n" + CPU_SOURCE.replace("42", "NUMBER"))
    project.matrix(MATRIX)
    yield channel
    channel.close()


def locked_files(project):
    parts = json.loads((project.root / "matrix.lock").read_text())["parts"]
    return sorted(
        package["file"].removeprefix("noarch/") for part in parts for package in part["packages"]
    )


def release_newer(channel):
    channel.publish("numbers", "2", {"include/numbers.h": "#define NUMBER 2\n"})
    channel.publish("helper", "2", {"share/helper": "2"})


def test_the_lock_lists_every_package_by_hash_and_no_address(project, channel):
    project.archmatrix("lock")
    assert locked_files(project) == [
        "acme-2.0-0.tar.bz2",
        "helper-1-0.tar.bz2",
        "numbers-1-0.tar.bz2",
    ]
    text = (project.root / "matrix.lock").read_text()
    assert all(channel.records[name]["sha256"] in text for name in locked_files(project))
    assert "127.0.0.1" not in text and "http" not in text and channel.downloads == 0


def test_a_locked_build_takes_exactly_those_packages_and_solves_nothing(project, channel):
    project.archmatrix("lock")
    release_newer(channel)
    channel.requests.clear()
    project.archmatrix("build", "t0")
    assert answer(project, "t0") == 1
    assert sorted(channel.requests) == [f"/noarch/{name}" for name in locked_files(project)]


def test_a_lock_comes_before_an_installed_toolchain_unless_that_is_asked_for(project, channel):
    project.edit("matrix.yaml", "libraries: [numbers]", "libraries: []")
    project.write("k.cpp", CPU_SOURCE)
    project.program("acme-c++", ACME_COMPILER)
    origins = []
    for step, mode in (("plan", "auto"), ("lock", "auto"), ("plan", "system")):
        project.archmatrix(step)
        project.archmatrix("build", "t0", ARCHMATRIX_TOOLCHAIN=mode)
        origins.append(project.manifest("t0")["toolchain"]["origin"])
    assert origins == ["system", "managed", "system"]


def test_two_sets_of_packages_never_share_a_folder(project, channel, tmp_path):
    project.archmatrix("lock")
    old = (project.root / "matrix.lock").read_text()
    project.archmatrix("build", "t0")
    release_newer(channel)
    assert "unchanged" in project.archmatrix("lock").text
    project.archmatrix("lock", "--upgrade")
    project.archmatrix("build", "t0")
    assert answer(project, "t0") == 2
    helpers = (tmp_path / "cache/toolchains").glob("acme*/share/helper")
    assert sorted(path.read_text() for path in helpers) == ["1", "2"]

    channel.close()
    project.write("matrix.lock", old)
    project.archmatrix("build", "t0")
    assert answer(project, "t0") == 1


def test_locking_keeps_what_this_machine_has_been_building_with(project, channel):
    project.archmatrix("build", "t0")
    release_newer(channel)
    project.archmatrix("lock")
    assert "numbers-1-0.tar.bz2" in locked_files(project)


def test_adding_a_library_fetches_only_that_library(project, channel):
    project.archmatrix("build", "t0")
    project.edit("matrix.yaml", "[numbers]\n", "[numbers, letters]\n")
    channel.requests.clear()
    project.archmatrix("build", "t0")
    assert [path for path in channel.requests if path.endswith(".tar.bz2")] == [
        "/noarch/letters-1-0.tar.bz2"
    ]


@pytest.mark.parametrize(
    ("old", "new"), [("[numbers]\n", "[numbers, letters]\n"), (", helper]", "]")]
)
def test_a_lock_that_no_longer_fits_is_an_error(project, channel, old, new):
    project.archmatrix("lock")
    project.archmatrix("lock", "--check")
    project.edit("matrix.yaml", old, new)
    for command in (["build", "t0"], ["lock", "--check"]):
        said = project.archmatrix(*command, expect=2).text
        assert "matrix.lock no longer fits the matrix" in said and "Run `archmatrix lock`" in said
    project.archmatrix("lock")
    project.archmatrix("build", "t0")


def test_a_package_that_differs_from_the_lock_is_refused(project, channel):
    project.archmatrix("lock")
    channel.publish("numbers", "1", {"include/numbers.h": "#define NUMBER 666\n"})
    assert "hash" in project.archmatrix("build", "t0", expect=3).text.lower()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("noarch/acme", "../../acme", "is not well formed"),
        ('"format": 1', '"format": 2', "Upgrade archmatrix"),
        ('"parts": [', '"parts": ' + "[" * 100_000, "nested too deeply"),
        ("\n]}", "", "it is not JSON"),
        ('"parts": [\n', '"parts": [\n=======\n', "it holds a merge conflict"),
    ],
    ids=["a path", "newer", "deep", "cut", "half merged"],
)
def test_a_damaged_lock_is_explained_and_left_as_it_is(project, channel, old, new, words):
    project.archmatrix("lock")
    project.edit("matrix.lock", old, new)
    damaged = (project.root / "matrix.lock").read_text()
    for command in (["build", "t0"], ["lock"], ["lock", "--upgrade"]):
        assert words in project.archmatrix(*command, expect=2).text
    assert (project.root / "matrix.lock").read_text() == damaged


def test_upgrading_a_lock_with_a_merge_conflict_keeps_the_other_hosts_packages(project, channel):
    project.archmatrix("lock")
    project.edit("matrix.lock", '"host": "', '"host": "other-')
    project.archmatrix("lock")
    project.edit(
        "matrix.lock", '"parts": [\n', '"parts": [\n<<<<<<< ours\n=======\n>>>>>>> theirs\n'
    )
    assert "it holds a merge conflict" in project.archmatrix("build", "t0", expect=2).text
    project.archmatrix("lock", "--upgrade")
    project.archmatrix("lock", "--check")
    assert len(locked_files(project)) == 6


@pytest.mark.parametrize("host", ["this", "another"])
def test_a_part_without_packages_fails_the_check(project, channel, host):
    project.archmatrix("lock")
    lock = json.loads((project.root / "matrix.lock").read_text())
    if host == "another":
        lock["parts"].insert(0, lock["parts"][0] | {"host": "other"})
    lock["parts"][0]["packages"] = []
    project.write("matrix.lock", json.dumps(lock))
    assert "Run `archmatrix lock`" in project.archmatrix("lock", "--check", expect=2).text


def test_a_lock_saved_on_windows_is_read(project, channel):
    project.archmatrix("lock")
    lock = project.root / "matrix.lock"
    lock.write_bytes(lock.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    project.archmatrix("lock", "--check")


def test_another_hosts_packages_stay_in_the_lock(project, channel):
    project.archmatrix("lock")
    project.edit("matrix.lock", '"host": "', '"host": "other-')
    project.archmatrix("lock", "--check", expect=2)
    project.archmatrix("lock")
    assert len(locked_files(project)) == 6


def test_the_cache_key_in_ci_follows_the_lock(project, channel):
    def key():
        return json.loads(project.archmatrix("ci", "github").stdout)["include"][0]["toolchain"]

    project.archmatrix("lock")
    first = key()
    release_newer(channel)
    assert key() == first
    project.archmatrix("lock", "--upgrade")
    assert key() != first

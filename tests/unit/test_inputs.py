"""The two answers to "is it current?": the local record of inputs, and the portable digest of the sources."""

import os
import shutil

import pytest

from archmatrix.engine.inputs import digest, record
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.matrix.loader import load
from archmatrix.plan import builds
from archmatrix.system import signatures
from building import simple


@pytest.fixture
def source(project):
    return project.write("k.cpp", "one")


@pytest.fixture
def inputs(project, source):
    return InputRecord(
        settings="settings",
        files=signatures.take([source, project.root / "absent.h"]),
        hashes={str(source): signatures.content(source)},
        env=record.environment(["CXXFLAGS"]),
        compiler="g++",
        always_runs=False,
    )


def test_a_file_that_was_only_saved_again_changes_nothing(inputs, source):
    source.write_text("one")
    os.utime(source, (1, 1))
    assert inputs.why_stale("settings") is None


def test_an_edited_file_is_named(inputs, source):
    source.write_text("another")
    assert inputs.why_stale().endswith("k.cpp changed")


def test_a_file_that_was_looked_for_and_has_appeared_is_named(project, inputs):
    project.write("absent.h", "")
    assert inputs.why_stale().endswith("absent.h has appeared")


def test_a_changed_variable_is_named_unless_it_is_ignored(inputs, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DNEW")
    assert inputs.why_stale() == "the environment variable CXXFLAGS changed"
    assert inputs.why_stale(ignoring=["CXXFLAGS"]) is None


def test_other_settings_are_stale(inputs):
    assert "settings" in inputs.why_stale("other settings")


def test_a_step_that_always_runs_is_never_current(inputs):
    assert "always runs" in inputs._replace(always_runs=True).why_stale()


def test_a_saved_record_comes_back_and_a_damaged_one_does_not(inputs, tmp_path):
    path = tmp_path / "record"
    inputs.save(path)
    assert InputRecord.load(path) == inputs
    path.write_bytes(path.read_bytes().replace(b"g++", b"c++"))
    assert InputRecord.load(path) is None


def digest_of(root):
    matrix = load(root / "matrix.yaml")
    return digest.of_sources(matrix, builds.find(matrix, "x86-64-v2"), ["src/k.cpp"])


def test_the_digest_is_the_same_in_another_checkout(project, tmp_path):
    simple(project)
    assert digest_of(shutil.copytree(project.root, tmp_path / "elsewhere")) == digest_of(project.root)


@pytest.mark.parametrize(
    ("name", "old", "new", "counts"),
    [
        ("src/k.cpp", "42", "43", True),
        ("matrix.yaml", "-DA", "-DB", True),
        ("matrix.yaml", "[tests]", "[checks]", False),
        ("matrix.yaml", "[x86-64-v2]", "[x86-64-v2, x86-64-v3]", False),
    ],
)
def test_the_digest_follows_only_what_is_compiled(project, name, old, new, counts):
    simple(project, top="cmake: {flags: [-DA]}\ntest: {pytest: [tests]}")
    before = digest_of(project.root)
    project.edit(name, old, new)
    assert (digest_of(project.root) != before) == counts

"""The local record of inputs, and the hashes of a resolved build."""

import os
import shutil

import pytest

from archmatrix.engine.inputs import verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.resolved import resolve
from archmatrix.engine.options import Options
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
        resolved={"settings": "these", "python": None},
        inputs=signatures.take(
            [source, project.root / "absent.h", signatures.variable("CXXFLAGS")]
        ),
        hashes={str(source): signatures.content(source)},
        result=signatures.content(source),
        compiler="g++",
    )


def test_a_file_that_was_only_saved_again_changes_nothing(inputs, source):
    source.write_text("one")
    os.utime(source, (1, 1))
    assert inputs.first_change() is None


def test_an_edited_file_is_named(inputs, source):
    source.write_text("another")
    assert inputs.first_change().endswith("k.cpp changed")


def test_a_file_that_was_looked_for_and_has_appeared_is_named(project, inputs):
    project.write("absent.h", "")
    assert inputs.first_change().endswith("absent.h has appeared")


def test_a_changed_variable_is_named(inputs, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DNEW")
    assert inputs.first_change() == "the environment variable CXXFLAGS changed"


@pytest.mark.parametrize(
    ("name", "wanted", "is_stale"),
    [
        ("settings", "these", False),
        ("settings", "others", True),
        ("settings", None, False),
        ("python", "any", False),
        ("a later field", "any", True),
    ],
)
def test_a_part_counts_unless_either_side_has_no_view_of_it(inputs, name, wanted, is_stale):
    assert verdict.why_stale([verdict.Part(name, wanted, "it differs")], inputs) == (
        "it differs" if is_stale else None
    )


def test_a_saved_record_comes_back_unless_it_is_damaged_or_of_another_result(
    inputs, source, tmp_path
):
    path = tmp_path / "record"
    inputs.save(path)
    assert InputRecord.load(path, source) == inputs
    assert InputRecord.load(path, path) is None
    path.write_bytes(path.read_bytes().replace(b"g++", b"c++"))
    assert InputRecord.load(path, source) is None


def digest_of(root):
    matrix = load(root / "matrix.yaml")
    return resolve(matrix, builds.find(matrix, "x86-64-v2"), Options()).portable_parts()


def test_the_digest_is_the_same_in_another_checkout(project, tmp_path):
    simple(project)
    assert digest_of(shutil.copytree(project.root, tmp_path / "elsewhere")) == digest_of(
        project.root
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "counts"),
    [
        ("matrix.yaml", "[x86-64-v2], ", "[x86-64-v2], floors: {driver: '570'}", True),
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

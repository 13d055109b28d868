"""Reading CMake's configure presets."""

import json

import pytest

from archmatrix.drivers.cmake import presets
from archmatrix.model.errors import UsageError


@pytest.fixture
def read(tmp_path):
    def write_and_read(*listed, name="main", **more):
        (tmp_path / "CMakePresets.json").write_text(
            json.dumps({"version": 6, "configurePresets": listed, **more})
        )
        return presets.read(tmp_path, name)

    return write_and_read


def test_values_in_each_of_their_forms(read):
    variables = {"TEXT": "a", "SWITCH": True, "TYPED": {"type": "BOOL", "value": "OFF"}}
    assert read({"name": "main", "cacheVariables": variables}).variables == {
        "TEXT": "a",
        "SWITCH": "TRUE",
        "TYPED": "OFF",
    }


def test_the_first_parent_wins_and_a_null_cancels(read):
    preset = read(
        {"name": "main", "inherits": ["first", "second"], "cacheVariables": {"OWN": "main"}},
        {"name": "first", "cacheVariables": {"OWN": "first", "BOTH": "first", "GONE": None}},
        {
            "name": "second",
            "cacheVariables": {"BOTH": "second", "GONE": "second", "LAST": "second"},
        },
    )
    assert preset.variables == {"OWN": "main", "BOTH": "first", "LAST": "second"}


def test_macros_and_the_two_environments(read, tmp_path, monkeypatch):
    monkeypatch.setenv("WHO", "parent")
    variables = {"WHERE": "${sourceDir}/${presetName}", "OURS": "$env{WHO}", "THEIRS": "$penv{WHO}"}
    preset = read(
        {
            "name": "main",
            "environment": {"WHO": "preset of $penv{WHO}"},
            "cacheVariables": variables,
        }
    )
    assert preset.variables == {
        "WHERE": f"{tmp_path}/main",
        "OURS": "preset of parent",
        "THEIRS": "parent",
    }
    assert preset.env == {"WHO": "preset of parent"}


def test_an_included_file_is_read_and_counts_as_an_input(read, tmp_path):
    other = tmp_path / "other.json"
    other.write_text(
        json.dumps(
            {"version": 6, "configurePresets": [{"name": "main", "toolchainFile": "cross.cmake"}]}
        )
    )
    preset = read(include=["other.json"])
    assert preset.variables == {"CMAKE_TOOLCHAIN_FILE": f"{tmp_path}/cross.cmake"}
    assert str(other) in preset.files


def test_a_misspelt_name_gets_the_nearest(read):
    with pytest.raises(UsageError, match=r"(?s)no configure preset 'relase'.*'release'"):
        read({"name": "release"}, name="relase")


def test_a_circle_is_an_error(read):
    with pytest.raises(UsageError, match=r"(?i)cyclic"):
        read({"name": "main", "inherits": "main"})


@pytest.mark.parametrize(("version", "folder"), [(11, ""), (12, "/inner")])
def test_from_version_12_filedir_is_the_folder_of_the_file_that_holds_it(
    read, tmp_path, version, folder
):
    base = {"name": "base", "cacheVariables": {"WHERE": "${fileDir}"}}
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/base.json").write_text(
        json.dumps({"version": version, "configurePresets": [base]})
    )
    preset = read(
        {"name": "main", "inherits": "base"},
        include=["${sourceDir}/inner/base.json"],
        version=version,
    )
    assert preset.variables == {"WHERE": f"{tmp_path}{folder}"}
    assert f"{tmp_path}/inner/base.json" in preset.files


def test_an_empty_toolchain_file_is_none(read):
    assert read({"name": "main", "toolchainFile": ""}).variables == {}


@pytest.mark.parametrize("more", [{"hidden": True}, {"condition": False}])
def test_a_preset_that_cmake_would_not_offer_can_still_be_named(read, tmp_path, more):
    variables = {"WHERE": "${sourceDir}/${presetName}", "LINES": 'one "1"\ntwo'}
    preset = read({"name": "main", "cacheVariables": variables, **more})
    assert preset.variables == {**variables, "WHERE": f"{tmp_path}/main"}

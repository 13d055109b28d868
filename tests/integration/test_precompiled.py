"""A source's library headers are precompiled for its next edits, and that changes no result."""

import shutil

import pytest

from adopting import CPU
from building import answer, fingerprint, simple, use_cache


class Editor:
    """A project whose one source begins with a library of a thousand headers."""

    def __init__(self, project):
        self.project = project
        self.library = project.root.parent / "a library"
        self.override = project.root.parent / "override"
        self.calls = project.root.parent / "calls"
        (self.library / "big").mkdir(parents=True)
        self.override.mkdir()
        for number in range(1000):
            (self.library / f"big/{number}.h").write_text(f"int declared{number}();\n")
        parts = "".join(f"#include <big/{number}.h>\n" for number in range(1000))
        (self.library / "big.h").write_text(f"#pragma once\n{parts}#include <base.h>\n")
        (self.library / "base.h").write_text("#define BASE 100\n")
        folders = f"-isystem, {self.override}, -isystem, {self.library}"
        flags = f"cmake: {{flags: [{folders}, -Werror=invalid-pch]}}"
        simple(project, top=flags, kernel="flags: [-DBUILD=1]")
        logged = f'echo "$@" >> {self.calls}; exec {shutil.which("g++")} "$@"'
        project.env["CXX"] = str(project.program("logging-g++", logged))

    def save(self, number, top="#include <big.h>", **env):
        """Edit and build, and return how the source was compiled."""
        code = f'extern "C" int answer() {{ return BASE + {number}; }}\n'
        self.project.write("src/k.cpp", f"{top}\n{code}")
        self.calls.write_text("")
        self.project.archmatrix("build", CPU, "--jobs", "2", **env)
        calls = self.calls.read_text()
        if "partial.gch" in calls:
            return "makes"
        if " -include " in calls:
            return "uses"
        return "plain" if "-c " in calls else "cached"

    def precompiled(self):
        return list(self.project.root.glob("build/_precompiled/**/*.gch"))


@pytest.fixture
def editor(project):
    return Editor(project)


@pytest.mark.parametrize("cache", ["none", "ccache"])
def test_edits_use_it_and_no_change_is_missed(project, editor, cache, tmp_path):
    use_cache(project, cache, tmp_path)
    assert [editor.save(number) for number in (1, 2, 3)] == ["plain", "makes", "uses"]
    assert answer(project) == 103
    assert "up to date" in project.archmatrix("build", CPU).text

    # Only the completed depfile tells of this header.
    (editor.library / "base.h").write_text("#define BASE 200\n")
    assert editor.save(3) == "makes"
    assert answer(project) == 203
    assert editor.save(4) == "uses"

    (editor.override / "base.h").write_text("#define BASE 300\n")
    assert editor.save(4) == "makes"
    assert answer(project) == 304

    (editor.override / "base.h").unlink()
    assert editor.save(5) == "uses"
    assert answer(project) == 205
    if cache == "ccache":
        assert editor.save(4) == "cached"

    after_edits = fingerprint(project, CPU)
    project.archmatrix("build", CPU, "--clean", ARCHMATRIX_COMPILER_CACHE="none")
    assert fingerprint(project, CPU) == after_edits


def test_only_what_precedes_the_projects_code_is_precompiled(project, editor):
    (editor.library / "base.h").write_text("#ifndef BASE\n#define BASE 100\n#endif\n")
    project.write("src/own.h", "// Ours.\n#pragma once\n#include <big.h>\nint ours();\n")
    editor.save(1)
    editor.save(2)
    assert editor.save(3, top='/* First */\n#include "own.h"') == "uses"
    assert editor.save(4, top="#define BASE 500\n#include <big.h>") == "plain"
    assert answer(project) == 504
    assert editor.save(5, ARCHMATRIX_PRECOMPILE=0) == "plain"
    project.edit("matrix.yaml", "-DBUILD=1", "-DBUILD=2")
    assert editor.save(6) == "plain"


def test_a_damaged_one_is_made_again_and_few_are_kept(project, editor):
    editor.save(1)
    editor.save(2)
    (made,) = editor.precompiled()
    made.write_bytes(made.read_bytes()[:1000])
    assert editor.save(3) == "makes"

    for name in ("a.h", "b.h", "c.h"):
        (editor.library / f"{name}").write_text("#pragma once\n")
        assert editor.save(4, top=f"#include <big.h>\n#include <{name}>") == "makes"
    assert len(editor.precompiled()) == 3
    assert not made.exists()

"""`generate` steps: never stale, and no cause of needless compiles."""

import shutil

import pytest

from adopting import CPU, cpu_matrix
from building import answer
from support import Project

NO_BUILD = {"ARCHMATRIX_NO_BUILD": "1"}
# It reads the project in ways that no look at its text could follow.
SCRIPT = """
    import os, sys
    from pathlib import Path
    import helper

    out = Path(sys.argv[1])
    with open(os.environ["RUNS"], "a") as runs:
        runs.write("x")
    value = helper.VALUE + int(Path("".join(reversed("eulav/neddih."))).read_text())
    value += 1000 * os.path.exists("flag" + "file")
    for name in os.listdir("tiles"):
        (out / f"{name}.cpp").write_text(f"// in {out}\\nint {name}() {{ return 1; }}")
    (out / "include").mkdir()
    (out / "include/value.h").write_text(f"#define VALUE {value}")
"""


@pytest.fixture
def project(project, tmp_path):
    project.env["RUNS"] = tmp_path / "runs"
    project.write("make.py", SCRIPT)
    project.write("helper.py", "VALUE = 1")
    project.write(".hidden/value", "10")
    project.write("tiles/a", "")
    project.write("k.cpp", '#include "value.h"\nextern "C" int answer() { return VALUE; }')
    cpu_matrix(
        project,
        """
        project: {name: demo}
        test: {run: [["true"]]}
        generate:
          tiles: {run: ["{python}", make.py, "{output_dir}"]}
        kernels:
          k:
            sources: [k.cpp, "{generated}/tiles/*.cpp"]
            include_dirs: ["{generated}/tiles/include"]
        """,
    )
    return project


def objects(project):
    """Return the date of each object that the build links."""
    tree = project.root / "build" / CPU
    listed = (tree / "compile_commands.json").read_text()
    found = [path for path in tree.rglob("*.cpp.o") if path.name in listed]
    return {path.name: path.stat().st_mtime_ns for path in found}


def test_whatever_a_step_reads_counts_and_only_what_changed_is_compiled(project):
    project.archmatrix("build", CPU)
    assert answer(project) == 11
    first = objects(project)
    assert first.keys() == {"k.cpp.o", "a.cpp.o"}

    assert "up to date" in project.archmatrix("build", CPU).text
    assert project.env["RUNS"].read_text() == "x"
    project.write("README.md", "unrelated")
    assert "up to date" in project.archmatrix("build", CPU).text

    for name, text, expected in [
        ("helper.py", "VALUE = 2", 12),
        (".hidden/value", "20", 22),
        ("flagfile", "", 1022),
    ]:
        project.write(name, text)
        assert "value.h changed" in project.archmatrix("build", CPU).text
        assert answer(project) == expected
    assert objects(project)["a.cpp.o"] == first["a.cpp.o"]

    (project.root / "tiles/a").rename(project.root / "tiles/b")
    project.archmatrix("build", CPU)
    assert objects(project).keys() == {"k.cpp.o", "b.cpp.o"}
    generated = project.root / "build/_generated" / CPU / "tiles"
    assert not (generated / "a.cpp").exists()

    (generated / "include/value.h").write_text("#define VALUE 0")
    project.archmatrix("build", CPU)
    assert answer(project) == 1022


def test_another_checkout_judges_an_artifact_by_what_the_steps_write_there(project, tmp_path):
    project.archmatrix("build", CPU)
    ignored = shutil.ignore_patterns("build")
    other = Project(shutil.copytree(project.root, tmp_path / "other", ignore=ignored))
    other.env = project.env
    other.write("downloaded/results.xml", "")
    other.archmatrix("test", CPU, **NO_BUILD)
    other.write(".hidden/value", "30")
    assert "write something else" in other.archmatrix("test", CPU, expect=1, **NO_BUILD).text


def test_nothing_runs_until_a_build(project):
    project.archmatrix("validate")
    project.archmatrix("plan")
    project.nox("-l")
    assert not project.env["RUNS"].exists()
    project.edit("matrix.yaml", "/tiles/*", "/tile/*")
    assert "has no step 'tile'" in project.archmatrix("validate", expect=2).text


def test_a_step_that_fails_or_writes_other_files_is_explained(project):
    project.write("helper.py", "raise SystemExit('no such tile size')")
    said = project.archmatrix("build", CPU, expect=1).text
    assert "generate.tiles failed" in said
    assert "no such tile size" in said

    project.write("helper.py", "VALUE = 1")
    project.edit("matrix.yaml", "*.cpp", "*.cc")
    said = project.archmatrix("build", CPU, expect=1).text
    assert "no generated file matches '{generated}/tiles/*.cc'" in said
    assert "the steps wrote tiles/a.cpp, tiles/include/value.h" in said

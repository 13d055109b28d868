"""From a matrix to an audited artifact, with the supplied CMake project."""

import json
import os
import pty
import subprocess
import sys

import pytest

from archmatrix.dialects import lines
from archmatrix.engine import budget
from building import answer, commands, simple
from support import finished


def test_kernel_settings_reach_the_compiler_as_typed(project):
    project.write("src/include/base.h", "#define BASE 1000\n")
    project.write("src/c/one.c", "int from_c(void) { return HOST; }\n")
    project.write("src/c/shared.cpp", 'extern "C" int shared() { return 0; }\n')
    project.write(
        "src/k.cpp",
        r"""
        #include <cstring>
        #include "base.h"
        extern "C" int from_c(), shared();
        extern "C" int answer() {
          if (std::strcmp(TEXT, "a b;c,d>e \\ ${X} $<1:y> 'q' x86-64-v2")) return -1;
          return BASE + TOP + OWN + from_c() + shared();
        }
        """,
    )
    project.matrix(r"""
        project: {name: demo, source: src}
        cmake: {flags: [-DTOP=200, -O1], host_flags: [-DHOST=4]}
        backends: {cpu: {targets: [x86_64_v2]}}
        kernels:
          k:
            sources: {cpu: ["*.cpp", "c/*.c"]}
            include_dirs: [include]
            macros: {TEXT: '"a b;c,d>e \\ ${X} $<1:y> ''q'' {target}"'}
            flags: [-DOWN=30]
            link: [m]
          first: {sources: {cpu: c/shared.cpp}}
          second: {sources: {cpu: c/shared.cpp}}
          newer: {sources: {cpu: k.cpp}, targets: {cpu: [">=x86-64-v3"]}}
    """)
    done = project.nox("-s", "build-x86-64-v2")
    assert answer(project) == 1234
    assert all(
        "-O1" in line and "-O3" not in line and "-march=x86-64-v2" in line
        for line in commands(project, "x86-64-v2")
    )
    manifest = project.manifest("x86-64-v2")
    assert manifest["kernels"] == ["k", "first", "second"]
    assert [entry["kernel"] for entry in manifest["excluded"]] == ["newer"]
    assert "newer is left out" in done.text
    assert "src/include/base.h" in manifest["sources"]
    assert "up to date" in project.nox("-s", "build-x86-64-v2").text
    assert "up to date" in finished(["python3", "-m", "archmatrix", "build"], cwd=project.root).text


def test_a_compile_error_is_shown_with_its_place_and_the_log(project):
    simple(project, targets=["x86-64-v2", "x86-64-v3"])
    project.write(
        "src/k.cpp",
        "#ifndef __AVX2__\nint broken = undeclared;\n#endif\n"
        'extern "C" int answer() { return 1; }\n',
    )
    said = project.nox("-s", "build-all", expect=1, GITHUB_ACTIONS="true").text
    assert f"{project.root}/src/k.cpp:2:14: error" in said
    assert "::error file=src/k.cpp,line=2,col=14" in said and "::group::" in said
    (log,) = (project.root / "build/_records/build-x86-64-v2").glob("*.log")
    assert log.name in said and "undeclared" in log.read_text()
    assert answer(project, "x86-64-v3") == 1


@pytest.fixture
def build(project):
    """Runs the build session of a project whose own CMake sets what `answer` returns."""
    simple(project)
    project.write("src/k.cpp", 'extern "C" int answer() { return VALUE; }\n')
    project.write(
        "src/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(demo CXX)
        set(CMAKE_CXX_FLAGS "-Werror=vla")
        set(VALUE 1 CACHE STRING "")
        add_library(demo SHARED k.cpp)
        target_compile_definitions(demo PRIVATE VALUE=${VALUE})
        """,
    )
    return lambda *arguments, expect=0: (
        project.nox("-s", "build-x86-64-v2", "--", *arguments, expect=expect).text
    )


def test_configuring_and_compiling_as_separate_steps(project, build):
    assert "Run once without --no-configure" in build("--no-configure", expect=1)
    build("--configure-only", "-DVALUE=2", "--build-type", "Debug")
    assert not (project.root / "artifacts/x86-64-v2").exists()
    (line,) = commands(project, "x86-64-v2")
    # These hold though the project overwrote CMAKE_CXX_FLAGS.
    assert " -g " in line and "-march=x86-64-v2" in line
    assert "k.cpp.o" in build("--no-configure", "--verbose", "--jobs", "1")
    assert answer(project) == 2


def test_a_variable_on_the_command_line_holds_for_that_run_only(project, build):
    build("-DVALUE=2")
    assert answer(project) == 2
    build()
    assert answer(project) == 1


def test_a_new_default_of_a_cache_variable_takes_effect(project, build):
    build()
    project.edit("src/CMakeLists.txt", "VALUE 1", "VALUE 3")
    build()
    assert answer(project) == 3


def test_clean_empties_our_tree_and_no_other_folder(project, build):
    build()
    stray = project.write("build/x86-64-v2/stray", "")
    build("--clean")
    assert not stray.exists()
    precious = project.write("mine/notes.txt", "keep")
    assert "did not put there" in build("--clean", "--build-dir", "mine", expect=1)
    assert precious.read_text() == "keep"


def test_the_tree_can_be_put_elsewhere(project, build):
    build("--build-dir", "elsewhere")
    assert (project.root / "elsewhere/compile_commands.json").exists()


def test_a_named_toolchain_must_exist(project):
    simple(project)
    said = project.archmatrix("build", "--toolchain", "/no/such", expect=3).text
    assert "no cpu compiler at" in said


def test_a_misspelt_option_fails_a_run_by_tag(project):
    simple(project)
    assert "--clena" in project.nox("-t", "build", "--", "--clena", expect=2).text
    assert not (project.root / "artifacts").exists()


@pytest.mark.parametrize(("switch", "identifications"), [("", 1), ("0", 2)])
def test_reusing_the_compilers_identification_can_be_turned_off(
    project, tmp_path, switch, identifications
):
    simple(project, targets=["x86-64", "x86-64-v2"])
    project.archmatrix(
        "build", "all", ARCHMATRIX_CACHE=tmp_path / "cache", ARCHMATRIX_REUSE_COMPILER_ID=switch
    )
    logs = "".join(path.read_text() for path in project.root.glob("build/_records/*/*.log"))
    assert logs.count("The CXX compiler identification is") == identifications
    assert answer(project, "x86-64") == answer(project, "x86-64-v2") == 42


def test_unlisted_targets_and_undetected_ones(project):
    simple(project, targets=["x86-64-v2"])
    said = project.archmatrix("build", "X86_64_V3", "x86-64", "x86-64-v2-debug").text
    assert "x86-64-v3: not in the matrix" in said
    assert sorted(os.listdir(project.root / "artifacts")) == [
        "x86-64",
        "x86-64-v2-debug",
        "x86-64-v3",
    ]
    assert "Did you mean 'x86-64-v2'" in project.archmatrix("build", "x86-46-v2", expect=2).text
    simple(project, "cuda")
    said = project.archmatrix("build", expect=3, CUDA_VISIBLE_DEVICES="").text
    assert "nox -s build-sm_90" in said


def test_detected_devices_and_overrides_choose_the_builds(project):
    project.write("k.txt", "kernel")
    project.program("acme-smi", "echo chip=a1; echo chip=b2; echo chip=igpu")
    project.matrix(r"""
        backends:
          acme:
            targets: [a1, c3]
            exclude_targets: [igpu]
            target_variables: [ACME_ARCHS]
            detect: {run: [acme-smi], match: 'chip=(?P<target>\w+)'}
            toolchain: {compiler: cp}
            command: {run: ["{compiler}", "{source}", "{output}"]}
        kernels: {k: {sources: {acme: k.txt}}}
    """)
    said = project.nox("-s", "build").text
    assert sorted(os.listdir(project.root / "artifacts")) == ["a1", "b2"]
    assert "b2: not in the matrix" in said and "exclude_targets names igpu" in said
    assert "ACME_ARCHS overrides detection" in project.nox("-s", "build", ACME_ARCHS="c3").text
    assert project.manifest("c3")["audit"] == "unverified"


@pytest.mark.parametrize(
    ("settings", "env", "most"),
    [
        ("", {"MAX_JOBS": 1}, 1),
        ("", {"CMAKE_BUILD_PARALLEL_LEVEL": 3}, 3),
        ("memory_per_job: 999999G", {"MAX_JOBS": 3}, 1),
    ],
)
def test_one_budget_of_jobs_spans_processes(project, settings, env, most):
    compiler = project.program(
        "counted-g++",
        f"""
        case "$*" in *src/*) ;; *) exec g++ "$@";; esac
        echo + >> "{project.root}/events"; sleep 0.4; echo - >> "{project.root}/events"
        exec g++ "$@"
    """,
    )
    for index in range(3):
        project.write(f"src/f{index}.cpp", f"int f{index}() {{ return 0; }}")
    simple(
        project,
        targets=["x86-64-v2", "x86-64-v3"],
        settings=f"toolchain: {{compiler: {compiler}}}, {settings}",
    )
    project.edit("matrix.yaml", "[k.cpp]", '["f*.cpp"]')
    project.edit(".bin/counted-g++", "*src/*", '*" -c "*src/f*')
    project.nox("-j", "2", "-t", "build", **env)
    events = (project.root / "events").read_text().split()
    assert len(events) == 12
    assert max(2 * events[:end].count("+") - end for end in range(len(events))) <= most


def test_container_limits_bound_the_budget(tmp_path):
    for name, text in {
        "memory.max": 8 << 20,
        "memory.current": 5 << 20,
        "memory.stat": f"inactive_file {1 << 20}",
        "cpu.max": "50000 100000",
    }.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert (budget.free_memory(tmp_path), budget.cores(tmp_path)) == (4 << 20, 1)
    assert [budget.Budget(8, 16).weight(needed) for needed in (0, 2, 5, 99)] == [1, 1, 3, 8]


@pytest.mark.parametrize(
    ("line", "pattern", "left"),
    [
        ("-O3 -Werror -c a.cu", "-Werror", "-O3 -c a.cu"),
        ("-D X -DX -DXY", "-DX", "-DXY"),
        ("-Xcompiler=-Wall,-Werror -Xcompiler -Werror -O2", "-Werror", "-Xcompiler=-Wall -O2"),
        ("-gencode arch=compute_70,code=sm_70 -g", "-gencode*", "-g"),
        ("-g -o out.o -c in.c", "*", "-o out.o -c in.c"),
    ],
)
def test_removing_a_flag_leaves_no_half_of_it(line, pattern, left):
    assert lines.without(line.split(), [pattern]) == left.split()


def test_a_terminal_gets_live_progress(project):
    simple(project)
    ours, theirs = pty.openpty()
    child = subprocess.Popen(
        [sys.executable, "-m", "archmatrix", "build"],
        cwd=project.root,
        stdout=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError):  # how a terminal says that its other end has closed
        while True:
            screen += os.read(ours, 4096)
    assert child.wait() == 0
    assert b"\x1b[?25l" in screen and b"\x1b[?25h" in screen and b"verified" in screen
    assert "\x1b" not in project.archmatrix("build", "--clean").text


def test_variables_reach_cmake_as_typed(project):
    values = {
        "A": "no",
        "B": "070",
        "C": " two  words ",
        "D": "a;b",
        "E": "${X} \\n \\",
        "F": "\"q\" 'r' ]=] ]]",
        "G": "",
    }
    typed = "".join(
        f"\n    {name}: {value if value.isalnum() else json.dumps(value)}"
        for name, value in values.items()
    )
    simple(project, top=f"cmake:\n  variables:{typed}")
    writes = "".join(
        f'file(WRITE "${{CMAKE_BINARY_DIR}}/{name}" "${{{name}}}")\n' for name in values
    )
    project.write(
        "src/CMakeLists.txt", f"cmake_minimum_required(VERSION 3.20)\nproject(demo NONE)\n{writes}"
    )
    project.archmatrix("build", "--configure-only")
    assert {
        name: (project.root / "build/x86-64-v2" / name).read_text() for name in values
    } == values


@pytest.mark.parametrize(
    "way",
    [
        "set(CMAKE_CXX_COMPILER_LAUNCHER spy)",
        "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE spy)",
    ],
)
def test_a_projects_own_launcher_comes_after_ours(project, way):
    simple(project, top="cmake: {remove_flags: [-Wall]}")
    project.program("spy", f'echo "$@" >> "{project.root}/seen"; exec "$@"')
    lines = [
        "cmake_minimum_required(VERSION 3.20)",
        "project(demo CXX)",
        way,
        "add_compile_options(-Wall -Wextra)",
    ]
    project.write("src/CMakeLists.txt", "\n".join([*lines, "add_library(demo SHARED k.cpp)"]))
    project.archmatrix("build")
    seen = (project.root / "seen").read_text().split()
    assert seen[0].endswith("g++") and "-Wextra" in seen and "-Wall" not in seen

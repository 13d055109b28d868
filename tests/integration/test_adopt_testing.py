"""What a test session runs, where, and what it calls the result."""

import shutil

import pytest

from adopting import CPU, cmake_lists, cpu_matrix, last_record
from support import CPU_SOURCE, Project


@pytest.fixture
def chip(project):
    """Sets up a backend that builds by copying, and has a device while $CHIP names one."""

    def write(settings):
        project.write("kernel.txt", "code")
        project.program("chip-smi", 'echo "chip=$CHIP"')
        project.matrix(f"""
            kernels: {{kernel: {{sources: [kernel.txt]}}}}
            backends:
              chip:
                targets: [c1]
                detect: [{{run: [chip-smi], match: 'chip=(?P<target>\\w+)'}}]
                toolchain: {{compiler: cp}}
                command: {{run: ["{{compiler}}", "{{source}}", "{{output}}"]}}
                <<: {{{settings}}}
        """)
        return project

    return write


PASSES = 'test: {run: [["true"]]}'


def status(project, **env):
    project.archmatrix("test", "c1", **env)
    return last_record(project, "test-c1")["status"]


def test_without_the_device_a_session_skips_unless_one_is_required(chip):
    project = chip(PASSES)
    text = project.nox("-s", "test-c1", CHIP="c2").text
    assert "built, not run" in text
    assert "(found c2)" in text
    assert "skipped" in text
    said = project.archmatrix("test", "c1", expect=3, ARCHMATRIX_REQUIRE_DEVICE=1).text
    assert "ARCHMATRIX_REQUIRE_DEVICE" in said
    assert status(project, CHIP="c1", ARCHMATRIX_REQUIRE_DEVICE=1) == "hardware"


def test_an_emulator_serves_only_where_no_device_is_found_or_required(chip):
    project = chip(f"{PASSES}, emulator: {{launcher: [env]}}")
    assert status(project) == "emulated"
    assert status(project, CHIP="c1") == "hardware"
    project.archmatrix("test", "c1", expect=3, ARCHMATRIX_REQUIRE_DEVICE=1)


@pytest.mark.parametrize(
    ("settings", "result"),
    [
        ("launcher: [env, LAUNCHED=1, CHIP=c1]", "hardware"),
        ("launcher: [env, LAUNCHED=1]", "emulated"),
        ("launcher: [env, LAUNCHED=1, CHIP=c1], emulated: true", "emulated"),
        ("launcher: [not-installed]", "not-run"),
    ],
)
def test_a_launcher_counts_as_hardware_only_if_it_leads_to_the_device(chip, settings, result):
    assert status(chip(f"test: {{run: [[printenv, LAUNCHED]]}}, {settings}")) == result


def test_no_build_refuses_a_missing_or_altered_artifact(chip):
    project = chip(PASSES)
    assert "is missing" in project.archmatrix("test", "c1", expect=1, ARCHMATRIX_NO_BUILD=1).text
    project.archmatrix("build", "c1")
    project.write("artifacts/c1/kernels/kernel/kernel.bin", "other")
    assert "kernel.bin" in project.archmatrix("test", "c1", expect=1, ARCHMATRIX_NO_BUILD=1).text
    assert status(project, CHIP="c1") == "hardware"
    assert (project.root / "artifacts/c1/kernels/kernel/kernel.bin").read_text() == "code"


@pytest.mark.parametrize(
    ("settings", "body", "message"),
    [
        ("", "", "no test ran"),
        ("test: {pytest: [test_it.py]}", "", "selected no test"),
        (
            "test: {pytest: [test_it.py]}",
            "import pytest\ndef test_it(): pytest.skip()",
            "All were skipped",
        ),
        (
            "test: {pytest: [test_it.py]}",
            "import os\ndef test_it(): os._exit(0)",
            "ended without a report",
        ),
        ('test: {run: [["true"], ["false"]]}', "", "1 of 2 tests failed"),
    ],
)
def test_running_nothing_or_failing_is_no_pass(chip, settings, body, message):
    project = chip(settings)
    project.write("test_it.py", body)
    assert message in project.archmatrix("test", "c1", expect=1, CHIP="c1").text
    assert last_record(project, "test-c1")["status"] == "failed"


def test_pytest_runs_under_the_launcher_with_the_arguments_after_the_dashes(chip):
    project = chip("test: {pytest: [tests]}, launcher: [env, LAUNCHED=1], emulated: true")
    project.write("tests/test_bad.py", "def test_bad(): assert False")
    project.write(
        "tests/test_good.py",
        """
        import os
        def test_good(artifact): assert artifact.emulated and os.environ["LAUNCHED"]
        def test_other(): assert False
        """,
    )
    text = project.nox("-s", "test-c1", "--", "tests/test_good.py", "-k", "not other").text
    assert "1 passed and 0 skipped; emulated, through env" in text
    chosen = ("--matrix", "matrix.yaml", "c1", "tests/test_good.py::test_good", "--", "-q")
    assert "c1: 1 passed" in project.archmatrix("test", *chosen).text


@pytest.mark.parametrize(("policy", "code"), [("raise", 1), ("fix", 0)])
def test_the_tf32_policy_applies_as_each_test_starts(chip, policy, code):
    project = chip(
        "test: {pytest: [test_it.py]}, "
        f"runtime: {{torch_device: cuda}}, precision: {{tf32: {policy}}}"
    )
    project.write(
        "test_it.py",
        """
        import torch
        torch.backends.cuda.matmul.allow_tf32 = True
        def test_it(): assert not torch.backends.cuda.matmul.allow_tf32
        """,
    )
    assert "TensorFloat-32" in project.archmatrix("test", "c1", expect=code, CHIP="c1").text


def test_ctest_tests_keep_their_properties_and_files_without_the_tree(project, tmp_path):
    project.write("main.cpp", "int main(int count, char**) { return count - 1; }")
    project.write("data/input.txt", "from the sources")
    cmake_lists(
        project,
        """
        enable_testing()
        add_executable(exits main.cpp)
        file(WRITE ${CMAKE_BINARY_DIR}/made.cmake [[message(generated-$ENV{WORD}-$ENV{LAUNCHED})]])
        add_test(NAME "odd name;[1]" COMMAND exits)
        add_test(NAME inverted COMMAND exits "one argument")
        add_test(NAME skips COMMAND exits a b)
        add_test(NAME disabled COMMAND exits a)
        add_test(NAME script COMMAND ${CMAKE_COMMAND} -P ${CMAKE_BINARY_DIR}/made.cmake)
        add_test(NAME data COMMAND grep sources input.txt
          WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/data)
        add_test(NAME reads COMMAND cat scratch)
        add_test(NAME writes COMMAND touch scratch)
        set_tests_properties(inverted PROPERTIES WILL_FAIL ON TIMEOUT 60)
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 2)
        set_tests_properties(disabled PROPERTIES DISABLED ON)
        set_tests_properties(script PROPERTIES ENVIRONMENT "A=b;WORD=word"
          PASS_REGULAR_EXPRESSION generated-word-1)
        set_tests_properties(reads PROPERTIES FIXTURES_REQUIRED file)
        set_tests_properties(writes PROPERTIES FIXTURES_SETUP file)
        """,
    )
    cpu_matrix(project, "launcher: [env, LAUNCHED=1]")
    project.archmatrix("build", CPU)
    shutil.rmtree(project.root / "build")
    moved = Project(project.root.rename(tmp_path / "moved elsewhere"))
    said = moved.archmatrix("test", CPU, ARCHMATRIX_NO_BUILD=1).text
    assert "6 passed and 2 skipped; run on hardware" in said

    moved.write("data/input.txt", "changed")
    said = moved.archmatrix("test", CPU, expect=1, ARCHMATRIX_NO_BUILD=1).text
    assert "1 of 8 tests failed" in said
    cpu_matrix(moved, "test: {ctest: false}")
    assert "no test ran" in moved.archmatrix("test", CPU, expect=1, ARCHMATRIX_NO_BUILD=1).text


def test_a_ctest_test_imports_a_package_that_was_built_in_the_tree(project, tmp_path):
    project.write("native/answer.cpp", CPU_SOURCE)
    project.write(
        "native/plugin.cpp", 'extern "C" int answer();\nextern "C" int call() { return answer(); }'
    )
    project.write(
        "native/init.py", "import ctypes\nplugin = ctypes.CDLL(__path__[0] + '/libplugin.so')"
    )
    project.write("native/check.py", "import demo\nassert demo.plugin.call() == 42")
    cmake_lists(
        project,
        """
        add_library(answer SHARED answer.cpp)
        add_library(plugin MODULE plugin.cpp)
        target_link_libraries(plugin answer)
        set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY python/demo)
        configure_file(init.py python/demo/__init__.py COPYONLY)
        enable_testing()
        add_test(NAME check COMMAND ${PYTHON} ${CMAKE_SOURCE_DIR}/check.py)
        set_tests_properties(check PROPERTIES
          ENVIRONMENT PYTHONPATH=/absent:${CMAKE_BINARY_DIR}/python)
        """,
        "native",
    )
    beside = Project(project.root / "ci")
    cpu_matrix(beside, 'project: {source: ../native}\ncmake: {variables: {PYTHON: "{python}"}}')
    beside.archmatrix("build", CPU)
    shutil.rmtree(beside.root / "build")
    moved = Project(project.root.rename(tmp_path / "moved") / "ci")
    assert "1 passed" in moved.archmatrix("test", CPU, ARCHMATRIX_NO_BUILD=1).text


def test_only_the_artifacts_programs_go_through_another_processors_emulator(project):
    project.write("main.cpp", "int main() {}")
    tests = "add_test(NAME own COMMAND tool)\nadd_test(NAME host COMMAND ${CMAKE_COMMAND} -E true)"
    cmake_lists(project, f"enable_testing()\nadd_executable(tool main.cpp)\n{tests}")
    project.matrix("""
        backends: {cpu: {targets: [aarch64]}}
        test: {run: [["{artifact}/bin/tool"], ["{python}", -c, pass]]}
    """)
    said = project.archmatrix("test", "aarch64").text
    assert "4 passed and 0 skipped; emulated, through qemu-aarch64" in said


def test_a_ctest_test_for_some_build_types_runs_there_and_is_skipped_elsewhere(project):
    project.write("answer.cpp", "int answer;")
    tests = """
        add_library(demo SHARED answer.cpp)
        enable_testing()
        add_test(NAME always COMMAND true)
        add_test(NAME optimised COMMAND false CONFIGURATIONS Release RelWithDebInfo)
    """
    cmake_lists(project, tests)
    cpu_matrix(project)
    assert "optimised" in project.archmatrix("test", CPU, expect=1).stderr
    assert "1 passed and 1 skipped" in project.archmatrix("test", f"{CPU}-debug").text


@pytest.mark.parametrize(
    ("own", "expected"), [("", "id:0,slots:2"), ("spec.json", "id:big,slots:2")]
)
def test_a_ctest_test_is_given_its_resource_groups(project, own, expected):
    project.write("answer.cpp", "int answer;")
    project.write(
        "spec.json",
        '{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "big", "slots": 4}]}]}',
    )
    project.write(
        "check.sh",
        f'[ "$CTEST_RESOURCE_GROUP_COUNT $CTEST_RESOURCE_GROUP_1_GPUS" = "2 {expected}" ]',
    )
    tests = f"""
        {f"set(CTEST_RESOURCE_SPEC_FILE ${{CMAKE_SOURCE_DIR}}/{own})" if own else ""}
        add_library(demo SHARED answer.cpp)
        enable_testing()
        add_test(NAME two COMMAND sh ${{CMAKE_SOURCE_DIR}}/check.sh)
        set_tests_properties(two PROPERTIES RESOURCE_GROUPS "2,gpus:2")
    """
    cmake_lists(project, tests)
    cpu_matrix(project)
    assert "1 passed" in project.archmatrix("test", CPU).text

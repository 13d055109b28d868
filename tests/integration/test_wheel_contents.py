"""A wheel is of one state of the project, holds all that it should, and nothing else."""

import shutil
import zipfile

import pytest

from adopting import CPU, cmake_lists
from archmatrix.matrix.loader import load
from archmatrix.model.errors import BuildError
from archmatrix.wheel import archive, verify
from building import simple
from packing import installed, package, wheel_of

CALLS_OUTER = 'extern "C" int outer();\nextern "C" int answer() { return outer(); }'
STAND_IN = (
    "import functools\nimport archmatrix\n"
    "FOLDER = 'artifacts'\n"
    "load = functools.partial(archmatrix.load, FOLDER)\n"
)


def names(project):
    return zipfile.ZipFile(wheel_of(project)).namelist()


def unpacked(project, tmp_path):
    """Return a function that runs a script beside the wheel's files."""
    shutil.rmtree(tmp_path / "site", ignore_errors=True)
    archive.unpack(wheel_of(project), tmp_path / "site")
    return lambda script: project.python(
        "-c", script, PYTHONPATH=next((tmp_path / "site").iterdir())
    ).stdout.strip()


def shared_library(project, path, source, *options):
    (project.root / path).parent.mkdir(parents=True, exist_ok=True)
    project.write("library.c", source)
    project.run(
        "gcc",
        "-shared",
        "-fPIC",
        "library.c",
        "-o",
        path,
        f"-Wl,-soname,{path.rpartition('/')[2]}",
        *options,
    )


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("src/k.cpp python/demo/api.py", "43 43 43"),
        ("python/demo/api.py", "43 42 42"),
        ("matrix.yaml", "42 43 43"),
    ],
)
def test_a_save_during_the_last_build_is_in_all_of_the_wheel(project, tmp_path, saved, expected):
    saving = f"cd {project.root} && sed -i s/42/43/ {saved}"
    script = (
        'g++ "$@" || exit\n'
        f'case "$*" in *v2*k.cpp*) mkdir {tmp_path}/once 2>/dev/null && {saving};; esac\n'
        "exit 0"
    )
    settings = f"toolchain: {{compiler: {project.program('my-g++', script)}}}"
    simple(
        project,
        targets=["x86-64", CPU],
        top=package(project),
        settings=settings,
        kernel="macros: [M=42]",
    )
    project.write("src/k.cpp", 'extern "C" int answer() { return M > 0x2a ? M : 42; }')
    project.write("python/demo/api.py", "VERSION = 42")
    project.archmatrix("build", "x86-64")
    project.archmatrix("wheel")
    calls = (
        "import demo.api; "
        f"print(demo.api.VERSION, *(demo.load(each).cdll.answer() for each in ('x86-64', '{CPU}')))"
    )
    assert unpacked(project, tmp_path)(calls) == expected


def test_a_backend_may_write_a_module_each_time_that_it_packs(project):
    simple(project, top=package(project, backend="setuptools"))
    script = (
        "import setuptools, time\n"
        "open('demo/_version.py', 'w').write(f'BUILT = {time.time()}')\n"
        "setuptools.setup()"
    )
    project.write("python/setup.py", script)
    project.archmatrix("wheel")
    assert "demo/_version.py" in names(project)


def test_a_library_that_is_bundled_for_another_is_found_and_followed(project, tmp_path):
    simple(project, top=package(project), kernel='link: ["{root}/vendor/libouter.so"]')
    project.write("src/k.cpp", CALLS_OUTER)
    for value in (1, 2):
        shared_library(project, "vendor/deep/libinner.so", f"int inner() {{ return {value}; }}")
        if value == 1:
            outer = "int inner(); int outer() { return inner(); }"
            shared_library(
                project,
                "vendor/libouter.so",
                outer,
                "-Lvendor/deep",
                "-linner",
                "-Wl,-rpath,$ORIGIN/deep",
            )
        else:
            assert "is stale" in project.archmatrix("wheel", expect=1, ARCHMATRIX_NO_BUILD=1).text
        project.archmatrix("wheel")
        assert unpacked(project, tmp_path)("import demo; print(demo.answer())") == str(value)


def test_all_that_the_project_installs_is_there_with_what_that_needs(project, tmp_path):
    simple(project, top=package(project))
    project.write("src/k.cpp", CALLS_OUTER)
    project.write("src/outer.cpp", 'extern "C" int outer() { return 3; }')
    project.write(
        "src/tool.cpp",
        "#include <omp.h>\n"
        'extern "C" int outer();\n'
        "int main() { return outer() - 3 + omp_in_parallel(); }",
    )
    project.write("src/check.cpp", "int main() {}")
    project.write("src/data/table.txt", "table")
    (project.root / "src/data/link.txt").symlink_to("table.txt")
    text = """
        add_library(outer SHARED outer.cpp)
        add_library(demo SHARED k.cpp)
        add_library(parts STATIC outer.cpp)
        add_executable(tool tool.cpp)
        add_executable(check check.cpp)
        target_link_libraries(demo outer)
        target_link_libraries(tool outer gomp)
        install(TARGETS demo DESTINATION deep/in/lib)
        install(TARGETS parts tool)
        install(DIRECTORY data DESTINATION share)
        install(FILES data/table.txt DESTINATION /etc/demo)
        install(CODE
          "file(CREATE_LINK data \\$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/current SYMBOLIC)")
    """
    cmake_lists(project, text, "src")
    project.archmatrix("wheel")
    held = {name.partition(f"{CPU}/")[2] for name in names(project)}
    expected = {
        "bin/tool",
        "lib/libparts.a",
        "share/data/link.txt",
        "share/current/table.txt",
        "elsewhere/table.txt",
    }
    assert expected <= held and "bin/check" not in held
    run = installed(tmp_path / "env", wheel_of(project))
    script = (
        "import demo, subprocess; "
        "subprocess.run([demo.load().path / 'bin/tool'], check=True); "
        "print(demo.answer())"
    )
    assert run(script).stdout == "3\n"


@pytest.mark.parametrize(
    "name", ["libcudnn.so.9", "libnccl.so.2", "libMIOpen.so.1", "libtorch_cpu.so"]
)
def test_a_vendors_library_stays_out_though_a_cpu_project_links_and_installs_it(project, name):
    simple(project, top=package(project))
    shared_library(project, f"src/{name}", "int outer() { return 1; }")
    project.write("src/k.cpp", CALLS_OUTER)
    text = (
        f"add_library(demo SHARED k.cpp)\ntarget_link_libraries(demo ${{CMAKE_SOURCE_DIR}}/{name})"
    )
    cmake_lists(
        project, f"{text}\ninstall(TARGETS demo)\ninstall(FILES {name} DESTINATION lib)", "src"
    )
    assert name in project.archmatrix("wheel").stdout.partition("needs from the machine")[2]
    assert not [each for each in names(project) if name.partition(".")[0] in each]


def test_a_vendors_library_in_the_python_package_is_refused(project):
    simple(project, top=package(project))
    shared_library(project, "python/demo/libcudart.so.13", "int f() { return 1; }")
    said = project.archmatrix("wheel", expect=1).text
    assert "demo/libcudart.so.13 is a vendor's library" in said
    assert not (project.root / "dist").exists()


def test_the_last_check_finds_a_library_that_is_lacking(project, tmp_path):
    simple(project, top=package(project), kernel='link: ["{root}/vendor/libouter.so"]')
    shared_library(project, "vendor/libouter.so", "int outer() { return 1; }")
    project.write("src/k.cpp", CALLS_OUTER)
    project.archmatrix("wheel")
    folder = archive.unpack(wheel_of(project), tmp_path / "files")
    next(folder.rglob("libouter*")).unlink()
    broken = archive.pack(folder, "py3-none-any", tmp_path / "packed")
    with pytest.raises(BuildError, match=r"libouter.* is missing"):
        verify.check(
            load(project.root / "matrix.yaml"),
            broken,
            [project.manifest(CPU)],
            tmp_path / "unpacked",
        )


@pytest.mark.parametrize(
    ("files", "refusal"),
    [
        ({"_kernels.py": STAND_IN, "_kernels.pyi": ""}, None),
        ({"_kernels/__init__.py": STAND_IN}, None),
        ({"_kernels.py": "def load(): pass"}, "its own demo/_kernels.py"),
        ({"_kernels.py": STAND_IN + "def norm(): pass"}, "would replace its norm"),
        (
            {"_kernels.py": STAND_IN, "api.py": "from ._kernels import load, FOLDER"},
            "would replace its FOLDER",
        ),
        (
            {"_kernels/__init__.py": STAND_IN, "_kernels/norm.py": ""},
            "its own demo/_kernels/norm.py",
        ),
    ],
)
def test_only_a_stand_in_for_the_loader_is_replaced(project, tmp_path, files, refusal):
    simple(project, top=package(project))
    for name, text in files.items():
        project.write(f"python/demo/{name}", text)
    if refusal:
        assert refusal in project.archmatrix("wheel", expect=2).text
    else:
        project.archmatrix("wheel")
        assert unpacked(project, tmp_path)("import demo; print(demo.answer())") == "42"


def test_a_matrix_within_the_package_leaves_its_working_folders_out(project):
    package(project, backend="flit_core")
    project.write("python/demo/tools/build/__init__.py", "")
    project.write("python/demo/csrc/dist/__init__.py", "")
    project.write("python/demo/csrc/k.cpp", 'extern "C" int answer() { return 42; }')
    text = (
        "version: 1\nwheel: {package: demo, source: ../..}\nbackends: {cpu: {targets: [x86-64]}}\n"
    )
    matrix = project.write(
        "python/demo/csrc/matrix.yaml", text + "kernels: {k: {sources: [k.cpp]}}"
    )
    for _ in range(2):
        project.archmatrix("wheel", "--matrix", matrix)
    (wheel,) = matrix.parent.glob("dist/*.whl")
    held = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/csrc/")[2] for name in held} == {
        "",
        "k.cpp",
        "matrix.yaml",
        "dist/__init__.py",
    }
    assert "demo/tools/build/__init__.py" in held
    project.write("python/demo/csrc/build/__init__.py", "")
    said = project.archmatrix("wheel", "--matrix", matrix, expect=2).text
    assert "is a part of the Python package" in said


@pytest.mark.parametrize(
    ("own", "expected"),
    [("", ">=3.10"), (">=3.8", ">=3.10"), (">=3.9,<4", ">=3.10,<4"), (">=3.11", ">=3.11")],
)
def test_requires_python_is_no_lower_than_the_loader_needs(project, own, expected):
    simple(project, top=package(project))
    if own:
        project.edit(
            "python/pyproject.toml", "description", f'requires-python = "{own}"\ndescription'
        )
    project.archmatrix("wheel")
    metadata = zipfile.ZipFile(wheel_of(project)).read("demo-1.0.dist-info/METADATA").decode()
    assert [line for line in metadata.splitlines() if "Requires-Python" in line] == [
        f"Requires-Python: {expected}"
    ]


def test_an_earlier_wheel_goes_only_if_it_is_ours_and_could_be_preferred(project):
    simple(project, top=package(project))
    project.archmatrix("wheel")
    ours, dist = wheel_of(project), project.root / "dist"
    staying = [
        "demo-0.9-py3-none-manylinux_2_34_x86_64.whl",
        "demo-1.0-py3-none-manylinux_2_34_aarch64.whl",
    ]
    for name in (
        *staying,
        "demo-1.0-py3-none-manylinux_2_34_x86_64.whl",
        "demo-1.0-cp311-cp311-linux_x86_64.whl",
    ):
        shutil.copy(ours, dist / name)
    foreign = dist / "demo-1.0-cp312-cp312-manylinux_2_28_x86_64.whl"
    zipfile.ZipFile(foreign, "w").close()
    assert f"pip may prefer dist/{foreign.name}" in project.archmatrix("wheel").stderr
    assert {path.name for path in dist.iterdir()} == {*staying, ours.name, foreign.name}


def test_the_tests_of_a_wheel_can_import_their_own_helpers_and_nothing_else_of_the_checkout(
    project,
):
    simple(project, top=f"{package(project)}\ntest: {{pytest: [tests]}}")
    project.write("forgotten.py", "")
    project.write("demo/__init__.py", "raise AssertionError")
    project.write("python/demo/lazy.py", "def call(): import tests.secret")
    for name in ("conftest.py", "tests/__init__.py", "tests/helper.py", "tests/secret.py"):
        project.write(name, "")
    text = """
        import subprocess, sys
        import pytest
        import demo.lazy
        from tests import helper

        def test_here():
            with pytest.raises(ImportError):
                import forgotten

        def test_in_the_package():
            with pytest.raises(ImportError):
                demo.lazy.call()

        def test_in_a_child():
            assert subprocess.run([sys.executable, "-c", "import demo"]).returncode == 0
            assert subprocess.run([sys.executable, "-c", "import forgotten"]).returncode == 1
    """
    project.write("tests/test_it.py", text)
    assert "3 passed" in project.archmatrix("test-wheel", PYTHONPATH=project.root).text

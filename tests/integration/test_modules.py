"""`modules`: several binaries, each where the project's unchanged Python imports or opens it."""

import importlib.util
import shutil
import zipfile

import pytest

from adopting import cmake_lists
from packing import installed, package, wheel_of
from python_modules import BINDING, LEVEL, SUFFIX

MODULES = """
      demo._core: {sources: [core.cpp], kernels: [level]}
      demo_top: {sources: [top.cpp], kernels: ["lev*"]}
"""
USE = """if True:
    import pickle, demo_top, demo
    for module in (demo._core, demo_top):
        assert pickle.loads(pickle.dumps(module.call)) is module.call
        print(module.__name__, module.call(), module.__file__.partition("site-packages/")[2])
    assert demo.demo_top is demo_top
"""


def write_matrix(project, modules, targets="x86-64", kernels="level: {sources: [level.cpp]}"):
    project.matrix(
        "wheel: {package: demo, source: python}\ntest: {pytest: [tests]}\n"
        f"backends: {{cpu: {{targets: [{targets}]}}}}\n"
        f"kernels: {{{kernels}}}\nmodules: {modules}"
    )


@pytest.fixture
def project(project):
    package(project)
    project.write("python/demo/__init__.py", "import demo_top\nfrom . import _core\n")
    project.write("core.cpp", BINDING % {"name": "_core", "kernel": "level"})
    project.write("top.cpp", BINDING % {"name": "demo_top", "kernel": "level"})
    project.write("level.cpp", LEVEL)
    return project


def test_one_build_of_a_module_is_the_real_file_at_its_real_path(project, tmp_path):
    write_matrix(project, MODULES + "      demo._by_path: {kernels: [level]}")
    project.archmatrix("wheel")
    wheel = wheel_of(project)
    binaries = {name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".so")}
    assert binaries == {f"demo/_core{SUFFIX}", f"demo_top{SUFFIX}", "demo/_by_path.so"}

    run = installed(tmp_path / "env", wheel)
    assert run(USE).stdout.splitlines() == [
        f"demo._core 1 demo/_core{SUFFIX}",
        f"demo_top 1 demo_top{SUFFIX}",
    ]
    script = """if True:
        import ctypes, importlib.machinery, demo
        from demo._kernels import load
        spec = importlib.machinery.PathFinder().find_spec("_by_path", demo.__path__)
        print(ctypes.CDLL(spec.origin).level(), load().library("demo._by_path").level())
        assert load().import_module("demo._core") is demo._core
    """
    assert run(script).stdout == "1 1\n"


def test_of_several_builds_the_best_that_has_the_module_is_imported(project, tmp_path):
    modules = MODULES + "      demo._old: {sources: [old.cpp], kernels: [old]}"
    old = "old: {sources: [level.cpp], targets: {cpu: [x86-64]}}"
    write_matrix(project, modules, "x86-64, x86-64-v2", f"level: {{sources: [level.cpp]}}, {old}")
    project.write("old.cpp", BINDING % {"name": "_old", "kernel": "level"})
    said = project.archmatrix("wheel").text
    assert "x86-64-v2: the module demo._old is left out: none of its kernels is built" in said

    run = installed(tmp_path / "env", wheel_of(project))
    assert run(USE).stdout.splitlines() == [
        "demo._core 2 demo/_kernels/artifacts/x86-64-v2/lib/_core.so",
        "demo_top 2 demo/_kernels/artifacts/x86-64-v2/lib/demo_top.so",
    ]
    assert run("from demo import _old; print(_old.call())").stdout == "1\n"


def test_tests_import_the_modules_of_the_build_under_test_with_no_stand_in(project):
    write_matrix(project, MODULES, "x86-64, x86-64-v2")
    project.write("python/demo/_core.so", "left by setup.py")
    project.write("tests/conftest.py", "import demo")
    project.write(
        "tests/test_it.py",
        """
        import demo
        def test_level(artifact):
            level = 2 if "v2" in artifact.target else 1
            assert demo._core.call() == demo.demo_top.call() == level
        """,
    )
    said = project.archmatrix("test", "x86-64", "x86-64-v2", PYTHONPATH="python").text
    assert said.count("1 passed and 0 skipped") == 2


def test_modules_of_the_limited_api_give_a_wheel_for_later_pythons(project, tmp_path):
    write_matrix(project, MODULES.replace("{sources", "{limited_api: '3.10', sources"))
    project.archmatrix("wheel")
    wheel = wheel_of(project, "*-cp310-abi3-*.whl")
    assert "demo._core 1 demo/_core.abi3.so" in installed(tmp_path / "env", wheel)(USE).stdout


def test_a_projects_own_modules_are_found_and_keep_their_libraries(project, tmp_path):
    write_matrix(project, "{demo._core: {}, demo_top: {sources: [top.cpp], kernels: [level]}}")
    cmake_lists(
        project,
        f"""
        include(Archmatrix)
        add_library(helper SHARED level.cpp)
        add_library(core MODULE core.cpp)
        target_include_directories(core PRIVATE ${{ARCHMATRIX_SYSTEM_INCLUDE_DIRS}})
        target_link_libraries(core helper)
        set_target_properties(core PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX {SUFFIX})
        add_library(top MODULE)
        archmatrix_add_kernels(top MODULE demo_top)
        install(TARGETS helper)
        install(TARGETS core top DESTINATION demo)
        """,
    )
    project.archmatrix("wheel")
    wheel = shutil.copy(wheel_of(project), tmp_path)
    shutil.rmtree(project.root)
    assert installed(tmp_path / "env", wheel)(USE).stdout.splitlines() == [
        f"demo._core 1 demo/_core{SUFFIX}",
        f"demo_top 1 demo_top{SUFFIX}",
    ]


def test_macros_say_what_was_built_and_for_which_backend(project):
    project.write(
        "has.cpp",
        """
        extern "C" int answer() {
        #if defined(HAVE_LEVEL) && !defined(HAVE_NEW) && ON_CPU == 3 && !defined(ON_GPU) && ALL == 1
          return 1;
        #else
        #error wrong macros
        #endif
        }
        """,
    )
    project.matrix("""
        backends: {cpu: {targets: [x86-64]}, cuda: {}}
        kernels:
          level: {sources: [level.cpp], when_built: HAVE_LEVEL}
          new: {sources: [level.cpp], when_built: HAVE_NEW, targets: {cpu: [x86-64-v4]}}
        modules:
          demo._ops:
            sources: [has.cpp]
            kernels: "*"
            macros: {ALL: 1, cpu: [ON_CPU=3], cuda: [ON_GPU]}
    """)
    project.archmatrix("build", "x86-64")
    entry = {"name": "demo._ops", "path": "lib/_ops.so", "importable": False}
    assert project.manifest("x86-64")["modules"] == [entry]


@pytest.mark.parametrize(
    ("modules", "targets", "code", "message"),
    [
        ("{a: {kernels: [levle]}}", "x86-64", 2, "Did you mean 'level'?"),
        ("{demo/_core: {}}", "x86-64", 2, "an import name such as demo._core"),
        ("{a: {}, a.b: {}}", "x86-64", 2, "a can't be both a module and the package of a.b"),
        ("{a: {backends: [cuda]}}", "x86-64", 2, "the backend 'cuda' is not declared"),
        ("{a: {macros: {rocm: [X]}}}", "x86-64", 2, "the backend 'rocm' is not declared"),
        ("{a: {limited_api: '4'}}", "x86-64", 2, "a Python version such as 3.10"),
        ("{a: {}}\ntorch: {module: _C}", "x86-64", 2, "exclude each other"),
        (
            "{demo._C: {sources: [core.cpp], kernels: [level]}}",
            "x86-64",
            1,
            "defines PyInit__core, not PyInit__C",
        ),
        ("{other._ops: {kernels: [level]}}", "x86-64", 2, "has no such folder"),
        ("{demo.__init__: {kernels: [level]}}", "x86-64", 2, "would replace it"),
        ("{demo._ops: {kernels: [level]}}", "x86-64, x86-64-v2", 2, "several builds of it"),
    ],
)
def test_a_module_that_could_not_work_is_refused(project, modules, targets, code, message):
    write_matrix(project, modules, targets)
    assert message in project.archmatrix("wheel", expect=code).text
    assert not list(project.root.glob("dist/*.whl"))


def test_a_module_that_the_projects_cmake_does_not_build_is_missed(project):
    write_matrix(project, "{demo._core: {}}")
    cmake_lists(project, "add_library(helper SHARED level.cpp)")
    said = project.archmatrix("build", "x86-64", expect=1).text
    assert "no library for the module demo._core" in said
    assert "lib/libhelper.so" in said


def test_under_torch_each_module_has_its_own_name_and_needs_only_what_it_calls(project, tmp_path):
    write_matrix(project, MODULES + "torch: {}")
    for file, name in (("core.cpp", "_core"), ("top.cpp", "demo_top")):
        project.edit(file, f"PyInit_{name}", "INIT(TORCH_EXTENSION_NAME)")
        macros = "#define JOIN(name) PyInit_##name\n#define INIT(name) JOIN(name)\n"
        project.write(file, macros + (project.root / file).read_text())
    project.edit(
        "top.cpp", "static PyObject* call", "#include <c10/util/Type.h>\nstatic PyObject* call"
    )
    project.edit("top.cpp", "(level())", '(c10::demangle("i").size())')
    project.archmatrix("wheel")

    site = tmp_path / "site"
    shutil.unpack_archive(wheel_of(project), site, "zip")
    alone = f"import sys; sys.path.append('{site}/demo'); import _core; print(_core.call())"
    assert project.python("-c", alone).stdout == "1\n"
    script = "import demo_top; print(demo_top.call())"
    assert "libc10.so" in project.python("-c", script, expect=1, PYTHONPATH=site).text
    (site / "torch").symlink_to(importlib.util.find_spec("torch").submodule_search_locations[0])
    assert project.python("-c", script, PYTHONPATH=site).stdout == f"{len('int')}\n"


def test_torch_module_imports_torch_and_replaces_the_checkouts_stand_in(project, tmp_path):
    project.matrix("""
        wheel: {package: demo, source: python}
        torch: {module: _core}
        backends: {cpu: {targets: [x86-64]}}
        kernels: {level: {sources: [core.cpp, level.cpp]}}
    """)
    project.write("python/demo/__init__.py", "from . import _core")
    stand_in = "import sys, archmatrix\nsys.modules[__name__] = archmatrix.load('artifacts').module"
    project.write("python/demo/_core.py", stand_in)
    project.archmatrix("wheel")
    shutil.unpack_archive(wheel_of(project), tmp_path / "site", "zip")
    script = (
        "import sys, demo; print(demo._core.call(), 'torch' in sys.modules, demo._core.__file__)"
    )
    assert project.python("-c", script, PYTHONPATH="python").stdout.startswith("1 True")
    assert "site/demo/_kernels" in project.python("-c", script, PYTHONPATH=tmp_path / "site").stdout

"""archmatrix.jit, with real compilers."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest

import archmatrix
from archmatrix.audit.read import inspect
from support import CPU_SOURCE, GPU_SOURCE, REPO, finished

VALUE = """
    #include "value.h"
    inline volatile int value = VALUE;  // GCC would share this among all the libraries of a process
    extern "C" int answer() { return value; }
"""
CALL = "import archmatrix; print(archmatrix.jit('demo', 'demo.cpp').cdll.answer())"


@pytest.fixture(autouse=True)
def _in_project(project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(tmp_path_factory.getbasetemp() / "jit-cache"))


def counting_compiler(project):
    """A g++ that notes each compile of demo.cpp, and waits while the file `hold` exists."""
    project.write("demo.cpp", CPU_SOURCE)
    script = f"""
        case "$*" in *" -c "*demo.cpp*)
            echo compiled >> '{project.root}/compiles'
            while [ -e '{project.root}/hold' ]; do sleep 0.05; done
        esac
        exec {shutil.which("g++")} "$@"
    """
    project.program("g++", script)
    return project.root / "compiles"


def start(project):
    return subprocess.Popen(
        [sys.executable, "-c", CALL], env=os.environ | project.env, stdout=subprocess.PIPE
    )


def test_text_is_compiled_for_this_cpu_and_audited():
    artifact = archmatrix.jit("demo", CPU_SOURCE)
    assert artifact.cdll.answer() == artifact.library("demo").answer() == 42
    assert (artifact.manifest["backend"], artifact.manifest["audit"]) == ("cpu", "verified")
    jsonschema.validate(
        artifact.manifest, json.loads((REPO / "schema/manifest.schema.json").read_text())
    )
    assert archmatrix.load(artifact.path).target == artifact.target


def test_a_hit_starts_no_process_and_imports_no_build_code(project):
    project.write("demo.cpp", CPU_SOURCE)
    first = archmatrix.jit("demo", "demo.cpp")
    shutil.rmtree(first.path.parents[1] / "build")
    (project.root / "demo.cpp").touch()
    script = f"""
        import sys
        events = []
        sys.addaudithook(lambda event, arguments: events.append(event))
        {CALL}
        spawning = ("subprocess", "os.fork", "os.posix_spawn", "os.exec")
        print([event for event in events if event.startswith(spawning)])
        heavy = ("archmatrix.drivers", "archmatrix.matrix", "yaml")
        print([name for name in sys.modules if name.startswith(heavy)])
    """
    assert project.python(project.write("hit.py", script)).stdout.split() == ["42", "[]", "[]"]


def test_an_edited_or_hidden_header_gives_new_code_in_the_same_process(project):
    def build():
        return archmatrix.jit("demo", [Path("src/demo.cpp")], include_dirs=["include"])

    project.write("src/demo.cpp", VALUE)
    header = project.write("include/value.h", "#define VALUE 1\n")
    first, dates = build(), header.stat()
    header.write_text("#define VALUE 2\n")
    os.utime(header, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    second = build()
    project.write("src/value.h", "#define VALUE 3\n")
    assert [artifact.cdll.answer() for artifact in (build(), second, first)] == [3, 2, 1]
    assert first.manifest["source_digest"] != second.manifest["source_digest"]


def test_flags_macros_and_named_texts():
    source = """
        #include "sum.h"
        #ifdef NDEBUG
        #error remove_flags did not work
        #endif
        extern "C" int answer() {
          int python = 1, id = 2;
          return sum(FLAG) + sum(LIST) + sum(NAMED) + HOST + BARE;
        }
    """
    header = (
        "#include <vector>\n"
        "int sum(std::vector<int> v) { int s = 0; for (int x : v) s += x; return s; }\n"
    )
    artifact = archmatrix.jit(
        "demo",
        {"main.cpp": source, "sum.h": header},
        flags=["-DFLAG={python}", "-ffast-math"],
        host_flags="-DHOST=100",
        remove_flags=["-DNDEBUG"],
        macros={"LIST": "{10, 20}", "NAMED": "{id}", "BARE": None},
        link=["m"],
    )
    assert artifact.cdll.answer() == 1 + 30 + 2 + 100 + 1
    assert artifact.manifest["precision_flags"] == ["-ffast-math"]


def test_another_compiler_compiles_again(project):
    compiles = counting_compiler(project)
    for _ in range(2):
        assert project.python("-c", CALL).stdout == "42\n"
    project.edit(".bin/g++", "exec ", "# upgraded\nexec ")
    project.python("-c", CALL)
    assert compiles.read_text().count("compiled") == 2


def test_a_lesser_cpu_does_not_get_this_one_s_code(project):
    project.write("demo.cpp", CPU_SOURCE)
    archmatrix.jit("demo", "demo.cpp")
    archmatrix.jit("demo", "demo.cpp", "x86-64-v3")
    script = """
        import archmatrix
        print(archmatrix.jit("demo", "demo.cpp").target)
        try:
            archmatrix.jit("demo", "demo.cpp", "x86-64-v3").cdll
        except ImportError as error:
            print(error)
    """
    done = finished(
        ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, project.write("old.py", script)]
    )
    assert done.stdout.startswith("x86-64-v2\n")
    assert "(x86-64-v2) cannot execute x86-64-v3" in done.stdout


def test_eight_processes_compile_once(project):
    compiles = counting_compiler(project)
    assert [child.communicate()[0] for child in [start(project) for _ in range(8)]] == [b"42\n"] * 8
    assert compiles.read_text() == "compiled\n"


def test_a_killed_process_blocks_nobody(project):
    compiles, hold = counting_compiler(project), project.write("hold", "")
    with start(project) as victim:
        while not compiles.exists():
            assert victim.poll() is None
            time.sleep(0.05)
        waiter = start(project)
        victim.kill()
    hold.unlink()
    assert waiter.communicate(timeout=300)[0] == b"42\n"


@pytest.mark.parametrize("victim", ["entry", "results/*/manifest.json", "results/*/lib/libdemo.so"])
def test_a_damaged_cache_mends_itself(victim):
    source = CPU_SOURCE + "// never loaded in this process\n"
    (path,) = archmatrix.jit("demo", source).path.parents[1].glob(victim)
    path.write_bytes(path.read_bytes()[:100])
    assert inspect(archmatrix.jit("demo", source).path / "lib/libdemo.so")["targets"] == ["x86-64"]


def test_a_compile_error_is_quoted_and_is_no_import_error(project):
    project.write("demo.cpp", "int answer() { return undeclared_name; }")
    with pytest.raises(archmatrix.Error, match="undeclared_name") as caught:
        archmatrix.jit("demo", "demo.cpp")
    assert not isinstance(caught.value, ImportError)
    project.write("demo.cpp", CPU_SOURCE)
    assert archmatrix.jit("demo", "demo.cpp").cdll.answer() == 42


def test_no_device_is_an_import_error_that_says_what_was_tried(monkeypatch):
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.setenv(variable, "")
    with pytest.raises(
        ImportError, match=r"(?s)cuda: tried .*nvidia-smi.*rocm: tried .*rocminfo.*target='sm_90'"
    ):
        archmatrix.jit("gpu", GPU_SOURCE)


def test_no_compiler_is_an_import_error_and_nothing_is_downloaded(project, monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(project.root / "cache"))
    monkeypatch.setenv("PATH", str(project.root))
    with pytest.raises(
        ImportError, match=r"(?s)g\+\+.* not found.*not fetched.*download=True"
    ) as caught:
        archmatrix.jit("demo", CPU_SOURCE)
    assert isinstance(caught.value, archmatrix.Error)
    assert not list(project.root.glob("cache/toolchains/*"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("../out", CPU_SOURCE), "cannot name"),
        (("", CPU_SOURCE), "cannot name"),
        (("demo", {"../out.cpp": CPU_SOURCE}), "cannot name"),
        (("demo", []), "no sources"),
        (("demo", ["absent.cpp"]), "no source file .*absent.cpp"),
        (("demo", CPU_SOURCE, "../sm_90"), "not a target"),
        (("demo", CPU_SOURCE, "sm_91"), "not a target"),
    ],
)
def test_bad_arguments_write_nothing(project, monkeypatch, arguments, words):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(project.root / "cache"))
    with pytest.raises(archmatrix.Error, match=words):
        archmatrix.jit(*arguments)
    assert not (project.root / "cache/jit").exists()

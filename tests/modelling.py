"""Random edits, kills and races.

After each, the artifacts and the wheel must return what the sources say. `Model.expected` works the
answer out from the files alone. The seed fixes the steps, though not their timing.
"""

import json
import os
import random
import re
import shutil
import time
import zipfile

import archmatrix
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.loader import load
from archmatrix.plan import builds
from building import library, start
from packing import package, wheel_of
from support import finished, git

# For each backend: CMake's language, the kernel's file, the target that is always listed,
# and one that comes and goes.
BACKENDS = {
    "cpu": ("CXX", "kernel.cpp", "x86-64", "x86-64-v2"),
    "cuda": ("CUDA", "kernel.cu", "sm_80", "sm_90"),
    "rocm": ("HIP", "kernel.hip", "gfx90a", "gfx942"),
}
KERNEL = """\
#include <cassert>
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include "demo/config.h"
#include "linked.h"
#include "current/version.h"
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
#if __has_include("generated.h")
#include "generated.h"
#else
#define GENERATED 0
#endif
#ifndef SYSTEM
#define SYSTEM 0
#endif
#ifndef OVERRIDE
#define OVERRIDE 0
#endif
#if defined(__CUDACC__) || defined(__HIP__)
template <int...> __global__ void marked(int* x) { *x = 1; }
template __global__ void marked<CONFIG, LINKED, VERSION, OPTIONAL>(int*);
#endif
int source(), dependency(), prebuilt(), embedded(), globbed() __attribute__((weak));
extern "C" int part(int index) {
  int parts[] = {source(), CONFIG, LINKED, VERSION, OPTIONAL, SYSTEM, dependency(), prebuilt(),
                 embedded(), globbed ? globbed() : 0, FLAG, READ, EXISTS, COUNT, GENERATED,
                 OVERRIDE};
  return parts[index];
}
"""
EMBEDDING = r"""
#include <cstdlib>
asm(".section .rodata\ntable: .incbin \"table.bin\"\n.byte 0\n.text");
extern "C" char table[] __attribute__((visibility("hidden")));
int embedded() { return std::atoi(table); }
"""
CALLING = "[{}.part(index) for index in range(16)]"
OWN_CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(demo CXX LANGUAGE)
file(GLOB sources *.cpp *.cu *.hip more/*.cpp)
add_custom_command(OUTPUT generated.h COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh > generated.h)
add_library(demo SHARED ${sources} generated.h)
target_include_directories(demo PRIVATE first second ${CMAKE_BINARY_DIR})
find_library(DEPENDENCY dependency REQUIRED)
target_link_libraries(demo ${DEPENDENCY} prebuilt)
file(STRINGS value.txt read)
set(exists 0)
if(EXISTS ${CMAKE_SOURCE_DIR}/switch.txt)
  set(exists 1)
endif()
file(GLOB data data/*.dat)
list(LENGTH data count)
target_compile_definitions(demo PRIVATE READ=${read} EXISTS=${exists} COUNT=${count})
"""
DEPENDENCY_CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(dependency CXX)
add_library(dependency STATIC dependency.cpp)
install(TARGETS dependency)
"""
MATRIX = """\
version: 1
project: {{name: demo, source: src}}
cmake: {{flags: [-DFLAG={flag}], host_flags: [-DFLAG={flag}], link_flags: ["-L{{root}}/vendor"]}}
backends: {{{backend}: {{targets: [{targets}], floors: {{driver: "{driver}"}}}}}}
dependencies: {{dependency: {{source: dependency}}}}
wheel: {{package: demo, source: python}}
test: {{run: [["true"]]}}
"""
KERNELS = """\
kernels:
  k:
    sources: ["**/*.cpp", "kernel.*"]
    include_dirs: [first, second]
    macros: [READ=0, EXISTS=0, COUNT=0]
    link: [dependency, prebuilt]
"""
# The text of each file, given a number.
ALWAYS_THERE = {
    "src/source.cpp": "int source() {{ return {}; }}\n",
    "src/second/demo/config.h": "#define CONFIG {}\n",
    "src/variants/one.h": "#define LINKED {}\n",
    "src/variants/two.h": "#define LINKED {}\n",
    "src/v1/version.h": "#define VERSION {}\n",
    "src/v2/version.h": "#define VERSION {}\n",
    "spare/config.h": "#define CONFIG {}\n",
    "dependency/value.h": "#define VALUE {}\n",
    "src/value.txt": "{}\n",
    "src/second/table.bin": "{}",
    "src/specs/spec.txt": "{}",
    "python/demo/api.py": "NUMBER = {}\n",
}
COME_AND_GO = {
    "src/demo/config.h": "#define CONFIG {}\n",
    "src/first/demo/config.h": "#define CONFIG {}\n",
    "src/second/optional.h": "#define OPTIONAL {}\n",
    "src/first/assert.h": "#define SYSTEM {}\n",
    "src/more/globbed.cpp": "int globbed() {{ return {}; }}\n",
    "src/switch.txt": "{}\n",
    "src/data/a.dat": "{}\n",
}


class Model:
    def __init__(self, project, backend, own_cmake, seed):
        self.backend = backend
        language, kernel_file, self.build, self.other_build = BACKENDS[backend]
        self.project, self.root, self.own_cmake = project, project.root, own_cmake
        self.random, self.numbers, self.history = (
            random.Random(seed),
            iter(range(10_000, 99_999)),
            [],
        )
        self.seconds = 1.0
        for name, text in ALWAYS_THERE.items():
            project.write(name, text.format(next(self.numbers)))
        package(project)
        project.write(f"src/{kernel_file}", KERNEL)
        project.write("src/embedding.cpp", EMBEDDING)
        project.write(
            "src/generate.sh", 'echo "#define GENERATED $(cat "$(dirname "$0")/specs/spec.txt")"'
        )
        project.write("src/first/.keep", "")
        project.write("dependency/CMakeLists.txt", DEPENDENCY_CMAKE)
        project.write(
            "dependency/dependency.cpp", '#include "value.h"\nint dependency() { return VALUE; }\n'
        )
        project.write(".gitignore", "/build\n/artifacts\n/dist\n")
        if own_cmake:
            project.write("src/CMakeLists.txt", OWN_CMAKE.replace("LANGUAGE", language))
        (self.root / "src/second/linked.h").symlink_to("../variants/one.h")
        (self.root / "src/current").symlink_to("v1")
        self.settings = {"flag": next(self.numbers), "driver": 500, "targets": self.build}
        self.change_matrix()
        self.replace_prebuilt()
        self.git("init")
        self.commit()

    # What the sources say, and what the artifact does

    def number_in(self, *names):
        found = next((self.root / name for name in names if (self.root / name).exists()), None)
        return int(re.search(rb"\d{5}", found.read_bytes())[0]) if found else 0

    def expected(self):
        read = self.number_in
        configured = [
            read("src/value.txt"),
            int(bool(read("src/switch.txt"))),
            int(bool(read("src/data/a.dat"))),
        ]
        configured.append(read("src/specs/spec.txt"))
        return [
            read("src/source.cpp"),
            read("src/demo/config.h", "src/first/demo/config.h", "src/second/demo/config.h"),
            read("src/second/linked.h"),
            read("src/current/version.h"),
            read("src/second/optional.h"),
            read("src/first/assert.h"),
            read("dependency/value.h"),
            read("vendor/number"),
            read("src/second/table.bin"),
            read("src/more/globbed.cpp"),
            read("matrix.yaml"),
            *(configured if self.own_cmake else [0, 0, 0, 0]),
            0,
        ]

    def listed(self):
        return re.search(r"targets: \[(.*?)\]", (self.root / "matrix.yaml").read_text())[1].split(
            ", "
        )

    def expected_of_wheel(self):
        driver = re.search(r'driver: "(\d+)"', (self.root / "matrix.yaml").read_text())[1]
        return self.number_in("python/demo/api.py"), dict.fromkeys(
            self.listed(), (driver, self.expected())
        )

    def call(self, path):
        env = {"LD_LIBRARY_PATH": self.stand_in_runtime(path)} if self.backend == "rocm" else {}
        script = f"import ctypes, sys; print({CALLING.format('ctypes.CDLL(sys.argv[1])')})"
        return json.loads(self.project.python("-S", "-c", script, path, **env).stdout)

    def stand_in_runtime(self, path):
        """Return the folder of a HIP runtime that does nothing.

        With it, the library's host code can be called.
        """
        folder = self.root.parent / "runtime"
        if not folder.exists():
            folder.mkdir()
            symbols = re.findall(r"U (\w+)@(hip_\S+)", finished(["nm", "-D", path]).stdout)
            versions = {
                version: "".join(f"{name};" for name, own in symbols if own == version)
                for _, version in symbols
            }
            (folder / "map").write_text(
                "".join(f"{version} {{{names}}};" for version, names in versions.items())
            )
            (folder / "hip.c").write_text(
                "".join(f"long {name}() {{ return 0; }}" for name, _ in symbols)
            )
            name = re.search(r"libamdhip64[\w.]+", finished(["readelf", "-d", path]).stdout)[0]
            finished(
                ["gcc", "-shared", "-fPIC", "hip.c", "-Wl,--version-script=map", "-o", name],
                cwd=folder,
            )
        return folder

    def actual(self, build):
        parts = self.call(library(self.project, build))
        if self.backend != "cpu":
            # The device function's name, as the audit read it, has four of the numbers too.
            (function,) = self.project.manifest(build)["functions"]
            numbers = re.findall(r"(?:Li|[< ])(\d+)", function["name"])
            assert list(map(int, numbers)) == parts[1:5], self.history[-6:]
        return parts

    def actual_of_wheel(self):
        site = self.root.parent / "site"
        shutil.rmtree(site, ignore_errors=True)
        zipfile.ZipFile(wheel_of(self.project)).extractall(site)
        found = {}
        for folder in (site / "demo/_kernels/artifacts").iterdir():
            manifest = json.loads((folder / "manifest.json").read_text())
            floors = manifest["loaders"][self.backend]["floors"]
            found[folder.name] = floors["driver"], self.call(folder / "lib/libdemo.so")
        if self.backend == "cpu":
            script = f"import demo; print({CALLING.format('demo.load().cdll')})"
            printed = self.project.python("-S", "-c", script, PYTHONPATH=site).stdout
            assert json.loads(printed) == found[max(found)][1]
        return self.number_in(site / "demo/api.py"), found

    def passes_for_current(self, name):
        """Check that another machine would not take a stale artifact for current.

        Such a machine has only the manifest and the sources.
        """
        matrix = load(self.root / "matrix.yaml")
        if Workspace(matrix, Options()).why_stale(builds.find(matrix, name), record=None):
            return False
        assert self.actual(name) == self.expected(), self.history[-6:]
        return True

    # Edits

    def save(self, name, content, whole=False):
        """Put a file in place in one of the ways that editors, copies and archives do.

        With `whole`, it is never seen half written.
        """
        path = self.root / name
        way = self.random.choice(
            ["renamed", "old renamed", *([] if whole else ["in place", "same date", "old date"])]
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        date = (
            path.stat().st_mtime_ns
            if path.exists() and way == "same date"
            else 10**18
            if "old" in way
            else None
        )
        written = self.root.parent / "saving" if "renamed" in way else path
        written.write_bytes(content)
        if date:
            os.utime(written, ns=(date, date))
        written.replace(path)
        return f"{name} ({way})"

    def edit_python(self, whole=False):
        return self.save("python/demo/api.py", f"NUMBER = {next(self.numbers)}\n".encode(), whole)

    def edit_file(self, whole=False):
        name, text = self.random.choice(list((ALWAYS_THERE | COME_AND_GO).items()))
        return self.save(name, text.format(next(self.numbers)).encode(), whole)

    def add_or_delete_file(self):
        name, text = self.random.choice(list(COME_AND_GO.items()))
        if not (self.root / name).exists():
            return self.save(name, text.format(next(self.numbers)).encode())
        (self.root / name).unlink()
        return f"{name} (deleted)"

    def change_matrix(self, whole=False):
        new = {
            "flag": next(self.numbers),
            "driver": self.random.randrange(500, 600),
            "targets": self.build
            if "," in self.settings["targets"]
            else f"{self.build}, {self.other_build}",
        }
        key = self.random.choice(list(new))
        self.settings[key] = new[key]
        text = MATRIX.format(backend=self.backend, **self.settings) + (
            "" if self.own_cmake else KERNELS
        )
        return f"{key} in {self.save('matrix.yaml', text.encode(), whole)}"

    def replace_prebuilt(self):
        number, scratch = next(self.numbers), self.root.parent
        (scratch / "prebuilt.cpp").write_text(f"int prebuilt() {{ return {number}; }}")
        finished(["g++", "-c", "-fPIC", "prebuilt.cpp"], cwd=scratch)
        finished(["ar", "rc", "prebuilt.a", "prebuilt.o"], cwd=scratch)
        self.project.write("vendor/number", str(number))
        return self.save("vendor/libprebuilt.a", (scratch / "prebuilt.a").read_bytes())

    def point_link_elsewhere(self):
        links = {
            "src/second/linked.h": {"../variants/one.h", "../variants/two.h"},
            "src/current": {"v1", "v2"},
        }
        name, targets = self.random.choice(list(links.items()))
        (other,) = targets - {os.readlink(self.root / name)}
        (self.root.parent / "link").symlink_to(other)
        (self.root.parent / "link").replace(self.root / name)
        return name

    def swap_folders(self):
        one, other, aside = (
            self.root / "src/second/demo",
            self.root / "spare",
            self.root.parent / "aside",
        )
        for old, new in ((one, aside), (other, one), (aside, other)):
            old.rename(new)

    def git(self, *arguments):
        return git(self.root, *arguments).stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "step")

    def check_out_earlier(self):
        self.commit()
        earlier = self.git("log", "--format=%H").split()
        self.git("read-tree", "-u", "--reset", self.random.choice(earlier))

    def edit(self):
        kinds = (
            [self.edit_file] * 4 + [self.add_or_delete_file] * 3 + [self.point_link_elsewhere] * 2
        )
        kinds += [self.change_matrix] * 3 + [
            self.replace_prebuilt,
            self.swap_folders,
            self.check_out_earlier,
        ]
        kind = self.random.choice(kinds)
        self.history.append(f"{kind.__name__} {kind() or ''}")

    # What happens between an edit and the build that is checked

    def building(self):
        running = start(self.project, "build", "all")
        time.sleep(self.random.random() * self.seconds)
        return running

    def nothing(self):
        pass

    def kill_a_build_then_edit(self):
        with self.building() as running:
            running.kill()
        self.edit()

    def edit_during_a_build(self):
        with self.building() as running:
            self.edit()
            assert "Traceback" not in running.communicate()[0]

    def edit_during_a_build_then_kill_it(self):
        with self.building() as running:
            self.edit()
            time.sleep(self.random.random() * self.seconds / 2)
            running.kill()

    def race_two_builds(self):
        with self.building() as first, start(self.project, "build", "all") as second:
            said = first.communicate()[0] + second.communicate()[0]
        assert (first.returncode, second.returncode) == (0, 0), said

    def build_with_an_override(self):
        number, language = next(self.numbers), BACKENDS[self.backend][0]
        if self.random.random() < 0.5:
            self.project.archmatrix(
                "build", self.build, f"-DCMAKE_{language}_FLAGS=-DOVERRIDE={number}"
            )
        else:
            self.project.archmatrix(
                "build", self.build, **{f"{language}FLAGS": f"-DOVERRIDE={number}"}
            )
        assert self.actual(self.build) == [*self.expected()[:-1], number], self.history[-6:]
        if self.random.random() < 0.5:
            self.delete_the_trees()

    def edit_during_a_wheel(self):
        """The wheel may be of the project before, between or after the edits, but of no mixture."""
        shutil.rmtree(self.root / "dist", ignore_errors=True)
        states = [self.expected_of_wheel()]
        with start(self.project, "wheel") as running:
            for _ in range(2):
                time.sleep(self.random.random() * self.seconds)
                kind = self.random.choice([self.edit_file, self.change_matrix, self.edit_python])
                self.history.append(f"{kind.__name__} {kind(whole=True)}")
                states.append(self.expected_of_wheel())
            said = running.communicate()[0]
        assert running.returncode == 0, (self.history[-6:], said)
        assert self.actual_of_wheel() in states, self.history[-6:]

    def delete_a_result(self):
        tops = ["build", *(f"artifacts/{name}" for name in self.listed())]
        made = sorted(
            path for top in tops for path in (self.root / top).rglob("*") if path.is_file()
        )
        path = made[int(self.random.random() * len(made))]
        if (
            path.name == "manifest.json"
            and not (self.root / "build/_inputs" / path.parent.name).exists()
        ):
            # With neither a manifest nor a record, the folder could be the user's, and is
            # rightly refused.
            return
        path.unlink()
        self.history.append(f"deleted {path}")

    def delete_the_trees(self):
        shutil.rmtree(self.root / "build")

    def start_afresh(self):
        for top in ("build", "artifacts"):
            shutil.rmtree(self.root / top, ignore_errors=True)

    def step(self):
        self.edit()
        events = [self.nothing] * 4 + [
            self.kill_a_build_then_edit,
            self.edit_during_a_build,
            self.delete_a_result,
        ] * 2
        events += [self.edit_during_a_build_then_kill_it, self.race_two_builds, self.start_afresh]
        events += [
            self.build_with_an_override,
            self.build_with_an_override,
            self.edit_during_a_wheel,
        ]
        event = self.random.choice([*events, self.delete_the_trees])
        self.history.append(event.__name__)
        event()
        for name in self.listed():
            self.passes_for_current(name)
        self.run_and_check(self.random.choice(["build", "build", "build", "test", "wheel"]))

    def run_and_check(self, command):
        self.history.append(command)
        started = time.monotonic()
        done = self.project.archmatrix(
            command, *([] if command == "wheel" else ["all"]), expect=None
        )
        self.seconds = 0.8 * self.seconds + 0.2 * max(time.monotonic() - started, 0.6)
        assert done.returncode == 0, (self.history[-6:], done.text)
        for name in self.listed():
            assert self.passes_for_current(name), self.history[-6:]
        if command == "wheel":
            assert self.actual_of_wheel() == self.expected_of_wheel(), self.history[-6:]
        if self.backend == "cpu":
            assert archmatrix.load(self.root / "artifacts").target == self.listed()[-1], (
                self.history[-6:]
            )

    def walk(self, steps):
        self.run_and_check("wheel")
        for _ in range(steps):
            self.step()

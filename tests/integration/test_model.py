"""Random edits, kills and races, after each of which the artifact must return what the sources say.

`Model.expected` works the answer out from the files alone. The seed fixes the steps, though not their timing.
"""

import ctypes
import os
import random
import re
import shutil
import time

import pytest

from archmatrix.engine.inputs import digest
from archmatrix.matrix.loader import load
from archmatrix.plan import builds
from archmatrix.runtime import manifest as manifests
from building import fingerprint, library, start, use_cache
from support import finished

BUILD = "x86-64"
KERNEL = """\
#include <cassert>
#include "demo/config.h"
#include "linked.h"
#include "current/version.h"
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
#ifndef SYSTEM
#define SYSTEM 0
#endif
int source(), dependency(), prebuilt(), globbed() __attribute__((weak));
extern "C" int part(int index) {
  int parts[] = {source(), CONFIG, LINKED, VERSION, OPTIONAL, SYSTEM, dependency(), prebuilt(),
                 globbed ? globbed() : 0, FLAG, READ, EXISTS, COUNT};
  return parts[index];
}
"""
OWN_CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(demo CXX)
file(GLOB sources *.cpp more/*.cpp)
add_library(demo SHARED ${sources})
target_include_directories(demo PRIVATE first second)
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
backends: {{cpu: {{targets: [x86-64]}}}}
dependencies: {{dependency: {{source: dependency}}}}
cmake: {{flags: [-DFLAG={}], link_flags: ["-L{{root}}/vendor"]}}
"""
KERNELS = """\
kernels:
  k:
    sources: ["**/*.cpp"]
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
    def __init__(self, project, own_cmake, seed):
        self.project, self.root, self.own_cmake = project, project.root, own_cmake
        self.random, self.numbers, self.history = random.Random(seed), iter(range(10_000, 99_999)), []
        self.seconds = 1.0
        for name, text in ALWAYS_THERE.items():
            project.write(name, text.format(next(self.numbers)))
        project.write("src/kernel.cpp", KERNEL)
        project.write("src/first/.keep", "")
        project.write("dependency/CMakeLists.txt", DEPENDENCY_CMAKE)
        project.write("dependency/dependency.cpp", '#include "value.h"\nint dependency() { return VALUE; }\n')
        project.write(".gitignore", "/build\n/artifacts\n")
        if own_cmake:
            project.write("src/CMakeLists.txt", OWN_CMAKE)
        (self.root / "src/second/linked.h").symlink_to("../variants/one.h")
        (self.root / "src/current").symlink_to("v1")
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
        configured = [read("src/value.txt"), int(bool(read("src/switch.txt"))), int(bool(read("src/data/a.dat")))]
        return [
            read("src/source.cpp"),
            read("src/demo/config.h", "src/first/demo/config.h", "src/second/demo/config.h"),
            read("src/second/linked.h"),
            read("src/current/version.h"),
            read("src/second/optional.h"),
            read("src/first/assert.h"),
            read("dependency/value.h"),
            read("vendor/number"),
            read("src/more/globbed.cpp"),
            read("matrix.yaml"),
            *(configured if self.own_cmake else [0, 0, 0]),
        ]

    def actual(self):
        copy = self.root.parent / f"{fingerprint(self.project, BUILD)}.so"  # the loader remembers a path
        if not copy.exists():
            shutil.copy(library(self.project, BUILD), copy)
        return [ctypes.CDLL(str(copy)).part(index) for index in range(13)]

    def check_digest(self):
        """Another machine, which has only the manifest and the sources, must not take a stale artifact for current."""
        folder = self.root / "artifacts" / BUILD
        if (folder / "manifest.json").exists() and library(self.project, BUILD).exists():
            matrix = load(self.root / "matrix.yaml")
            current = digest.matches(matrix, builds.find(matrix, BUILD), manifests.read(folder))
            assert not current or self.actual() == self.expected(), self.history[-6:]
            return current
        return False

    # Edits

    def save(self, name, content):
        """Put a file in place in one of the ways that editors, copies and archives do."""
        path, way = (
            self.root / name,
            self.random.choice(["in place", "same date", "old date", "renamed", "old renamed"]),
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        date = path.stat().st_mtime_ns if path.exists() and way == "same date" else 10**18 if "old" in way else None
        written = self.root.parent / "saving" if "renamed" in way else path
        written.write_bytes(content)
        if date:
            os.utime(written, ns=(date, date))
        written.replace(path)
        return f"{name} ({way})"

    def edit_file(self):
        name, text = self.random.choice(list((ALWAYS_THERE | COME_AND_GO).items()))
        return self.save(name, text.format(next(self.numbers)).encode())

    def add_or_delete_file(self):
        name, text = self.random.choice(list(COME_AND_GO.items()))
        if not (self.root / name).exists():
            return self.save(name, text.format(next(self.numbers)).encode())
        (self.root / name).unlink()
        return f"{name} (deleted)"

    def change_matrix(self):
        text = MATRIX.format(next(self.numbers)) + ("" if self.own_cmake else KERNELS)
        return self.save("matrix.yaml", text.encode())

    def replace_prebuilt(self):
        number, scratch = next(self.numbers), self.root.parent
        (scratch / "prebuilt.cpp").write_text(f"int prebuilt() {{ return {number}; }}")
        finished(["g++", "-c", "-fPIC", "prebuilt.cpp"], cwd=scratch)
        finished(["ar", "rc", "prebuilt.a", "prebuilt.o"], cwd=scratch)
        self.project.write("vendor/number", str(number))
        return self.save("vendor/libprebuilt.a", (scratch / "prebuilt.a").read_bytes())

    def point_link_elsewhere(self):
        links = {"src/second/linked.h": {"../variants/one.h", "../variants/two.h"}, "src/current": {"v1", "v2"}}
        name, targets = self.random.choice(list(links.items()))
        (other,) = targets - {os.readlink(self.root / name)}
        (self.root.parent / "link").symlink_to(other)
        (self.root.parent / "link").replace(self.root / name)
        return name

    def swap_folders(self):
        one, other, aside = self.root / "src/second/demo", self.root / "spare", self.root.parent / "aside"
        for old, new in ((one, aside), (other, one), (aside, other)):
            old.rename(new)

    def git(self, *arguments):
        return finished(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], cwd=self.root
        ).stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "step")

    def check_out_earlier(self):
        self.commit()
        earlier = self.git("log", "--format=%H").split()
        self.git("read-tree", "-u", "--reset", self.random.choice(earlier))

    def edit(self):
        kinds = [self.edit_file] * 4 + [self.add_or_delete_file] * 3 + [self.point_link_elsewhere] * 2
        kinds += [self.change_matrix, self.replace_prebuilt, self.swap_folders, self.check_out_earlier]
        kind = self.random.choice(kinds)
        self.history.append(f"{kind.__name__} {kind() or ''}")

    # What happens between an edit and the build that is checked

    def building(self):
        running = start(self.project, "build", BUILD)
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
        with self.building() as first, start(self.project, "build", BUILD) as second:
            said = first.communicate()[0] + second.communicate()[0]
        assert (first.returncode, second.returncode) == (0, 0), said

    def delete_a_result(self):
        made = sorted(path for top in ("build", "artifacts") for path in (self.root / top).rglob("*") if path.is_file())
        path = made[int(self.random.random() * len(made))]
        path.unlink()
        self.history.append(f"deleted {path}")

    def start_afresh(self):
        for top in ("build", "artifacts"):
            shutil.rmtree(self.root / top)

    def step(self):
        self.edit()
        events = [self.nothing] * 4 + [self.kill_a_build_then_edit, self.edit_during_a_build, self.delete_a_result] * 2
        event = self.random.choice(
            [*events, self.edit_during_a_build_then_kill_it, self.race_two_builds, self.start_afresh]
        )
        self.history.append(event.__name__)
        event()
        self.check_digest()
        self.build_and_check()

    def build_and_check(self):
        started = time.monotonic()
        done = self.project.archmatrix("build", BUILD, expect=None)
        self.seconds = 0.8 * self.seconds + 0.2 * max(time.monotonic() - started, 0.6)
        assert done.returncode == 0, (self.history[-6:], done.text)
        assert self.actual() == self.expected(), self.history[-6:]
        assert self.check_digest(), self.history[-6:]


@pytest.mark.parametrize("cache", ["none", "ccache"])
@pytest.mark.parametrize("cmake", ["supplied", "own"])
def test_the_artifact_always_says_what_the_sources_do(project, tmp_path, request, cmake, cache):
    use_cache(project, cache, tmp_path)
    model = Model(project, cmake == "own", f"{request.config.getoption('--model-seed')} {cmake} {cache}")
    model.build_and_check()
    for _ in range(request.config.getoption("--model-steps")):
        model.step()

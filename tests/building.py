"""Small projects and probes of their results, for the tests of the build engine."""

import ctypes
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time

from support import CPU_SOURCE, GPU_SOURCE

TARGETS = {"cpu": "x86-64-v2", "cuda": "sm_90", "rocm": "gfx942"}


def simple(project, backend="cpu", *, targets=None, top="", settings="", kernel=""):
    """One kernel in src/. Returns the first target."""
    targets = targets or [TARGETS[backend]]
    name = "k.cpp" if backend == "cpu" else "k.cu"
    project.write(f"src/{name}", CPU_SOURCE if backend == "cpu" else GPU_SOURCE)
    project.matrix(
        f"project: {{name: demo, source: src}}\n{top}\n"
        f"backends:\n  {backend}: {{targets: [{', '.join(targets)}], {settings}}}\n"
        f"kernels:\n  k: {{sources: {{{backend}: [{name}]}}, {kernel}}}\n"
    )
    return targets[0]


def library(project, build):
    return project.root / "artifacts" / build / "lib" / "libdemo.so"


def fingerprint(project, build):
    return hashlib.sha256(library(project, build).read_bytes()).hexdigest()


def answer(project, build="x86-64-v2"):
    """The loader remembers a path, so each version is called from a copy of its own."""
    copy = project.root.parent / f"{fingerprint(project, build)}.so"
    if not copy.exists():
        shutil.copy(library(project, build), copy)
    return ctypes.CDLL(str(copy)).answer()


def start(project, *arguments, module="archmatrix", **env):
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        cwd=project.root,
        env={**os.environ, **project.env, **{name: str(value) for name, value in env.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def installed_cuda(project, version):
    """Puts a real toolkit of this version on PATH, as a user's own would be."""
    root = (
        project.archmatrix("toolchain", "install", "cuda", version)
        .stdout.strip()
        .rpartition(" is in ")[2]
    )
    return project.program("nvcc", f'exec "{root}/bin/nvcc" "$@"')


def commands(project, build):
    return [
        entry["command"]
        for entry in json.loads(
            (project.root / "build" / build / "compile_commands.json").read_text()
        )
    ]


def use_cache(project, cache, folder):
    project.env |= {"ARCHMATRIX_COMPILER_CACHE": cache, "CCACHE_DIR": str(folder / "ccache")}

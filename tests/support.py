"""A scratch project that tests drive as a user would, through real processes."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
NOXFILE = "import archmatrix\narchmatrix.register()\n"

CPU_SOURCE = 'extern "C" int answer() { return 42; }\n'
GPU_SOURCE = """\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void scale(float* x) { x[threadIdx.x] *= 2; }
"""


def finished(command, *, expect=0, cwd=None, env=None):
    """Run a command, and check its exit code unless `expect` is None.

    Both streams are also joined in `.text`. A value of None in `env` unsets the variable.
    """
    merged = {
        name: str(value)
        for name, value in {**os.environ, **(env or {})}.items()
        if value is not None
    }
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=merged, capture_output=True, text=True, timeout=900
    )
    done.text = done.stdout + done.stderr
    assert expect is None or done.returncode == expect, done.text
    return done


def git(folder, *arguments):
    """Run git with an identity, so that it can commit on any machine."""
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return finished(["git", *identity, *arguments], cwd=folder)


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.env = {}
        self.write("noxfile.py", NOXFILE)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def matrix(self, text):
        return self.write("matrix.yaml", "version: 1\n" + textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def program(self, name, text):
        """Write a stand-in program, first on the project's PATH. With no `#!` line, sh runs it."""
        text = textwrap.dedent(text).lstrip("\n")
        path = self.write(f".bin/{name}", text if text.startswith("#!") else f"#!/bin/sh\n{text}")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
        return path

    def run(self, *command, expect=0, **env):
        return finished(command, expect=expect, cwd=self.root, env=self.env | env)

    def python(self, *arguments, expect=0, **env):
        return self.run(sys.executable, *arguments, expect=expect, **env)

    def archmatrix(self, *arguments, expect=0, **env):
        done = self.python("-m", "archmatrix", *arguments, expect=expect, **env)
        assert "Traceback" not in done.stderr, done.text
        return done

    def nox(self, *arguments, expect=0, **env):
        return self.python("-m", "nox", *arguments, expect=expect, **env)

    def json(self, *arguments, **env):
        return json.loads(self.archmatrix(*arguments, "--json", **env).stdout)

    def manifest(self, build):
        return json.loads((self.root / "artifacts" / build / "manifest.json").read_text())

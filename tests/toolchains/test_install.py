"""The package as users get it, in a folder that has nothing of this repository."""

import shutil
import site
import sys

import pytest

from support import CPU_SOURCE, GPU_SOURCE, REPO, finished, git


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_builds_and_tests(project, tmp_path, way, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(
        REPO,
        source,
        ignore=lambda folder, names: [
            n
            for n in names
            if folder == str(REPO)
            and n not in ("pipeline", "schema", "pyproject.toml", "README.md", "LICENSE")
        ],
    )
    if way == "wheel":
        finished([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source)
        (wanted,) = source.glob("dist/*.whl")
    else:
        git(source, "init")
        git(source, "add", ".")
        git(source, "commit", "-m", "all")
        wanted = f"git+{source.as_uri()}"
    # The dependencies come from this environment, but not its own, editable archmatrix.
    finished([sys.executable, "-m", "venv", "--without-pip", venv])
    (next(venv.glob("lib/*/site-packages")) / "dependencies.pth").write_text(
        "\n".join(site.getsitepackages())
    )
    python = venv / "bin/python"
    finished(
        [
            python,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--ignore-installed",
            wanted,
        ]
    )
    shutil.rmtree(source)
    for program in ("ninja", "uv"):
        (venv / "bin" / program).symlink_to(shutil.which(program))
    script = "import archmatrix; print(archmatrix.__file__)"
    assert str(venv) in finished([python, "-c", script], cwd=project.root).stdout

    project.write("k.cu", GPU_SOURCE)
    project.write("k.cpp", CPU_SOURCE)
    project.write(
        "test_k.py", "def test_answer(artifact):\n    assert artifact.cdll.answer() == 42\n"
    )
    project.matrix("""
        test: {pytest: test_k.py}
        backends: {rocm: {targets: gfx942}, cpu: {targets: x86-64-v2}}
        kernels: {k: {sources: {rocm: k.cu, cpu: k.cpp}}}
    """)
    assert "1 passed" in finished([python, "-m", "nox"], cwd=project.root).text
    finished([python, "-m", "nox", "-s", "build-gfx942"], cwd=project.root)
    assert project.manifest("gfx942")["audit"] == "verified"

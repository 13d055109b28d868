"""The simulator's speed, with all its checks: `python benchmarks/simulator.py`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]


def test_session(folder: Path, chip: str) -> str:
    command = [sys.executable, "-m", "nox", "-s", f"test-{chip}"]
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True)
    assert f"; simulated, as {chip}" in done.stdout, done.stdout
    return done.stdout


def time_kernels(folder: Path, chip: str) -> None:
    shutil.copytree(REPO / "benchmarks/simulated", folder)
    shutil.copy(REPO / "noxfile.py", folder)
    # A kernel's file is part of its translation, so in a new folder none is cached.
    print("| Kernel | Simulated | Plain C++ | Ratio | First launch adds |\n|---|--:|--:|--:|--:|")
    for line in test_session(folder, chip).splitlines():
        if line.startswith("| "):
            print(line)


def time_the_example(chip: str) -> None:
    test_session(REPO, chip)
    started = time.monotonic()
    counts = test_session(REPO, chip).splitlines()[-1]
    print(f"\nThe example, once warm: {time.monotonic() - started:.0f} s for {counts}")


if __name__ == "__main__":
    for simulated in ("sm_90", "gfx942"):
        print(f"\n{simulated}\n")
        with tempfile.TemporaryDirectory() as scratch:
            time_kernels(Path(scratch, "project"), simulated)
        time_the_example(simulated)

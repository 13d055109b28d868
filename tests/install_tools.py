"""Installs the conda-forge programs that the tests use, under a given folder."""

import os
import sys
from pathlib import Path

from archmatrix.system import files
from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Part

PACKAGES = {
    "conda": ("actionlint==1.7.12", "cuda-cuobjdump==13.0.85", "sccache==0.11.0"),
    "python": ("python=3.13",),  # another than the tests' own, and not on PATH
}

folder = Path(sys.argv[1]).absolute()
os.environ["ARCHMATRIX_CACHE"] = str(folder)
for name, packages in PACKAGES.items():
    files.link(folder / name, store.fetch(Part("test tools", conda=packages)))

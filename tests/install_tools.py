"""Installs the conda-forge programs that the tests use, and links a given path to their folder."""

import os
import sys
from pathlib import Path

from archmatrix.system import files
from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Part

PACKAGES = ("actionlint==1.7.12", "cuda-cuobjdump==13.0.85", "sccache==0.11.0")

link = Path(sys.argv[1]).absolute()
os.environ["ARCHMATRIX_CACHE"] = str(link.parent)
files.remove(link)
files.link(link, store.fetch(Part("test tools", conda=PACKAGES)))

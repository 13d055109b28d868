"""The extension module, in a checkout. The wheel has a file of its own in this one's place."""

import os
import sys
from pathlib import Path

import archmatrix

_FOLDER = os.environ.get("ARCHMATRIX_ARTIFACT") or Path(__file__).parents[1] / "artifacts"
sys.modules[__name__] = archmatrix.load(_FOLDER).module

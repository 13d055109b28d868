"""Started by path, with `python -I -S`, so it has to find its own package."""

import os
import sys

sys.path.append(os.path.abspath(os.path.join(__file__, "../../../../..")))

from archmatrix.drivers.cmake.launcher.launch import main

try:
    sys.exit(main(sys.argv[1:]))
except KeyboardInterrupt:
    sys.exit(130)
except OSError as error:
    sys.exit(f"error: {error}")

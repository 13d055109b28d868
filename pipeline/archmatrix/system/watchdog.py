"""A program that waits for its parent's death, and then ends the children that the parent left.

The parent writes `+PID` and `-PID` as children come and go. However it dies, the pipe closes.
It is started by path, with `python -I -S`, so it has to find its own package.
"""

import os
import sys

sys.path.append(os.path.abspath(os.path.join(__file__, "../../..")))

from archmatrix.system import reaper


def main() -> None:
    running: set[int] = set()
    for line in sys.stdin:
        pid = int(line[1:])
        if line.startswith("+"):
            running.add(pid)
        else:
            running.discard(pid)
    reaper.end_sessions(running)


if __name__ == "__main__":
    main()

"""What the simulator must know of a translated kernel, whatever it was translated from."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Sequence

from archmatrix.simulator.errors import NotSimulated

FIRST_SHARED = 1024  # kFirstShared of native/core/races.cpp
SHARED_GAP = 256

_SHARED_ALIGNMENT = 128
_DYNAMIC_ALIGNMENT = 1024  # the swizzled layouts of wgmma count on it
_MOST_SITES = 1 << 18
_MOST_INLINED_ACCESSES = 150
_LIBRARY = re.compile(
    r"/(site|dist)-packages/|^/usr/include/|/targets/[\w-]+/include/|/clang/[\d.]+/include/"
    r"|/include/(cutlass|cute|hip/amd_detail|hipcub|rocprim|rocwmma|thrust)/"
)

_SOURCE = """\
static const char* const kSites[] = {{{sites}}};
static const sim::Range kShared[] = {{{shared}{{0, 0}}}};
extern "C" const sim::Kernel sim_kernel = {{
  {entry}, kSites, kShared, {facts.dynamic_shared_start}, {facts.cell_size}, {facts.stack_bytes},
  {warp_size}, {facts.takes_turns:d}, {writes_copies:d}}};
"""


class KernelFacts:
    """Collects the fields of Kernel in native/core/kernel.h, while the code is translated."""

    def __init__(self) -> None:
        self.cell_size = 4
        self.stack_bytes = 0
        self.takes_turns = False
        self.accesses = 0
        self.shared: dict[Hashable, range] = {}
        """Where each static variable of shared memory lies."""
        self._sites: dict[str, int] = {}
        self._shared_end = FIRST_SHARED

    def site(self, position: str) -> int:
        if len(self._sites) == _MOST_SITES:
            raise NotSimulated(f"a kernel of more than {_MOST_SITES} lines")
        return self._sites.setdefault(position, len(self._sites))

    def place_shared(self, variable: Hashable, size: int, alignment: int) -> int:
        """Return where a variable starts in shared memory. There is a gap after each."""
        if variable not in self.shared:
            start = aligned(self._shared_end, max(alignment, _SHARED_ALIGNMENT))
            self.shared[variable] = range(start, start + size)
            self._shared_end = start + size + SHARED_GAP
        return self.shared[variable].start

    @property
    def dynamic_shared_start(self) -> int:
        return aligned(self._shared_end, _DYNAMIC_ALIGNMENT)

    def note_access(self, space: str, size: int) -> None:
        if space in ("shared", "generic"):
            self.cell_size = min(self.cell_size, size)

    @property
    def macros(self) -> dict[str, str]:
        """Return those that native/core/loads.h needs."""
        inlining = "always_inline" if self.accesses <= _MOST_INLINED_ACCESSES else "noinline"
        return {
            "SIM_CELL_SIZE": str(self.cell_size),
            "SIM_ACCESS": f"static __attribute__(({inlining})) inline",
        }

    def source(self, entry: str, warp_size: int, *, writes_copies: bool = False) -> str:
        """Return the C++ that exports the kernel whose first function is `entry`."""
        return _SOURCE.format(
            facts=self,
            entry=entry,
            sites=",\n".join(quoted(site) for site in [*self._sites, ""]),
            shared="".join(f"{{{each.start}, {len(each)}}}, " for each in self.shared.values()),
            warp_size=warp_size,
            writes_copies=writes_copies,
        )


def position_of(lines: Sequence[str]) -> str:
    """Return a text such as `a.cuh:3, called from a.cu:12`, without the lines of libraries."""
    own = [line for line in lines if not _LIBRARY.search(line)]
    return ", called from ".join(dict.fromkeys(own or lines[-1:]))


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def quoted(text: str) -> str:
    """Return a text as a string of C++."""
    return json.dumps(text, ensure_ascii=False)

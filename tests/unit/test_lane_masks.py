"""The warnings that we ask Clang for are taken out again, and nothing else is."""

import pytest

from archmatrix.dialects import lane_masks

OURS = b"""\
In file included from k.hip:1:
h.h:2:9: \x1b[0;1;35mwarning: \x1b[0mimplicit conversion loses precision [-Wshorten-64-to-32]
    2 |   T v = __ballot(p);
      |     ~   ^~~~~~~~~~~
k.hip:9:4: note: in instantiation of function template specialization 'f<int>' requested here
    9 |    f<int>(1);
      |    ^
"""
WARNING = b"In file included from k.hip:2:\ng.h:7:7: warning: unused variable 'x'\n    7 | int x;\n"
ERROR = b"k.hip:8:1: error: unknown type name 'y'\n    8 | y z;\n      | ^\n"


def end(counts, target="gfx942"):
    return f"{counts} generated when compiling for {target}.\n".encode()


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (OURS + end("1 warning"), b""),
        (OURS + WARNING + end("2 warnings"), WARNING + end("1 warning")),
        (ERROR + OURS + end("1 warning and 1 error"), ERROR + end("1 error")),
        (b"ld.lld: error: no\n" + WARNING + b"cut", b"ld.lld: error: no\n" + WARNING + b"cut"),
    ],
    ids=["alone", "beside a warning", "beside an error", "absent"],
)
def test_the_user_sees_what_the_compiler_would_have_said(printed, shown):
    assert lane_masks.without_narrowings(printed) == shown


@pytest.mark.parametrize(
    ("target", "flags", "count"),
    [("gfx90a", [], 1), ("host", [], 0), ("gfx1100", [], 0), ("gfx1100", ["-mwavefrontsize64"], 1)],
)
def test_only_a_pass_for_64_lanes_counts(target, flags, count):
    assert len(lane_masks.places(OURS + end("1 warning", target), flags)) == count


def test_a_project_that_asks_for_the_warning_keeps_it():
    assert not lane_masks.is_left_to_us(["clang++", "-Werror=conversion"])
    assert lane_masks.is_left_to_us(["clang++", "-Wall", "-Wno-conversion"])

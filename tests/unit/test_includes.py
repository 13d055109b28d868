import pytest

from archmatrix.system import includes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#include "a.h"', [("include", "a.h", True)]),
        ("  #  include_next <a/b.h>", [("include", "a/b.h", False)]),
        ('/* why */ #include \\\n  "a.h"', [("include", "a.h", True)]),
        ('// #include "a.h"', []),
        ("#include HEADER", [("include", "", False)]),
        ("#if __has_include (<a.h>)", [("asked", "a.h", False)]),
        ('#embed "a.bin"', [("embed", "a.bin", True)]),
        ('.incbin "a.bin"', [("assembler", "a.bin", True)]),
        (r'asm(".include \"a.s\"");', [("assembler", "a.s", True)]),
        (r'asm(".incbin \"" NAME "\"");', [("assembler", "", False)]),
        ("options.include = true;", []),
    ],
)
def test_what_a_source_names(text, expected):
    assert [reference[:3] for reference in includes.scan(text)] == expected


def test_a_macro_may_hold_a_headers_name():
    named = includes.in_macros('#define A "a.h"\n#define B <b.h>\n#define C 1')
    assert [each.name for each in named] == ["a.h", "b.h"]


def test_a_byte_order_mark_and_bytes_that_are_not_utf_8_hide_nothing(tmp_path):
    (tmp_path / "k.cpp").write_bytes(b'\xef\xbb\xbf#include "a.h"\r\n// \xe9\r\n#include "b.h"\r\n')
    assert includes.headers(includes.read(tmp_path / "k.cpp")) == ["a.h", "b.h"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            '// a\n/* b */\n#pragma once\n# include <a>\n#include "b" // c\nint x;\n#include <d>',
            "ab",
        ),
        ("/* a */ int x; /* b */\n#include <a>", ""),
        ("// goes on \\\n#include <a>", ""),
        ("#include <a>\n#if X\n#include <b>\n#endif", "a"),
        ("#include_next <a>\n#include <b>", ""),
        ("#include NAME\n#include <b>", ""),
    ],
)
def test_the_includes_before_any_code(text, names):
    assert [each.name for each in includes.leading(text)] == list(names)


def test_a_guard_is_told_from_a_default():
    assert includes.is_guarded("/* licence */\n#ifndef A_H\n#define A_H 1\n#endif")
    assert includes.is_guarded("#if !defined(STABLE)\n#pragma once\n#endif")
    assert not includes.is_guarded("#ifndef A\n#error no A\n#endif\nROW(1)")

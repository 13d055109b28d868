"""Turns a compile line of any compiler into one that clangd can parse a file with.

Only the flags that decide what a source means are kept, since clangd reports each flag that it does
not know as an error, and the user's clangd may be of any version.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from archmatrix.drivers.cmake.launcher.flags import sets_language

_TAKE_A_VALUE = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_NVCC_NAMES = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--std": "-std",
}
_NVCC_HOST_WRAPPERS = ("-Xcompiler", "--compiler-options")
_FOR_OTHER_TOOLS = ("-Xclang", "-mllvm", "-Xarch_device", "-Xptxas", "-Xcudafe", "-Xlinker")
_KEPT = re.compile(
    r"-std=.*|-O[0-3sg]?|-pthread|--(sysroot|gcc-install-dir|gcc-toolchain|rocm-path)=.*"
    r"|-march=.*|-m(no-)?(sse|ssse|avx|amx|fma|f16c|bmi|popcnt|lzcnt|aes|pclmul|gfni|vaes).*"
    r"|-f(no-)?(exceptions|rtti|fast-math|(un)?signed-char|char8_t|ms-extensions|gpu-rdc)"
    r"|-W(?!error|fatal-errors)[\w+-]+"
)
_COMMA = re.compile(r"(?<!\\),")


def language(arguments: Sequence[str], source: str) -> str:
    """Return the language in which a line compiles its source, as Clang's `-x` names it."""
    words = list(arguments)
    if sets_language(words, "cu") or sets_language(words, "cuda"):
        return "cuda"
    if sets_language(words, "hip") or "-xhip" in words:
        return "hip"
    if source.endswith(".c"):
        return "c"
    return "hip" if os.path.basename(words[0]) == "hipcc" else "c++"


def for_parsing(arguments: Sequence[str]) -> list[str]:
    """Return the flags of a compile line that bear on parsing, as Clang spells them."""
    is_nvcc = sets_language(list(arguments), "cu")
    words = iter(_from_nvcc(arguments[1:]) if is_nvcc else arguments[1:])
    kept = []
    for word in words:
        if word in _FOR_OTHER_TOOLS:
            next(words, "")
        elif word in _TAKE_A_VALUE:
            kept += [word, next(words, "")]
        elif word.startswith(_TAKE_A_VALUE) and word != "-include-pch":
            option = next(option for option in _TAKE_A_VALUE if word.startswith(option))
            kept += [option, word.removeprefix(option)]
        elif _KEPT.fullmatch(word):
            kept.append(word)
    return kept


def _from_nvcc(arguments: Sequence[str]) -> Iterator[str]:
    """Yield nvcc's arguments as GCC would take them, with those for the host among them."""
    words = iter(arguments)
    for word in words:
        if re.match(r"-[DUI].", word):
            option, value = word[:2], word[2:].removeprefix("=")
        else:
            option, _, value = word.partition("=")
            option = _NVCC_NAMES.get(option, option)
        if option not in (*_TAKE_A_VALUE, *_NVCC_HOST_WRAPPERS, "-std"):
            yield word
            continue
        # nvcc takes a list after most options.
        for item in _COMMA.split(value or next(words, "")):
            item = item.replace("\\,", ",")
            if option in _NVCC_HOST_WRAPPERS:
                yield from item.split()
            elif option == "-std":
                yield f"-std={item}"
            else:
                yield from (option, item)

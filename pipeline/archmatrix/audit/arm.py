"""Reads 64-bit Arm instructions: which of them need more than ARMv8.0-A."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from archmatrix.audit.elf import Elf, is_code
from archmatrix.audit.span import Span
from archmatrix.audit.steps import Flow, Step

POINTS_TO_SYMBOL = (257, 1025, 1026)  # R_AARCH64_ABS64, R_AARCH64_GLOB_DAT and R_AARCH64_JUMP_SLOT
POINTS_TO_OFFSET = 1027  # R_AARCH64_RELATIVE

_WORD_SIZE = 4
_BLOCK = 1 << 20
_SYMBOL = struct.Struct("<I2xHQ8x")
"""A symbol's name, its section and its address."""

# From bit 31 down, with a dot for any bit. The first that fits counts.
_ENCODINGS = (
    ("..111000 ..1..... 0...00.. ........", "ATOMICS"),  # ldadd and its kin
    ("..111000 ..1..... 100000.. ........", "ATOMICS"),  # swp
    ("..001000 1.1..... .11111.. ........", "ATOMICS"),  # cas
    ("0.001000 0.1..... .11111.. ........", "ATOMICS"),  # casp
    ("..111000 10111111 110000.. ........", "RCPC"),  # ldapr
    ("..011001 ..0..... ....00.. ........", "RCPC"),  # ldapur, stlur
    ("00011.01 ..0..... ....01.. ........", "MOPS"),
    ("1101011. ...11111 00001... ........", "PAUTH"),  # retaa and others that are no hint
    ("...0010. ........ ........ ........", "SVE"),
    ("1..0000. ........ ........ ........", "SME"),
    (".0011010 110..... 010..... ........", "CRC32"),
    ("0..01110 100..... 100101.. ........", "DOTPROD"),
    ("0..01111 10...... 1110.0.. ........", "DOTPROD"),  # by element
    ("01.01110 100..... 1010.1.. ........", "MATMUL_INT8"),
    ("0.001110 100..... 100111.. ........", "MATMUL_INT8"),  # usdot
    ("0.001111 .0...... 1111.0.. ........", "MATMUL_INT8"),  # by element
    ("0.101110 .10..... 111111.. ........", "BF16_VECTOR_ARITHMETIC"),  # bfdot, bfmlal
    ("01101110 010..... 111011.. ........", "BF16_VECTOR_ARITHMETIC"),  # bfmmla
    ("0.001111 .1...... 1111.0.. ........", "BF16_VECTOR_ARITHMETIC"),  # by element
    ("0.001110 10100001 011010.. ........", "BF16_VECTOR_ARITHMETIC"),  # bfcvtn
    ("00011110 01100011 010000.. ........", "BF16_SCALAR_ARITHMETIC"),  # bfcvt
    ("0.1.1110 ..0..... 1000.1.. ........", "QRDMX"),
    ("0.1.1111 ........ 11.1.0.. ........", "QRDMX"),  # by element
    ("0.101110 ..0..... 110..1.. ........", "COMPLEX"),  # fcmla
    ("0.101110 ..0..... 111.01.. ........", "COMPLEX"),  # fcadd
    ("0.101111 01...... 0..1.0.. ........", "COMPLEX"),  # by element
    ("0.101111 10...... 0..1.0.. ........", "COMPLEX"),
    ("0.001110 .01..... 111011.. ........", "FP16_FML"),
    ("0.101110 .01..... 110011.. ........", "FP16_FML"),
    ("0.001111 10...... 0.00.0.. ........", "FP16_FML"),  # by element
    ("0.101111 10...... 1.00.0.. ........", "FP16_FML"),
    ("0..01110 .10..... 00...1.. ........", "FP16_VECTOR_ARITHMETIC"),  # of two vectors
    ("0..01110 .111100. ....10.. ........", "FP16_VECTOR_ARITHMETIC"),  # of one
    ("0.001110 .0110000 11..10.. ........", "FP16_VECTOR_ARITHMETIC"),  # across lanes
    ("0..01111 00...... ..01.0.. ........", "FP16_VECTOR_ARITHMETIC"),  # by element
    ("0.001111 00000... 111111.. ........", "FP16_VECTOR_ARITHMETIC"),  # fmov
    ("00011110 1110001. .10000.. ........", None),  # any CPU can widen a half
    (".001111. 11...... ........ ........", "FP16_SCALAR_ARITHMETIC"),
    ("01.11110 .10..... 00...1.. ........", "FP16_SCALAR_ARITHMETIC"),
    ("01.11110 .111100. ....10.. ........", "FP16_SCALAR_ARITHMETIC"),
    ("01.11111 00...... ..01.0.. ........", "FP16_SCALAR_ARITHMETIC"),  # by element
    ("01001110 00101000 01..10.. ........", "AES"),
    ("0.001110 111..... 111000.. ........", "AES"),  # pmull of 64 bits
    ("01011110 000..... 0...00.. ........", "SHA2"),
    ("01011110 00101000 00..10.. ........", "SHA2"),
    ("11001110 00...... 0....... ........", "SHA3"),  # eor3, bcax
    ("11001110 100..... ........ ........", "SHA3"),  # xar
    ("11001110 011..... 1000.... ........", "SHA3"),  # rax1, and SHA-512
)


class _Pattern(NamedTuple):
    mask: int
    bits: int

    def fits(self, word: int) -> bool:
        return word & self.mask == self.bits


def _pattern(text: str) -> _Pattern:
    digits = text.replace(" ", "")
    mask = digits.replace("0", "1").replace(".", "0")
    return _Pattern(mask=int(mask, 2), bits=int(digits.replace(".", "0"), 2))


_JUMP = _pattern("000101.. ........ ........ ........")
_CALL = _pattern("100101.. ........ ........ ........")
_BRANCH_ON_FLAGS = _pattern("01010100 ........ ........ ........")
_BRANCH_ON_ZERO = _pattern(".011010. ........ ........ ........")
_BRANCH_ON_BIT = _pattern(".011011. ........ ........ ........")
_CALL_TO_REGISTER = _pattern("1101011. 00111111 ........ ........")
_JUMP_TO_REGISTER = _pattern("1101011. ...11111 ........ ........")  # as a return is
_TRAP = _pattern("11010100 001..... ........ ........")
_UNDEFINED = _pattern("00000000 00000000 ........ ........")
_SET_FLOAT_MODE = _pattern("11010101 00011011 01000100 000.....")  # msr fpcr
# The compilers' helpers for atomics are in most libraries. On a CPU without them, this skips one.
_TEST_FOR_ATOMICS = _pattern("00110100 ........ ........ ...10000")  # cbz w16
# An entry of the procedure linkage table starts with these two.
_PAGE_TO_X16 = _pattern("1..10000 ........ ........ ...10000")  # adrp x16
_LOAD_X17 = _pattern("11111001 01...... ......10 00010001")  # ldr x17, [x16, offset]


@functools.cache
def _encodings_starting(top_byte: int) -> list[tuple[_Pattern, str | None]]:
    found = []
    for text, feature in _ENCODINGS:
        if _pattern(text[:8]).fits(top_byte):
            found.append((_pattern(text), feature))
    return found


def feature_of(word: int) -> str | None:
    """Return the feature that an instruction needs, or None if it needs none that we know."""
    for (mask, bits), feature in _encodings_starting(word >> 24):
        if word & mask == bits:
            return feature
    return None


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // _WORD_SIZE}I", data)


def features_used(elf: Elf) -> frozenset[str]:
    """Return the features of all instructions in a file.

    In a stripped file, data among the code is decoded too, so this is a hint.
    """
    features: set[str] = set()
    for code in _stretches_of_code(elf):
        features |= features_in(code)
    return frozenset(features)


def features_in(code: Span) -> frozenset[str]:
    """Return the features of one stretch of instructions."""
    features: set[str] = set()
    for start in range(0, code.size, _BLOCK):
        before = code.number(start - _WORD_SIZE, size=_WORD_SIZE) if start else 0
        features |= _features_of(_words(code.get_at_most(start, _BLOCK)), before)
    return frozenset(features)


def _features_of(words: tuple[int, ...], before: int) -> set[str]:
    """Return the features of some instructions. `before` is the one that precedes them."""
    features = set()
    atomics = set()
    for word in set(words):
        feature = feature_of(word)
        if feature == "ATOMICS":
            atomics.add(word)
        elif feature:
            features.add(feature)
    if atomics:
        for previous, word in itertools.pairwise((before, *words)):
            if word in atomics and not _TEST_FOR_ATOMICS.fits(previous):
                features.add("ATOMICS")
                break
    return features


def _stretches_of_code(elf: Elf) -> Iterator[Span]:
    """Yield the parts of the executable sections that the assembler did not mark as data."""
    marks = _marks(elf)
    for index, section in enumerate(elf.sections):
        if not is_code(section):
            continue
        contents = elf.contents(section)
        start: int | None = 0
        for address, starts_data in sorted(marks.get(index, [])):
            offset = address - section["sh_addr"]
            if not 0 <= offset <= contents.size:
                continue
            if starts_data and start is not None:
                yield contents.part(start, offset - start)
                start = None
            elif not starts_data and start is None:
                start = offset
        if start is not None:
            yield contents.part(start)


def _marks(elf: Elf) -> dict[int, list[tuple[int, bool]]]:
    """Return for each section the addresses at which data starts, or else code starts again."""
    table = elf.section(".symtab")
    if not table or table["sh_entsize"] != _SYMBOL.size or not elf.file.little_endian:
        return {}
    names = b"".join(span.get() for span in elf.contents_of(".strtab"))
    marks: dict[int, list[tuple[int, bool]]] = {}
    for name, section, address in _SYMBOL.iter_unpack(elf.contents(table).get()):
        if names.startswith((b"$d", b"$x"), name):
            marks.setdefault(section, []).append((address, names.startswith(b"$d", name)))
    return marks


def step_at(code: Span, address: int) -> Step | None:
    """Return the instruction at the start of some code, which has this address."""
    words = _words(code.get_at_most(0, 2 * _WORD_SIZE))
    if not words:
        return None
    word = words[0]
    following = address + _WORD_SIZE
    if len(words) == 2 and _PAGE_TO_X16.fits(word) and _LOAD_X17.fits(words[1]):
        return Step(next=following, flow=Flow.JUMP, pointer=_loaded_from(address, *words))
    flow, distance = _flow_of(word)
    feature = feature_of(word)
    return Step(
        next=following,
        flow=flow,
        destination=0 if distance is None else address + distance * _WORD_SIZE,
        features=frozenset([feature] if feature else []),
        sets_float_mode=_SET_FLOAT_MODE.fits(word),
    )


def _flow_of(word: int) -> tuple[Flow, int | None]:
    """Return where control goes, and how many instructions away if the instruction says."""
    if _JUMP.fits(word):
        return Flow.JUMP, _signed(word, 26)
    if _CALL.fits(word):
        return Flow.CALL, _signed(word, 26)
    if _BRANCH_ON_FLAGS.fits(word) or _BRANCH_ON_ZERO.fits(word):
        return Flow.BRANCH, _signed(word >> 5, 19)
    if _BRANCH_ON_BIT.fits(word):
        return Flow.BRANCH, _signed(word >> 5, 14)
    if _CALL_TO_REGISTER.fits(word):
        return Flow.CALL, None
    if _JUMP_TO_REGISTER.fits(word) or _TRAP.fits(word) or _UNDEFINED.fits(word):
        return Flow.STOP, None
    return Flow.NEXT, None


def _loaded_from(address: int, page_word: int, load_word: int) -> int:
    """Return the address that an `adrp` and the `ldr` after it name together."""
    pages = _signed(page_word >> 5, 19) * 4 + ((page_word >> 29) & 3)
    offset = ((load_word >> 10) & 0xFFF) * 8
    return ((address >> 12) + pages) * 4096 + offset


def _signed(field: int, width: int) -> int:
    """Return the two's complement number in the lowest bits of a field."""
    value = field & ((1 << width) - 1)
    if value >> (width - 1):
        return value - (1 << width)
    return value

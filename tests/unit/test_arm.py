"""The reader of Arm's instructions, compared with the assembler."""

import struct

import pytest

from archmatrix.audit import arm, elf, initialisers
from support import finished

ALL_EXTENSIONS = "armv8.8-a+sve2+sme+fp16fml+aes+sha3"
INSTRUCTIONS = {
    None: """ldaxr w0, [x1]; stlxr w2, w0, [x1]; ldxp x0, x1, [x2]; ldar x0, [x1]
        ldr x0, [x1, x2]; fcvt s0, h1; fcvt h0, s1; fcvtl v0.4s, v1.4h; fmla v0.4s, v1.4s, v2.s[1]
        mul v0.8h, v1.8h, v2.h[1]; pmull v0.8h, v1.8b, v2.8b; dup v0.8h, w1; paciasp; ret""",
    "ATOMICS": "ldaddal w0, w1, [x2]; swp x0, x1, [x2]; casb w0, w1, [x2]; stset w0, [x1]",
    "RCPC": "ldapr w0, [x1]; stlur x0, [x1, 8]",
    "SVE": "cntb x0; ptrue p0.b; ld1w z0.s, p0/z, [x0]",
    "SME": "fmopa za0.s, p0/m, p1/m, z0.s, z1.s",
    "DOTPROD": "sdot v0.4s, v1.16b, v2.16b; udot v0.4s, v1.16b, v2.4b[1]",
    "MATMUL_INT8": "smmla v0.4s, v1.16b, v2.16b; usdot v0.4s, v1.16b, v2.16b",
    "BF16_VECTOR_ARITHMETIC": "bfdot v0.4s, v1.8h, v2.8h; bfmmla v0.4s, v1.8h, v2.8h",
    "BF16_SCALAR_ARITHMETIC": "bfcvt h0, s1",
    "FP16_VECTOR_ARITHMETIC": "fmla v0.8h, v1.8h, v2.8h; fmul v0.8h, v1.8h, v2.h[3]",
    "FP16_SCALAR_ARITHMETIC": "fadd h0, h1, h2; fmadd h0, h1, h2, h3; fmov h0, w1",
    "FP16_FML": "fmlal v0.4s, v1.4h, v2.4h",
    "QRDMX": "sqrdmlah v0.4s, v1.4s, v2.4s",
    "COMPLEX": "fcmla v0.4s, v1.4s, v2.4s, 90; fcadd v0.2d, v1.2d, v2.2d, 90",
    "AES": "aese v0.16b, v1.16b; pmull v0.1q, v1.1d, v2.1d",
    "SHA2": "sha256h q0, q1, v2.4s",
    "SHA3": "eor3 v0.16b, v1.16b, v2.16b, v3.16b",
    "CRC32": "crc32cx w0, w1, x2",
    "PAUTH": "retaa",
    "MOPS": "cpyfp [x0]!, [x1]!, x2!; cpyfm [x0]!, [x1]!, x2!; cpyfe [x0]!, [x1]!, x2!",
}


def assembled(folder, text, architecture=ALL_EXTENSIONS):
    (folder / "a.s").write_text(f"{text}\n")
    finished(["aarch64-linux-gnu-as", f"-march={architecture}", "a.s", "-o", "a.o"], cwd=folder)
    return folder / "a.o"


@pytest.mark.parametrize("feature", INSTRUCTIONS)
def test_each_instruction_names_its_feature(tmp_path, feature):
    architecture = ALL_EXTENSIONS if feature else "armv8-a"
    with elf.opened(assembled(tmp_path, INSTRUCTIONS[feature], architecture)) as binary:
        (text,) = binary.contents_of(".text")
        assert {arm.feature_of(word) for (word,) in struct.iter_unpack("<I", text.get())} == {
            feature
        }


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("ret; .word 0x0420e3e0; crc32b w0, w1, w2", {"CRC32"}),
        ("cbz w16, 1f; ldadd w0, w0, [x1]; 1: ret", set()),
        ("cbz w16, 1f; ldadd w0, w0, [x1]; 1: ldadd w0, w0, [x1]", {"ATOMICS"}),
    ],
    ids=["data that looks like SVE", "an atomic after the compiler's test", "one without"],
)
def test_only_what_any_cpu_may_run_counts(tmp_path, text, features):
    with elf.opened(assembled(tmp_path, text)) as binary:
        assert arm.features_used(binary) == features


def test_an_initialiser_is_followed_through_calls_and_as_far_as_a_branch(tmp_path):
    source = """
        .global exported
        exported: ldapr w0, [x1]; ret
        local: cntb x0; msr fpcr, x0; b exported
        start: bl local; tbz w0, 3, 1f; sdot v0.4s, v1.16b, v2.16b; 1: ret
        .section .init_array, "aw"
        .quad start
    """
    finished(["aarch64-linux-gnu-ld", "-shared", assembled(tmp_path, source)], cwd=tmp_path)
    with elf.opened(tmp_path / "a.out") as binary:
        (found,) = initialisers.of(binary)
    assert (found.features, found.sets_float_mode) == ({"SVE", "RCPC"}, True)

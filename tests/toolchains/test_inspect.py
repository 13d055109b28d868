"""The binary readers, held against the vendors' own tools and against damage."""

import re
import struct
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archmatrix
from archmatrix.audit import cubins
from archmatrix.audit.read import inspect
from archmatrix.dialects.nvcc import parse_spills
from archmatrix.matrix import loader
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.recipes import Needs
from support import finished

# Without HIP's headers, which would take most of the time.
KERNELS = """
#ifdef __HIP__
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#define BOUNDED(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
#else
#define BOUNDED(n) __launch_bounds__(n)
#endif
extern "C" __global__ void none(float* p) { p[0] *= 2; }
extern "C" __global__ void small(float* p, int i) {
    volatile __shared__ float s[64]; s[i] = p[0]; p[1] = s[i / 2];
}
extern "C" __global__ void large(float* p, int i) {
    volatile __shared__ float s[1024]; s[i] = p[0]; p[1] = s[i / 2];
}
extern "C" __global__ void dynamic(float* p, int i) {
    extern __shared__ float d[]; d[i] = p[0];
}
extern "C" __global__ void by_pointer(float* p, int i) {
    extern __shared__ float d[]; float* volatile q = d; q[i] = p[0];
}
extern "C" __global__ void BOUNDED(128) bounded(float* p) { p[0] += 2; }
extern "C" __global__ void heavy(volatile float* p) {
    float a[64];
#pragma unroll
    for (int i = 0; i < 64; i++) a[i] = p[i];
#pragma unroll
    for (int i = 0; i < 64; i++) p[i] = a[63 - i];
}
"""
SHARED = {
    "none": 0,
    "small": 256,
    "large": 4096,
    "dynamic": 0,
    "by_pointer": 0,
    "bounded": 0,
    "heavy": 0,
}
NVIDIA = ["sm_80", "sm_90a", "sm_100f", "sm_120"]
AMD = ["gfx11-generic", "gfx90a:xnack+", "gfx90a:xnack-"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    (folder / "k.cu").write_text(KERNELS)
    matrix = loader.default()
    cuda = Chooser(matrix, Needs(matrix.backends["cuda"], NVIDIA, {})).choose()
    rocm = Chooser(matrix, Needs(matrix.backends["rocm"], ["gfx90a"], {})).choose()

    def run(*command):
        return finished(command, cwd=folder).text

    nvcc = [cuda.compiler, "-ccbin", cuda.host.cxx, "-Xcompiler=-fPIC"]
    codes = [f"-gencode=arch=compute_{name[3:]},code={name}" for name in NVIDIA]
    report = run(*nvcc, "-c", "k.cu", "-o", "cuda.o", *codes, "-Xptxas=-v", "-maxrregcount=32")
    (folder / "ptxas.txt").write_text(report)
    for name, mode in (("zstd", "size"), ("lz4", "speed")):
        packing = ["-Xfatbin=-compress-all", f"--compress-mode={mode}"]
        run(*nvcc, "-fatbin", "k.cu", "-o", f"{name}.fatbin", "-arch=sm_90", *packing)
    run(*nvcc, "-c", "k.cu", "-o", "cuda-rdc.o", "-rdc=true", codes[0])
    run(*nvcc, "-cubin", "k.cu", "-o", "bare.cubin", "-arch=sm_80")

    hip = [rocm.compiler, "-nogpuinc", "-nogpulib", "-O2", "-fPIC", "-x", "hip", "k.cu", "-c"]
    run(*hip, "-o", "hip.o", "-mcode-object-version=6", *(f"--offload-arch={name}" for name in AMD))
    hip.append("--offload-arch=gfx942")
    run(*hip, "-o", "hip-compressed.o", "--offload-compress")
    run(*hip, "-o", "hip-rdc.o", "-fgpu-rdc")
    link = ["-shared", "-fgpu-rdc", "--hip-link", "-nogpulib", "-no-hip-rt", hip[-1]]
    partitions = ["-Xoffload-linker", "--lto-partitions=4"]
    run(rocm.compiler, *link, *partitions, "hip-rdc.o", "-o", "parts.so")
    run(*hip, "-o", "bare.hsaco", "--offload-device-only", "--no-gpu-bundle-output")
    run(*hip[:-2], "-S", "-o", "hip.s", "--offload-arch=gfx942", "--offload-device-only")
    run(
        "ld",
        "-shared",
        "-Bsymbolic",
        "-zmuldefs",
        "-o",
        "mixed.so",
        "hip-compressed.o",
        "hip.o",
        "cuda.o",
    )
    run("ar", "rcs", "mixed.a", "hip-compressed.o", "cuda.o")
    run("gcc", "-shared", "-x", "c", "/dev/null", "-o", "host.so")
    return folder


def figures(path, figure):
    return {
        (function["name"], function["target"]): function[figure]
        for function in inspect(path)["functions"]
    }


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("cuda.o", NVIDIA),
        ("zstd.fatbin", ["sm_90+PTX"]),
        ("lz4.fatbin", ["sm_90+PTX"]),
        ("cuda-rdc.o", ["sm_80"]),
        ("hip.o", AMD),
        ("hip-compressed.o", ["gfx942"]),
        ("bare.hsaco", ["gfx942"]),
        ("mixed.so", [*AMD, "gfx942", *NVIDIA]),
        ("mixed.a", ["gfx942", *NVIDIA]),
    ],
)
def test_targets_and_functions(samples, name, targets):
    found = inspect(samples / name)
    assert (found["targets"], found["unverified"]) == (targets, [])
    expected = {
        (function, target.removesuffix("+PTX")) for function in SHARED for target in targets
    }
    assert figures(samples / name, "name").keys() == expected


def test_what_a_binary_does_not_hold_is_not_made_up(samples):
    assert inspect(samples / "host.so")["targets"] == ["x86-64"]
    bitcode, cubin = inspect(samples / "hip-rdc.o"), inspect(samples / "bare.cubin")
    assert (bitcode["targets"], bitcode["functions"]) == (["gfx942"], [])
    assert cubin["targets"] == ["sm_80"] and all(
        function["spills"] is None for function in cubin["functions"]
    )
    assert set(figures(samples / "cuda.o", "spills").values()) == {None}
    assert set(figures(samples / "cuda-rdc.o", "shared_bytes").values()) == {None}


def test_registers_agree_with_cuobjdump(samples):
    listing = finished(["cuobjdump", "-res-usage", samples / "cuda.o"]).stdout
    blocks = re.split(r"arch = sm_(\d+)", listing)
    theirs = {
        (name, number): int(registers)
        for number, block in zip(blocks[1::2], blocks[2::2], strict=True)
        for name, registers in re.findall(r"Function (\w+):\s+REG:(\d+)", block)
    }
    ours = figures(samples / "cuda.o", "registers")
    assert {
        (name, target[3:].rstrip("af")): count for (name, target), count in ours.items()
    } == theirs


def test_nvidia_figures_agree_with_ptxas(samples):
    report = (samples / "ptxas.txt").read_text()
    pattern = (
        r"(?s)function '(\w+)' for '(\w+)'.*?"
        r"Used (\d+) registers(?:, used \d+ barriers)?(?:, (\d+) bytes smem)?"
    )
    rows = re.findall(pattern, report)
    assert figures(samples / "cuda.o", "registers") == {row[:2]: int(row[2]) for row in rows}
    assert figures(samples / "cuda.o", "shared_bytes") == {
        row[:2]: int(row[3] or 0) for row in rows
    }
    assert {key for key, spilled in parse_spills(report).items() if spilled} == {
        ("heavy", name) for name in NVIDIA
    }


def test_amd_figures_agree_with_the_assembly(samples):
    pattern = r"(?s)\.amdhsa_kernel (\w+).*?; NumVgprs: (\d+)"
    theirs = {
        (name, "gfx942"): int(count)
        for name, count in re.findall(pattern, (samples / "hip.s").read_text())
    }
    assert figures(samples / "hip-compressed.o", "registers") == theirs
    assert figures(samples / "hip-compressed.o", "shared_bytes") == {
        key: SHARED[key[0]] for key in theirs
    }
    assert set(figures(samples / "hip-compressed.o", "spills").values()) == {0}


@pytest.mark.parametrize("name", ["cuda.o", "lz4.fatbin", "hip.o", "hip-compressed.o"])
def test_dynamic_shared_memory_and_launch_bounds_are_read(samples, name):
    for function in inspect(samples / name)["functions"]:
        kernel = function["name"]
        if SHARED[kernel]:  # machine code does not always show whether more follows
            assert not function["dynamic_shared"]
        elif kernel == "by_pointer":
            assert function["dynamic_shared"] is not False
        else:
            assert function["dynamic_shared"] == (kernel == "dynamic")
        if kernel == "bounded":
            assert (function["max_threads"], function["limited_by"]) == (128, "launch bounds")
        elif kernel != "heavy":
            assert (function["max_threads"], function["limited_by"]) == (1024, None)


def test_the_largest_block_agrees_with_nvidias_occupancy_calculator(tmp_path):
    (tmp_path / "largest.cpp").write_text(
        """
        #include <cstdio>
        #include <cuda_occupancy.h>
        int main() {
          cudaOccDeviceProp chip;
          chip.computeMajor = 8;
          chip.maxThreadsPerBlock = 1024, chip.maxThreadsPerMultiprocessor = 2048;
          chip.regsPerBlock = chip.regsPerMultiprocessor = 65536;
          chip.warpSize = 32, chip.numSms = 1;
          chip.sharedMemPerBlock = chip.sharedMemPerMultiprocessor = 49152;
          cudaOccFuncAttributes function;
          function.maxThreadsPerBlock = 1024;
          cudaOccDeviceState state;
          for (function.numRegs = 64; function.numRegs < 256; function.numRegs++) {
            cudaOccResult result;
            int threads = 1024 + 32;
            do {
              threads -= 32;
              if (cudaOccMaxActiveBlocksPerMultiprocessor(
                    &result, &chip, &function, &state, threads, 0)) return 1;
            } while (!result.activeBlocksPerMultiprocessor);
            printf("%d ", threads);
          }
        }
        """
    )
    matrix = loader.default()
    cuda = Chooser(matrix, Needs(matrix.backends["cuda"], NVIDIA, {})).choose()
    header = next(Path(cuda.root).glob("targets/*/include/cuda_occupancy.h"))
    finished(["g++", "largest.cpp", f"-I{header.parent}"], cwd=tmp_path)
    theirs = [int(word) for word in finished([tmp_path / "a.out"]).stdout.split()]
    assert [cubins.threads_with(registers, 80) for registers in range(64, 256)] == theirs


def test_stacks_agree_with_the_compilers(samples):
    pattern = r"function '(\w+)' for '(\w+)'\n.*\n +(\d+) bytes stack frame"
    rows = re.findall(pattern, (samples / "ptxas.txt").read_text())
    assert figures(samples / "cuda.o", "stack_bytes") == {row[:2]: int(row[2]) for row in rows}
    rows = re.findall(
        r"(?s)\.amdhsa_kernel (\w+).*?; ScratchSize: (\d+)", (samples / "hip.s").read_text()
    )
    theirs = {(name, "gfx942"): int(size) for name, size in rows}
    assert figures(samples / "hip-compressed.o", "stack_bytes") == theirs


def test_only_zstd_needs_a_newer_driver(samples):
    assert inspect(samples / "zstd.fatbin")["driver_need"]["toolkit"] == "12.4"
    assert inspect(samples / "lz4.fatbin")["driver_need"] is None


def test_amd_code_that_was_linked_in_partitions_shows_every_kernel(samples):
    code = (samples / "parts.so").read_bytes()
    assert code.count(b"amdhsa.kernels") > 1
    assert figures(samples / "parts.so", "shared_bytes") == {
        (name, "gfx942"): size for name, size in SHARED.items()
    }


def test_the_command(samples, project):
    assert project.json("inspect", samples / "hip.o") == inspect(samples / "hip.o")
    assert "targets: gfx942\n" in project.archmatrix("inspect", samples / "hip-compressed.o").stdout
    (project.root / "cut.so").write_bytes((samples / "mixed.so").read_bytes()[:5000])
    assert "truncated or damaged" in project.archmatrix("inspect", "cut.so", expect=1).stderr
    assert "not an ELF file" in project.archmatrix("inspect", "noxfile.py", expect=1).stderr
    assert "not a file" in project.archmatrix("inspect", ".", expect=2).stderr


@pytest.mark.parametrize(
    ("assembler", "sections", "machine"),
    [
        (["as", "--32"], 3, "386"),
        (["aarch64-linux-gnu-as", "-EB"], 3, "aarch64"),
        (["as"], 66000, "x86_64"),
    ],
    ids=["32 bits", "big-endian", "more sections than the header can count"],
)
def test_unusual_elf_files(tmp_path, assembler, sections, machine):
    (tmp_path / "a.s").write_text(
        "".join(f".section .s{index}\n.byte 1\n" for index in range(sections))
    )
    subprocess.run([*assembler, "a.s", "-o", "a.o"], cwd=tmp_path, check=True)
    found = inspect(tmp_path / "a.o")
    assert (found["machines"], found["unverified"]) == ([machine], [])


DAMAGED = [
    "cuda.o",
    "zstd.fatbin",
    "lz4.fatbin",
    "hip.o",
    "hip-compressed.o",
    "bare.hsaco",
    "mixed.a",
]
SEEDED = settings(max_examples=50, derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_truncated_binary_is_an_error(samples, tmp_path, name):
    data = (samples / name).read_bytes()
    for length in (0, 1, 17, 63, 65, *range(1001, len(data), len(data) // 30 & ~1), len(data) - 2):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(archmatrix.Error, match=r"truncated or damaged|not an ELF"):
            inspect(tmp_path / name)


def headers(data):
    """Where sizes and offsets are, since a change elsewhere only alters instructions."""
    found = [
        match.start()
        for match in re.finditer(rb"\x7fELF|\x50\xed\x55\xba|__CLANG_OFF|CCOB|AMDGPU\0|`\n", data)
    ]
    for start in (match.start() for match in re.finditer(rb"\x7fELF\x02\x01", data)):
        table, count = struct.unpack_from("<Q12xH", data, start + 40)
        found += [start + table + 64 * index for index in range(min(count, 12))]
    return found


@pytest.mark.parametrize("name", DAMAGED)
def test_a_mutated_binary_is_an_error_or_an_answer_in_little_memory(samples, tmp_path, name):
    original = (samples / name).read_bytes()
    values = st.sampled_from(
        [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x40"]
    ) | st.binary(max_size=4)

    @SEEDED
    @given(
        st.lists(
            st.tuples(st.sampled_from(headers(original)), st.integers(0, 24), values),
            min_size=1,
            max_size=3,
        )
    )
    def mutate(edits):
        data = bytearray(original)
        for header, word, value in edits:
            data[header + 4 * word : header + 4 * word + len(value)] = value
        (tmp_path / name).write_bytes(data)
        tracemalloc.start()
        try:
            inspect(tmp_path / name)
        except archmatrix.Error as error:
            assert name in str(error)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 64 << 20

    mutate()

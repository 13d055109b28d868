"""What nvcc's code does in the simulator, and the faults of HIP's. See tests/simulated."""

import pytest

from simulating import SOURCES, HipSimulator, Simulator, cases_in


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    return Simulator(tmp_path_factory.mktemp("hopper"), "13.0", "sm_90")


@pytest.mark.parametrize(
    ("cuda", "chip", "most_shared"), [("13.0", "sm_90", 227), ("12.9", "sm_120a", 99)]
)
def test_sound_programs_run_as_on_that_chip(tmp_path, cuda, chip, most_shared):
    printed = Simulator(tmp_path, cuda, chip).run_all("sound.cu")
    assert printed["refused_launches"] == f"{most_shared * 1024}\n"
    lines = [f"block {block:3} {block / 2} 10000000000%\n" for block in (0, 99, 198)]
    assert printed["printing"] == "".join(lines)


def test_arithmetic_agrees_with_the_hosts_side_of_nvidias_headers(hopper):
    assert len(hopper.run_all("headers.cu")) == 7


def test_nvidias_libraries_agree_with_the_hosts_algorithms(hopper):
    assert len(hopper.run_all("libraries.cu")) == 7


FAULTS = {
    "global_overrun": "a write of 4 bytes at offset 400 of an allocation of 400 bytes, "
    "in thread (4, 0, 0) of block (3, 0, 0) of void run_body<",
    "global_underrun": "a read of 4 bytes at offset -4 of an allocation of 128 bytes",
    "use_after_free": "at offset 0 of a freed allocation of 128 bytes",
    "misaligned": "a write of 16 bytes at an address that is not a multiple of 16",
    "host_pointer_in_a_kernel": "through a pointer that is not the device's",
    "device_pointer_on_the_host": "the host touches device memory, at offset 12 of an allocation",
    "copy_in_the_wrong_direction": "host memory is given where a call expects a device pointer",
    "copy_past_the_end": "a write of 20 bytes at offset 0 of an allocation of 16 bytes",
    "double_free": "memory is freed at offset 0 of a freed allocation",
    "shared_overrun": "at offset 128 of a shared variable of 128 bytes, in thread (32, 0, 0)",
    "dynamic_shared_overrun": "at offset 32 of dynamic shared memory of 32 bytes",
    "first_local_overrun": "of 4 bytes at offset ",
    "second_local_overrun": "of 4 bytes at offset ",
    "no_barrier_before_a_read": "a read of shared memory races with a write by thread (0, 0, 0)",
    "no_barrier_before_a_write": "a write of shared memory races with a read by thread (0, 0, 0)",
    "only_the_warp_is_synchronised": "shared memory races with a write by thread (0, 0, 0)",
    "sums_read_too_soon": "an atomic sum of shared memory races with a read",
    "copy_not_waited_for": "does not wait for the asynchronous copy",
    "shuffle_of_half_a_warp": "can't complete, as thread (16, 0, 0) waits for a barrier",
    "two_different_barriers": "a barrier can't complete, as thread (32, 0, 0) waits",
    "unchecked_assertion": "thread (1, 0, 0): Assertion `i == 0` failed",
}
WARNINGS = {
    "unwritten_global": "a read of device memory that was never written",
    "unwritten_shared": "a read of shared memory that was never written, in thread (16, 0, 0)",
}
NOT_SIMULATED = {
    "unknown_instruction": "the PTX instruction prmt.b32.rc8 (",
    "unknown_call": "the call cudaGraphCreate",
    "endless_loop": "more than 1 billion instructions",
    "huge_grid": "more than 1 billion instructions",
}


def place_of(case):
    """Return how a finding starts, if a comment marks its line."""
    for number, line in enumerate((SOURCES / "faults.cu").read_text().splitlines(), 1):
        if case in line.partition("// ")[2].split():
            return f"{SOURCES}/faults.cu:{number}"
    return ""


def check_faults(simulator, expected):
    """Run the cases of faults.cu that `expected` has the words for."""
    program = simulator.compile("faults.cu")
    for case, words in expected.items():
        if case in NOT_SIMULATED:
            found = simulator.run(program, case, expect=77).found
            assert words in found.not_simulated
            assert not found.faults
            continue
        found = simulator.run(program, case).found
        assert bool(found.faults) == (case in FAULTS), found
        first = (found.faults or found.warnings)[0]
        assert first.startswith(place_of(case)), (case, first)
        assert words in first, case
        assert simulator.run(program, case).found == found


def test_each_fault_is_found_at_its_line_and_in_the_same_words_each_time(hopper):
    assert cases_in("faults.cu") == [*FAULTS, *WARNINGS, *NOT_SIMULATED]
    check_faults(hopper, FAULTS | WARNINGS | NOT_SIMULATED)


def test_the_same_faults_are_found_in_hip(tmp_path):
    in_other_words = {
        "misaligned": "a write of 16 bytes at an address that is not a multiple of 4",
        "unknown_instruction": "inline assembly (",
        "unknown_call": "the call hipGraphCreate",
    }
    expected = FAULTS | WARNINGS | NOT_SIMULATED | in_other_words
    # HIP has nothing like the first three, and refuses the last.
    for case in (
        "copy_not_waited_for",
        "shuffle_of_half_a_warp",
        "two_different_barriers",
        "huge_grid",
    ):
        del expected[case]
    check_faults(HipSimulator(tmp_path, "6.2", "gfx942"), expected)


def test_the_shipped_machine_code_decides_whether_a_kernel_can_be_launched(tmp_path):
    (tmp_path / "three.cu").write_text("""
        #include <cstdio>
        extern "C" __global__ void light() {}
        extern "C" __global__ void heavy() {}
        extern "C" __global__ void absent() {}
        int main() {
          for (auto kernel : {light, heavy, absent}) {
            kernel<<<1, 1024>>>();
            std::puts(cudaGetErrorString(cudaGetLastError()));
          }
        }
    """)
    shipped = {"light": 64, "heavy": 65, "absent": None}
    simulator = Simulator(tmp_path, "13.0", "sm_90", shipped)
    assert simulator.run(simulator.compile(tmp_path / "three.cu")).stdout.splitlines() == [
        "no error",
        "too many resources requested for launch",
        "no kernel image is available for execution on the device",
    ]


def test_relocatable_and_debug_code_runs(hopper, tmp_path):
    (tmp_path / "linked.cu").write_text(f"""
        #include "{SOURCES}/cases.cuh"
        extern __device__ int offset;
        __device__ int shifted(int);
        static __device__ __noinline__ int own() {{ return 1; }}
        CASE(it) {{
          int* x = managed<int>(1);
          launch(1, 1, [=] __device__(int) {{ offset += own(); *x = shifted(30); }});
          finish();
          CHECK(*x == 33 + 400);
        }}
    """)
    (tmp_path / "other.cu").write_text("""
        __device__ int offset = 2;
        static __device__ __noinline__ int own() { return 400; }
        __device__ int shifted(int x) { return x + offset + own(); }
    """)
    sources = (tmp_path / "linked.cu", tmp_path / "other.cu")
    found = hopper.run(hopper.compile(*sources, flags=["-rdc=true", "-G"]), "it").found
    assert found.has_launched
    assert not found.faults

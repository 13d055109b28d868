"""Detection through stand-in programs.

They are alone on PATH, so that this machine's own hardware plays no part.
"""

import os
import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stand_in_gpus
from archmatrix import backends
from archmatrix.matrix import loader
from archmatrix.model.errors import UsageError
from archmatrix.runtime.probe import amd, ascend, cpu, intel, neuron, nvidia, queries
from archmatrix.runtime.probe.detect import detect, from_environment
from archmatrix.runtime.probe.findings import Device, Machine
from archmatrix.runtime.probe.visibility import visible
from archmatrix.system import files
from support import REPO, finished

BUILT_IN = loader.default().backends
RECORDED = sorted((REPO / "tests/fixtures/probes").glob("*.txt"))
SAMPLES = {path.stem: path.read_text() for path in RECORDED}
SAMPLES["nvidia-smi"] = (
    "Tesla T4, 7.5, 570.26\nNVIDIA B200, 10.0, 570.26\nNVIDIA GB10, 12.1, 570.26\n"
)
SAMPLES["xpu-smi"] = '{"device_list": [{"device_id": 0, "device_name": "Intel(R) Flex 170"}]}'
OWNERS = {
    "nvidia-smi": "cuda",
    "sycl-ls": "xpu",
    "xpu-smi": "xpu",
    "npu-smi": "npu",
    "neuron-ls": "neuron",
}
CAT = shutil.which("cat")
SLEEP = shutil.which("sleep")
YES = shutil.which("yes")


class Rig:
    """A folder of stand-in tools, and a stand-in for sysfs."""

    def __init__(self, root):
        self.root = root
        self.sysfs = root / "sysfs"

    def script(self, tool, text):
        path = self.root / tool
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def prints(self, tool, output=None, code=0, first="", to=1):
        """Write a tool that runs the shell code `first`, then prints to the stream `to`."""
        if output is None:
            output = SAMPLES[tool]
        (self.root / f"{tool}.txt").write_text(output)
        return self.script(tool, f'{first}\n{CAT} "$0.txt" >&{to}\nexit {code}')

    def file(self, name, text):
        (self.sysfs / name).parent.mkdir(parents=True, exist_ok=True)
        (self.sysfs / name).write_text(text)

    def node(self, number, version, more=""):
        self.file(f"{number}/properties", f"simd_count 4\ngfx_target_version {version}\n{more}")

    def detect(self, backend, seconds=60, **env):
        if isinstance(backend, str):
            backend = BUILT_IN[backend]
        steps = []
        for step in backend.detect:
            path = str(self.sysfs) if step.path else ""
            steps.append(step._replace(folders=(), path=path))
        env = {"PATH": str(self.root), "CUDA_DEVICE_ORDER": "PCI_BUS_ID", **env}
        return detect(backend, seconds=seconds, env=env, steps=steps)

    def detect_with(self, tool, **options):
        return self.detect(OWNERS.get(tool, "rocm"), **options)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(tmp_path / "cache"))
    return Rig(tmp_path)


def is_running(pid):
    status = files.peek(f"/proc/{pid}/status")
    return bool(status) and "State:\tZ" not in status


def targets(found):
    return [device.exact for device in found.devices]


@pytest.mark.parametrize(
    ("tool", "output", "expected", "driver"),
    [
        ("nvidia-smi", None, ["sm_75", "sm_100", "sm_121"], "570.26"),
        (
            "nvidia-smi",
            "WARNING: infoROM is corrupted\nA, Inc. card, 8.6, 550.54.14\r\n",
            ["sm_86"],
            "550.54.14",
        ),
        ("rocminfo", None, ["gfx1103", "gfx90a:sramecc+:xnack-"], "6.10.5"),
        (
            "rocm_agent_enumerator",
            "gfx000\ngfx1035\ngfx906:xnack-\ngfx11-generic\n",
            ["gfx1035", "gfx906"],
            None,
        ),
        ("amdgpu-arch", "gfx950\ngfx950\n", ["gfx950", "gfx950"], None),
        ("offload-arch", "sm_86\ngfx1200\n", ["gfx1200"], None),
        ("rocm-smi", "GPU[0]\t\t: GFX Version: \t\tgfx1102\n", ["gfx1102"], None),
        ("sycl-ls", None, ["intel_gpu_pvc"], "1.6.31000+9"),
        ("npu-smi", None, ["Ascend910B3", "Ascend910B3"], "24.1.rc3"),
        (
            "npu-smi",
            SAMPLES["npu-smi"].replace("910B3", "910B "),
            ["Ascend910B", "Ascend910B"],
            "24.1.rc3",
        ),
        ("neuron-ls", None, ["inf2", "inf2"], None),
    ],
)
def test_every_device_is_read(rig, tool, output, expected, driver):
    rig.prints(tool, output)
    found = rig.detect_with(tool)
    assert targets(found) == expected
    assert found.problems == ()
    if driver:
        assert found.driver == driver
    assert "private" not in repr(found)


@pytest.mark.parametrize(
    ("tool", "output"),
    [
        ("nvidia-smi", "GRID A100D-4C, [N/A], [N/A]\n"),
        (
            "sycl-ls",
            "[ext_oneapi_level_zero:gpu:0] Intel(R) Level-Zero, "
            "Intel(R) Iris(R) Xe 1.3 [1.3.26000]\n",
        ),
        (
            "sycl-ls",
            "[level_zero:gpu] Intel(R) Level-Zero, Intel(R) Arc(TM) A380 12.56.5 [1.5.30000]\n",
        ),
        ("xpu-smi", None),
        ("neuron-ls", '[{"neuron_device": 0, "nc_count": 2}]'),
    ],
)
def test_a_device_of_unknown_architecture_is_kept_and_never_guessed(rig, tool, output):
    rig.prints(tool, output)
    found = rig.detect_with(tool)
    assert targets(found) == [None]
    assert "is unknown" in found.problems[0]


@pytest.mark.parametrize(
    ("tool", "output", "code", "said", "broken"),
    [
        ("nvidia-smi", "No devices were found", 6, "no devices", False),
        (
            "nvidia-smi",
            "Failed to initialize NVML: No supported GPUs were found",
            255,
            "no devices",
            False,
        ),
        (
            "nvidia-smi",
            "Failed to initialize NVML: Driver/library version mismatch",
            18,
            "Reboot",
            True,
        ),
        ("nvidia-smi", "Failed to initialize NVML: Unknown Error", 255, "cannot reach a GPU", True),
        ("nvidia-smi", "it couldn't communicate with the NVIDIA driver", 9, "not loaded", True),
        ("rocminfo", "ROCk module is NOT loaded", 1, "not loaded", True),
        ("rocminfo", "Unable to open /dev/kfd read-write", 1, "'render' group", True),
        ("rocminfo", "Name: Example\nDevice Type:  CPU", 0, "", False),
        ("rocm-smi", "ERROR:root:Driver not initialized", 0, "not loaded", True),
        ("rocm-smi", "WARNING: No AMD GPUs specified", 0, "", False),
        ("rocm_agent_enumerator", "gfx000", 0, "", False),
        ("offload-arch", "sm_90", 0, "", False),
        (
            "sycl-ls",
            "[opencl:gpu][opencl:0] Intel(R) OpenCL Graphics, Arc 3.0 [24.1]",
            0,
            "OpenCL only",
            True,
        ),
        ("sycl-ls", "[opencl:cpu][opencl:0] Intel(R) OpenCL, Xeon 3.0 [2025.1]", 0, "", False),
        ("sycl-ls", "SYCL Exception encountered: no backend", 0, "exception", False),
        ("xpu-smi", '{"device_list": null}', 0, "", False),
        ("npu-smi", "dcmi module initialize failed. ret is -8005", 187, "/dev/davinci", True),
        ("neuron-ls", "[]", 0, "", False),
    ],
)
@pytest.mark.parametrize("stream", [1, 2])
def test_no_device_and_a_broken_driver_are_different_facts(
    rig, tool, output, code, said, broken, stream
):
    rig.prints(tool, f"{output}\n", code, to=stream)
    found = rig.detect_with(tool)
    assert found.devices == ()
    assert len(found.problems) == (1 if said else 0)
    assert found.broken == broken
    assert said in "".join(found.problems)


@pytest.mark.parametrize("tool", [*OWNERS, "rocminfo"])
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("kill -SEGV $$", "crashed with signal 11"),
        ("echo no licence; exit 3", "exited with 3: no licence"),
        (r"printf '\377\000 rubbish, 1.2\n{[\n'", "printed nothing that names a device"),
        (None, "could not be started"),
    ],
)
def test_a_faulty_tool_is_a_problem_and_no_device(rig, tool, script, said):
    rig.script(tool, script).chmod(0o755 if script else 0o644)
    found = rig.detect_with(tool)
    assert found.devices == ()
    (problem,) = found.problems
    assert problem.startswith(f"{tool} {said}")


def test_a_tool_that_prints_without_end_is_stopped(rig):
    rig.script("nvidia-smi", f"exec {YES}")
    assert "printed without end" in rig.detect("cuda").problems[0]


def test_hung_tools_are_ended_and_hide_no_later_source(rig):
    for tool in ("rocminfo", "rocm_agent_enumerator"):
        rig.script(tool, f'echo $$ > "$0.pid"; exec {SLEEP} 600')
    rig.prints("amdgpu-arch", "gfx942\n")
    found = rig.detect("rocm", seconds=3)
    assert targets(found) == ["gfx942"]
    assert ["timed out" in problem for problem in found.problems] == [True, True]
    pid = (rig.root / "rocminfo.pid").read_text().strip()
    assert not os.path.exists(f"/proc/{pid}")


def test_what_a_hung_tool_started_is_ended_too_though_it_ignores_sigterm(rig):
    rig.script("nvidia-smi", f'trap "" TERM; {SLEEP} 600 & echo $! > "$0.pid"; wait')
    assert "timed out" in rig.detect("cuda", seconds=2).problems[0]
    pid = (rig.root / "nvidia-smi.pid").read_text().strip()
    deadline = time.monotonic() + 10
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_read_that_never_returns_is_left_behind(rig):
    (rig.sysfs / "0").mkdir(parents=True)
    os.mkfifo(rig.sysfs / "0/properties")
    try:
        assert "timed out" in rig.detect("rocm", seconds=0.1).problems[0]
    finally:
        (rig.sysfs / "0/properties").write_text("")


def test_devices_listed_before_a_crash_are_kept_with_a_warning(rig):
    rig.script("nvidia-smi", "echo 'Tesla T4, 7.5, 570.26'; kill -ABRT $$")
    found = rig.detect("cuda")
    assert targets(found) == ["sm_75"] and "crashed" in found.problems[0]


def test_an_old_nvidia_driver_is_asked_again(rig):
    complaint = 'Field "compute_cap" is not a valid field to query.'
    refuse = f"""case "$1" in *compute_cap*) echo '{complaint}'; exit 2; esac"""
    rig.prints("nvidia-smi", "Tesla K80, 470.256.02\n", first=refuse)
    found = rig.detect("cuda")
    assert (found.devices, found.driver) == ((Device("Tesla K80", None),), "470.256.02")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2,0", ["sm_121", "sm_75"]),
        ("1,-1,0", ["sm_100"]),
        ("0,7,1", ["sm_75"]),
        ("GPU-bb", ["sm_100"]),
        ("GPU-b", []),
        ("", []),
    ],
)
def test_cuda_visible_devices(rig, value, expected):
    uuids = r"[ $1 = --query-gpu=uuid ] && printf 'GPU-a1\nGPU-bb2\nGPU-bc3\n' && exit"
    rig.prints("nvidia-smi", first=uuids)
    found = rig.detect("cuda", CUDA_VISIBLE_DEVICES=value)
    assert targets(found) == expected
    if expected:
        assert found.problems == ()
    else:
        (problem,) = found.problems
        assert "hides every device" in problem


def test_among_unlike_gpus_the_driver_says_which_is_first(rig):
    stand_in_gpus.install(rig.root)
    rig.prints("nvidia-smi")
    script = """\
        from archmatrix.matrix import loader
        from archmatrix.runtime.probe.detect import detect
        found = detect(loader.default().backends["cuda"], seconds=60)
        print([device.target for device in found.devices], found.runtime)
    """
    env = {"PATH": rig.root, "LD_LIBRARY_PATH": rig.root, "CUDA_VISIBLE_DEVICES": "0"}
    env |= {"GPU": 75, "SECOND_GPU": 100, "CUDA": 12080}
    result = finished([sys.executable, "-c", textwrap.dedent(script)], env=env)
    assert result.stdout == "['sm_100'] 12.8\n"


def test_kfd_needs_no_tool_and_counts_nodes_as_numbers(rig):
    rig.node(0, 0)
    rig.node(2, 90010, f"capability {1 << 26}\n")
    rig.node(10, 120001)
    (rig.sysfs / "3").mkdir()  # another job's GPU
    assert targets(rig.detect("rocm")) == ["gfx90a:sramecc+:xnack-", "gfx1201"]
    assert targets(rig.detect("rocm", HSA_XNACK="1"))[0] == "gfx90a:sramecc+:xnack+"


def test_a_gpu_whose_device_files_cannot_be_opened_is_out_of_reach():
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        rig = Rig(Path(name))
        user = os.geteuid()
        rig.root.chmod(0o755)
        for number, version in ((1, 90402), (2, 120001)):
            rig.node(number, version, f"drm_render_minor {127 + number}\n")
        kfd_step = BUILT_IN["rocm"].detect[0]
        step = kfd_step._replace(path=str(rig.sysfs), device_files=f"{rig.sysfs}/dev")

        def found(*modes):
            for file, mode in zip(("kfd", "dri/renderD128", "dri/renderD129"), modes, strict=True):
                (rig.sysfs / "dev" / file).unlink(missing_ok=True)
                rig.file(f"dev/{file}", "")
                (rig.sysfs / "dev" / file).chmod(mode)
            os.seteuid(user or 65534)  # root may open anything
            try:
                return detect(BUILT_IN["rocm"], env={}, steps=[step])
            finally:
                os.seteuid(user)

        assert len(found(0o666, 0o666, 0o666).devices) == 2
        assert targets(found(0o666, 0o000, 0o666)) == ["gfx1201"]
        for closed in (found(0o000, 0o666, 0o666), found(0o666, 0o444, 0o000)):
            assert closed.broken and not closed.devices
            assert "Join the 'render' group" in closed.problems[0]


def test_hip_obeys_cudas_variable_where_its_own_is_unset(rig):
    rig.node(1, 110000)
    rig.node(2, 120001)
    assert targets(rig.detect("rocm", CUDA_VISIBLE_DEVICES="1")) == ["gfx1201"]
    with_both = rig.detect("rocm", CUDA_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="0")
    assert targets(with_both) == ["gfx1100"]


def test_amdgpu_targets_in_the_environment_overrides_detection(monkeypatch):
    monkeypatch.setenv("AMDGPU_TARGETS", "gfx90a;gfx942")
    assert from_environment(BUILT_IN["rocm"]) == ("AMDGPU_TARGETS", ["gfx90a", "gfx942"])


def test_a_fetched_toolchains_sycl_ls_is_asked(rig):
    assert not rig.detect("xpu").devices
    (rig.root / "cache/toolchains/icpx/bin").mkdir(parents=True)
    rig.prints("cache/toolchains/icpx/bin/sycl-ls", SAMPLES["sycl-ls"])
    assert rig.detect("xpu").devices


def test_unreadable_kfd_nodes_are_explained(rig):
    rig.node(0, 0)
    (rig.sysfs / "1").mkdir()
    assert "1 KFD node(s)" in rig.detect("rocm").problems[0]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"HIP_VISIBLE_DEVICES": "1"}, ["gfx1100"]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, ["gfx1201"]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-00000000000000ff"}, ["gfx1201"]),
        ({"ROCR_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "0"}, []),
    ],
)
def test_amd_visibility(rig, env, expected):
    for number, version in enumerate((0, 100306, 110000, 120001)):
        rig.node(number, version, f"unique_id {252 + number}\n")
    found = rig.detect("rocm", **env)
    assert targets(found) == expected
    assert len(found.problems) == (0 if expected else 1)


def test_hsa_override_shows_both_targets(rig):
    obey = '[ -n "$HSA_OVERRIDE_GFX_VERSION" ] && echo gfx1030 && exit'
    rig.prints("rocm_agent_enumerator", "gfx1031\n", first=obey)
    found = rig.detect("rocm", HSA_OVERRIDE_GFX_VERSION="10.3.0")
    (device,) = found.devices
    assert (device.target, device.real_target) == ("gfx1030", "gfx1031")
    assert "makes gfx1031 pass for gfx1030" in found.problems[0]
    found = rig.detect("rocm", HSA_OVERRIDE_GFX_VERSION="")
    assert targets(found) == ["gfx1031"] and "invalid" in found.problems[0]


def test_an_ascend_a3_is_asked_for_its_board(rig):
    board = r"""[ "$2 $5" = "-t 4" ] && printf 'NPU Name : 9391\nChip Name : Ascend910\n' && exit"""
    rig.prints("npu-smi", SAMPLES["npu-smi"].replace("910B3    ", "Ascend910"), first=board)
    assert targets(rig.detect("npu")) == ["Ascend910_9391", None]
    assert targets(rig.detect("npu", ASCEND_RT_VISIBLE_DEVICES="0")) == ["Ascend910_9391"]


def test_neuron_reads_sysfs_and_its_visible_cores(rig):
    rig.prints("neuron-ls", SAMPLES["neuron-ls"].replace("instance_type", "other"))
    rig.file("neuron1/info/architecture/instance_type", "Trn1\n")
    assert targets(rig.detect("neuron", NEURON_RT_VISIBLE_CORES="2-3")) == ["trn1"]
    assert "hides every device" in rig.detect("neuron", NEURON_RT_VISIBLE_CORES="9").problems[0]


def test_the_cpu_level_agrees_with_the_compiler(rig):
    macros = finished(["gcc", "-march=native", "-dM", "-E", "-x", "c", os.devnull]).stdout
    levels = {
        "__aarch64__": "aarch64",
        "__AVX512VL__": "x86-64-v4",
        "__AVX2__": "x86-64-v3",
        "__SSE4_2__": "x86-64-v2",
    }
    reached = [level for macro, level in levels.items() if macro in macros]
    expected = reached[0] if reached else "x86-64"
    assert targets(rig.detect("cpu")) == [expected]


@pytest.mark.parametrize("name", backends.NAMES)
def test_a_built_in_backend_copied_under_another_name_probes_the_same(rig, project, name):
    body = textwrap.indent((backends.FOLDER / f"{name}.yaml").read_text(), "    ")
    copied = loader.load(project.matrix(f"backends:\n  copied:\n{body}")).backends["copied"]
    for tool in SAMPLES:
        rig.prints(tool)
    env = {
        "CUDA_VISIBLE_DEVICES": "1",
        "HIP_VISIBLE_DEVICES": "0",
        "HSA_OVERRIDE_GFX_VERSION": "11.0.0",
    }
    found = rig.detect(copied, **env)
    assert len(found.devices) > 0 and found == rig.detect(name, **env)


def test_a_backend_of_your_own(rig, project):
    absent = "{run: [absent], match: x, target: x}"
    present = r"{run: [acme-smi], match: '(?P<name>\w+) chip=(?P<target>\w+)'}"
    matrix = project.matrix(f"backends: {{acme: {{detect: [{absent}, {present}]}}}}")
    acme = loader.load(matrix).backends["acme"]
    rig.prints("acme-smi", "left chip=a1\nright chip=b2\n")
    assert rig.detect(acme).devices == (Device("left", "a1"), Device("right", "b2"))


def test_a_mixed_machine_with_a_hung_tool_from_the_command_line(rig, project):
    rig.script("nvidia-smi", f"exec {SLEEP} 600")
    for tool in ("sycl-ls", "npu-smi", "neuron-ls"):
        rig.prints(tool)
    path = f"{rig.root}:{os.environ['PATH']}"
    found = project.json("probe", PATH=path, ARCHMATRIX_PROBE_TIMEOUT=3)["backends"]
    assert list(found) == list(backends.NAMES)
    assert any("timed out" in problem for problem in found["cuda"]["problems"])
    expected = {"xpu": ["intel_gpu_pvc"], "npu": ["Ascend910B3"], "neuron": ["inf2"]}
    assert {name: found[name]["targets"] for name in expected} == expected


@pytest.mark.parametrize(
    ("backend", "variable", "value", "expected"),
    [
        ("cuda", "TORCH_CUDA_ARCH_LIST", "8.0 8.6+PTX;10.0;8.0", ["sm_80", "sm_86+PTX", "sm_100"]),
        ("cuda", "TORCH_CUDA_ARCH_LIST", "Hopper", ["sm_90+PTX"]),
        ("cuda", "CUDAARCHS", "90a-real;120-virtual", ["sm_90a", "compute_120"]),
        ("cuda", "CUDAARCHS", "native", None),
        ("rocm", "PYTORCH_ROCM_ARCH", "gfx90a;gfx942", ["gfx90a", "gfx942"]),
        ("rocm", "GPU_TARGETS", "gfx90a:xnack+,gfx1100", ["gfx90a:xnack+", "gfx1100"]),
    ],
)
def test_variables_that_override_detection(monkeypatch, backend, variable, value, expected):
    monkeypatch.setenv(variable, value)
    override = (variable, expected) if expected else None
    assert from_environment(BUILT_IN[backend]) == override


def test_bad_settings_are_named(monkeypatch):
    monkeypatch.setenv("GPU_TARGETS", "sm_90")
    with pytest.raises(UsageError, match="GPU_TARGETS: 'sm_90'"):
        from_environment(BUILT_IN["rocm"])
    monkeypatch.setenv("ARCHMATRIX_PROBE_TIMEOUT", "soon")
    with pytest.raises(UsageError, match="ARCHMATRIX_PROBE_TIMEOUT"):
        detect(BUILT_IN["cpu"])


@pytest.mark.parametrize(
    ("backend", "place", "text", "version"),
    [
        (
            "cuda",
            None,
            "Copyright (c) 2005-2025\nCuda compilation tools, release 12.10, V12.10.41\n",
            "12.10.41",
        ),
        (
            "xpu",
            None,
            "Intel(R) oneAPI DPC++/C++ Compiler 2024.2.1 (2024.2.1.20240711)\n",
            "2024.2.1",
        ),
        (
            "neuron",
            None,
            "NeuronX Compiler version 2.16.372.0+4a9b2326\nPython version 3.10\n",
            "2.16.372.0+4a9b2326",
        ),
        ("rocm", ".info/version", "6.3.1-48\n", "6.3.1"),
        ("rocm", "share/hip/version", "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\n", "6.4"),
        (
            "npu",
            "m-linux/ascend_toolkit_install.info",
            "innerversion=V1\nversion=8.2.RC1\n",
            "8.2.RC1",
        ),
        ("npu", "version.cfg", "toolkit_running_version=[7.5.0.1.129:8.0.RC3]\n", "8.0.RC3"),
    ],
)
def test_toolkit_versions(rig, backend, place, text, version):
    rig.file(place or "unused", text)
    values = {
        "compiler": str(rig.prints("cc", text, to=2)),
        "toolchain_root": str(rig.sysfs),
        "machine": "m",
    }
    machine = Machine(env={}, seconds=60)
    assert queries.ask(BUILT_IN[backend].toolchain.version, values, machine) == ([version], "")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(sorted(SAMPLES)), st.integers(0, 900), st.integers(0, 200), st.text(max_size=8)
)
def test_parsers_take_any_damage_and_never_multiply_devices(sample, start, length, junk):
    text = SAMPLES[sample][:start] + junk + SAMPLES[sample][start + length :]
    parsers = (
        nvidia.parse_smi,
        amd.parse_rocminfo,
        intel.parse_sycl_ls,
        intel.parse_xpu_smi,
        neuron.parse,
    )
    devices = []
    for parse in parsers:
        devices += parse(text).devices
    assert len(devices) + len(ascend.parse_chips(text)) <= text.count("\n") + 1
    assert amd.parse_node(text) is None and ascend.parse_board(text) is None
    assert set(visible(devices, junk)) <= set(devices)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86-64 CPU")
def test_the_kernels_list_of_features_gives_the_level_that_glibc_does():
    assert cpu._from_cpuinfo() == cpu._from_glibc()

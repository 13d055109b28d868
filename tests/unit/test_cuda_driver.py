"""Finding NVIDIA GPUs leaves CUDA uninitialised, by the rules that the first release stored."""

import json
import shutil
import signal
import sys

import pytest

import stand_in_gpus
from support import REPO, finished

RELEASED = REPO / "tests/fixtures/released/artifacts/a1/manifest.json"
LOOK = """
import ctypes, json, os, sys
from archmatrix.model.load_rules import LoadRules
from archmatrix.runtime import fitness

cuda = ctypes.CDLL("libcuda.so.1")
rules = LoadRules("cuda", json.load(open(sys.argv[1]))["loaders"]["cuda"])
children = []
starts = ("subprocess.Popen", "os.fork")
sys.addaudithook(lambda event, _: event in starts and children.append(event))
exec(sys.argv[2])
for _ in range(2):
    found = fitness.look(rules)
print(json.dumps({
    "devices": [f"{device.name} {device.target}" for device in found.devices],
    "problems": " ".join(found.problems),
    "broken": found.broken,
    "runtime": found.runtime,
    "children": children,
    "initialised": cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0,
}))
"""
FROZEN = "sys.frozen = True"
EMBEDDED = "sys.executable = '/bin/false'"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return stand_in_gpus.install(tmp_path_factory.mktemp("driver"))


def look(folder, first="", **env):
    """Run the code `first`, then look twice on a machine whose slower GPU is first on the bus."""
    machine = {"GPU": 75, "SECOND_GPU": 90, "LD_LIBRARY_PATH": folder, "PATH": "/nowhere"}
    result = finished([sys.executable, "-c", LOOK, RELEASED, first], env=machine | env)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ["sm_75", "sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-9"}, ["sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["sm_75"]),
        ({"CUDA_VISIBLE_DEVICES": "1", "GPU": 90}, ["sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, []),
    ],
)
def test_nvml_answers_with_no_other_process(driver, env, expected):
    found = look(driver, **env)
    assert found["devices"] == [f"NVML's {target}" for target in expected]
    assert found["runtime"] == ("13.0" if expected else None)
    assert ("hides every device" in found["problems"]) == (not expected)
    assert (found["children"], found["initialised"]) == ([], False)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"NVML_INIT": 9}, ["sm_90", "sm_75"]),
        ({"NVML_CAPABILITY": 3}, ["sm_90", "sm_75"]),
        ({"MIG": 1}, ["sm_90", "sm_75"]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, ["sm_90"]),
        ({"CUDA_VISIBLE_DEVICES": "MIG-1,MIG-2"}, ["sm_75"]),
        ({"CUDA_VISIBLE_DEVICES": "1gpu"}, ["sm_75"]),
        ({"GPU": 0, "SECOND_GPU": 0}, []),
    ],
)
def test_where_nvml_cannot_tell_one_child_asks_the_driver(driver, env, expected):
    found = look(driver, **env)
    assert found["devices"] == [f"CUDA's {target}" for target in expected]
    assert (found["children"], found["initialised"]) == (["subprocess.Popen"], False)


@pytest.mark.parametrize("application", [FROZEN, EMBEDDED])
def test_an_application_with_no_python_to_start_forks(driver, tmp_path, application):
    shutil.copy(driver / "libcuda.so.1", tmp_path)
    shutil.copy(driver / "libcuda.so.1", tmp_path / "libnvidia-ml.so.1")  # it has none of NVML
    found = look(tmp_path, application, CUDA_VISIBLE_DEVICES="0")
    assert (found["devices"], found["runtime"]) == (["CUDA's sm_90"], "13.0")
    assert (found["children"], found["initialised"]) == (["os.fork"], False)


@pytest.mark.parametrize(
    ("application", "fault", "said"),
    [
        ("", signal.SIGKILL, "crashed with signal 9"),
        (FROZEN, signal.SIGKILL, "ended without an answer"),
        (FROZEN, signal.SIGSTOP, "timed out"),
    ],
)
def test_a_driver_that_crashes_or_hangs_harms_only_the_child(driver, application, fault, said):
    seconds = 0.5 if fault == signal.SIGSTOP else 60
    found = look(driver, application, MIG=1, SIGNAL=int(fault), ARCHMATRIX_PROBE_TIMEOUT=seconds)
    assert found["devices"] == []
    assert said in found["problems"]


def test_a_process_that_has_initialised_cuda_keeps_the_devices_that_it_got(driver):
    first = "cuda.cuInit(0); os.environ['CUDA_VISIBLE_DEVICES'] = ''"
    found = look(driver, first, CUDA_VISIBLE_DEVICES="1")
    assert (found["devices"], found["children"]) == (["CUDA's sm_75"], [])


def test_a_variable_that_changes_between_two_looks_is_obeyed(driver):
    first = "fitness.look(rules); os.environ['CUDA_VISIBLE_DEVICES'] = 'GPU-75'"
    assert look(driver, first)["devices"] == ["NVML's sm_75"]


@pytest.mark.parametrize(("release", "is_tried"), [("580.65.06", False), ("590.44.01", True)])
def test_a_libcuda_of_another_release_than_the_driver_is_tried(driver, tmp_path, release, is_tried):
    shutil.copy(driver / "libnvidia-ml.so.1", tmp_path)
    library = shutil.copy(driver / "libcuda.so.1", tmp_path / f"libcuda.so.{release}")
    (tmp_path / "libcuda.so.1").symlink_to(library)
    found = look(tmp_path, INIT=804)
    assert found["broken"] == is_tried
    assert ("cuInit gives error 804" in found["problems"]) == is_tried


def test_a_toolkits_stub_reaches_no_gpu_whatever_nvml_lists(driver):
    found = look(driver, STUB=1)
    assert found["devices"] == []
    assert "error 34" in found["problems"]

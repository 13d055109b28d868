"""Lists NVIDIA GPUs through NVML, which leaves CUDA uninitialised."""

import ctypes
from typing import Any

from .findings import Device, Findings

_LONGEST_TEXT = 96


class _NoAnswer(Exception):
    """NVML failed, or what it lists is not what CUDA would."""


def read() -> Findings:
    """Return every GPU in the order of the bus, whatever the visibility variables say.

    Nothing is found where NVML is absent or incomplete, as on Jetson, or cannot speak for CUDA.
    """
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        _check(nvml.nvmlInit_v2())
        try:
            return _list(nvml)
        finally:
            nvml.nvmlShutdown()  # it counts its users, so others in this process keep theirs
    except (OSError, AttributeError, _NoAnswer):
        return Findings()


def _list(nvml: ctypes.CDLL) -> Findings:
    count = ctypes.c_uint()
    _check(nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)))
    devices = tuple(_ask_device(nvml, index) for index in range(count.value))
    return Findings(devices=devices, driver=_ask_text(nvml.nvmlSystemGetDriverVersion))


def _ask_device(nvml: ctypes.CDLL, index: int) -> Device:
    handle = ctypes.c_void_p()
    _check(nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)))
    if _is_partitioned(nvml, handle):
        raise _NoAnswer
    major = ctypes.c_int()
    minor = ctypes.c_int()
    ask_capability = nvml.nvmlDeviceGetCudaComputeCapability
    _check(ask_capability(handle, ctypes.byref(major), ctypes.byref(minor)))
    return Device(
        name=_ask_text(nvml.nvmlDeviceGetName, handle),
        target=f"sm_{major.value}{minor.value}",
        uuid=_ask_text(nvml.nvmlDeviceGetUUID, handle),
    )


def _is_partitioned(nvml: ctypes.CDLL, handle: ctypes.c_void_p) -> bool:
    """Return whether the GPU is in MIG mode, in which CUDA counts its slices instead."""
    if not hasattr(nvml, "nvmlDeviceGetMigMode"):
        return False
    current = ctypes.c_uint()
    pending = ctypes.c_uint()
    status = nvml.nvmlDeviceGetMigMode(handle, ctypes.byref(current), ctypes.byref(pending))
    return not status and bool(current.value)


def _ask_text(function: Any, *arguments: object) -> str:
    text = ctypes.create_string_buffer(_LONGEST_TEXT)
    _check(function(*arguments, text, len(text)))
    return text.value.decode(errors="replace")


def _check(status: int) -> None:
    if status:
        raise _NoAnswer

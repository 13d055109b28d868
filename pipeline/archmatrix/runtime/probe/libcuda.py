"""Lists NVIDIA GPUs by initialising CUDA, after which no forked child can use it.

This file is also run as a script, with the library's path, so it imports nothing of ours.
"""

import ctypes
import json
import sys
from typing import Any, TypedDict

_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


class Gpu(TypedDict):
    name: str
    target: str


class Answer(TypedDict):
    status: int
    """What cuInit returned."""
    gpus: list[Gpu]


def start_and_list(cuda: ctypes.CDLL) -> Answer:
    status = cuda.cuInit(0)
    count = 0 if status else ask_number(cuda.cuDeviceGetCount)
    return Answer(status=status, gpus=[_ask_gpu(cuda, index) for index in range(count)])


def _ask_gpu(cuda: ctypes.CDLL, index: int) -> Gpu:
    handle = ask_number(cuda.cuDeviceGet, index)
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), handle)
    major = ask_number(cuda.cuDeviceGetAttribute, _CAPABILITY_MAJOR, handle)
    minor = ask_number(cuda.cuDeviceGetAttribute, _CAPABILITY_MINOR, handle)
    return Gpu(name=name.value.decode(errors="replace"), target=f"sm_{major}{minor}")


def ask_number(function: Any, *arguments: int) -> int:
    """Call a function of libcuda that answers through a pointer, its first parameter."""
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value


if __name__ == "__main__":
    print(json.dumps(start_and_list(ctypes.CDLL(sys.argv[1]))))

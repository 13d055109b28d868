"""The `device` fixture: calls the C interface of any target's artifact on NumPy data."""

import ctypes
import subprocess

import numpy as np
import pytest

# A signalling NaN as float32: reading it spoils a result, and arithmetic cannot write it back unchanged.
GUARD = np.uint16(0x7F81)


class Buffer:
    """A matrix among guard values. `pad` widens its stride and `skew` misaligns it, both in elements.

    With `guard=0` the allocation ends where the data does, which lets the asan profile see a read past it.
    """

    def __init__(self, values, *, pad=0, skew=0, guard=256, written=False):
        values = np.asarray(values)
        rows, columns = np.atleast_2d(values).shape
        size = values.itemsize
        self.stride = columns + pad
        self.offset = guard + skew * size
        self.written = written
        span = max(rows * self.stride - pad, 0) * size
        self.raw = np.full((self.offset + span + guard) // 2, GUARD).view(np.uint8)
        self._layout = (values.dtype, self.offset, (self.stride * size, size)[-values.ndim :])
        self.values = self._view(self.raw, values.shape)
        self.values[...] = values

    def _view(self, raw, shape):
        return np.ndarray(shape, self._layout[0], raw, *self._layout[1:])

    def receive(self, raw):
        if self.written:
            self.values[...] = self._view(raw, self.values.shape)
        changed = np.flatnonzero(raw != self.raw) - self.offset
        assert not changed.size, (
            f"the kernel wrote bytes that are not its output, at offsets {changed}"
        )


class Device:
    buffer = Buffer

    def __init__(self, artifact):
        self.artifact = artifact

    def status(self, name, *arguments):
        """Arguments are buffers, ints, floats and None. Checks that only the written buffers' values changed."""
        call = self._in_process if self.artifact.loadable else self._in_program
        status, results = call(name, arguments)
        for buffer, raw in results:
            buffer.receive(raw)
        return status

    def call(self, name, *arguments):
        assert self.status(name, *arguments) == 0

    def _in_process(self, name, arguments):
        def invoke(function, *values):
            kinds = {int: ctypes.c_int64, float: ctypes.c_float}
            typed = (
                kinds[type(value)](value) if type(value) in kinds else value for value in values
            )
            return getattr(self.artifact.cdll, function)(*typed, None)

        def host(array):
            return ctypes.c_void_p(array.ctypes.data)

        memory = {
            argument: ctypes.c_void_p() for argument in arguments if isinstance(argument, Buffer)
        }
        for buffer, pointer in memory.items():
            assert invoke("ek_alloc", ctypes.byref(pointer), buffer.raw.size) == 0
            assert invoke("ek_copy", pointer, host(buffer.raw), buffer.raw.size) == 0
        pointers = {
            buffer: ctypes.c_void_p(pointer.value + buffer.offset)
            for buffer, pointer in memory.items()
        }
        status = invoke(name, *(pointers.get(argument, argument) for argument in arguments))
        results = [(buffer, np.empty_like(buffer.raw)) for buffer in memory]
        for buffer, raw in results:
            assert invoke("ek_copy", host(raw), memory[buffer], raw.size) == 0
            assert invoke("ek_sync") == 0
            assert invoke("ek_free", memory[buffer]) == 0
        return status, results

    def _in_program(self, name, arguments):
        """call.cpp describes the format."""
        buffers = list(
            dict.fromkeys(argument for argument in arguments if isinstance(argument, Buffer))
        )
        words = [
            f"{argument.raw.size}@{argument.offset}" if argument in buffers else str(argument or 0)
            for argument in arguments
        ]
        for place, argument in enumerate(arguments):
            if argument in buffers and arguments.index(argument) < place:
                words[place] = f"={arguments.index(argument)}"
        data = b"".join(buffer.raw.tobytes() for buffer in buffers)
        output = self.artifact.run("call", name, *words, input=data, stdout=subprocess.PIPE).stdout
        ends = np.cumsum([4, *(buffer.raw.size for buffer in buffers)])
        status, *results = np.split(np.frombuffer(output, np.uint8), ends[:-1])
        return int(status.view("<i4")[0]), zip(buffers, results, strict=True)


@pytest.fixture(scope="session")
def device(artifact):
    return Device(artifact)


@pytest.fixture
def random():
    return np.random.default_rng(0)

"""The `device` fixture: calls the C interface of any target's artifact on NumPy data."""

import ctypes
import subprocess

import numpy as np
import pytest

# A signalling NaN as float32: reading it spoils a result, and arithmetic cannot write it back
# unchanged.
GUARD = np.uint16(0x7F81)
C_TYPES = {int: ctypes.c_int64, float: ctypes.c_float}


class Buffer:
    """A matrix among guard values.

    `pad` widens its stride and `skew` misaligns it, both in elements. With `guard=0` the allocation
    ends where the data does, which lets the asan profile see a read past it.
    """

    def __init__(self, values, *, pad=0, skew=0, guard=256, written=False):
        values = np.asarray(values)
        rows, columns = np.atleast_2d(values).shape
        self.stride = columns + pad
        self.offset = guard + skew * values.itemsize
        self.written = written
        data_bytes = max(rows * self.stride - pad, 0) * values.itemsize
        all_bytes = self.offset + data_bytes + guard
        self.raw = np.full(all_bytes // GUARD.itemsize, GUARD).view(np.uint8)
        self.values = self._view(self.raw, like=values)
        self.values[...] = values

    def _view(self, raw, like):
        """Return the values within an allocation's bytes, with the shape and dtype of `like`."""
        row_bytes = self.stride * like.itemsize
        strides = (row_bytes, like.itemsize) if like.ndim == 2 else (like.itemsize,)
        return np.ndarray(like.shape, like.dtype, raw, self.offset, strides)

    def receive(self, raw):
        """Take the allocation's bytes after a call, and check that only an output has changed."""
        if self.written:
            self.values[...] = self._view(raw, like=self.values)
        changed = np.flatnonzero(raw != self.raw) - self.offset
        assert not changed.size, (
            f"the kernel wrote bytes that are not its output, at offsets {changed}"
        )


def distinct_buffers(arguments):
    buffers = [argument for argument in arguments if isinstance(argument, Buffer)]
    return list(dict.fromkeys(buffers))


def address_of(array):
    return ctypes.c_void_p(array.ctypes.data)


class Device:
    buffer = Buffer

    def __init__(self, artifact):
        self.artifact = artifact

    def status(self, name, *arguments):
        """Call a C function with buffers, ints, floats and None, and return its status.

        Checks that only the written buffers' values changed.
        """
        call = self._in_process if self.artifact.loadable else self._in_program
        status, results = call(name, arguments)
        for buffer, raw in results.items():
            buffer.receive(raw)
        return status

    def call(self, name, *arguments):
        assert self.status(name, *arguments) == 0

    def _in_process(self, name, arguments):
        """Call through ctypes. Returns the status, and each buffer's bytes."""
        allocations = {buffer: self._upload(buffer) for buffer in distinct_buffers(arguments)}
        pointers = {
            buffer: ctypes.c_void_p(allocation.value + buffer.offset)
            for buffer, allocation in allocations.items()
        }
        values = [pointers.get(argument, argument) for argument in arguments]
        status = self._invoke(name, *values)
        results = {}
        for buffer, allocation in allocations.items():
            results[buffer] = self._download(buffer, allocation)
            assert self._invoke("ek_free", allocation) == 0
        return status, results

    def _upload(self, buffer):
        allocation = ctypes.c_void_p()
        assert self._invoke("ek_alloc", ctypes.byref(allocation), buffer.raw.size) == 0
        assert self._invoke("ek_copy", allocation, address_of(buffer.raw), buffer.raw.size) == 0
        return allocation

    def _download(self, buffer, allocation):
        raw = np.empty_like(buffer.raw)
        assert self._invoke("ek_copy", address_of(raw), allocation, raw.size) == 0
        assert self._invoke("ek_sync") == 0
        return raw

    def _invoke(self, name, *values):
        typed = []
        for value in values:
            c_type = C_TYPES.get(type(value))
            typed.append(c_type(value) if c_type else value)
        stream = None
        return getattr(self.artifact.cdll, name)(*typed, stream)

    def _in_program(self, name, arguments):
        """Like `_in_process`, through the artifact's program. call.cpp describes the format."""
        words = []
        for place, argument in enumerate(arguments):
            if not isinstance(argument, Buffer):
                words.append(str(argument or 0))
            elif arguments.index(argument) < place:
                words.append(f"={arguments.index(argument)}")
            else:
                words.append(f"{argument.raw.size}@{argument.offset}")
        buffers = distinct_buffers(arguments)
        data = b"".join(buffer.raw.tobytes() for buffer in buffers)
        output = self.artifact.run("call", name, *words, input=data, stdout=subprocess.PIPE).stdout

        # The output is the status, and then each buffer's bytes.
        sizes = [4, *(buffer.raw.size for buffer in buffers)]
        ends = np.cumsum(sizes)
        status_bytes, *contents = np.split(np.frombuffer(output, np.uint8), ends[:-1])
        status = int(status_bytes.view("<i4")[0])
        return status, dict(zip(buffers, contents, strict=True))


@pytest.fixture(scope="session")
def device(artifact):
    return Device(artifact)


@pytest.fixture
def random():
    return np.random.default_rng(0)

"""C functions and TORCH_LIBRARY sources as operators of real CPU torch."""

import ctypes

import pytest

import archmatrix
from support import finished

FUNCTIONS = """
    #include <stdint.h>
    int scale(float* x, int64_t n, float factor, void* stream) {
        if (stream || factor == 0) return 7;
        for (int64_t i = 0; i < n; i++) x[i] *= factor;
        return 0;
    }
    int shift(const float* x, float* y, int n, double by, void* stream) {
        for (int i = 0; i < n; i++) y[i] = x[i] + by;
        return stream != 0;
    }
"""

REGISTERING = """
    #include <torch/library.h>
    #if defined(__CUDA_NO_HALF_OPERATORS__) || defined(__CUDA_NO_BFLOAT16_CONVERSIONS__)
    #error
    #endif
    static std::string greet(std::string name) { return "hello " + name; }
    TORCH_LIBRARY_FRAGMENT(TORCH_EXTENSION_NAME, m) { m.def("greet", greet); }
"""


@pytest.fixture(scope="module")
def torch():
    """Imported here, so that merely collecting the tests doesn't pay for it."""
    import torch

    return torch


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ops")
    (folder / "ops.c").write_text(FUNCTIONS)
    finished(["gcc", "-shared", "-fPIC", "ops.c", "-o", "libops.so"], cwd=folder)
    return ctypes.CDLL(str(folder / "libops.so"))


@pytest.fixture(scope="module")
def scale(torch, library):
    def arguments(x, factor):
        if x.dtype != torch.float32 or not x.is_contiguous():
            raise TypeError("x must be contiguous float32")
        return x, x.numel(), factor

    return archmatrix.torch_op(
        "tested::scale", "(Tensor(a!) x, float factor=2.0) -> ()", library.scale, arguments
    )


@pytest.fixture(scope="module")
def shift(library):
    floats = ctypes.POINTER(ctypes.c_float)
    library.shift.argtypes = [floats, floats, ctypes.c_int, ctypes.c_double, ctypes.c_void_p]
    return archmatrix.torch_op(
        "tested::shift",
        "(Tensor x, *, float by=1.0) -> Tensor",
        lambda device: {"cpu": library.shift}[device.type],
        lambda x, by, y: (x.contiguous(), y, x.numel(), by),
        output=lambda x, by: x.new_empty(x.shape),
    )


def test_an_operator_that_works_in_place(torch, scale):
    x = torch.arange(3.0)
    scale(x)
    torch.ops.tested.scale(x, factor=0.25)
    assert x.tolist() == [0, 0.5, 1]


def test_an_operator_with_an_output_and_argtypes(torch, shift):
    assert shift(torch.arange(6.0)[::2], by=0.5).tolist() == [0.5, 2.5, 4.5]
    assert shift(torch.empty(0)).shape == (0,)
    assert shift(torch.empty(2, 5, device="meta")).shape == (2, 5)


def test_faults_raise_and_write_nothing(torch, scale):
    x = torch.ones(4, dtype=torch.float16)
    with pytest.raises(TypeError, match="float32"):
        scale(x)
    assert x.tolist() == [1] * 4
    with pytest.raises(archmatrix.Error, match="tested::scale failed on cpu with status 7"):
        scale(torch.ones(4), 0.0)


def test_values_that_cannot_be_passed_are_refused(torch, library, shift):
    def call(name, arguments):
        archmatrix.torch_op(f"tested::{name}", "(Tensor(a!) x) -> ()", library.shift, arguments)(
            torch.ones(1)
        )

    with pytest.raises(archmatrix.Error, match="tensors on cpu and meta"):
        call("mixed", lambda x: (x, x.to("meta"), 1, 1.0))
    with pytest.raises(archmatrix.Error, match="3 values and a stream to a function that takes 5"):
        call("short", lambda x: (x, x, 1))


def test_opcheck(torch, scale, shift):
    results = [
        torch.library.opcheck(scale, (torch.ones(4), 3.0)),
        torch.library.opcheck(shift, (torch.ones(2, 3),)),
    ]
    assert {verdict for result in results for verdict in result.values()} == {"SUCCESS"}


def test_a_whole_graph_compiles(torch, scale, shift):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def model(x):
        scale(x, 3.0)
        return shift(x) * 2

    x = torch.ones(2)
    assert model(x).tolist() == [8, 8]
    assert x.tolist() == [3, 3]


def test_jit_sources_register_their_own_operators(project):
    project.write("ops.cpp", REGISTERING)
    script = """
        import torch, archmatrix
        for _ in range(2):
            archmatrix.jit("jitted", "ops.cpp", flags=["-O0"], torch=True)
        print(torch.ops.jitted.greet("torch"))
        try:
            archmatrix.jit("jitted", "int other;", torch=True)
        except archmatrix.Error as error:
            print(error)
    """
    done = project.python(project.write("use.py", script), ARCHMATRIX_CACHE=project.root / "cache")
    assert done.stdout.startswith("hello torch\nanother build of 'jitted' is loaded")

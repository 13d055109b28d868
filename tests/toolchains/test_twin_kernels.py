"""Two libraries that have the same kernel must launch it through one runtime."""

from adopting import cmake_lists

SOURCE = """
    template <class T> __global__ void fill(T* x) { x[threadIdx.x] = 1; }
    extern "C" void* NAME() { return (void*)fill<float>; }
"""
LIBRARIES = """
    add_library(inner SHARED inner.cu)
    add_library(outer SHARED outer.cu)
    target_link_libraries(outer -Wl,--no-as-needed inner)
"""


def test_a_kernel_that_the_loader_takes_from_another_static_runtime_fails(project):
    project.matrix('backends: {cuda: {targets: [sm_90], floors: {toolkit: "==12.9"}}}')
    for name in ("inner", "outer"):
        project.write(f"{name}.cu", SOURCE.replace("NAME", name))

    def build(settings, expect):
        cmake_lists(project, settings + LIBRARIES, languages="CXX CUDA")
        return project.archmatrix("build", "sm_90", expect=expect).text

    def is_one_function():
        script = """if True:
            import ctypes
            library = ctypes.CDLL("build/sm_90/libouter.so")
            print(library.inner() == library.outer())
        """
        return project.python("-c", script).stdout == "True\n"

    finding = "libinner.so would launch void fill<float>(float*) through lib/libouter.so"
    assert finding in build("", expect=1)
    assert is_one_function()
    build("add_link_options(-Wl,-Bsymbolic-functions)", expect=0)
    assert not is_one_function()
    build("set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)", expect=0)

"""A module that keeps to torch's stable ABI, beside one that does not."""

from adopting import cmake_lists, compile_lines

INNER_CALL = "namespace at { int get_num_threads(); }\nint call() { return at::get_num_threads(); }"
MATRIX = """
    torch:
    backends: {cpu: {targets: [x86-64]}}
    modules:
      stable: {sources: [stable.cpp], stable_abi: "2.10"}
      ordinary: {sources: [ordinary.cpp]}
"""
OWN_PROJECT = """
    include(Archmatrix)
    add_library(helper SHARED helper.cpp)
    target_link_libraries(helper torch)
    foreach(name IN LISTS ARCHMATRIX_MODULES)
      add_library(${name} MODULE)
      archmatrix_add_kernels(${name} MODULE ${name})
    endforeach()
    target_link_libraries(stable helper)
"""


def test_only_the_stable_module_and_the_libraries_that_it_opens_are_held_to_it(project):
    project.matrix(MATRIX)
    project.write("ordinary.cpp", INNER_CALL)
    project.write("helper.cpp", INNER_CALL)
    project.write("stable.cpp", "int call();\nint outer() { return call(); }")
    cmake_lists(project, OWN_PROJECT)
    said = project.archmatrix("build", "x86-64", expect=1).text
    assert "libhelper.so: undefined symbol at::get_num_threads()" in said
    assert "The stable ABI of torch 2.10 does not have that" in said
    assert "ordinary.so" not in said
    lines = compile_lines(project, "x86-64")
    (line,) = [line for line in lines if "TORCH_TARGET_VERSION" in " ".join(line)]
    assert line[-1].endswith("stable.cpp")
    assert line.count("-DTORCH_TARGET_VERSION=0x020a000000000000") == 1

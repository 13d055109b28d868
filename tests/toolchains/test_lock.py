"""matrix.lock, for the built-in recipes."""

import json


def test_the_built_in_recipes_are_locked_for_builds_floors_and_tests(project):
    project.matrix("""
        backends:
          cuda: {targets: [sm_90], libraries: [cublas], floors: {toolkit: "12.4"}}
          rocm: {targets: [gfx942, gfx950]}
    """)
    project.archmatrix("lock")
    assert [
        part["name"] for part in json.loads((project.root / "matrix.lock").read_text())["parts"]
    ] == [
        "ccache",
        "cublas for nvcc 12.4.131",
        "cublas for nvcc 12.9.86",
        "cublas runtime for nvcc 12.9.86",
        "hip-clang 6.2",
        "hip-clang 7.2",
        "nvcc 12.4.131",
        "nvcc 12.9.86",
    ]

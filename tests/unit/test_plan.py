import dataclasses
import textwrap

import pytest

from archmatrix import backends
from archmatrix.matrix import loader
from archmatrix.model.errors import UsageError
from archmatrix.plan.builds import all_builds, find, for_device
from archmatrix.plan.selection import select
from archmatrix.plan.sessions import all_sessions

MATRIX = """\
    cmake: {build_type: Release, flags: [-top], variables: {A: top, B: top}}
    launcher: [top]
    backends:
      cuda:
        targets:
          - sm_80
          - {name: sm_90a, launcher: [target], cmake: {flags: [-target], variables: {C: target}}}
          - {name: release, archs: [sm_75, sm_90, sm_120+PTX]}
        toolkits: {cu128: 12.8, cu130: 13.0}
        floors: {toolkit: 12.4}
        cmake: {flags: [-backend], variables: {B: backend}}
      rocm:
        targets: [gfx90a:xnack+]
        exclude_targets: [gfx103*]
      cpu:
        targets: [x86-64-v2, x86-64-v3]
      npu:
    profiles:
      asan: {backends: [cpu]}
      base: {backends: [rocm], cmake: {flags: [-base]}}
      more: {backends: [rocm], extends: [base, debug], cmake: {flags: [-more]}}
      most: {backends: [rocm], extends: [base, more]}
    kernels:
      everywhere: {sources: k.cu}
      ampere: {sources: {cuda: k.cu}, targets: {cuda: ">=sm_80"}}
      recent: {sources: {cuda: k.cu}, floors: {cuda: {toolkit: 12.10}}}
"""


@pytest.fixture
def matrix(project):
    return loader.load(project.matrix(MATRIX))


def test_ids(matrix):
    assert [build.id for build in all_builds(matrix)] == [
        *(
            f"{name}-{toolkit}"
            for name in ("sm_80", "sm_90a", "release")
            for toolkit in ("cu128", "cu130")
        ),
        *(f"gfx90a:xnack+{profile}" for profile in ("", "-base", "-more", "-most")),
        *(f"x86-64-{level}{profile}" for level in ("v2", "v3") for profile in ("", "-asan")),
    ]


def test_sessions_are_unique_and_no_tag_runs_a_build_twice(matrix):
    sessions = all_sessions(matrix)
    names = [session.name for session in sessions]
    assert len(set(names)) == len(names)
    assert {
        "build-all",
        "probe-npu",
        "floor-cuda",
        "build-sm_80",
        "test-sm_80-cu130",
        "check",
        "report",
    } < set(names)
    assert [session.name for session in sessions if session.default] == ["probe", "build", "test"]
    assert [s.build.id for s in sessions if "build" in s.tags] == [
        build.id for build in all_builds(matrix)
    ]


def test_layers_merge_in_order(matrix):
    settings = find(matrix, "sm_90a-debug").with_layer({"cmake": {"flags": ["-line"]}}).settings
    assert settings.flags == ("-top", "-backend", "-target", "-line")
    assert settings.variables == {"A": "top", "B": "backend", "C": "target"}
    assert (settings.build_type, settings.launcher) == ("Debug", ("target",))


def test_a_profile_that_is_extended_twice_counts_once(matrix):
    settings = find(matrix, "gfx90a:xnack+-most").settings
    assert (settings.flags, settings.build_type) == (("-top", "-base", "-more"), "Debug")


@pytest.mark.parametrize(
    ("text", "found", "listed"),
    [
        ("sm_80", "sm_80-cu128", True),
        ("8.0-cu130", "sm_80-cu130", True),
        ("release-debug", "release-cu128-debug", True),
        ("x86_64_v3-asan", "x86-64-v3-asan", True),
        ("GFX1100", "gfx1100", False),
        ("npu/Ascend910B3", "Ascend910B3", False),
    ],
)
def test_finding_a_build(matrix, text, found, listed):
    build = find(matrix, text)
    assert (build.id, build.listed) == (found, listed)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("relaese-cu128", "Did you mean 'release-cu128'"),
        ("x86-64-v3-asan-tsan", "combined"),
        ("npu/../x", "no build"),
    ],
)
def test_names_that_are_no_build(matrix, text, expected):
    with pytest.raises(UsageError, match=expected):
        find(matrix, text)


@pytest.mark.parametrize(
    ("backend", "device", "expected"),
    [
        ("cuda", "sm_86", ("sm_80-cu128", True)),
        ("cuda", "sm_90", ("sm_90a-cu128", True)),
        ("cuda", "sm_121", ("release-cu128", True)),
        ("cuda", "sm_70", ("sm_70-cu128", False)),
        ("cuda", None, None),
        ("rocm", "gfx90a:sramecc+:xnack+", ("gfx90a:xnack+", True)),
        ("rocm", "gfx90a:sramecc+:xnack-", ("gfx90a", False)),
        ("rocm", "gfx1036", None),
        ("cpu", "x86-64-v4", ("x86-64-v3", True)),
    ],
)
def test_the_build_for_a_device(matrix, backend, device, expected):
    build = for_device(matrix, matrix.backends[backend], device)
    assert (build and (build.id, build.listed)) == expected


def test_the_toolkit_must_meet_both_its_floor_and_its_label(matrix):
    assert list(find(matrix, "sm_80-cu130").wanted_versions.values()) == ["12.4", "==13.0"]


def test_every_kernel_that_is_left_out_has_a_reason(matrix):
    selection = select(matrix, find(matrix, "release"), "12.8.93")
    assert [(unit.name, len(unit.targets)) for unit in selection.kernels] == [
        ("everywhere", 3),
        ("ampere", 2),
    ]
    assert selection.excluded() == [
        {"kernel": "ampere", "reason": "it is only for >=sm_80, not sm_75", "targets": ["sm_75"]},
        {
            "kernel": "recent",
            "reason": "it needs toolkit >=12.10 (kernels.recent.floors), found 12.8.93",
        },
    ]
    assert select(matrix, find(matrix, "sm_80"), "13.0.88").excluded() == []
    reasons = {
        entry["reason"] for entry in select(matrix, find(matrix, "x86-64-v2"), "14").excluded()
    }
    assert reasons == {"it has no sources for cpu"}


def test_an_extending_backend_inherits_sources_but_not_targets(project):
    mine = "      mine: {extends: cuda, targets: sm_89, toolchain: {compiler: my-nvcc}}\n"
    matrix = loader.load(project.matrix(MATRIX.replace("      npu:\n", mine)))
    [build] = [build for build in all_builds(matrix) if build.backend.name == "mine"]
    assert (build.id, build.settings.flags) == ("sm_89", ("-top", "-backend"))
    assert (build.backend.toolchain.dialect, build.backend.toolchain.recipes) == ("nvcc", ())
    assert len(select(matrix, build, "13.0").kernels) == 3


TARGETS = {
    "cuda": "9.0",
    "rocm": "GFX942",
    "xpu": "spir64",
    "npu": "Ascend910B1",
    "neuron": "inf1",
    "cpu": "arm64",
}


@pytest.mark.parametrize("name", backends.NAMES)
def test_a_built_in_backend_copied_under_another_name_plans_the_same(project, name):
    def plan(called, definition):
        body = textwrap.indent(f"{definition}targets: [{TARGETS[name]}]\n", "    ")
        matrix = loader.load(
            project.matrix(f"profiles: {{debug: }}\nbackends:\n  {called}:\n{body}")
        )
        builds = []
        for build in all_builds(matrix):
            backend = build.backend.specialised(build.targets)
            unnamed = dataclasses.replace(backend, name="", lineage=())
            builds.append((build.id, build.settings, unnamed))
        return builds, [session.name.replace(called, name) for session in all_sessions(matrix)]

    assert plan("copied", (backends.FOLDER / f"{name}.yaml").read_text()) == plan(name, "")


@pytest.mark.parametrize(
    ("backend", "targets", "archs", "chosen"),
    [
        ("cuda", "sm_80, sm_89, sm_90", "sm_90a, sm_80+PTX", ["sm_80+PTX", "sm_90a"]),
        ("cuda", "sm_90", "sm_80+PTX, sm_90, sm_90a", ["sm_90a"]),
        ("cuda", "sm_86, sm_90", "sm_80, sm_80+PTX", ["sm_80+PTX"]),
        ("cuda", "sm_90+PTX", "sm_90a, sm_75+PTX, sm_80+PTX", ["sm_90a", "sm_80+PTX"]),
        ("cuda", "sm_103", "sm_100a, sm_100f", ["sm_100f"]),
        ("cuda", "sm_80, sm_120", "sm_90a, sm_89", None),
        ("rocm", "gfx1100, gfx1101", "gfx11-generic, gfx1100", ["gfx1100", "gfx11-generic"]),
        ("rocm", "gfx90a", "'gfx90a:xnack+', 'gfx90a:xnack-'", ["gfx90a:xnack+", "gfx90a:xnack-"]),
        ("rocm", "gfx11-generic", "gfx1100", None),
    ],
)
def test_each_target_takes_the_best_of_a_kernels_archs(project, backend, targets, archs, chosen):
    project.write("k.cu", "")
    file = project.matrix(f"""
        backends: {{{backend}: {{targets: [{{name: fat, archs: [{targets}]}}]}}}}
        kernels: {{k: {{sources: [k.cu], archs: {{{backend}: [{archs}]}}}}}}
        modules: {{m: {{kernels: [k]}}}}
    """)
    matrix = loader.load(file)
    selection = select(matrix, find(matrix, "fat"), None)
    assert selection.kernel_archs().get("k") == chosen
    assert bool(selection.modules) == bool(chosen)


def test_a_backend_whose_modules_are_all_stable_has_one_build_for_every_torch(project):
    file = project.matrix("""
        torch: {versions: ["2.13", "2.14"]}
        backends: {cuda: {targets: [sm_90]}, rocm: {targets: [gfx942]}}
        modules:
          a: {sources: [a.cpp], stable_abi: {cuda: "2.12"}}
          b: {sources: [b.cpp], stable_abi: "2.10"}
    """)
    matrix = loader.load(file)
    ids = [build.id for build in all_builds(matrix)]
    assert ids == ["sm_90", "gfx942-torch2.13", "gfx942-torch2.14"]
    assert matrix.torch_of(matrix.backends["cuda"]).stable_abi == "2.12"

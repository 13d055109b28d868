import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archmatrix.model import placeholders
from archmatrix.model.targets import SCHEMES

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("scheme", "canonical", "spellings"),
    [
        ("nvidia", "sm_90", "SM_90 sm90 9.0 90 90-real"),
        ("nvidia", "sm_90a", "9.0a 90a SM_90A"),
        ("nvidia", "sm_100", "10.0 100"),
        ("nvidia", "sm_86+PTX", "8.6+PTX sm_86+ptx"),
        ("nvidia", "compute_121", "12.1-virtual compute121"),
        ("nvidia", "sm_150f", "15.0f"),
        ("amdgpu", "gfx942", "GFX942"),
        ("amdgpu", "gfx90a:sramecc+:xnack-", "gfx90a:xnack-:sramecc+"),
        ("amdgpu", "gfx1450", "GFX1450"),
        ("cpu", "x86-64-v3", "x86_64_v3 X86-64-V3 amd64v3"),
        ("cpu", "x86-64", "x86_64 x86-64-v1"),
        ("cpu", "aarch64", "arm64"),
        ("spirv", "spir64", "SPIR64"),
        ("plain", "Ascend910_9391", "Ascend910_9391"),
    ],
)
def test_spellings(scheme, canonical, spellings):
    assert {SCHEMES[scheme].canonical(text) for text in spellings.split()} == {canonical}


@pytest.mark.parametrize(
    ("scheme", "texts"),
    [
        ("nvidia", "sm_85 sm_9 sm_80a sm_90f gfx942 9.00 native"),
        ("amdgpu", "gfx000 gfx94 gfx943 sm_90 gfx1100:xnack+ gfx90a:xnack gfx90a:xnack+:xnack-"),
        ("cpu", "x86-64-v0 native sm_90"),
        ("plain", "../up a/b .hidden -flag"),
    ],
)
def test_impossible_targets(scheme, texts):
    assert [text for text in texts.split() if SCHEMES[scheme].known(text)] == []


@pytest.mark.parametrize(
    ("scheme", "device", "best_first", "cannot_run"),
    [
        ("nvidia", "sm_89", "sm_89 sm_86 sm_80 sm_75+PTX", "sm_75 sm_90 sm_90+PTX"),
        ("nvidia", "sm_90", "sm_90a sm_90 sm_80+PTX", "sm_80 sm_100"),
        ("nvidia", "sm_103", "sm_103a sm_100f sm_100 compute_90", "sm_100a sm_90a+PTX"),
        ("nvidia", "sm_120", "sm_120 sm_100+PTX", "sm_100 sm_100f+PTX sm_121"),
        ("amdgpu", "gfx90a:xnack-", "gfx90a:xnack- gfx90a", "gfx90a:xnack+ gfx908 gfx9-generic"),
        ("nvidia", "sm_87", "sm_87 sm_86+PTX compute_80", "sm_80 sm_86"),
        ("nvidia", "sm_89", "sm_86 compute_87", "sm_87"),
        ("nvidia", "sm_101", "sm_101f compute_100", "sm_100 sm_100f sm_100f+PTX"),
        ("nvidia", "sm_103", "sm_100", "sm_101 sm_101f"),
        ("nvidia", "sm_72", "sm_72", "sm_70"),
        ("amdgpu", "gfx1250", "gfx1250 gfx12-5-generic", "gfx12-generic"),
        ("amdgpu", "gfx1101", "gfx1101 gfx11-generic", "gfx1100"),
        ("cpu", "x86-64-v3", "x86-64-v3 x86-64-v2 x86-64", "x86-64-v4 aarch64"),
        ("spirv", "intel_gpu_pvc", "intel_gpu_pvc spir64", "intel_gpu_acm_g10"),
        ("plain", "Ascend910B", "Ascend910B", "Ascend910B1"),
    ],
)
def test_which_code_runs_best(scheme, device, best_first, cannot_run):
    ranks = [SCHEMES[scheme].rank(code, device) for code in best_first.split()]
    assert ranks == sorted(set(filter(None, ranks)), reverse=True)
    assert SCHEMES[scheme].best_rank(cannot_run.split(), device) is None


@pytest.mark.parametrize(
    ("scheme", "pattern", "yes", "no"),
    [
        ("nvidia", ">=sm_80", "sm_80 sm_90a sm_100 sm_120+PTX", "sm_75"),
        ("nvidia", ">=8.0, <sm_100", "sm_80 sm_90a", "sm_75 sm_100"),
        ("nvidia", "9.0", "sm_90 sm_90a sm_90+PTX", "sm_89"),
        ("nvidia", "sm_90a", "sm_90a sm_90a+PTX", "sm_90"),
        ("amdgpu", "GFX9*", "gfx90a gfx942", "gfx1100"),
        ("amdgpu", "gfx90a", "gfx90a:xnack+", "gfx908"),
        ("cpu", ">=x86-64-v3", "x86-64-v4", "x86-64-v2 aarch64"),
    ],
)
def test_patterns(scheme, pattern, yes, no):
    candidates = f"{yes} {no}".split()
    matched = [target for target in candidates if SCHEMES[scheme].matches(pattern, target)]
    assert matched == yes.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Turing;Ampere+PTX", "sm_75+PTX sm_80 sm_86+PTX"),
        ("Ampere+Tegra Blackwell+Tegra+PTX", "sm_87 sm_110+PTX"),
        ("Kepler+Tesla,hopper", "sm_37 sm_90+PTX"),
        ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120+PTX"),
        ("all", "sm_75 sm_80 sm_86 sm_87 sm_88 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121+PTX"),
        ("All", "sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_100a sm_110a sm_120 sm_120a"),
        ("Common", "sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_100a sm_110a sm_120 sm_120a"),
    ],
)
def test_architecture_lists_as_people_write_them(text, expected):
    assert SCHEMES["nvidia"].split(text) == expected.split()


def test_placeholders_of_a_fat_binary():
    values = SCHEMES["nvidia"].placeholders(["sm_80", "sm_90a", "sm_120+PTX"])
    assert values["cmake_archs"] == "80-real;90a-real;120"
    assert values["torch_arch"] == "8.0;9.0a;12.0+PTX"


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("-mchip={target}", "-mchip={id} x"),
        ("${target} $ENV{target}", "${target} $ENV{target}"),
        ("{{target}} {{target}", "{target} {target}"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}}'),
    ],
)
def test_placeholders_are_filled_once(text, filled):
    assert placeholders.fill(text, {"target": "{id} x", "id": "twice"}) == filled


PIECES = [
    "sm_",
    "compute_",
    "gfx",
    "x86_64",
    "-v",
    "9",
    "0",
    "1",
    "12",
    "42",
    ".",
    "a",
    "f",
    "+PTX",
    ":xnack+",
    "/",
]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(max_size=6))
def test_a_canonical_target_is_stable_and_safe_and_runs_on_its_chip(text):
    for scheme in SCHEMES.values():
        if target := scheme.known(text):
            assert scheme.canonical(target) == target
            assert target[0].isalnum() and "/" not in target
            assert scheme.rank(target, scheme.chip(target))
            assert scheme.matches(text, target)

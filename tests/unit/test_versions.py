import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archmatrix.model import versions

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
numbers = st.lists(st.integers(0, 999), min_size=1, max_size=4)


def dotted(parts):
    return ".".join(map(str, parts))


@pytest.mark.parametrize(
    ("version", "met", "unmet"),
    [
        ("12.10", "12.9", "12.11"),
        ("12.8.93", "<=12.8", "<12.8"),
        ("12.8.93", ">=12.4, <14", ">12.8"),
        ("12.8.93", "12.*", "11.*"),
        ("12.8.93", "~=12.4", "~=12.4.1"),
        ("12.8.93", "!=12.6", "!=12.8"),
        ("6.2.41133-dd7f95766", "6.2", "6.3"),
        ("6.2.0-66", "==6.2.0", "6.2.1"),
        ("580.65.06", "580.65.6", "580.100"),
        ("24.1.rc2.2", "24.1.rc2", "24.1.rc3"),
        ("8.0.RC1", "8.0", "8.0.0"),
        ("8.2.RC1.alpha002", "8.2", "8.2.RC1"),
        ("2.14.227.0+2d4f85be", "2.6", "2.15"),
        ("1.11.0a0+17540c5", "1.11", "1.12"),
        ("18.0.0git", "18", "19"),
    ],
)
def test_vendors_spellings_against_floors(version, met, unmet):
    assert versions.meets(version, met)
    assert not versions.meets(version, unmet)


def test_cann_order():
    ordered = ["8.0.RC1.alpha002", "8.0.RC1", "8.0.RC3", "8.0.T63", "8.0.0", "8.1.RC1"]
    assert all(
        versions.key(older) < versions.key(newer) for older, newer in itertools.pairwise(ordered)
    )


def test_an_unknown_version_meets_only_no_floor():
    assert versions.meets(None, "")
    assert not versions.meets(None, "1")
    assert not versions.meets("unknown", "1")


@pytest.mark.parametrize("text", ["", "latest", ">=", "12,", "=>12", "12.x", ">=12 <14"])
def test_malformed_ranges(text):
    with pytest.raises(ValueError, match="not a version or a range"):
        versions.clauses(text)


def test_what_a_range_says():
    assert versions.spell("12.4, <14") == ">=12.4,<14"
    assert versions.lowest(">=12.4,>=12.10,<14") == "12.10"
    assert versions.lowest("<14") is None
    assert versions.series("12.8") == "==12.8"
    assert versions.lookup({"<12": "old", "<13": "new"}, "12.4.1") == "new"


@quick
@given(numbers, numbers)
def test_plain_versions_order_as_numbers(version, floor):
    expected = [*version, 0, 0, 0][: len(floor)] >= floor
    assert versions.meets(dotted(version), dotted(floor)) == expected
    assert versions.meets(dotted(version), f"<{dotted(floor)}") != expected


@quick
@given(numbers, st.sampled_from("+-"), st.text("0123456789abcdef", min_size=1, max_size=9))
def test_build_hashes_have_no_order(version, mark, digits):
    assert versions.key(f"{dotted(version)}{mark}{digits}") == versions.key(dotted(version))


@quick
@given(st.text("0129.rcRCTabv+-~ ", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_version_that_equals_itself_or_none(text):
    if versions.is_version(text):
        assert versions.meets(text, f"=={text}")
    else:
        assert not versions.meets(text, "0")

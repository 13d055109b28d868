"""The audit's memory of the device code that it has decoded."""

import pytest

from archmatrix.audit import remembered
from archmatrix.audit.code import Function, Hollow, Piece
from archmatrix.audit.span import Span

CODE = bytes(200_000)
FIRST = Piece(
    scheme="nvidia",
    forms=("sm_90",),
    functions=(Function("sc\udcffale", "sm_90", registers=12, dynamic_shared=False),),
    hollow=(Hollow("empty", "sm_90", traps=True),),
    releases=frozenset({"12.9", "13.0"}),
)
SECOND = Piece(scheme="nvidia", forms=("sm_80",))


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(tmp_path))
    assert remembered.piece(Span.of(CODE), "sm_90", lambda: FIRST) == FIRST
    (path,) = tmp_path.glob("device-code/*")
    return path


def test_the_same_code_gives_the_whole_answer_again():
    assert remembered.piece(Span.of(CODE), "sm_90", lambda: SECOND) == FIRST


@pytest.mark.parametrize(
    ("code", "label"), [(CODE[:-1] + b"!", "sm_90"), (CODE, "sm_90a")], ids=["last byte", "label"]
)
def test_other_code_is_decoded(code, label):
    assert remembered.piece(Span.of(code), label, lambda: SECOND) == SECOND


def test_a_damaged_answer_is_not_believed(saved):
    saved.write_text(saved.read_text().replace('"registers": 12', '"registers": 11'))
    assert remembered.piece(Span.of(CODE), "sm_90", lambda: SECOND) == SECOND

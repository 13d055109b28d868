import json
import os
from urllib.parse import quote

import pytest

from archmatrix.model import switches
from archmatrix.model.errors import UsageError
from archmatrix.system import cache, files, secrets

TOKEN = "hf_Qx7" + "abcdefghijKLMNOP" + "0123456789'z\\/"


@pytest.mark.parametrize(
    "spelling",
    [
        TOKEN,
        repr(TOKEN),
        json.dumps(TOKEN),
        quote(TOKEN, safe=""),
        f"'{TOKEN[:9]}...{TOKEN[-9:]}'",
        TOKEN[3:20],
    ],
    ids=["plain", "repr", "json", "url", "shortened", "a piece"],
)
def test_a_secret_variables_value_is_masked_in_any_spelling(monkeypatch, spelling):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    redacted = secrets.redacted(f"got {spelling} here")
    unquoted = redacted.replace("'", "").replace('"', "")
    assert unquoted.replace("...***", "") == "got *** here"


@pytest.mark.parametrize(
    "url",
    [
        "https://me:s3cr3t-word@host/simple",
        "https://me:s3cr3t/word@host/simple",
        "https://s3cr3t-word@host/simple",
        "https://host/t/s3cr3t-word/channel",
        "https://host/file?version=1&access_token=s3cr3t-word",
        "https://host/file?X-Amz-Signature=s3cr3t-word",
    ],
)
def test_credentials_in_any_part_of_a_url_are_masked(url):
    masked = secrets.redacted(f"cannot fetch {url} today")
    assert "s3cr3t" not in masked and "host" in masked and masked.endswith(" today")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GIT_AUTHOR_NAME", "Somebody Else"),
        ("TOKENIZERS_PARALLELISM", "disabled"),
        ("MAX_TOKENS", "131072"),
        ("SSH_AUTH_SOCK", "/run/agent.sock"),
        ("KEYBOARD_LAYOUT", "dvorak"),
        ("REPOSITORY", "ssh://git@host:2222/path"),
    ],
)
def test_an_ordinary_value_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert secrets.redacted(f"it is {value}") == f"it is {value}"


def test_a_secret_is_masked_as_soon_as_it_is_set_or_learnt(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", {})
    line = "first-value, other-text, third-word"
    monkeypatch.setenv("HF_TOKEN", "first-value")
    assert secrets.redacted(line) == "***, other-text, third-word"
    monkeypatch.setenv("HF_TOKEN", "other-text")
    assert secrets.redacted(line) == "first-value, ***, third-word"
    secrets.learn({"ACME_PASSWORD:STRING": "third-word"})
    assert secrets.redacted(line) == "first-value, ***, ***"


def test_a_cache_under_a_shared_folder_is_private_and_must_be_this_users(monkeypatch, tmp_path):
    tmp_path.chmod(0o1777)
    monkeypatch.delenv("ARCHMATRIX_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files.write(cache.toolchains() / "one/lib/libacme.so", "")
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o700
    assert cache.fetched("lib/libacme.so")
    if os.getuid() == 0:
        os.chown(tmp_path / "cache", 12345, 12345)
    else:
        monkeypatch.setattr(os, "getuid", lambda: 12345)
    with pytest.raises(PermissionError, match="another user"):
        cache.root()
    assert not cache.fetched("lib/libacme.so")


@pytest.mark.parametrize(
    ("text", "is_on"), [("off", False), ("0", False), ("False", False), ("1", True), ("ON", True)]
)
def test_on_and_off_are_spelt_in_the_usual_ways(monkeypatch, text, is_on):
    monkeypatch.setenv("ARCHMATRIX_NO_BUILD", text)
    assert switches.is_on("ARCHMATRIX_NO_BUILD", default=not is_on) == is_on


def test_a_switch_that_is_neither_is_refused(monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_NO_BUILD", "maybe")
    with pytest.raises(UsageError, match="ARCHMATRIX_NO_BUILD"):
        switches.is_on("ARCHMATRIX_NO_BUILD")

"""A matrix as people type it, and the messages for one that is wrong."""

import codecs
import json
import sys
import textwrap

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from archmatrix.matrix import loader
from archmatrix.model.errors import MatrixError
from archmatrix.plan.builds import all_builds, find
from archmatrix.plan.sessions import all_sessions
from support import finished

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

CLEAN = """\
version: 1
# für Zoë
backends:
  cuda:
    targets: [sm_90]
    floors: {toolkit: "12.10"}
    cmake: {flags: [-O3]}
  rocm:
    targets: [gfx942]
    cmake: {flags: [-O3]}
  cpu:
    targets: [x86-64-v3]
kernels:
  k:
    sources: {cuda: [é.cu]}
"""
CPU = "version: 1\nbackends: {cpu: {targets: [x86-64]}}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "é.cu").touch()

    def load(content):
        (tmp_path / "matrix.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return loader.load("matrix.yaml", check_files=True)

    return load


def refusal(load, content):
    with pytest.raises(MatrixError) as caught:
        load(content)
    return str(caught.value)


def meaning(matrix):
    builds = [
        (b.settings, b.backend.floors, b.backend.detect, matrix.units(b.backend))
        for b in all_builds(matrix)
    ]
    return [session.as_json() for session in all_sessions(matrix)], builds


def edited(*pairs):
    text = CLEAN
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


SAME = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n",
    "trailing dashes": f"---\n{CLEAN}---\n",
    "json": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "merge keys": edited(
        (
            "backends:",
            "x-common: &common {cmake: {flags: [-O3]}, targets: [overridden]}\nbackends:",
        ),
        ("cmake: {flags: [-O3]}\n", "<<: *common\n"),
    ),
    "anchors": edited(
        ("  cuda:\n", "  x-flags: &flags [-O3]\n  cuda:\n"), ("flags: [-O3]", "flags: *flags")
    ),
    "empty sections": edited(("  cpu:\n", "  cpu:\n    detect:\n    env: {}\n    floors: ~\n"))
    + (
        "    targets: {cuda: }\n"
        "profiles:\ndependencies:\nproject:\ncmake:\n  variables:\n  flags:\n    -\n"
    ),
    "one value for a list": edited(("[", ""), ("]", "")),
    "accents in the name": CLEAN + "project: {name: noyaux_légers}\n",
    "bare version": edited(('"12.10"', "12.10"), ("version: 1", 'version: "1"')),
    "other spellings": edited(("sm_90", "SM_90"), ("gfx942", "GFX942"), ("x86-64-v3", "x86_64_v3")),
    **{name: edited(("sm_90", name)) for name in ("sm90", "9.0", "90")},
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_plan_as_a_clean_file(load, name):
    assert meaning(load(SAME[name])) == meaning(load(CLEAN))


def test_values_keep_their_text_also_when_recalled(load):
    plain = [
        "ON",
        "no",
        "070",
        "12.10",
        "910_9391",
        "1e3",
        "NULL",
        "a b",
        "a;b",
        "${X}",
        "C:\\x",
        'say "hi"',
        "",
    ]
    text = (
        CPU
        + "cmake:\n  variables:\n"
        + "".join(f"    V{i}: {value}\n" for i, value in enumerate(plain))
    )
    for _ in range(2):
        assert list(find(load(text), "x86-64").settings.variables.values()) == plain


def test_one_command_stands_for_a_list_of_commands(load):
    assert find(load(CPU + "test: {run: [check, '', 070]}"), "x86-64").settings.test.run == (
        ("check", "", "070"),
    )


# Each follows `version: 1`. The fault is expected where ^ stands.
BROKEN = [
    ("backends:\n  cpu:\n  ^cpu:", "duplicate key 'cpu': it is also on line 3"),
    ("backends:\n^\tcpu:", "a tab is not allowed"),
    ("backends: {cpu: {^target: [x86-64]}}", "Did you mean 'targets'?"),
    ("backends: {^cdua: {targets: [sm_90]}}", "Did you mean 'cuda'?"),
    ("backends: {cuda: {targets: [sm_80, ^sm_85]}}", "there is no sm_85"),
    ("backends: {cuda: {targets: [^gfx942]}}", "not an NVIDIA target"),
    ("backends: {cuda: {targets: [sm_90, ^9.0]}}", "two builds have the id 'sm_90'"),
    (
        "backends: {cuda: {targets: sm_90}, mine: {extends: cuda, targets: ^sm_90}}",
        "and one of cuda",
    ),
    ("backends: {cuda: {targets: [^{name: all, archs: sm_90}]}}", "reserved"),
    ("backends: {cuda: {targets: [{name: ^../up, archs: sm_90}]}}", "cannot name a build"),
    ("backends: {cuda: {targets: [^{archs: sm_90}]}}", "lacks the key 'name'"),
    ("backends: {cuda: {toolkits: {^../up: 12}}}", "cannot be a name"),
    ("backends: {cpu: {targets: {name: fat, archs: ^[x86-64, x86-64-v2]}}}", "no fat binaries"),
    ("backends: {cuda: {floors: {toolkit: ^newest}}}", "not a version or a range"),
    ("backends: {cuda: {requirements: [^torch=2]}}", "not a Python requirement"),
    (
        "backends: {cuda: {toolchain: {recipes: {version: 1, files: {^../x: y}}}}}",
        "relative path without '..'",
    ),
    ("backends: {a: {language: ^Rust, targets: x}}", "Choose from: C, CXX, CUDA, HIP"),
    ("backends: {a: {extends: ^a}}", "cycle: a -> a"),
    ("backends: {^a: {language: C, targets: x}}", "names no compiler"),
    ("backends: {a: {command: {run: ^[cc, '{source}']}}}", "has no {output}"),
    ("backends: {a: {detect: {run: x, match: ^'(?P<target>'}}}", "bad pattern"),
    ("backends: {a: {detect: {run: x, match: ^chip}}}", "gives no target"),
    (
        "backends: {cpu: }\nkernels: {k: {sources: [^e.cu]}}",
        "no source file matches 'e.cu'\n  Did you mean 'é.cu'?",
    ),
    ("backends: {cpu: }\nkernels: {k: {sources: ^'*.cpp'}}", "no source file matches '*.cpp'"),
    ("backends: {cpu: }\nkernels: {k: {sources: {^cuda: é.cu}}}", "'cuda' is not declared"),
    ("backends: {cpu: }\nkernels: {^../k: }", "cannot be a name"),
    ("backends: {cpu: }\nkernels: {k: {budget: {spills: ^-1}}}", "Give at least 0"),
    ("backends: {cuda: }\nkernels: {k: {archs: {cuda: [^'>=sm_80']}}}", "'targets' takes patterns"),
    ("backends: {cpu: }\nkernels: {k: {archs: {^cpu: [x86-64]}}}", "for the same targets"),
    ("backends: {cpu: }\nmodules: {m: {^stable_abi: '2.10'}}", "has no `torch:`"),
    ("backends: {cpu: }\ntorch:\nmodules: {m: {stable_abi: {cpu: ^'2.8'}}}", "2.8 cannot be made"),
    ("backends: {cpu: }\ntorch:\nmodules: {m: {stable_abi: {^cuda: '2.10'}}}", "'cuda' is not"),
    (
        "backends: {cpu: }\ntorch: {versions: ['2.9']}\nmodules: {m: {stable_abi: ^'2.10'}, n: }",
        "m needs torch 2.10, and torch.versions has 2.9",
    ),
    ("backends: {cpu: }\ngenerate: {g: {run: ^[make]}}", "no {output_dir}"),
    ("backends: {cpu: }\ngenerate: {g: {run: [^'{compiler}', '{output_dir}']}}", "{compiler}"),
    ("backends: {cpu: }\ndependencies: {d: {git: d, commit: ^v1.2}}", "a commit's full hash"),
    ("backends: {cpu: }\ndependencies: {d: {git: d, commit: ^1234567}}", "git rev-parse"),
    ("backends: {cpu: }\ndependencies: {^d: {git: d}}", "both 'git' and 'commit'"),
    ("backends: {cpu: }\ndependencies: {^d: {url: 'file:///d'}}", "both 'url' and 'sha256'"),
    ("backends: {cpu: }\ndependencies: {^d: {include_dirs: i}}", "where d comes from"),
    ("backends: {rocm: }\nkernels: {k: {targets: {rocm: ^'>=gfx90a'}}}", "have no order"),
    ("backends: {cuda: }\nkernels: {k: {targets: {cuda: [^'=>sm_80']}}}", "bad pattern"),
    ("backends: {cpu: }\nenv: {match: ^'{traget}'}", "Did you mean 'target'?"),
    ("backends: {cpu: }\ncmake: {flags: [^'-I{root/x']}", "{root is not closed"),
    ("backends: {cpu: }\ncmake: {flags: [^'{source}']}", "unknown placeholder"),
    ("backends: {cpu: }\nenv:\n  A: ^{target}", "Quote text that starts with {"),
    ("backends: {cpu: }\nenv: ^!include env.yaml", "the tag !include"),
    ("backends: {cpu: }\nenv: ^*nowhere", "no anchor"),
    ("backends: {cpu: }\nproject: {name: ^../lib}", "not allowed for project.name"),
    ("backends: {cpu: }\nproject: {source: ^nowhere}", "does not exist"),
    ("backends: {cpu: }\nprofiles: {^asna: }", "Did you mean 'asan'?"),
    ("backends: {cpu: }\nprofiles: {^both: {extends: [asan, tsan]}}", "cannot be combined"),
    ("backends: {cpu: }\nprofiles: {a: {extends: ^a}}", "extends itself"),
    ("backends: {cpu: }\n---\n^a: 1", "second YAML document"),
    ("backends: ^[cpu]", "must be a map, not a list"),
    ("^backends: {}", "there are no backends"),
    ("backends: {cpu: {targets: [x86-64^}}", "not valid YAML"),
]


@pytest.mark.parametrize(
    ("text", "expected"), BROKEN, ids=[expected[:30] for _, expected in BROKEN]
)
def test_a_fault_gets_one_message_with_its_place(load, text, expected):
    before = f"version: 1\n{text}".partition("^")[0].split("\n")
    message = refusal(load, f"version: 1\n{text}".replace("^", ""))
    assert message.startswith(f"matrix.yaml:{len(before)}:{len(before[-1]) + 1}: "), message
    assert expected in message
    assert message.count("\n") == 1, message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "1:1: the matrix lacks the key 'backends'"),
        ("just text", "1:1: the matrix must be a map"),
        ("version: 2\nnew_section: {}\n", "1:10: this matrix has version 2"),
        (CLEAN.encode("cp1252"), "2:4: this is not UTF-8"),
        (CLEAN.replace("version: ", "version:\xa0"), "1:9: this is a no-break"),
        (CPU + "# \x07", "3:3: a control character"),
    ],
)
def test_files_that_are_no_matrix(load, content, expected):
    assert refusal(load, content).startswith(f"matrix.yaml:{expected}")


def test_all_faults_at_once(load):
    text = (
        edited(("sm_90", "sm_85"), ("floors", "flors"), ("é.cu", "gone.cu"))
        + "version: 1\naudit: maybe\n"
    )
    assert [line.split(":")[1] for line in refusal(load, text).splitlines()[::2]] == [
        "5",
        "6",
        "15",
        "16",
        "17",
    ]


def test_sources_are_looked_for_also_when_the_matrix_is_recalled(load, tmp_path):
    load(CLEAN)
    (tmp_path / "é.cu").unlink()
    assert refusal(load, CLEAN).startswith("matrix.yaml:15:22: no source file")


BEYOND = {
    "4 MB": CPU + "#" * (4 << 20),
    "32 levels": CPU + "x-a: " + "[" * 40 + "]" * 40,
    "250,000 values": CPU
    + "x-0: &0 a\n"
    + "".join(f"x-{i + 1}: &{i + 1} [*{i}, *{i}]\n" for i in range(60)),
    "65,536 characters": CPU + "x-a: " + "a" * 70_000,
    "1,000 characters": "version: 1\nbackends: {a: {detect: {match: " + "a" * 1001 + "}}}",
    "64 entries": CPU + "profiles:\n" + "".join(f"  p{i}: {{extends: debug}}\n" for i in range(65)),
    "50,000 builds": json.dumps(
        {
            "version": 1,
            "backends": {
                "cuda": {"targets": [90] * 251, "toolkits": dict.fromkeys(range(200), 12)}
            },
        }
    ),
}


@pytest.mark.parametrize("limit", BEYOND)
def test_limits(load, limit):
    assert f"limit of {limit}" in refusal(load, BEYOND[limit])


def test_a_flood_of_faults_is_cut_short(load):
    lines = refusal(load, CPU + "".join(f"key{i}: 1\n" for i in range(5000))).splitlines()
    assert (len(lines), lines[-1]) == (201, "and more")


def test_a_damaged_cache_is_passed_over(load, tmp_path):
    expected = meaning(load(CLEAN))
    memos = list((tmp_path / "cache/matrices").iterdir())
    for memo in memos:
        memo.write_bytes(memo.read_bytes().replace(b"sm_90", b"sm_80"))
    assert memos and meaning(load(CLEAN)) == expected


def test_a_recalled_matrix_needs_no_yaml(load):
    load(CLEAN)
    script = """\
        import sys
        from archmatrix.matrix import loader
        loader.load("matrix.yaml")
        print("yaml" in sys.modules)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    finished(command)  # remembers the built-in backends, which this process had in memory
    assert finished(command).stdout == "False\n"


def test_reading_a_matrix_runs_nothing_from_it(project):
    tool = project.program("acme", "touch ran")
    project.matrix("""\
        backends:
          acme:
            language: C
            targets: [a1]
            detect: {run: [acme], match: '(?P<target>.+)'}
            toolchain: {compiler: acme, search: [[acme]], version: {run: [acme], match: .+}}
    """)
    project.write("CMakeLists.txt", "")
    project.archmatrix("validate")
    assert "build-a1" in [session["name"] for session in project.json("plan")["sessions"]]
    assert "build-a1" in project.nox("-l").stdout
    assert not (project.root / "ran").exists()
    finished([tool], cwd=project.root)
    assert (project.root / "ran").exists()


def test_a_bad_matrix_reads_the_same_from_the_command_line_and_under_nox(project):
    project.matrix("backends: {cuda: {targets: [sm_85]}}")
    assert "matrix.yaml:2:29: 'sm_85'" in project.archmatrix("validate", expect=2).stderr
    listing = project.nox("-l", expect=None)
    assert listing.returncode
    assert "matrix.yaml:2:29: 'sm_85'" in listing.text
    assert "Traceback" not in listing.text


@quick
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0{"), max_size=20))
def test_any_quoted_value_arrives_as_typed(load, value):
    matrix = load(CPU + yaml.safe_dump({"env": {"A": value}}))
    assert find(matrix, "x86-64").settings.env == {"A": value}


JUNK = [
    b"",
    b"\t",
    b"\n",
    b": ",
    b"- ",
    b"[",
    b"]",
    b"{",
    b"}",
    b"&a ",
    b"*a",
    b"<<: ",
    b"'",
    b"\xff",
    b"\0",
    b"~",
    b"? ",
]


@quick
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), st.sampled_from(JUNK)), max_size=3
    )
)
def test_a_damaged_file_gives_a_plan_or_a_placed_message(load, edits):
    content = CLEAN.encode()
    for start, length, junk in edits:
        content = content[:start] + junk + content[start + length :]
    try:
        assert all_sessions(load(content))
    except MatrixError as error:
        name, line, column = str(error).split(":")[:3]
        assert name == "matrix.yaml" and int(line) > 0 and int(column) > 0


@pytest.mark.parametrize("name", ["matrix.yaml", "matrix.yml"])
def test_the_matrix_is_found_by_either_name_and_from_a_subfolder(project, monkeypatch, name):
    project.matrix("backends: {cpu: {targets: [x86-64]}}").rename(project.root / name)
    assert "build-x86-64" in project.nox("-l").stdout
    monkeypatch.chdir(project.write("src/deep/k.cpp", "").parent)
    assert loader.load("matrix.yaml").file == project.root / name
    (project.root / "src/.git").mkdir()
    with pytest.raises(MatrixError, match="No such file"):
        loader.load("matrix.yaml")


def test_a_macro_named_like_a_backend_is_warned_of(project):
    project.write("k.cpp", "")
    project.matrix(
        "backends: {cpu: {targets: [x86-64]}}\n"
        "kernels: {k: {sources: [k.cpp], macros: {cpu: FAST}}}"
    )
    for _ in range(2):  # the second time, the matrix comes from the cache
        assert "`macros: {cpu: [FAST]}`" in project.archmatrix("validate").stderr


@pytest.mark.parametrize(
    ("text", "line"),
    [("```yaml\nversion: 1\n```\n", 1), ("version: 1\n```\n", 2), ("~~~\nversion: 1\n", 1)],
)
def test_a_markdown_fence_is_named(project, text, line):
    with pytest.raises(
        MatrixError, match=f"matrix.yaml:{line}:1: this line is a Markdown code fence"
    ):
        loader.load(project.write("matrix.yaml", text))

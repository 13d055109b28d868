"""Reports on one real build and test. Results that need a GPU are copies of its records, edited."""

import json
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from archmatrix.report import markdown
from support import CPU_SOURCE, Project

ID = "x86-64-v2"
MATRIX = """
    project: {name: demo}
    test:
      run: [["true"]]
    backends:
      cpu: {targets: [x86-64-v2, x86-64-v3]}
    kernels:
      add: {sources: [add.cpp]}
      mul: {sources: [mul.cpp]}
      wide: {sources: [wide.cpp], targets: {cpu: [x86-64-v3]}}
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.matrix(MATRIX)
    for name in ("add", "mul", "wide"):
        project.write(f"{name}.cpp", CPU_SOURCE.replace("answer", name))
    project.nox("-s", f"test-{ID}")
    return project


@pytest.fixture
def tested(original, project):
    shutil.copytree(original.root, project.root, dirs_exist_ok=True)
    return project


def record_path(project, kind):
    return max((project.root / "build/_records" / f"{kind}-{ID}").glob("*.json"))


def latest(project, kind):
    return json.loads(record_path(project, kind).read_text())


def add_record(project, base, folder="build", **changes):
    record = base | {"started": base["started"] + 100} | changes
    name = (
        f"{folder}/_records/{record['kind']}-{record['id']}/30000101T{int(record['started'])}.json"
    )
    project.write(name, json.dumps(record))


def case(kernel, outcome, message=""):
    return {
        "name": f"t_{kernel}",
        "suite": "pytest",
        "outcome": outcome,
        "seconds": 0,
        "message": message,
        "kernel": kernel,
    }


def function(name="f", **figures):
    return {
        "name": name,
        "target": ID,
        "kernel": "add",
        "registers": 32,
        "spills": 0,
        "shared_bytes": 0,
    } | figures


def output(project, name):
    return (project.root / "build/report" / name).read_text()


def report(project, *arguments, **options):
    project.archmatrix("report", *arguments, **options)
    return json.loads(output(project, "report.json"))


def row(data, build=ID):
    (entry,) = (entry for entry in data["builds"] if entry["id"] == build)
    return [entry["kernels"][name]["state"] for name in ("add", "mul")]


def test_all_four_formats(tested):
    summary = tested.write("summary.md", "earlier\n")
    tested.nox("-s", "report", GITHUB_STEP_SUMMARY=summary)
    data = json.loads(output(tested, "report.json"))
    assert {state: count for state, count in data["counts"].items() if count} == {
        "hardware": 2,
        "left-out": 1,
        "missing": 3,
    }
    assert summary.read_text() == f"earlier\n\n{output(tested, 'report.md')}"
    assert f"| {ID} | run on hardware | run on hardware | left out (1) |" in summary.read_text()
    for name in ("report.md", "index.html"):
        assert "it is only for x86-64-v3" in output(tested, name)
        assert data["builds"][0]["toolchain"]["version"] in output(tested, name)
    junit = ElementTree.fromstring(output(tested, "junit.xml"))
    assert [junit.get(name) for name in ("tests", "failures", "skipped")] == ["4", "0", "2"]
    said = tested.archmatrix("report", "--strict", expect=1).stderr
    assert "never reported: build-x86-64-v3" in said


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"status": "emulated", "venue": "emulated"}, ["emulated", "emulated"]),
        ({"status": "not-run", "venue": "not-run", "cases": []}, ["built", "built"]),
        (
            {"cases": [case("add", "passed"), case("mul", "skipped"), case(None, "passed")]},
            ["hardware", "built"],
        ),
        ({"cases": []}, ["built", "built"]),
        (
            {
                "status": "failed",
                "venue": "hardware",
                "cases": [case("add", "passed"), case("mul", "failed")],
            },
            ["hardware", "failed"],
        ),
        (
            {"status": "failed", "cases": [case("add", "passed"), case(None, "failed")]},
            ["failed", "failed"],
        ),
        ({"status": "failed", "cases": [], "manifest": None}, ["failed", "failed"]),
        ({"status": "failed", "started": 1}, ["hardware", "hardware"]),
    ],
)
def test_the_latest_test_from_any_folder_counts(tested, changes, expected):
    add_record(tested, latest(tested, "test"), "jobs/gpu", **changes)
    assert row(report(tested, "jobs", "build")) == expected


def test_a_failed_build_hides_the_artifact_and_test_before_it(tested):
    tested.write("add.cpp", "not C++\n")
    tested.archmatrix("build", ID, expect=1)
    tested.write("add.cpp", CPU_SOURCE.replace("answer", "add"))
    add_record(tested, latest(tested, "build"), status="configured")
    assert row(report(tested)) == ["failed", "failed"]
    assert "add.cpp:1" in output(tested, "index.html")
    assert ElementTree.fromstring(output(tested, "junit.xml")).get("failures") == "1"


def test_results_for_other_sources_do_not_count(tested):
    tested.write("add.cpp", "int changed;\n")
    assert row(report(tested)) == ["stale", "stale"]
    tested.archmatrix("build", ID)
    data = report(tested)
    assert row(data) == ["built", "built"]
    assert data["builds"][0]["test"]["status"] == "stale"


def test_artifacts_without_records(tested):
    shutil.rmtree(tested.root / "build")
    assert row(report(tested)) == ["built", "built"]
    tested.edit("matrix.yaml", "[x86-64-v2, x86-64-v3]", "[x86-64-v3]")
    assert [entry["in_matrix"] for entry in report(tested)["builds"]] == [True, False]
    tested.write("mul.cpp", "int changed;\n")
    assert row(report(tested)) == ["stale", "stale"]
    tested.write(f"artifacts/{ID}/manifest.json", '{"format": 1}')
    assert "manifest.json is damaged" in tested.archmatrix("report", expect=1).stderr


def test_floors(tested):
    tested.edit(
        "matrix.yaml",
        "backends:\n",
        'backends:\n  cuda: {targets: [sm_80, sm_120], floors: {toolkit: "12.4"}}\n',
    )
    assert report(tested)["floors"][0]["status"] == "missing"
    base = {
        key: latest(tested, "build")[key] for key in ("record", "message", "started", "seconds")
    }
    base |= {
        "kind": "floor",
        "id": "cuda",
        "backend": "cuda",
        "floor": "12.4",
        "covered": ["sm_80"],
    }
    base |= {
        "toolchain": {"name": "nvcc", "version": "12.4.131"},
        "uncovered": [{"id": "sm_120", "reason": "too new"}],
    }
    add_record(tested, base, status="proved")
    report(tested)
    assert "| cuda | 12.4 | proved | nvcc 12.4.131 | sm_80 | sm_120: too new |" in output(
        tested, "report.md"
    )
    tested.edit("matrix.yaml", '"12.4"', '"12.0"')
    assert report(tested)["floors"][0]["status"] == "stale"


def test_baseline(tested):
    built = latest(tested, "build")
    add_record(
        tested,
        built,
        manifest=built["manifest"] | {"functions": [function(), function("g", max_threads=1024)]},
        seconds=10,
    )
    shutil.copytree(tested.root / "build/_records", tested.root / "old-records")
    tested.archmatrix("report", "--output", "old-report")
    assert report(tested, "--baseline", "old-report")["worse"] == []

    functions = [
        function(registers=64, spills=8),
        function("g", registers=16, max_threads=512),
        function("new", spills=4),
    ]
    add_record(tested, built, manifest=built["manifest"] | {"functions": functions}, seconds=100)
    add_record(tested, latest(tested, "test"), cases=[case("add", "passed")])
    for baseline in ("old-report", "old-records"):
        assert [
            list(change.values())[1:] for change in report(tested, "--baseline", baseline)["worse"]
        ] == [
            ["mul", "run on hardware", "built only"],
            [f"registers of f on {ID}", 32, 64],
            [f"spills of f on {ID}", 0, 8],
            [f"spills of new on {ID}", 0, 4],
            [f"largest block of g on {ID}", 1024, 512],
            ["build time", "10 s", "100 s"],
        ]
    assert all(
        heading in output(tested, "index.html")
        for heading in ("Worse than the baseline", "Registers and spills")
    )
    tested.write("old-report/report.json", '{"format": 1, "builds": [3]}')
    assert "damaged" in tested.archmatrix("report", "--baseline", "old-report", expect=1).stderr


@pytest.mark.parametrize(
    "damage",
    [
        None,
        {"started": float("nan")},
        {"cases": [{}]},
        {"status": "fine"},
        {"manifest": []},
        {"record": 2},
    ],
)
def test_a_damaged_record_is_named(tested, damage):
    path = record_path(tested, "test")
    path.write_text(json.dumps(latest(tested, "test") | damage) if damage else "{")
    assert path.name in tested.archmatrix("report", expect=1).stderr


def test_a_folder_that_is_not_there(tested):
    assert "nowhere is not a folder" in tested.archmatrix("report", "nowhere", expect=2).stderr


def test_text_stays_text_and_secrets_stay_out(tested):
    odd = "<img src=x> | [a](b) \x1b[31m\x00\ud800 s3cr3t-value https://me:hunter2@example.com"
    built = latest(tested, "build")
    add_record(
        tested,
        built,
        manifest=built["manifest"] | {"functions": [function("f<script>", kernel="a|<i>")]},
    )
    failing = case("add", "failed", odd) | {"name": odd}
    add_record(tested, latest(tested, "test"), status="failed", message=odd, cases=[failing])
    report(tested, API_TOKEN="s3cr3t-value")
    for name in ("index.html", "report.md", "report.json", "junit.xml"):
        assert not any(word in output(tested, name) for word in ("s3cr3t", "hunter2", "\x1b"))
    assert "<img" not in output(tested, "report.md")
    assert r"| a\|&lt;i&gt; |" in output(tested, "report.md")
    failure = ElementTree.fromstring(output(tested, "junit.xml")).find(".//failure")
    assert failure.text.startswith("<img src=x>")

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(output(tested, "index.html"))
    assert not {tag for tag, _ in tags} & {"img", "script", "link"}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)


def test_a_long_summary_is_cut_to_what_github_takes():
    cut = markdown.for_step_summary("| é |\n" * 300_000)
    assert len(cut.encode()) < 1 << 20
    assert cut.endswith("| é |\n\nThe rest is in report.md.\n")

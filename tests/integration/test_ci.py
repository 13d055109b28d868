"""Job matrices and workflows.

actionlint checks them, gitlab-ci-local runs them, and bash runs their shell steps.
"""

import json
import re
import shlex
import shutil
import tarfile

import pytest
import yaml

from archmatrix.ci import setup
from support import CPU_SOURCE, REPO, Project, finished, git

MIXED = """
    backends:
      cuda:
        targets: [sm_80, {name: sm_90, runner: [self-hosted, h100]}]
        toolkits: {cu128: "12.8", cu130: "13.0"}
        floors: {toolkit: "12.4"}
      rocm:
        runner: ["it's: $(a) label", "1e3", "on"]
        targets: ["gfx90a:xnack+", "gfx90a:xnack-"]
      cpu: {targets: [x86-64-v2]}
    profiles:
      asan: {backends: [cpu]}
    kernels:
      one: {sources: {cuda: [gpu.cu], rocm: [gpu.cu], cpu: [cpu.cpp]}}
      two: {sources: {cuda: [hopper.cu]}, targets: {cuda: [">=sm_90"]}}
"""
RUNNABLE = """
    project: {source: src}
    test:
      run: [["{artifact}/bin/check"]]
    backends:
      cpu:
        runner: [cpu, "$HOME; x"]
        targets:
          - {name: broken, archs: [x86-64-v2], cmake: {flags: [-fno-such-flag]}}
          - x86-64-v2
    kernels:
      one: {sources: [one.cpp]}
    programs:
      check: {sources: [check.cpp]}
"""


def commit(project):
    git(project.root, "init", "-q", "-b", "main")
    git(project.root, "add", "-A")
    git(project.root, "commit", "-q", "-m", "start")


def entries(project, *arguments):
    return json.loads(project.archmatrix("ci", "github", *arguments).stdout)["include"]


def sessions(project, *arguments):
    return [name for entry in entries(project, *arguments) for name in entry["session"].split()]


def outputs(text):
    pairs = (line.split("=", 1) for line in text.splitlines())
    return {kind: json.loads(value)["include"] if value else None for kind, value in pairs}


def document(project, *arguments):
    return yaml.safe_load(project.archmatrix("ci", *arguments).stdout)


@pytest.fixture
def mixed(project):
    project.matrix(MIXED)
    for name in ("gpu.cu", "hopper.cu", "cpu.cpp"):
        project.write(name, "")
    return project


@pytest.fixture
def runnable(project):
    project.matrix(RUNNABLE)
    project.write("src/one.cpp", CPU_SOURCE)
    project.write("src/check.cpp", "int main() {}\n")
    return project


def test_each_session_has_one_job(mixed):
    found = entries(mixed)
    assert sorted(entry["session"] for entry in found) == sorted(
        [
            "floor-cuda",
            *(
                f"build-{target}-{toolkit}"
                for target in ("sm_80", "sm_90")
                for toolkit in ("cu128", "cu130")
            ),
            *("test-sm_90-cu128", "test-sm_90-cu130", "build-x86-64-v2", "build-x86-64-v2-asan"),
            *(f"{kind}-gfx90a:xnack{sign}" for kind in ("build", "test") for sign in "+-"),
        ]
    )
    assert len({entry["key"] for entry in found}) == len(found)
    assert all(re.fullmatch(r"[a-z0-9_.-]+", entry["key"]) for entry in found)
    by_name = {entry["session"]: entry for entry in found}
    assert by_name["test-gfx90a:xnack+"]["runner"] == ["it's: $(a) label", "1e3", "on"]
    cache = {name: entry["toolchain"] for name, entry in by_name.items()}
    assert cache["build-sm_80-cu128"] == cache["build-sm_90-cu128"] != cache["build-sm_80-cu130"]


def test_builds_with_tests_and_no_runner_are_simulated_where_they_are_built(mixed):
    mixed.edit("matrix.yaml", "backends:\n  cuda", "test: {pytest: [tests]}\nbackends:\n  cuda")
    assert sessions(mixed, "--kind", "simulate") == ["test-sm_80-cu128", "test-sm_80-cu130"]
    planned = outputs(mixed.archmatrix("ci", "github", "--outputs").stdout)
    assert all(job["runner"] for job in planned["test"])
    assert planned["simulate"][0]["download"] == "artifacts-build-sm_80-cu128"

    on_github = document(mixed, "github", "--workflow", "--preinstalled")["jobs"]["simulate"]
    assert on_github["runs-on"] == ["ubuntu-24.04"]
    assert "ARCHMATRIX_REQUIRE_DEVICE" not in on_github["env"]
    on_gitlab = document(mixed, "gitlab", "--preinstalled")["test-sm_80-cu128"]
    assert on_gitlab["variables"] == {"ARCHMATRIX_NO_BUILD": "1"}
    assert on_gitlab["needs"] == ["build-sm_80-cu128"]

    mixed.edit("matrix.yaml", "[tests]}", "[tests], simulate: false}")
    assert sessions(mixed, "--kind", "simulate") == []


def test_filters(mixed):
    assert sessions(mixed, "--backend", "cuda", "--kind", "test") == [
        "test-sm_90-cu128",
        "test-sm_90-cu130",
    ]
    assert sessions(mixed, "--tag", "asan", "--tag", "floor") == [
        "floor-cuda",
        "build-x86-64-v2-asan",
    ]
    assert entries(mixed, "--backend", "cpu", "--kind", "test") == []
    planned = outputs(mixed.archmatrix("ci", "github", "--outputs", "--tag", "test-rocm").stdout)
    assert planned["floor"] is None
    assert [job["download"] for job in planned["test"]] == [
        f"artifacts-{job['key']}" for job in planned["build"]
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["github", "--backend", "cdua"], "Did you mean 'cuda'?"),
        (["github", "--max-jobs", "2"], "split the matrix"),
        (["gitlab", "--max-jobs", "201"], "from 1 to 200"),
        (["gitlab", "--outputs"], "does not apply"),
        (["github", "--workflow"], "--install"),
        (["github", "--workflow", "--install", "${{ github.head_ref }}"], "would evaluate"),
    ],
)
def test_bad_options(mixed, arguments, said):
    assert said in mixed.archmatrix("ci", *arguments, expect=2).stderr


def test_shards_lose_nothing_and_keep_runners_apart(project):
    targets = [
        {"name": f"t{number}", "archs": ["x86-64-v2"], "runner": f"r{number % 3}"}
        for number in range(300)
    ]
    project.matrix(
        f"backends: {json.dumps({'cpu': {'targets': targets}})}\n"
        "kernels: {k: {sources: [k.cpp]}}"
    )
    project.write("k.cpp", "")
    everything = sorted(f"{kind}-t{number}" for kind in ("build", "test") for number in range(300))
    flat = entries(project)
    assert len(flat) == 256
    assert sorted(name for entry in flat for name in entry["session"].split()) == everything

    planned = outputs(project.archmatrix("ci", "github", "--outputs").stdout)
    holder = {name: job["key"] for job in planned["build"] for name in job["session"].split()}
    assert len(planned["build"]) == len(planned["test"]) == 256
    for job in planned["test"]:
        numbers = [int(name.removeprefix("test-t")) for name in job["session"].split()]
        assert {f"r{number % 3}" for number in numbers} == set(job["runner"])
        downloaded = job["download"].removeprefix("artifacts-").strip("{}").split(",")
        assert set(downloaded) == {holder[f"build-t{number}"] for number in numbers}

    for limit in ("200", "3"):
        pipeline = document(project, "gitlab", "--preinstalled", "--max-jobs", limit)
        run = {
            name: shlex.split(line.partition("nox -s")[2])[:-2]
            for name, job in pipeline.items()
            if name.startswith(("build-", "test-"))
            for line in job["script"]
            if "nox -s" in line
        }
        assert sorted(name for names in run.values() for name in names) == everything
        for name in (name for name in run if name.startswith("test-")):
            built = {session for need in pipeline[name]["needs"] for session in run[need]}
            assert len(pipeline[name]["needs"]) <= 50
            assert {session.replace("test-", "build-") for session in run[name]} <= built


def test_a_shard_with_too_many_needs_waits_for_the_stage(project):
    # Each of the many runners takes a job, which leaves one job for all the targets
    # that share a runner.
    runners = ["shared"] * 52 + [f"r{number}" for number in range(199)]
    pairs = zip(runners[:52], runners[52:104], strict=True)
    mixed = [runner for pair in pairs for runner in pair] + runners[104:]
    targets = [
        {"name": f"t{n}", "archs": ["x86-64-v2"], "runner": runner}
        for n, runner in enumerate(mixed)
    ]
    project.matrix(f"backends: {json.dumps({'cpu': {'targets': targets}})}")
    shard = document(project, "gitlab", "--preinstalled")["test-t0 and 51 more"]
    assert "needs" not in shard
    assert len(shard["dependencies"]) > 50


def test_changed_since(mixed):
    mixed.write("gpu.cu", '#include "inner/a.h"\n')
    mixed.write("inner/a.h", '#include "deep.h"\n')
    for name in ("inner/deep.h", "README.md", "data.txt", "unused.h"):
        mixed.write(name, "")
    commit(mixed)
    everything = set(sessions(mixed))

    def after(name):
        mixed.write(name, "// changed\n")
        found = set(sessions(mixed, "--changed-since", "main"))
        git(mixed.root, "stash", "-u")
        return found

    assert after("README.md") == set()
    assert after("cpu.cpp") == {name for name in everything if "x86" in name}
    assert after("hopper.cu") == {name for name in everything if "sm_90" in name} | {"floor-cuda"}
    assert after("inner/deep.h") == {name for name in everything if "x86" not in name}
    assert after("data.txt") == after("unused.h") == after("new.py") == everything
    unknown = mixed.archmatrix("ci", "github", "--changed-since", "no-such-branch")
    assert "Keeping every session" in unknown.stderr
    assert len(json.loads(unknown.stdout)["include"]) == len(everything)

    mixed.write("hopper.cu", '#include "cpu.cpp"\n')
    commit(mixed)
    assert "build-sm_90-cu128" in after("cpu.cpp")
    (mixed.root / "cpu.cpp").unlink()
    assert set(sessions(mixed, "--changed-since", "main")) == everything


def test_workflows_pass_actionlint(mixed):
    plain = ["--install", "git+https://example.com/archmatrix.git"]
    full = [
        *plain,
        "--changed-since",
        "origin/main",
        "--tag",
        "cuda",
        "--test-requirement",
        "numpy>=2; os_name=='posix'",
    ]
    full += ["--matrix-requirements", "--setup", "echo 'a: b'", "--python", "3.10", "--allow-forks"]
    for name, arguments in (("plain.yml", plain), ("full.yml", full)):
        mixed.archmatrix("ci", "github", "--workflow", *arguments, "--output", name)
    finished(
        ["actionlint", "plain.yml", "full.yml", *(REPO / ".github/workflows").iterdir()],
        cwd=mixed.root,
    )

    text = (mixed.root / "plain.yml").read_text()
    workflow = yaml.safe_load(text)
    jobs = workflow["jobs"]
    assert "sm_90" not in text
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("${{" in step.get("run", "") for job in jobs.values() for step in job["steps"])
    assert all(jobs[kind]["strategy"]["fail-fast"] is False for kind in ("build", "floor", "test"))
    assert "!cancelled()" in jobs["test"]["if"]
    assert "always()" in jobs["report"]["if"]
    assert "head.repo.full_name == github.repository" in jobs["test"]["if"]
    assert "head.repo" not in (mixed.root / "full.yml").read_text()
    own = document(mixed, "github", "--workflow", *plain, "--runner", "self-hosted")["jobs"]
    assert all("head.repo" in own[name]["if"] for name in ("plan", "test", "report"))


def test_this_repository_s_workflow_is_up_to_date():
    text = (REPO / ".github/workflows/matrix.yml").read_text()
    assert finished(shlex.split(text.splitlines()[1].removeprefix("# ")), cwd=REPO).stdout == text


def test_the_default_install_is_never_the_bare_name(tmp_path, monkeypatch):
    assert setup.default_install(REPO) == "."
    origin = {
        "url": "https://me:hunter2@example.com/a.git",
        "vcs_info": {"vcs": "git", "commit_id": "abc"},
    }
    installed = Project(tmp_path)
    installed.write("archmatrix-1.dist-info/direct_url.json", json.dumps(origin))
    installed.write("archmatrix-1.dist-info/METADATA", "Name: archmatrix\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert setup.default_install(tmp_path) == "archmatrix @ git+https://example.com/a.git@abc"


def test_the_workflow_s_shell_steps_work(tmp_path):
    """Each job gets a checkout of its own.

    Copying files stands in for GitHub's upload and download actions.
    """
    top, store = tmp_path / "top", tmp_path / "store"
    project = Project(top / "it's here")
    project.matrix(
        """
        test:
          run: [["{artifact}/bin/check"]]
        backends:
          acme:
            language: CXX
            runner: board
            targets: ["chip:fast+"]
            detect: [{run: [echo, "chip:fast+"], match: '(?P<target>\\S+)'}]
            toolchain: {compiler: g++}
        kernels:
          one: {sources: [one.cpp]}
        programs:
          check: {sources: [check.cpp]}
        """
    )
    project.write("one.cpp", CPU_SOURCE)
    project.write("check.cpp", "int main() {}\n")
    command = [
        "archmatrix",
        "ci",
        "github",
        "--workflow",
        "--preinstalled",
        "--matrix",
        "it's here/matrix.yaml",
    ]
    jobs = yaml.safe_load(finished(command, cwd=top).stdout)["jobs"]
    store.mkdir()

    def run(name, entry):
        folder = shutil.copytree(top, tmp_path / name)
        env = {
            "GITHUB_OUTPUT": tmp_path / "output",
            "GITHUB_ENV": tmp_path / "env",
            "RUNNER_TEMP": tmp_path,
        }
        env["GITHUB_STEP_SUMMARY"] = tmp_path / "summary"

        def filled(text):
            return re.sub(r"\$\{\{ matrix\.(\w+) \}\}", lambda match: str(entry[match[1]]), text)

        env |= {key: filled(value) for key, value in jobs[name].get("env", {}).items()}
        for step in jobs[name]["steps"]:
            if step.get("if") == "matrix.download" and "download" not in entry:
                continue
            if "run" in step:
                finished(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=env)
            elif "upload" in step["uses"] and name != "report":
                shutil.copy(
                    folder / filled(step["with"]["path"]), store / filled(step["with"]["name"])
                )
            elif "download" in step["uses"]:
                (destination := folder / step["with"]["path"]).mkdir(parents=True)
                for found in store.glob(filled(step["with"]["pattern"])):
                    shutil.copy(found, destination / f"{found.name}.tar")

    run("plan", {})
    planned = outputs((tmp_path / "output").read_text())
    run("build", planned["build"][0])
    run("test", planned["test"][0])
    run("report", {})
    assert "| chip:fast+ | run on hardware |" in (tmp_path / "summary").read_text()
    for records in store.glob("records-*"):
        with tarfile.open(records) as archive:
            assert {name.rpartition(".")[2] for name in archive.getnames()} == {"json"}


def gitlab(project, *arguments, expect=0):
    command = [
        "gitlab-ci-local",
        "--shell-isolation",
        "--force-shell-executor",
        "--no-color",
        *arguments,
    ]
    return finished(command, cwd=project.root, expect=expect)


def test_the_gitlab_pipeline_runs_past_a_failed_build(runnable):
    runnable.archmatrix(
        "ci", "gitlab", "--preinstalled", "--max-jobs", "1", "--output", ".gitlab-ci.yml"
    )
    commit(runnable)
    done = gitlab(runnable, expect=1)
    assert (runnable.root / "build/report/report.json").exists(), done.text
    report = json.loads((runnable.root / "build/report/report.json").read_text())
    states = {entry["id"]: entry["kernels"]["one"]["state"] for entry in report["builds"]}
    assert states == {"broken": "failed", "x86-64-v2": "hardware"}


def test_only_coverage_tests_may_compile(runnable):
    runnable.edit("matrix.yaml", "kernels:", "profiles: {coverage: {}}\nkernels:")
    pipeline = document(runnable, "gitlab", "--preinstalled")
    names = ("test-x86-64-v2", "test-x86-64-v2-coverage")
    assert [pipeline[name]["variables"]["ARCHMATRIX_NO_BUILD"] for name in names] == ["1", "0"]


def test_gitlab_accepts_odd_names_and_keeps_forks_off_test_runners(mixed):
    mixed.archmatrix(
        "ci", "gitlab", "--install", "./tool", "--backend", "rocm", "--output", ".gitlab-ci.yml"
    )
    commit(mixed)
    fork = ["--variable", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=77"]
    listed = {
        job["name"]: job["when"] for job in json.loads(gitlab(mixed, "--list-json", *fork).stdout)
    }
    assert listed == {
        **{f"build-gfx90a:xnack{sign}": "on_success" for sign in "+-"},
        **{f"test-gfx90a:xnack{sign}": "never" for sign in "+-"},
        "report": "always",
    }
    job = yaml.safe_load((mixed.root / ".gitlab-ci.yml").read_text())["test-gfx90a:xnack+"]
    assert job["tags"] == ["$RUNNER_LABEL_0", "1e3", "on"]
    assert job["variables"] == {
        "ARCHMATRIX_REQUIRE_DEVICE": "1",
        "ARCHMATRIX_NO_BUILD": "1",
        "RUNNER_LABEL_0": {"value": "it's: $(a) label", "expand": False},
    }
    assert job["needs"] == ["build-gfx90a:xnack+"]


def test_the_gitlab_parent_starts_a_pipeline_even_with_nothing_to_build(mixed):
    filters = ["--preinstalled", "--backend", "cpu", "--kind", "floor"]
    mixed.archmatrix(
        "ci",
        "gitlab",
        "--workflow",
        *filters,
        "--changed-since",
        "main",
        "--output",
        ".gitlab-ci.yml",
    )
    commit(mixed)
    assert re.search(r"PASS +\[matrix\] -> report", gitlab(mixed).text)
    child = yaml.safe_load((mixed.root / "build/_ci/pipeline.yml").read_text())
    assert [name for name, job in child.items() if "script" in job] == ["report"]


@pytest.mark.parametrize(
    ("written", "changed"),
    [
        ({"a/k.cpp": '#include "table.odd"', "a/table.odd": '#include "../b/b.h"'}, "b/b.h"),
        ({"a/k.cpp": '#include "../.hidden/h.h"', ".hidden/h.h": '#include "../b/b.h"'}, "b/b.h"),
        ({"a/k.cpp": '#include "alias.h"'}, "b/b.h"),
        ({"a/k.cpp": '#include "../docs/my notes.md"', "docs/my notes.md": ""}, "docs/my notes.md"),
        ({"a/CMakeLists.txt": "file(GLOB texts *)", "a/notes.md": ""}, "a/notes.md"),
        (
            {
                "a/CMakeLists.txt": (
                    "get_filename_component(up . DIRECTORY)\nfile(GLOB all ${up}/b/*)"
                )
            },
            "b/other.cpp",
        ),
        ({"a/CMakeLists.txt": "file(GLOB all linked/*)"}, "b/other.cpp"),
    ],
    ids=["suffix", "hidden", "link", "space", "glob", "variable", "linked folder"],
)
def test_changed_since_keeps_a_build_however_it_reaches_the_file(
    project, request, written, changed
):
    for name, text in (
        {"a/k.cpp": "", "b/other.cpp": '#include "b.h"', "b/b.h": ""} | written
    ).items():
        project.write(name, text)
    if link := {"link": ("a/alias.h", "../b/b.h"), "linked folder": ("a/linked", "../b")}.get(
        request.node.callspec.id
    ):
        (project.root / link[0]).symlink_to(link[1])
    project.matrix("""
        backends: {cpu: {source: a, targets: [x86-64]}, cuda: {source: b, targets: [sm_90]}}
        kernels: {k: {sources: {cpu: [k.cpp], cuda: [other.cpp]}}}
    """)
    git(project.root, "init", "-b", "main")
    commit(project)
    project.write(changed, "// changed")
    assert "build-x86-64" in sessions(project, "--changed-since", "main")
    said = project.archmatrix("ci", "github", "--changed-since", "main").stderr
    assert "Keeping every" not in said


def test_self_hosted_runners_get_python_from_uv_and_every_action_is_pinned(project):
    project.matrix("backends: {cpu: {targets: [x86-64]}}")
    workflow = project.archmatrix("ci", "github", "--workflow", "--install=.").stdout
    jobs = yaml.safe_load(workflow)["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"] if "uses" in step]
    conditions = {step["uses"].partition("@")[0]: step.get("if") for step in steps}
    assert conditions["actions/setup-python"] == "runner.environment == 'github-hosted'"
    assert conditions["astral-sh/setup-uv"] == "runner.environment != 'github-hosted'"
    assert len(re.findall(r"uses: \S+@[0-9a-f]{40} # v\d", workflow)) == len(steps)

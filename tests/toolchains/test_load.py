"""archmatrix.load on real artifacts.

The drivers are stand-ins, and targets are varied by relabelling copies.
"""

import copy
import json
import shutil
import sys
import warnings

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archmatrix
import stand_in_gpus
from archmatrix.system import files
from support import CPU_SOURCE, GPU_SOURCE, REPO, Project, finished

MATRIX = """
    project: {name: demo}
    backends:
      cuda: {targets: [sm_80], floors: {driver: "530"}}
      rocm: {targets: [gfx90a]}
      cpu: {targets: [x86-64-v2, x86-64-v3]}
    kernels:
      scale:
        sources: {cuda: [scale.cu, answer.cpp], rocm: [scale.cu, answer.cpp], cpu: [answer.cpp]}
        flags: {cuda: [--use_fast_math]}
"""

LOAD = """
import archmatrix, json, sys, warnings
events = set()
sys.addaudithook(lambda event, _: events.add(event))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    try:
        for _ in range(2):
            artifact = archmatrix.load("artifacts")
        result = {"id": artifact.manifest["id"], "target": artifact.target}
        result["answer"] = artifact.cdll.answer() if sys.argv[1:] else None
    except archmatrix.Error as error:
        result = {"error": str(error)}
result["warnings"] = [f"{warning.category.__name__}: {warning.message}" for warning in caught]
print(json.dumps(result | {"started": "subprocess.Popen" in events}))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The artifacts, moved away from a project that no longer exists."""
    top = tmp_path_factory.mktemp("load")
    project = Project(top / "project")
    project.matrix(MATRIX)
    project.write("scale.cu", GPU_SOURCE)
    project.write("answer.cpp", CPU_SOURCE)
    project.archmatrix("build", "sm_80", "gfx90a", "x86-64-v2", "x86-64-v3")
    (project.root / "artifacts").rename(top / "moved")
    shutil.rmtree(project.root)
    stand_in_gpus.install(top)
    return top / "moved"


def manifest_in(folder):
    return json.loads((folder / "manifest.json").read_text())


class Machine:
    """A folder of artifacts, and a machine with no GPU until a test gives it one."""

    def __init__(self, project, built):
        self.project = project
        self.built = built
        self.artifacts = project.root / "artifacts"
        project.env["LD_LIBRARY_PATH"] = built.parent
        for tool in ("nvidia-smi", "rocminfo"):
            project.program(tool, "")

    def add(self, *targets, name=None, toolkit=None, **fields):
        """Add a copy of a real artifact of the same backend, relabelled with these targets."""
        if targets[0].startswith(("sm_", "compute_")):
            real = "sm_80"
        elif targets[0].startswith("gfx"):
            real = "gfx90a"
        else:
            real = "x86-64-v2"
        folder = self.artifacts / (name or targets[0])
        shutil.copytree(self.built / real, folder)
        manifest = manifest_in(folder)
        manifest["toolchain"]["version"] = toolkit or "12.9.86"
        manifest |= {"id": folder.name, "targets": targets, "needs": [], **fields}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    def add_each(self, targets):
        for target in targets.split():
            self.add(target)

    def load(self, *arguments, **env):
        return json.loads(self.project.python("-c", LOAD, *arguments, **env).stdout)


@pytest.fixture
def machine(project, built):
    return Machine(project, built)


def test_importing_needs_no_build_dependency(project):
    script = """
        import sys
        before = set(sys.modules)
        from archmatrix import check_compiler
        from archmatrix import check_tf32
        from archmatrix import installed_version
        from archmatrix import jit
        from archmatrix import load
        from archmatrix import require_feature
        from archmatrix import torch_op
        check_tf32("cpu", "fix")
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*packages - sys.stdlib_module_names)
    """
    assert project.python(project.write("imports.py", script)).stdout == "archmatrix\n"


def test_real_manifests_follow_the_schema(built):
    schema = json.loads((REPO / "schema/manifest.schema.json").read_text())
    folders = [path.parent for path in built.glob("*/manifest.json")]
    manifests = {folder.name: manifest_in(folder) for folder in folders}
    for manifest in manifests.values():
        jsonschema.validate(manifest, schema)
        assert manifest.keys() <= schema["properties"].keys()
    assert len(manifests) == 4
    assert manifests["sm_80"]["precision_flags"] == ["--use_fast_math"]


@pytest.mark.parametrize(
    ("targets", "gpu", "expected"),
    [
        ("sm_80 sm_86 sm_89 sm_90", 88, "sm_86"),
        # Jetson Orin runs no other chip's machine code.
        ("sm_80 sm_86 sm_89 sm_90", 87, "x86-64-v2"),
        ("sm_80 compute_86", 86, "sm_80"),
        ("sm_80+PTX sm_89", 90, "sm_80+PTX"),
        ("sm_90 sm_90a", 90, "sm_90a"),
        ("sm_80+PTX sm_90a+PTX", 100, "sm_80+PTX"),
        ("sm_100a sm_100f sm_90+PTX", 103, "sm_100f"),
        ("sm_100f+PTX sm_100", 120, "x86-64-v2"),
    ],
)
def test_the_best_nvidia_code_is_chosen(machine, targets, gpu, expected):
    machine.add_each(f"{targets} x86-64-v2")
    assert machine.load(GPU=gpu)["id"] == expected


@pytest.mark.parametrize(
    ("targets", "isa", "expected"),
    [
        ("gfx90a gfx90a:xnack+ gfx90a:xnack-", "gfx90a:sramecc+:xnack-", "gfx90a:xnack-"),
        ("gfx90a gfx90a:xnack-", "gfx90a:sramecc+:xnack+", "gfx90a"),
        ("gfx1100 gfx11-generic", "gfx1100", "gfx1100"),
        ("gfx1100 gfx11-generic", "gfx1151", "gfx11-generic"),
        ("gfx9-generic gfx942", "gfx90a:sramecc+:xnack-", "x86-64-v2"),
    ],
)
def test_the_best_amd_code_is_chosen(machine, targets, isa, expected):
    machine.add_each(f"{targets} x86-64-v2")
    chip = isa.partition(":")[0]
    agent = f"  Name: {chip}\\n  Marketing Name: Stand-in\\n    Name: amdgcn-amd-amdhsa--{isa}\\n"
    machine.project.program("rocminfo", f"printf '{agent}'")
    assert machine.load()["id"] == expected


def test_the_driver_is_asked_without_starting_a_process(machine):
    loaders = manifest_in(machine.built / "sm_80")["loaders"]
    machine.add("sm_80", loaders={"cuda": loaders["cuda"]})
    result = machine.load(GPU=80)
    assert (result["id"], result["started"]) == ("sm_80", False)


def test_workers_forked_after_a_load_can_use_cuda(machine):
    shutil.copytree(machine.built, machine.artifacts)
    script = """if True:
        import archmatrix, ctypes, os
        artifact = archmatrix.load("artifacts")
        artifact.cdll
        if not os.fork():
            os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
        print(artifact.target, os.wait()[1])
    """
    for nvml_error in (0, 9):
        result = machine.project.python("-c", script, GPU=80, CUDA=99000, NVML_INIT=nvml_error)
        assert result.stdout == "sm_80 0\n"


def test_a_fat_binary_that_serves_every_gpu_wins(machine):
    machine.add_each("sm_80 sm_90a")
    machine.add("sm_80", "sm_90", name="release")
    result = machine.load(GPU=80, SECOND_GPU=90)
    assert (result["id"], result["target"]) == ("release", "sm_90")


def test_the_toolkit_is_held_against_the_driver(machine):
    machine.add("sm_80+PTX", name="cu130", toolkit="13.0.88")
    machine.add("sm_80+PTX", name="cu129", toolkit="12.9.86")
    assert machine.load(GPU=80, CUDA=13000)["id"] == "cu130"
    assert machine.load(GPU=80, CUDA=12040)["id"] == "cu129"
    assert "for 12.9; found 12.4" in machine.load(GPU=90, CUDA=12040)["error"]  # only PTX would run


def test_one_function_that_needs_ptx_brings_the_rule_for_ptx(machine):
    machine.add("sm_90", toolkit="12.9.86", code_forms=[["sm_90"], ["compute_80", "sm_80"]])
    assert machine.load(GPU=90, CUDA=12090)["id"] == "sm_90"
    assert "for 12.9; found 12.8" in machine.load(GPU=90, CUDA=12080)["error"]


def test_nvidia_smi_answers_where_the_driver_s_library_does_not(machine):
    machine.add("sm_90", name="cu130", toolkit="13.0.88")
    machine.project.program("nvidia-smi", 'echo "NVIDIA H100, 9.0, $DRIVER"')
    assert "cuInit gives error 803" in machine.load(DRIVER="580.65.06", INIT=803)["error"]
    # The driver says that there is no GPU, and that is final.
    assert "no working cuda device" in machine.load(DRIVER="580.65.06")["error"]
    del machine.project.env["LD_LIBRARY_PATH"]
    assert machine.load(DRIVER="580.65.06")["id"] == "cu130"
    assert "needs driver 580.65.06; found 550.54.14" in machine.load(DRIVER="550.54.14")["error"]
    assert "floors.driver), found 525.60.13" in machine.load(DRIVER="525.60.13")["error"]


def test_the_rocm_runtime_must_be_there_and_recent_enough(machine):
    machine.add("gfx942", toolkit="6.4", needs=["libstandin.so.6"])
    machine.project.program("rocminfo", "echo '  Name: gfx942'")
    rocm = machine.project.write("rocm/.info/version", "6.2.4-1").parents[1]
    assert "for 6.4; found 6.2.4" in machine.load(ROCM_PATH=rocm)["error"]
    machine.project.write("rocm/.info/version", "6.4.1-1")
    assert "it needs libstandin.so.6" in machine.load(ROCM_PATH=rocm)["error"]
    machine.project.write("rocm/lib/libstandin.so.6", "")
    assert machine.load(ROCM_PATH=rocm)["id"] == "gfx942"


def test_falling_back_to_the_cpu_warns_once_and_says_why(machine):
    machine.add_each("sm_90 x86-64-v2")
    (warning,) = machine.load(GPU=80)["warnings"]
    assert warning.startswith("FallbackWarning")
    assert "sm_90: its code, for sm_90, does not run on sm_80" in warning
    for quiet in (machine.load(), machine.load(GPU=90, ARCHMATRIX_BACKEND="cpu")):
        assert (quiet["id"], quiet["warnings"]) == ("x86-64-v2", [])
    complaint = "Failed to initialize NVML: Driver/library version mismatch"
    machine.project.program("nvidia-smi", f"echo '{complaint}'; exit 18")
    assert "version mismatch" in machine.load(LD_LIBRARY_PATH=None)["warnings"][0]
    assert "cuInit gives error 803" in machine.load(INIT=803)["warnings"][0]


def test_when_nothing_fits_each_artifact_has_its_reason_and_check_agrees(machine):
    machine.add_each("sm_90 gfx942")
    machine.add("aarch64", machine="aarch64")
    machine.add("x86-64-v2", name="x86-64-v2-asan", profile="asan")
    machine.add("sm_80", format=2)
    error = machine.load(GPU=80)["error"]
    reasons = dict(line.strip().split(": ", 1) for line in error.splitlines()[1:-1])
    assert "has manifest format 2" in reasons.pop("sm_80")
    assert reasons == {
        "sm_90": "its code, for sm_90, does not run on sm_80",
        "gfx942": "no working rocm device was found",
        "aarch64": "its host code is for aarch64, and this machine is x86_64",
        "x86-64-v2-asan": "it was built with the profile asan",
    }
    check = ("check", "--artifacts", "artifacts")
    assert error in machine.project.archmatrix(*check, expect=3, GPU=80).stderr
    assert machine.project.archmatrix(*check, GPU=90).stdout.startswith("sm_90 would")


def test_a_target_an_id_or_a_profile_can_be_named(machine):
    machine.add_each("sm_80 sm_100a sm_100f x86-64-v2")
    machine.add("sm_80", "sm_90", name="release")
    machine.add("x86-64-v2", name="x86-64-v2-debug", profile="debug")
    expected = {
        "9.0": "release",
        "release": "release",
        "sm_100": "sm_100a",
        "sm_100f": "sm_100f",
        "x86_64_v4": "x86-64-v2",
        "x86-64-v2-debug": "x86-64-v2-debug",
    }
    chosen = {name: archmatrix.load(machine.artifacts, name).path.name for name in expected}
    assert chosen == expected
    debug = archmatrix.load(machine.artifacts, "x86-64-v2", profile="debug")
    assert debug.path.name == "x86-64-v2-debug"


def test_an_old_cpu_gets_only_code_that_it_can_execute(machine):
    def on(cpu):
        command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", LOAD, "call"]
        result = finished(command, cwd=machine.project.root, env=machine.project.env)
        return json.loads(result.stdout)

    shutil.copytree(machine.built, machine.artifacts)
    result = on("Nehalem")
    assert (result["id"], result["answer"]) == ("x86-64-v2", 42)
    assert on("Haswell")["id"] == "x86-64-v3"
    shutil.rmtree(machine.artifacts / "x86-64-v2")
    assert "x86-64-v3: this CPU (x86-64-v2) cannot execute x86-64-v3" in on("Nehalem")["error"]


@pytest.mark.parametrize("target", ["sm_80", "x86-64-v2"])
def test_a_moved_artifact_loads_without_the_tree_or_the_cache(project, built, target):
    artifact = f"archmatrix.load({str(built)!r}, {target!r})"
    script = f"import archmatrix; print({artifact}.library('demo').answer())"
    assert project.python("-c", script, ARCHMATRIX_CACHE=project.root / "empty").stdout == "42\n"


def test_a_moved_rocm_artifact_finds_the_runtime_or_names_it(project, built):
    script = f"import archmatrix; print(archmatrix.load({str(built)!r}, 'gfx90a').cdll.answer())"
    assert project.python("-c", script).stdout == "42\n"
    bare = project.python("-c", script, expect=None, ARCHMATRIX_CACHE=project.root / "empty")
    if bare.stdout != "42\n":  # as it is where the machine has a ROCm of its own
        assert "libamdhip64" in bare.stderr
        assert "Install the rocm runtime" in bare.stderr


def test_a_runtime_that_needs_a_newer_library_says_how_to_start_python(machine):
    def link(folder, output, *flags):
        text = "int base(void); int user(void) { return base(); }"
        source = machine.project.write(f"{folder}/x.c", text)
        command = ["gcc", "-shared", "-fPIC", "-Wl,-rpath,$ORIGIN", "x.c", *flags, "-o", output]
        finished(command, cwd=source.parent)

    for place, version in (("old", "V1"), ("rocm/lib", "V2")):
        machine.project.write(f"{place}/base.map", f"{version} {{ global: base; local: *; }};")
        machine.project.write(f"{place}/base.c", "int base(void) { return 42; }")
        link(place, "libbase.so", "base.c", "-Wl,--version-script=base.map,-soname,libbase.so")
    library = machine.add("gfx942", files=[]) / "lib/libdemo.so"
    link("rocm/lib", "libvendor.so", "-L.", "-lbase", "-Wl,-soname,libvendor.so")
    link("rocm/lib", library, "-L.", "-Wl,--no-as-needed", "-lvendor")
    entry = {"path": "lib/libdemo.so", "sha256": files.sha256(library), "role": "library"}
    listing = f'"files": {json.dumps([entry])}'
    machine.project.edit("artifacts/gfx942/manifest.json", '"files": []', listing)
    machine.project.env["ROCM_PATH"] = machine.project.root / "rocm"
    script = """if True:
        import archmatrix, ctypes
        ctypes.CDLL("old/libbase.so")
        archmatrix.load("artifacts", "gfx942").cdll
    """
    said = machine.project.python("-c", script, expect=1).stderr
    preload = said.partition("LD_PRELOAD=")[2].strip()
    assert preload == str(machine.project.root / "rocm/lib/libbase.so")
    machine.project.python("-c", script, LD_PRELOAD=preload)


def test_hashes_are_checked_before_anything_is_opened(machine):
    library = machine.add("x86-64-v2") / "lib/libdemo.so"
    chosen = archmatrix.load(machine.artifacts, "x86-64-v2")
    with pytest.raises(archmatrix.Error, match="Did you mean 'demo'"):
        chosen.library("dem")
    library.write_bytes(library.read_bytes()[:-1])
    for attempt in (lambda: archmatrix.load(machine.artifacts, "x86-64-v2"), lambda: chosen.cdll):
        with pytest.raises(archmatrix.Error, match=r"libdemo\.so does not have the sha256"):
            attempt()


def test_a_manifest_cannot_point_outside_its_folder(machine):
    outside = machine.built / "x86-64-v2/lib/libdemo.so"
    (entry,) = manifest_in(outside.parents[1])["files"]
    shutil.copy(outside, machine.project.root)
    for index, path in enumerate([str(outside), "../../libdemo.so", "lib/link.so"]):
        folder = machine.add("x86-64-v2", name=str(index), files=[entry | {"path": path}])
        (folder / "lib/link.so").symlink_to(outside)
        with pytest.raises(archmatrix.Error, match="outside the artifact's folder"):
            archmatrix.load(folder, "x86-64-v2")


def test_a_damaged_neighbour_is_passed_over_with_a_warning(machine):
    machine.add("x86-64")
    (machine.add("x86-64-v2") / "manifest.json").write_text('{"format": 1, "proj')
    (machine.artifacts / "notes").mkdir()
    result = machine.load()
    (warning,) = result["warnings"]
    assert result["id"] == "x86-64"
    assert "x86-64-v2/manifest.json cannot be read" in warning
    assert "notes" not in warning


@pytest.mark.parametrize(
    "text", ["", "[]", "[" * 100_000, '{"format": 1}', '{"format": ' + "9" * 5000 + "}"], ids=len
)
def test_what_is_no_manifest_is_an_error(project, text):
    with pytest.raises(archmatrix.Error, match=r"manifest\.json (cannot be read|is damaged)"):
        archmatrix.load(project.write("a/manifest.json", text).parent)


def places(value, path=()):
    """Return the path of keys and indices to everything within some JSON."""
    if isinstance(value, dict):
        items = value.items()
    elif isinstance(value, list):
        items = enumerate(value)
    else:
        return []
    found = []
    for key, item in items:
        place = (*path, key)
        found.append(place)
        found += places(item, place)
    return found


# None of these names a program, since a loader's commands are run.
WRONG = [
    None,
    True,
    -1,
    1.5,
    "",
    "(",
    "$",
    "\0",
    "\ud800",
    "../x",
    "9" * 5000,
    [],
    [[]],
    [""],
    [{}],
    {},
    {"(": None},
]


@pytest.mark.parametrize(
    ("name", "target"), [("x86-64-v2", None), ("sm_80", "sm_80"), ("gfx90a", None)]
)
def test_a_mutated_or_truncated_manifest_is_an_error_or_harmless(
    machine, monkeypatch, name, target
):
    folder = shutil.copytree(machine.built / name, machine.artifacts / name)
    text = (folder / "manifest.json").read_text()
    original = json.loads(text)
    machine.project.program("rocminfo", "echo '  Name: gfx90a'")
    monkeypatch.setenv("PATH", str(machine.project.root / ".bin"))

    @settings(max_examples=200, derandomize=True, database=None, deadline=None)
    @given(st.sampled_from(places(original)), st.sampled_from([*WRONG, ...]))
    def mutate(place, value):
        manifest = copy.deepcopy(original)
        *outer_keys, last_key = place
        holder = manifest
        for key in outer_keys:
            holder = holder[key]
        if value is ...:
            del holder[last_key]
        else:
            holder[last_key] = value
        (folder / "manifest.json").write_text(json.dumps(manifest))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", archmatrix.FallbackWarning)
                assert archmatrix.load(folder, target).path == folder
        except archmatrix.Error as error:
            assert name in str(error)

    mutate()
    for length in range(0, len(text) - 2, len(text) // 40):
        (folder / "manifest.json").write_text(text[:length])
        with pytest.raises(archmatrix.Error, match="cannot be read"):
            archmatrix.load(folder, target)


def stand_in_library(project, path, soname, value=0):
    source = project.write("stand_in.c", f"int stand_in(void) {{ return {value}; }}")
    (project.root / path).parent.mkdir(parents=True, exist_ok=True)
    project.run("gcc", "-shared", "-fPIC", source, f"-Wl,-soname,{soname}", "-o", path)
    return project.root / path


@pytest.fixture
def amd(machine):
    """A machine with an MI300 and no ROCm, and artifacts for two major versions."""
    machine.project.program("rocminfo", "echo '  Name: gfx942'")
    machine.project.env["ARCHMATRIX_CACHE"] = machine.project.root / "cache"
    for major in (6, 7):
        runtime = f"libamdhip64.so.{major}"
        machine.add("gfx942", name=f"rocm{major}", toolkit=f"{major}.2", needs=[runtime])
    return machine


def test_a_process_never_gets_a_second_hip_runtime(amd):
    six = stand_in_library(amd.project, "6/libamdhip64.so.6", "libamdhip64.so.6")
    seven = stand_in_library(amd.project, "7/libamdhip64.so.7", "libamdhip64.so.7")
    both = {"LD_LIBRARY_PATH": f"{six.parent}:{seven.parent}"}
    assert amd.load(LD_PRELOAD=None, **both)["id"] == "rocm7"
    assert amd.load(LD_PRELOAD=six, **both)["id"] == "rocm6"
    assert amd.load(LD_PRELOAD=seven, **both)["id"] == "rocm7"
    shutil.rmtree(amd.artifacts / "rocm7")
    error = amd.load(LD_PRELOAD=seven, **both)["error"]
    assert f"it needs libamdhip64.so.6, and this process already has {seven}" in error
    assert 'toolkits: {rocm7: "7"}' in error

    late = f"""if True:
        import archmatrix, ctypes
        artifact = archmatrix.load("artifacts")
        ctypes.CDLL("{seven}")
        artifact.cdll
    """
    assert "already has" in amd.project.python("-c", late, expect=1, **both).text


def test_nor_a_second_sycl_runtime(machine):
    machine.add("x86-64-v2", needs=["libsycl.so.8"])
    loaded = stand_in_library(machine.project, "libsycl.so.9", "libsycl.so.9")
    error = machine.load(LD_PRELOAD=loaded)["error"]
    assert f"it needs libsycl.so.8, and this process already has {loaded}" in error


def test_a_newer_rocm_is_no_substitute(amd):
    shutil.rmtree(amd.artifacts / "rocm7")
    rocm = amd.project.write("rocm/.info/version", "7.2.0").parents[1]
    error = amd.load(ROCM_PATH=rocm)["error"]
    assert "ROCm 7.2.0 is no substitute" in error
    assert '`toolkits: {rocm7: "7"}` under backends.rocm' in error


@pytest.mark.parametrize(
    "place", ["_rocm_sdk_core/lib/libamdhip64.so.7", "torch/lib/libamdhip64.so"]
)
def test_a_rocm_from_wheels_is_found(amd, place):
    assert 'pip install "rocm==7.*"' in amd.load()["error"]
    site = "environment/lib/python3.12/site-packages"
    stand_in_library(amd.project, f"{site}/{place}", "libamdhip64.so.7")
    older = amd.project.write("rocm/.info/version", "6.0.0").parents[1]
    assert amd.load(PYTHONPATH=site, ROCM_PATH=older)["id"] == "rocm7"
    tool = amd.project.write("environment/bin/rocm-sdk", "")
    assert amd.load(PATH=f"{tool.parent}:{amd.project.env['PATH']}")["id"] == "rocm7"


def test_a_runtime_comes_from_the_process_then_from_pip_then_from_the_system(project, built):
    name = "libcublas.so.13"
    loaded = stand_in_library(project, f"loaded/{name}", name, value=0)
    from_pip = stand_in_library(project, f"site/nvidia/cu13/lib/{name}", name, value=1)
    system = stand_in_library(project, f"system/{name}", name, value=2)
    caller = 'extern "C" int stand_in();\nextern "C" int answer() { return stand_in(); }'
    project.write("k.cu", GPU_SOURCE + caller)
    project.matrix(
        "backends: {cuda: {targets: [sm_80], floors: {toolkit: 13}}}\n"
        f"kernels: {{k: {{sources: [k.cu], link: [system/{name}]}}}}"
    )
    project.archmatrix("build", "sm_80")
    project.env |= {
        "GPU": 80,
        "PYTHONPATH": "site",
        "LD_LIBRARY_PATH": f"{built.parent}:{system.parent}",
    }
    project.env["ARCHMATRIX_CACHE"] = project.root / "cache"

    def load(**env):
        return json.loads(project.python("-c", LOAD, "and call", **env).stdout)

    assert load(LD_PRELOAD=loaded)["answer"] == 0
    assert load()["answer"] == 1
    from_pip.unlink()
    assert load()["answer"] == 2
    system.unlink()
    assert 'run `pip install "cuda-toolkit[cublas]==13.*"`' in load()["error"]


def test_tests_and_load_judge_a_forward_compatible_driver_alike(project, built):
    project.write("k.cu", GPU_SOURCE)
    project.matrix(
        "test: {run: [['true']]}\nbackends: {cuda: {targets: [sm_80], floors: {toolkit: 13}}}\n"
        "kernels: {k: {sources: [k.cu]}}"
    )
    project.program("nvidia-smi", 'echo "NVIDIA A100, 8.0, 535.104.05"')
    project.env |= {"GPU": 80, "LD_LIBRARY_PATH": built.parent}
    assert "run on hardware" in project.archmatrix("test", "sm_80", CUDA=13000).text
    assert json.loads(project.python("-c", LOAD, CUDA=13000).stdout)["id"] == "sm_80"
    reason = "which needs a driver or runtime for 13; found 12.2"
    assert reason in project.archmatrix("test", "sm_80", CUDA=12020, expect=3).text
    assert reason in json.loads(project.python("-c", LOAD, CUDA=12020).stdout)["error"]
    # NVML lists the GPU, but a test session makes sure that the driver starts.
    said = project.archmatrix("test", "sm_80", INIT=802).text
    assert "run on hardware" not in said
    assert "cuInit gives error 802" in said
    project.edit("matrix.yaml", "test: {", "test: {simulate: false, ")
    assert "built, not run" in project.archmatrix("test", "sm_80", INIT=802).text

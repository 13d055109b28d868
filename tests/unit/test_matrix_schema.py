"""The schema, the model, the built-in YAML and the loader's own checking must agree."""

import copy
import dataclasses
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from archmatrix import backends
from archmatrix.matrix import checks, loader, sections
from archmatrix.matrix.assemble import assemble
from archmatrix.matrix.document import Document, schema
from archmatrix.matrix.grammars import GRAMMARS
from archmatrix.matrix.settings import SETTINGS, Settings, SuiteSettings
from archmatrix.matrix.units import Unit
from archmatrix.model import load_rules, spec, toolchain_spec
from archmatrix.model.data import frozen
from archmatrix.model.errors import MatrixError
from archmatrix.model.targets import SCHEMES
from archmatrix.plan.builds import all_builds
from archmatrix.runtime.probe.detect import STRATEGIES
from support import REPO

FILE = REPO / "matrix.yaml"
SCHEMA = json.loads((REPO / "schema/matrix.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def keys(definition):
    return set(SCHEMA["$defs"][definition]["properties"])


def parts(part):
    yield part
    for keyword in ("properties", "$defs"):
        for inner in part.get(keyword, {}).values():
            yield from parts(inner)
    for keyword in ("items", "additionalProperties", "propertyNames"):
        if isinstance(part.get(keyword), dict):
            yield from parts(part[keyword])


def builtin_matrix():
    """The built-in definitions, pasted into a matrix under other names."""

    def pasted(name, indent):
        return "".join(
            indent + line
            for line in (backends.FOLDER / f"{name}.yaml").read_text().splitlines(True)
        )

    copies = "".join(f"  my-{name}:\n{pasted(name, '    ')}" for name in backends.NAMES)
    return f"version: 1\nbackends:\n{copies}profiles:\n{pasted('profiles', '  ')}"


@pytest.mark.parametrize("name", ["matrix", "manifest"])
def test_every_key_has_a_description(name):
    root = json.loads((REPO / f"schema/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(root)
    properties = [item for part in parts(root) for item in part.get("properties", {}).items()]
    assert properties and [key for key, part in properties if not part.get("description")] == []


def test_the_schema_uses_only_keywords_that_have_a_message_of_ours():
    applied = (
        "type enum pattern minLength maxLength minimum exclusiveMinimum maximum items minItems"
        " properties required additionalProperties patternProperties propertyNames maxProperties"
        " x-grammar $ref"
    )
    notes = {"$schema", "$defs", "title", "description"}
    assert {keyword for part in parts(SCHEMA) for keyword in part} - notes == set(applied.split())
    assert {part.get("x-grammar") for part in parts(SCHEMA)} == {None, *GRAMMARS}
    assert all("title" in part for part in parts(SCHEMA) if "pattern" in part)


def fields(model):
    if dataclasses.is_dataclass(model):
        return {field.name for field in dataclasses.fields(model)}
    return set(model._fields)


def test_schema_and_model_have_the_same_fields():
    for name, model in {
        "query": load_rules.Query,
        "detect": load_rules.DetectStep,
        "runtime": load_rules.RuntimeSpec,
        "recipe": toolchain_spec.Recipe,
        "library": toolchain_spec.Library,
        "library_source": toolchain_spec.LibrarySource,
        "toolchain": toolchain_spec.ToolchainSpec,
        "toolchain_torch": toolchain_spec.TorchSpec,
        "torch_stand_in": toolchain_spec.TorchStandIn,
        "command": spec.CommandSpec,
        "emulator": spec.EmulatorSpec,
        "backend_triton": spec.TritonSpec,
        "project": sections.ProjectSection,
        "generator": sections.Generator,
        "torch": sections.TorchSection,
        "triton": sections.TritonSection,
        "packing": sections.WheelSection,
        "python_package": sections.PythonPackage,
        "test": SuiteSettings,
    }.items():
        assert keys(name) == fields(model)
    of_backend = fields(spec.Backend) | set(load_rules.StoredDefinition.__annotations__)
    derived = {"name", "definition", "lineage"}
    assert keys("backend") - {"targets", "extends", *SETTINGS} == of_backend - derived
    assert keys("module") - keys("unit") == fields(sections.Module) - {"name"}
    assert keys("dependency") - set(SETTINGS) == fields(sections.Dependency) - {"layer"}
    assert keys("cmake") | set(SETTINGS) - {"cmake"} == fields(Settings)
    assert keys("kernel") - {"floors"} == fields(Unit) - {"name", "kind", "floor"}
    of_target = keys("target") - {"name", "archs"}
    of_profile = keys("profile") - {"backends", "extends"}
    assert of_target == of_profile == set(SETTINGS)
    assert set(SCHEMA["$defs"]["detect"]["properties"]["strategy"]["enum"]) == set(STRATEGIES)
    assert set(SCHEMA["$defs"]["backend"]["properties"]["target_scheme"]["enum"]) == set(SCHEMES)


def test_the_built_in_yaml_passes_the_checks_that_users_get(tmp_path):
    (tmp_path / "matrix.yaml").write_text(builtin_matrix())
    matrix, built_in = loader.load(tmp_path / "matrix.yaml"), loader.default()
    for name, backend in built_in.backends.items():
        assert matrix.backends[f"my-{name}"].definition == backend.definition


@pytest.mark.parametrize("text", [builtin_matrix(), FILE.read_text()], ids=["built in", "example"])
def test_an_editor_accepts_our_yaml(text):
    assert [error.message for error in VALIDATOR.iter_errors(yaml.safe_load(text))] == []


SCALARS = [
    "",
    "x",
    "sm_90",
    "cuda",
    "12.4",
    "-1",
    "0",
    "true",
    "../up",
    "{target}",
    "{output}",
    "(",
    "exact",
    "2G",
]
anything = st.recursive(
    st.sampled_from([None, *SCALARS]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["cuda", "name", "run"]), inner)
    ),
    max_leaves=3,
)
BASE = {"version": 1, "backends": {"cuda": {"targets": ["sm_80"]}}}


def places(part, path=()):
    yield path
    for name, inner in part.get("properties", {}).items():
        yield from places(inner, (*path, name))
    if isinstance(part.get("additionalProperties"), dict):
        yield from places(part["additionalProperties"], (*path, "cuda"))
    if "items" in part:
        yield from places(part["items"], path)  # one value stands for a list


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(sorted(set(places(schema())) - {()})), anything)
def test_whatever_the_loader_keeps_jsonschema_accepts_and_the_model_takes(path, value):
    data = inner = copy.deepcopy(BASE)
    for name in path[:-1]:
        if not isinstance(inner.get(name), dict):
            inner[name] = {}
        inner = inner[name]
    inner[path[-1]] = value
    try:
        document = Document(FILE, json.dumps(data).encode())
    except MatrixError:
        assert path == ("version",)
        return
    errors = [
        error for error in VALIDATOR.iter_errors(document.data) if error.path or not document.faults
    ]
    assert [error.message for error in errors] == []
    problems = []
    matrix = assemble(FILE, frozen(document.data), loader.builtin(), problems)
    assert all(document.locate(problem).line == 1 for problem in [*problems, *checks.check(matrix)])
    assert all(build.settings for build in all_builds(matrix))


def test_the_command_prints_the_schema(project):
    published = (REPO / "schema/matrix.schema.json").read_text()
    assert project.archmatrix("schema").stdout.strip() == published.strip()

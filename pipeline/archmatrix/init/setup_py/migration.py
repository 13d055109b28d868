"""Proposes the matrix and the pyproject.toml that take the place of a setup.py."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from archmatrix.init import as_yaml, sources, torch_extension
from archmatrix.init.setup_py import pyproject, survey
from archmatrix.init.setup_py.survey import BackendAnswer, Survey
from archmatrix.init.setup_py.trials import Trials
from archmatrix.init.setup_py.units import Units
from archmatrix.matrix.objects import Matrix
from archmatrix.system import console, files, toml


@dataclass(frozen=True, kw_only=True)
class Migration:
    lines: list[str] = field(default_factory=list)
    """Those of the matrix, from the middle of `project` on. None where setup.py told nothing."""
    pyproject: str = ""
    notes: list[str] = field(default_factory=list)


def propose(machine: Matrix) -> Migration:
    """Run setup.py, if it builds anything."""
    if "ext_modules" not in files.read_text(machine.root / "setup.py"):
        return Migration()
    console.say(
        "Running setup.py, in a copy of this folder, against stand-ins for torch, the compilers "
        "and each kind of GPU. It compiles nothing."
    )
    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(machine, Path(scratch).resolve(), torch_extension.present_version())
        found = survey.take(machine, trials)
        if not found.backends:
            reason = found.left_out["cuda"]
            return Migration(notes=[f"The matrix is guessed from the files, as {reason}"])
        units = Units(found, trials, machine.backends)
        source = units.source.relative_to(trials.copy)
        texts = trials.code_of(found.extensions)
        written = trials.written()

    package_metadata = _first(found).answer.metadata
    text = pyproject.with_metadata(machine.root, package_metadata)
    notes = [*_notes(found, written), *units.notes]
    if "license" in package_metadata and "license" not in toml.loads(text)["project"]:
        notes.append(
            f"The licence '{package_metadata['license'][:60]}' is not carried over. Under "
            "[project], give `license` as an SPDX expression, in place of any classifier for it."
        )
    return Migration(
        lines=_matrix_lines(machine, found, units, source, texts),
        pyproject=text,
        notes=[*notes, _how_to_finish()],
    )


def _first(found: Survey) -> BackendAnswer:
    return next(iter(found.backends.values()))


def _matrix_lines(
    machine: Matrix, found: Survey, units: Units, source: Path, texts: Mapping[str, str]
) -> list[str]:
    lines = []
    if source != Path():
        remark = "where there is no CMakeLists.txt, which would be built instead"
        lines.append(f"  source: {json.dumps(str(source))}  # {remark}")
    extensions = found.extensions
    if any(extension.uses_torch for extension in extensions):
        given = [word for each in extensions for word in (*each.macros, *each.host_flags)]
        lines += torch_extension.version_lines(texts, " ".join(given))

    backends = {name: _backend(machine, name, found, units, texts) for name in found.backends}
    sections = {
        "backends": backends,
        "modules": as_yaml.without_empty(units.modules),
        "kernels": as_yaml.without_empty(units.kernels),
        "wheel": _wheel(found),
    }
    remarks = {
        "backends": "any target builds on any machine: a missing compiler is fetched",
        "modules": "each is one binary, under the name that setup.py gave it",
        "kernels": "the modules' GPU sources",
        "wheel": "what `nox -s wheel` packs",
    }
    return lines + as_yaml.lines(sections, remarks)


def _backend(
    machine: Matrix, name: str, found: Survey, units: Units, texts: Mapping[str, str]
) -> dict[str, Any]:
    answer = found.backends[name]
    if name == "cpu":
        return {"targets": answer.targets}
    device_sources = [path for each in answer.extensions.values() for path in each.device_sources]
    hipify = name == "rocm" and any(path.endswith(".cu") for path in device_sources)
    plan = sources.plan_for(machine.backends[name], texts.values(), hipify=hipify)
    entry = {
        # One fat build, in which the host code is compiled once.
        "targets": [{"name": name, "archs": answer.targets}],
        "hipify": hipify,
        "libraries": sorted({*plan.libraries, *units.libraries[name]}),
        "cmake": {"remove_flags": [_for_any_vendor(each) for each in answer.answer.removed_flags]},
    }
    return dict(as_yaml.without_empty(entry))


def _for_any_vendor(flag: str) -> str:
    return flag.replace("CUDA", "*") + "*"


def _wheel(found: Survey) -> dict[str, Any]:
    """Return the `wheel` key. Each module is in one of its builds, and so at its real path."""
    package_metadata = _first(found).answer.metadata
    modules = [extension.name for extension in found.extensions]
    with_modules = [name.partition(".")[0] for name in modules if "." in name]
    distribution = sources.name_from(package_metadata.get("name", "")).lower()
    tops = pyproject.top_packages(package_metadata)
    candidates = [
        *(name for name in tops if name in (*with_modules, distribution)),
        *with_modules,
        *tops,
        f"{distribution}_builds",  # the loader needs a package, though the project has none
    ]

    builds = []
    taken: set[str] = set()
    for name, answer in found.backends.items():
        if taken.isdisjoint(answer.extensions):
            builds.append(answer.targets[0] if name == "cpu" else name)
            taken.update(answer.extensions)
    if len(builds) == len(found.backends):
        return {"package": candidates[0]}
    return {"package": candidates[0], "builds": builds}


def _notes(found: Survey, written: list[str]) -> list[str]:
    notes = [f"{name} is left out: {reason}" for name, reason in found.left_out.items()]
    notes += found.notes
    answers = [each.answer for each in found.backends.values()]
    unknown = sorted({name for answer in answers for name in answer.unknown_names})
    if unknown:
        notes.append(f"setup.py asked the stand-in for {', '.join(unknown)}, and was told no.")
    if answers[0].not_carried:
        notes.append(f"Not carried over from setup.py: {', '.join(answers[0].not_carried)}.")
    if written:
        names = ", ".join(written[:10])
        notes.append(f"setup.py writes {names}. Commit that, or make it a step under `generate`.")
    requirements = [answer.metadata.get("install_requires") for answer in answers]
    if any(each != requirements[0] for each in requirements):
        first = next(iter(found.backends))
        notes.append(f"Its requirements differ by backend. pyproject.toml has those for {first}.")
    return notes


def _how_to_finish() -> str:
    return (
        "To finish, delete setup.py and give pyproject.toml this table:\n\n"
        "    [build-system]\n"
        f"    requires = [{json.dumps(_own_requirement())}]\n"
        '    build-backend = "archmatrix.buildapi"\n'
    )


def _own_requirement() -> str:
    """Return the requirement by which this archmatrix was installed, without any password."""
    origin = json.loads(metadata.distribution("archmatrix").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return "archmatrix @ git+<the repository's URL>"
    parts = urlsplit(origin["url"])
    netloc = parts.netloc if parts.username == "git" else parts.netloc.rpartition("@")[2]
    url = parts._replace(netloc=netloc, query="").geturl()
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    return f"archmatrix @ {url}"

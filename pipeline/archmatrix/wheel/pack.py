"""Makes the wheels.

First comes the package's own wheel. A copy for each share of the builds then gets the loader and
those artifacts.
"""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.engine import again
from archmatrix.engine.again import GoAgain
from archmatrix.engine.layout import slug
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix import loader as matrix_loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError, nearest
from archmatrix.plan import builds as plan
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files
from archmatrix.testing import current
from archmatrix.wheel import (
    archive,
    backend,
    contents,
    debug_info,
    dist,
    loader,
    metadata,
    modules,
    package,
    shares,
    tags,
    verify,
)
from archmatrix.wheel.package import Package
from archmatrix.wheel.shares import Member, Share


@dataclass(frozen=True)
class Wheel:
    path: Path
    share: Share


def pack_all(workspace: Workspace, rebuild: current.Rebuild) -> tuple[Workspace, list[Wheel]]:
    """Write the wheels into dist/, building what is missing or stale.

    They are of one state of the project. Also returns the workspace with the matrix of that state.
    """

    def pack_present_state() -> tuple[Workspace, list[Wheel]]:
        present = dataclasses.replace(workspace, matrix=matrix_loader.reload(workspace.matrix))
        folder = present.layout.root / present.matrix.dist.name
        with tempfile.TemporaryDirectory() as scratch:
            wheels = _pack_once(present, rebuild, Path(scratch))
            dist.publish([wheel.path for wheel in wheels], folder)
        labels = [wheel.share.label for wheel in wheels if wheel.share.label]
        dist.write_index(folder, labels, backend.section_of(present.matrix).pypi)
        return present, [Wheel(folder / wheel.path.name, wheel.share) for wheel in wheels]

    return again.until_settled(pack_present_state)


def already_packed(workspace: Workspace) -> list[Wheel]:
    """Return the wheels that dist/ holds."""
    folder = workspace.layout.root / workspace.matrix.dist.name
    split = backend.section_of(workspace.matrix).split
    wheels = []
    for path in sorted(folder.glob("*.whl")):
        found = dist.manifests_in(path)
        members = [Member(plan.find(workspace.matrix, each["id"]), each) for each in found]
        if members:  # a further share would be the CPU's, which has a wheel of its own
            wheels.append(Wheel(path, shares.divide(members, split)[0]))
    if not wheels:
        raise UsageError(f"{files.shown(folder)} has no wheel of ours", "Run `nox -s wheel` first.")
    return wheels


def _pack_once(workspace: Workspace, rebuild: current.Rebuild, scratch: Path) -> list[Wheel]:
    matrix = workspace.matrix
    # The package comes first, as it fails in seconds where a build takes minutes.
    plain = package.build(workspace, scratch, lambda: backend.pack_in_isolation(matrix, scratch))
    builds = plan.in_wheel(matrix)
    return with_builds(workspace, plain, builds, rebuild, scratch, for_release=True)


def with_builds(
    workspace: Workspace,
    plain: Package,
    builds: Sequence[plan.Build],
    rebuild: current.Rebuild,
    scratch: Path,
    *,
    for_release: bool,
) -> list[Wheel]:
    """Return the wheels of the package and these builds. Can raise GoAgain.

    Only those for a release are split, and lose their debug information.
    """
    matrix = workspace.matrix
    section = backend.section_of(matrix)
    workspace.expect(builds)
    loader.refuse_clash(package.folder_in(plain.folder, section.package))
    current.ensure(workspace, builds, rebuild)

    plain.go_again_if_saved()
    reloaded = matrix_loader.reload(matrix)
    if files.to_json(reloaded.data) != files.to_json(matrix.data):
        raise GoAgain(f"{matrix.file.name} changed")

    wheels: dict[str, Wheel] = {}
    with current.held(workspace, builds):
        divided = shares.divide(_shipped(workspace, builds), section.split if for_release else ())
        if for_release:
            _check_choice_for_pypi(matrix, divided)
        for number, share in enumerate(divided):
            folder = scratch / f"wheel-{number}"
            path = _pack(workspace, plain, share, {}, folder, strips=for_release)
            verify.check(matrix, path, share.manifests, folder / "unpacked")
            files.remove(folder / "unpacked")
            # The builds for several Pythons give one wheel, if they turn out to suit them all.
            wheels.setdefault(path.name, Wheel(path, share))
    return list(wheels.values())


def with_twin(workspace: Workspace, wheel: Wheel, twin: Path, scratch: Path) -> Path:
    """Pack a wheel again for the simulator, with one build's twin in the place of that build."""
    matrix = workspace.matrix
    plain = package.build(workspace, scratch, lambda: backend.pack_in_isolation(matrix, scratch))
    twins = {manifests.read(twin)["id"]: twin}
    return _pack(workspace, plain, wheel.share, twins, scratch / "wheel", strips=False)


def _shipped(workspace: Workspace, builds: Sequence[plan.Build]) -> list[Member]:
    members = []
    for build in builds:
        manifest = manifests.read(workspace.layout.artifacts / build.id)
        if contents.shipped(manifest):
            members.append(Member(build, manifest))
    if not members:
        remedy = "List a target with a native kernel."
        raise UsageError("no build has a file for a wheel to carry", remedy)
    return members


def _check_choice_for_pypi(matrix: Matrix, divided: Sequence[Share]) -> None:
    chosen = backend.section_of(matrix).pypi
    labels = [share.label for share in divided]
    if chosen and chosen not in labels:
        raise UsageError(
            f"wheel.pypi is {chosen}, and no wheel has that label", nearest(chosen, labels)
        )


def _pack(
    workspace: Workspace,
    plain: Package,
    share: Share,
    twins: Mapping[str, Path],
    scratch: Path,
    *,
    strips: bool,
) -> Path:
    """Return a share's wheel. `twins` are folders that take the place of artifacts, by id."""
    section = backend.section_of(workspace.matrix)
    folder = Path(shutil.copytree(plain.folder, scratch / "files"))
    artifacts = loader.add(package.folder_in(folder, section.package))
    copies = []
    for member in share.members:
        name = member.build.id
        source = twins.get(name, workspace.layout.artifacts / name)
        contents.copy(source, manifests.read(source), artifacts / slug(name))
        copies.append(artifacts / slug(name))
    modules.place_all(workspace.matrix, folder, copies)
    if strips:
        for copy in copies:
            debug_info.move_out(copy, folder, scratch / "debug")

    if share.label not in ("", section.pypi):
        metadata.add_local_version(folder, share.label)
    if share.torch and share.torch.replace(".", "").isdecimal():  # no index has a given nightly
        metadata.add_requirement(folder, f"torch=={share.torch}.*")
    tag = tags.of_wheel(folder, plain.tags, share.manifests, share.machine)
    wheel = archive.pack(folder, tag, scratch / "packed")
    files.remove(folder)
    if (scratch / "debug").exists():
        dist.debug_folder(wheel).parent.mkdir()
        (scratch / "debug").rename(dist.debug_folder(wheel))
    return wheel

"""Debian packages as a recipe's source, from mirrors on this machine."""

import hashlib
import platform

import pytest

from building import answer
from servers import ACME_COMPILER, Server, debian_package, use_debian_server
from support import CPU_SOURCE

POOL = "pool/main/a/acme/acme_2.0+dfsg~1_all.deb"


@pytest.fixture
def debian(project, tmp_path):
    """A server that has the package in a mirror, /mirror, and in a snapshot archive, /snapshot."""
    server = Server(tmp_path / "served")
    data = debian_package(
        tmp_path / "package", {"usr/bin/acme-c++": ACME_COMPILER, "etc/acme.conf": ""}
    )
    sha1, sha256 = hashlib.sha1(data).hexdigest(), hashlib.sha256(data).hexdigest()
    server.on_mirror, server.in_snapshot = (
        server.folder / "mirror" / POOL,
        server.folder / "snapshot/file" / sha1,
    )
    for path in (server.on_mirror, server.in_snapshot):
        path.parent.mkdir(parents=True)
        path.write_bytes(data)
    use_debian_server(project, server.url, tmp_path / "cache")
    project.write("k.cpp", CPU_SOURCE)
    project.matrix(f"""
        project: {{name: demo}}
        backends:
          acme:
            language: CXX
            targets: [t0]
            toolchain:
              compiler: acme-c++
              recipes:
                - {{version: "2.0", debian: [{{file: {POOL}, sha256: {sha256}, sha1: {sha1}}}]}}
        kernels: {{k: {{sources: [k.cpp]}}}}
    """)
    yield server
    server.close()


def places_asked(server):
    return [path.split("/")[1] for path in server.requests]


def test_a_package_comes_from_the_mirror_and_only_its_usr_is_taken(project, debian, tmp_path):
    project.archmatrix("build", "t0")
    assert answer(project, "t0") == 42
    assert places_asked(debian) == ["mirror"]
    assert not list((tmp_path / "cache").rglob("acme.conf"))


@pytest.mark.parametrize("fault", ["dropped", "altered"])
def test_the_snapshot_archive_stands_in_for_the_mirror(project, debian, fault):
    if fault == "dropped":
        debian.on_mirror.unlink()
    else:
        debian.on_mirror.write_bytes(debian.on_mirror.read_bytes() + b"\n")
    project.archmatrix("toolchain", "install", "acme")
    assert places_asked(debian) == ["mirror", "snapshot"]


def test_a_package_with_another_hash_is_never_unpacked(project, debian):
    debian.on_mirror.unlink()
    debian.in_snapshot.write_bytes(b"something else")
    said = project.archmatrix("toolchain", "install", "acme", expect=3).text
    assert "404" in said
    assert "does not have the sha256 hash" in said
    assert "ARCHMATRIX_DEBIAN_MIRROR" in said
    assert "available" in project.archmatrix("toolchain", "list", "acme").text


@pytest.mark.parametrize("through_a_list", [False, True])
def test_the_mirror_that_apt_uses_is_found(project, debian, through_a_list):
    mirror = f"{debian.url}/mirror"
    address = f"mirror+file:{project.write('mirrors.list', mirror)}" if through_a_list else mirror
    sources = project.write(
        "sources.list", f"deb {debian.url}/vendor nodistro main\ndeb {address} stable main\n"
    )
    config = project.write(
        "apt.conf", f'Dir::Etc::sourcelist "{sources}";\nDir::Etc::sourceparts "-";\n'
    )
    project.archmatrix(
        "toolchain", "install", "acme", APT_CONFIG=config, ARCHMATRIX_DEBIAN_MIRROR=None
    )
    # Another system's mirror has no Debian packages.
    on_debian = platform.freedesktop_os_release()["ID"] == "debian"
    assert places_asked(debian) == (["mirror"] if on_debian else ["snapshot"])


def test_a_file_that_is_no_package_is_explained(project, debian):
    before = hashlib.sha256(debian.on_mirror.read_bytes()).hexdigest()
    debian.on_mirror.write_bytes(b"!<arch>\n")
    project.edit("matrix.yaml", before, hashlib.sha256(b"!<arch>\n").hexdigest())
    assert "holds no data.tar" in project.archmatrix("toolchain", "install", "acme", expect=3).text

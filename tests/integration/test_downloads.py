"""Downloads from a mirror on this machine.

It stalls, cuts transfers, and asks for passwords and certificates.
"""

import base64
import hashlib
import http.server
import os
import ssl
import threading
import zipfile

import pytest

from archmatrix.system import files
from servers import ACME_COMPILER, Channel, debian_package, use_debian_server
from support import CPU_SOURCE

PASSWORD = "p@ss/w0rd-Zq81kd93"
IN_A_URL = "p%40ss%2Fw0rd-Zq81kd93"


class Mirror(http.server.ThreadingHTTPServer):
    """Serves one file. Each request takes the next of `faults`; `starts` notes where each began."""

    def __init__(self, data):
        super().__init__(("127.0.0.1", 0), Handler)
        self.data, self.faults, self.starts, self.is_private = data, [], [], False
        self.closing = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.tls = None

    def get_request(self):
        connection, client = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, client


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        login = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if not self.path.startswith("/mirror/"):
            return self.send_error(404)
        if mirror.is_private and self.headers["Authorization"] != login:
            return self.send_error(401)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        mirror.starts.append(start)
        fault = mirror.faults.pop(0) if mirror.faults else None
        if fault == "busy":
            return self.send_error(503)
        rest = mirror.data[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(rest)))
        self.end_headers()
        self.wfile.write({None: rest, "cut": rest[:1000], "stall": rest[:1000]}.get(fault, b""))
        if fault in ("stall", "silent"):
            self.wfile.flush()
            mirror.closing.wait()
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(project, tmp_path):
    data = debian_package(
        tmp_path / "package",
        {"usr/bin/acme-c++": ACME_COMPILER, "usr/noise": os.urandom(9000).hex()},
    )
    mirror = Mirror(data)
    threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
    use_debian_server(project, f"http://{mirror.address}", tmp_path / "cache")
    project.env["ARCHMATRIX_DOWNLOAD_TIMEOUT"] = "0.5"
    hashes = f"sha256: {hashlib.sha256(data).hexdigest()}, sha1: {hashlib.sha1(data).hexdigest()}"
    project.write("k.cpp", CPU_SOURCE)
    project.matrix(f"""
        backends:
          acme:
            language: CXX
            targets: [t0]
            toolchain:
              compiler: acme-c++
              recipes:
                - version: "2.0"
                  debian: [{{file: pool/main/a/acme/acme_2.0_all.deb, {hashes}}}]
        kernels: {{k: {{sources: [k.cpp]}}}}
    """)
    yield mirror
    mirror.closing.set()
    mirror.shutdown()
    mirror.server_close()


def install(project, expect=0, **env):
    return project.archmatrix("toolchain", "install", "acme", expect=expect, **env).text


def test_a_transfer_goes_on_from_where_it_was_cut_or_stalled(project, mirror):
    mirror.faults = ["cut", "busy", "stall"]
    install(project)
    assert mirror.starts == [0, 1000, 1000, 2000]


@pytest.mark.parametrize(
    ("fault", "words"), [("empty", "the transfer was cut"), ("silent", "sent nothing for")]
)
def test_a_transfer_that_gets_no_further_is_named_as_that_and_the_next_run_resumes(
    project, mirror, fault, words
):
    mirror.faults = ["cut", fault, fault, fault]
    said = install(project, expect=3)
    assert words in said and "hash" not in said
    install(project)
    assert mirror.starts[-1] == 1000


@pytest.mark.parametrize("place", ["its address", "netrc", "pip.conf"])
def test_a_mirror_with_a_password(project, mirror, place):
    mirror.is_private = True
    assert "401" in install(project, expect=3)
    address = f"http://me:{IN_A_URL}@{mirror.address}"
    env = {
        "its address": {"ARCHMATRIX_DEBIAN_MIRROR": f"{address}/mirror"},
        "netrc": {
            "NETRC": project.write("netrc", f"machine 127.0.0.1 login me password {PASSWORD}")
        },
        "pip.conf": {
            "PIP_CONFIG_FILE": project.write("pip.conf", f"[global]\nindex-url = {address}/simple"),
            "PIP_INDEX_URL": None,
        },
    }
    assert "Zq81" not in install(project, **env[place])


def test_a_failed_download_does_not_show_the_password(project, mirror):
    address = f"http://me:{IN_A_URL}@{mirror.address}/elsewhere"
    said = project.archmatrix("build", "t0", expect=3, ARCHMATRIX_DEBIAN_MIRROR=address).text
    records = "".join(path.read_text() for path in (project.root / "build/_records").rglob("*.*"))
    assert "404" in said and "404" in records and "Zq81" not in said + records


def test_a_certificate_that_pip_trusts_is_trusted(project, mirror):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    project.run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
        *subject,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(project.root / "cert", project.root / "key")
    mirror.tls = context
    project.env |= {
        "ARCHMATRIX_DEBIAN_MIRROR": f"https://{mirror.address}/mirror",
        "PIP_CERT": None,
    }
    project.env["ARCHMATRIX_DEBIAN_SNAPSHOT"] = f"https://{mirror.address}/snapshot"
    assert "PIP_CERT" in install(project, expect=3)
    install(
        project, PIP_CONFIG_FILE=project.write("pip.conf", f"[global]\ncert = {project.root}/cert")
    )


def test_a_conda_channel_with_a_password_and_an_index_that_only_pips_configuration_names(
    project, tmp_path
):
    channel = Channel(tmp_path / "channel")
    channel.login = f"me:{PASSWORD}"
    wheel = channel.folder / "simple/extra/extra-1.0-py3-none-any.whl"
    wheel.parent.mkdir(parents=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("extra/value.h", "")
        archive.writestr(
            "extra-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n"
        )
        archive.writestr(
            "extra-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        archive.writestr("extra-1.0.dist-info/RECORD", "")
    pinned = f"{{requirement: extra==1.0, sha256: {files.sha256(wheel)}, take: {{extra: include}}}}"
    project.matrix(f"""
        backends:
          acme:
            language: CXX
            targets: [t0]
            toolchain:
              compiler: acme-c++
              recipes: [{{version: "2.0", conda: [acme==2.0], pypi: [{pinned}]}}]
    """)
    address = channel.url.replace("//", f"//me:{IN_A_URL}@")
    project.env |= {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
    project.env |= {
        "ARCHMATRIX_CACHE": tmp_path / "cache",
        "ARCHMATRIX_CONDA_CHANNEL": address,
        "PIP_CONFIG_FILE": project.write("pip.conf", f"[global]\nindex-url = {address}/simple"),
    }
    try:
        said = install(project) + project.archmatrix("lock").text
    finally:
        channel.close()
    assert list((tmp_path / "cache").rglob("include/value.h"))
    kept = [
        path
        for path in (project.root / "matrix.lock", *(tmp_path / "cache").rglob("*"))
        if path.is_file()
    ]
    assert "Zq81" not in said and not [path for path in kept if b"Zq81" in path.read_bytes()]

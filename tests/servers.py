"""A real conda channel and a real Debian mirror, on this machine."""

import base64
import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading

from support import finished

ACME_COMPILER = '#!/bin/sh\n[ "$1" = --version ] && echo acme 2.0 && exit\nexec g++ "$@"\n'


class Server:
    """Serves a folder, and notes what is asked for.

    Downloads of conda packages wait while `open` is clear.
    What is posted or put is kept in `received`. With a `login`, it serves only those who give that
    user and password.
    """

    def __init__(self, folder):
        self.folder, self.requests = folder, []
        self.received = []
        self.login = None
        self.asked, self.open = threading.Event(), threading.Event()
        self.open.set()
        folder.mkdir(parents=True)
        server = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def send_head(self):
                server.requests.append(self.path)
                given = self.headers.get("Authorization", "").removeprefix("Basic ")
                if server.login and base64.b64decode(given).decode() != server.login:
                    return self.send_error(401)
                if self.path.endswith(".tar.bz2"):
                    server.asked.set()
                    server.open.wait()
                return super().send_head()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                server.received.append((self.path, body))
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            do_PUT = do_POST

            def log_message(self, *arguments):
                pass

        self.server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
        )
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.open.set()
        self.server.shutdown()
        self.server.server_close()


class Channel(Server):
    """It starts with one package: a compiler that hands over to g++."""

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "noarch").mkdir()
        self.records = {}
        self.publish("acme", "2.0", {"bin/acme-c++": ACME_COMPILER})

    @property
    def downloads(self):
        return sum(path.endswith(".tar.bz2") for path in self.requests)

    def pack(self, name, version, contents, depends=()):
        """Write a package, without telling the index."""
        index = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "depends": list(depends),
        }
        index |= {"license": "Acme-EULA", "subdir": "noarch"}
        path = self.folder / f"noarch/{name}-{version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            listing = "".join(f"{inner}\n" for inner in contents)
            for inner, text in {
                "info/index.json": json.dumps(index),
                "info/files": listing,
                **contents,
            }.items():
                entry = tarfile.TarInfo(inner)
                entry.size, entry.mode = len(text.encode()), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        return path, index

    def publish(self, name, version, contents, depends=()):
        path, index = self.pack(name, version, contents, depends)
        data = path.read_bytes()
        self.records[path.name] = index | {
            "sha256": hashlib.sha256(data).hexdigest(),
            "size": len(data),
        }
        (self.folder / "noarch/repodata.json").write_text(json.dumps({"packages": self.records}))


def debian_package(folder, contents):
    """Return the bytes of a package made by dpkg-deb."""
    control = (
        "Package: acme\nVersion: 2.0\nArchitecture: all\nMaintainer: none\nDescription: a test\n"
    )
    for name, text in {"DEBIAN/control": control, **contents}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    finished(["dpkg-deb", "--build", "-Zxz", folder, folder.with_suffix(".deb")])
    return folder.with_suffix(".deb").read_bytes()


def use_debian_server(project, url, cache):
    """Have the project fetch from the server's /mirror and /snapshot, into a cache of its own."""
    project.env |= {
        "ARCHMATRIX_CACHE": cache,
        "ARCHMATRIX_DEBIAN_MIRROR": f"{url}/mirror",
        "ARCHMATRIX_DEBIAN_SNAPSHOT": f"{url}/snapshot",
    }

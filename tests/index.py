"""A package index on the loopback, for tests of the solver."""

import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.wheels import wheel


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format, *args):
        self.server.paths.append(self.path)


class Index:
    """It serves neither ranges nor separate metadata, like the plainest mirror."""

    def __init__(self, folder):
        self.folder = folder
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
        self.server.paths = []
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def _add(self, name, file_name, content, day, attributes=""):
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file_name).write_bytes(content)
        link = f"{file_name}#sha256={hashlib.sha256(content).hexdigest()}"
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{link}" data-upload-time="{day}T00:00:00Z" {attributes}>{file_name}</a>\n')
        return hashlib.sha256(content).hexdigest()

    def wheel(self, name, version, requires=(), tags="py3-none-any", day="2020-01-01", extras=(), attributes=""):
        module = name.replace("-", "_")
        content = wheel(module, version, requires, extras)
        return self._add(name, f"{module}-{version}-{tags}.whl", content, day, attributes)

    def source(self, name, version, files=None, day="2020-01-01"):
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for path, text in (files or {"setup.py": "from setuptools import setup\nsetup()\n"}).items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        self._add(name, f"{name}-{version}.tar.gz", content.getvalue(), day)

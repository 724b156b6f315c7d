"""Small sites on loopback, and the gateway in front of them, for tests with the real git, pip and curl."""

import base64
import io
import os
import socket
import ssl
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provision.remote.addresses import site_of
from provision.remote.gateway import Gateway, server_context
from provision.remote.sites import Sites
from provision.remote.store import Store


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def wheel(name, version="1.0", requires=()):
    content, info = io.BytesIO(), f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return content.getvalue()


def git_repository(folder):
    """Make a bare repository of a project that builds with nothing from an index."""
    work = folder / "work"
    work.mkdir(parents=True)
    (work / "paper-1.0-py3-none-any.whl").write_bytes(wheel("paper"))
    (work / "pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n')
    build = "import shutil\ndef build_wheel(to, *rest, **named):\n    shutil.copy(NAME, to)\n    return NAME\n"
    (work / "b.py").write_text(f'NAME = "paper-1.0-py3-none-any.whl"\n{build}')
    script = (
        "git init -q . && git add . && git -c user.name=a -c user.email=a@files.test commit -qm first"
        " && git clone -q --bare . ../paper.git && git -C ../paper.git update-server-info"
    )
    subprocess.run(script, shell=True, cwd=work, check=True)
    return folder / "paper.git"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(f"{self.command} {self.path}")
        answers = self.server.answers
        answer = answers.get(self.path, answers.get("*", (404, {}, b"")))
        answer = answer(self) if callable(answer) else answer
        if isinstance(answer, str):
            answer = (200, {"Content-Type": "text/html"}, answer.encode())
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else answer
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """`answers` has, by path or `*`, a page, bytes, (status, headers, body), or a function of the request."""

    def __init__(self, address, certificate=None):
        super().__init__((address, 0), _Handler)
        self.answers, self.asked, self.connections = {}, [], 0
        self.url = f"{'https' if certificate else 'http'}://{address}:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        """HTTPServer's own also asks DNS for the address's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


def behind_login(login, answer):
    def check(request):
        if request.headers.get("Authorization") != basic(login):
            return 401, {"WWW-Authenticate": 'Basic realm="lab"'}, b""
        return answer(request) if callable(answer) else answer

    return check


def git_server(folder):
    """Answer as git's own server does, for the repositories in the folder. `/old.git` has moved to `/paper.git`."""

    def answer(request):
        if request.path.startswith("/old.git/info/refs"):
            return 301, {"Location": request.path.replace("/old.git", "/paper.git")}, b""
        path, _, query = request.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request.body, env=variables, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    return answer


def self_signed(folder, name):
    """Return a file with a key and a certificate for the mock sites' addresses."""
    path = folder / f"{name}.pem"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout - -out -"
    names = "subjectAltName=" + ",".join(f"IP:127.0.0.{number}" for number in range(1, 10))
    path.write_bytes(subprocess.run([*command.split(), "-addext", names], check=True, capture_output=True).stdout)
    return path


class Proxy:
    """The gateway on a port. It intercepts `sites` with the certificate `shown`, and trusts `trusted` itself."""

    def __init__(self, folder, sites, shown, trusted, sources=(), closed=False):
        settings = {"sources": list(sources), "measure": False, "ca_files": [str(trusted)]}
        self.store = Store(Sites(settings), str(folder / "parts"), str(folder / "pages"))
        self.events = []
        contexts = dict.fromkeys((site_of(site.url) for site in sites), server_context(shown.read_text(), str(folder)))
        self.gateway = Gateway(self.store, "token", contexts.get, closed, self.events.append)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://provision:token@127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                client = self.listener.accept()[0]
            except OSError:
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.gateway.serve, args=(client,), daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

"""The stand-in server: HTTP and HTTPS on the sandbox's loopback address, with ranges, shapes and a log."""

import base64
import contextlib
import hashlib
import io
import json
import re
import select
import socket
import ssl
import sys
import threading
import time
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from . import relay, shapes
from .routes import Routes
from .sources import data

CHUNK = 1 << 18
PROXY_PORT = 3128
PROXY_LOGIN = "lab:pr0xy-s3cret"


def _basic(login: str) -> str:
    return "Basic " + base64.b64encode(login.encode()).decode()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, settings: dict[str, Any], port: int, tls: ssl.SSLContext | None = None) -> None:
        self.directory = Path(settings["directory"])
        self.routes = Routes(self.directory / "published", Path(settings["sites"]), settings["real_wheels"])
        self.tls = tls
        super().__init__((settings["address"], port), Proxy if port == PROXY_PORT else Handler)

    def server_bind(self) -> None:
        # HTTPServer's own also asks DNS for the address's name.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # Here the handshake is on the connection's thread. A client may hang up at any point.
        with (
            contextlib.suppress(ConnectionError, ssl.SSLError),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection,
        ):
            super().finish_request(connection, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        self.site = self.headers.get("Host", "").partition(":")[0].lower()
        raw_path = self.path.partition("?")[0]
        self.file = re.sub(r"/(\.?/)+", "/", unquote(raw_path))
        if self.site not in data("sites")["names"] or self.file[:1] != "/" or ".." in self.file.split("/"):
            return self._answer(404)
        location = self.site + self.file
        self.shape = shapes.find(self.server.directory, location)
        if self.shape.status:
            return self._answer(self.shape.status)
        if self.shape.login and self.headers.get("Authorization") != _basic(self.shape.login):
            return self._answer(401, {"WWW-Authenticate": 'Basic realm="site"'})
        try:
            found = self.server.routes.find(location)
        except urllib.error.HTTPError as error:
            return self._answer(error.code)
        except OSError as error:
            print(f"{location}: {error}", file=sys.stderr)
            return self._answer(502)
        if isinstance(found, Path):
            status = found.stat()
            with found.open("rb") as body:
                return self._send(body, status.st_size, f'"{status.st_mtime_ns:x}-{status.st_size:x}"')
        if isinstance(found, relay.Download):
            with found:
                return self._send(found, found.size, None)
        if found:
            return self._send(io.BytesIO(found), len(found), f'"{hashlib.sha256(found).hexdigest()[:16]}"')
        if target := self.server.routes.redirect(location):
            return self._answer(302, {"Location": target})
        if self.server.routes.is_folder(location):
            return self._answer(301, {"Location": f"{raw_path}/"})
        return self._answer(404)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send(self, body: BinaryIO, size: int, etag: str | None) -> None:
        kind = "text/html" if self.file.endswith(("/", ".html")) else "application/octet-stream"
        headers = {"Content-Type": kind, **({"ETag": etag} if etag else {})}
        if etag and self.headers.get("If-None-Match") == etag:
            return self._answer(304, headers)
        if self.shape.ignore_range:
            return self._answer(200, headers, body, size)
        headers["Accept-Ranges"] = "bytes"
        wanted = re.fullmatch(r"bytes=(?=.*\d)(\d*)-(\d*)", self.headers.get("Range", ""))
        if not wanted or self.headers.get("If-Range", etag) != etag:
            return self._answer(200, headers, body, size)
        first, last = wanted.groups()
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= end:
            return self._answer(416, {"Content-Range": f"bytes */{size}"})
        body.seek(start)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        return self._answer(206, headers, body, end - start)

    def _answer(
        self, status: int, headers: dict[str, str] | None = None, body: BinaryIO | None = None, size: int = 0
    ) -> None:
        due = size if body and self.command == "GET" else 0
        if due and self.shape.cut_after is not None and self.shape.cut_after < due:
            due, self.close_connection = self.shape.cut_after, True
        if not due:
            self._record(status, 0)
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(size)}.items():
            self.send_header(name, value)
        self.end_headers()
        if body and due:
            self._send_body(status, body, due)

    def _send_body(self, status: int, body: BinaryIO, due: int) -> None:
        rate, sent = self.shape.rate, 0
        step = min(CHUNK, rate // 10 + 1) if rate else CHUNK
        try:
            while chunk := body.read(min(due - sent, step)):
                if rate:
                    time.sleep(len(chunk) / rate)
                if sent + len(chunk) == due:
                    break
                self.wfile.write(chunk)
                sent += len(chunk)
        except OSError:
            self._record(status, sent)
            raise
        # Logged before the last bytes leave, so that a finished download is never missing from the log.
        self._record(status, sent + len(chunk))
        self.wfile.write(chunk)

    def _record(self, status: int, sent: int) -> None:
        with contextlib.suppress(FileNotFoundError), (self.server.directory / "requests.log").open("a") as log:
            log.write(json.dumps([self.site, self.file, status, sent, self.command]) + "\n")


class Proxy(Handler):
    """Needs a login, and leads to the stand-in sites alone."""

    def _is_let_in(self) -> bool:
        self.site, self.file = "proxy", self.path
        if self.headers.get("Proxy-Authorization") != _basic(PROXY_LOGIN):
            self._answer(407, {"Proxy-Authenticate": 'Basic realm="proxy"'})
            return False
        return True

    def do_GET(self) -> None:
        if self._is_let_in():
            self.path = re.sub(r"^http://[^/]+", "", self.path)
            super().do_GET()

    def do_CONNECT(self) -> None:
        self.close_connection = True
        if not self._is_let_in():
            return
        if self.path.removesuffix(":443") not in data("sites")["names"]:
            self._answer(403)
            return
        with socket.create_connection((self.server.server_address[0], 443)) as site:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {site: self.connection, self.connection: site}
            while data_in := (ready := select.select(list(other), [], [])[0][0]).recv(CHUNK):
                other[ready].sendall(data_in)


def main(settings: dict[str, Any]) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(settings["certificate"])
    for port in (80, PROXY_PORT):
        threading.Thread(target=Server(settings, port).serve_forever, daemon=True).start()
    Server(settings, 443, tls).serve_forever()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
